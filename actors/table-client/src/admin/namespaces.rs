//! Namespaces.

use howdah_protocol::hbase::{
    CreateNamespaceRequest, DeleteNamespaceRequest, GetNamespaceDescriptorRequest, ListNamespacesRequest,
    ModifyNamespaceRequest,
};

use crate::{Admin, NamespaceDescriptor, Result};

impl Admin {
    pub async fn create_namespace(&self, namespace: &NamespaceDescriptor) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(CreateNamespaceRequest { namespace: namespace.to_wire(), nonce_group, nonce }).await
    }

    /// Replaces the options of a namespace.
    pub async fn modify_namespace(&self, namespace: &NamespaceDescriptor) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(ModifyNamespaceRequest { namespace: namespace.to_wire(), nonce_group, nonce }).await
    }

    /// Deletes a namespace that has no tables.
    pub async fn delete_namespace(&self, namespace: &str) -> Result<()> {
        let (nonce_group, nonce) = self.nonce();
        self.run_procedure(DeleteNamespaceRequest { name: namespace.into(), nonce_group, nonce }).await
    }

    /// The names of all namespaces, `default` and `hbase` among them.
    pub async fn list_namespaces(&self) -> Result<Vec<String>> {
        Ok(self.ask_master(&ListNamespacesRequest {}).await?.names)
    }

    pub async fn describe_namespace(&self, namespace: &str) -> Result<NamespaceDescriptor> {
        let reply = self.ask_master(&GetNamespaceDescriptorRequest { name: namespace.into() }).await?;
        Ok(NamespaceDescriptor::from_wire(reply.namespace))
    }
}
