//! What a running cluster tells its clients: its addresses, and their credentials.

use std::path::Path;
use std::time::Duration;

use howdah_protocol::hdfs::IssueCredentials;

use super::client_conf::{Access, ClientConf, Variables};
use super::plan::Plan;
use super::ports::Port;
use super::wiring::RoleConfig;
use super::{Auth, Cluster, ClusterError};

/// They are beside the secret, so a short life would guard nothing, and would lock an operator out.
const OWN_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

impl Cluster {
    /// Issues credentials, and writes them to `directory` with site files and `env`, as `howdah admin credentials`
    /// does. The clients of this crate take them by the setting `hadoop.token.files`, as `DIRECTORY/hadoop.tokens`.
    pub async fn write_credentials(
        &self,
        user: &str,
        lifetime: Duration,
        directory: impl AsRef<Path>,
    ) -> Result<(), ClusterError> {
        let access = self.credentials(user, lifetime, false).await?;
        self.client_conf(access).for_any_user().write(directory.as_ref()).map(drop)
    }

    async fn credentials(&self, user: &str, lifetime: Duration, are_own: bool) -> Result<Access, ClusterError> {
        let lifetime_millis = lifetime.as_millis().try_into().unwrap_or(u64::MAX);
        let issued =
            self.fs.client().call(IssueCredentials { user: user.into(), lifetime_millis, are_own: Some(are_own) });
        let credentials = issued.await.map_err(|error| ClusterError::new(format_args!("no credentials: {error}")))?;
        Ok(Access::Credentials(credentials.into(), self.tables.as_ref().map(|tables| tables.cluster_id().into())))
    }

    fn client_conf(&self, access: Access) -> ClientConf {
        let Plan { settings, client, roles, namenode, .. } = &self.role_set.plan;
        let root = roles.values().find_map(|config| match config {
            RoleConfig::RegionServer(server) if server.namenode == *namenode => Some(server.root.clone()),
            _ => None,
        });
        let mut settings = settings.to_map();
        settings.entry("dfs.replication".into()).or_insert(client.replication.unwrap_or(3).to_string());
        ClientConf { endpoints: self.advertised(), machines: self.machines().map(Vec::from), settings, access, root }
    }
}

/// For the command line, and no stable API.
#[doc(hidden)]
impl Cluster {
    /// With the superuser's credentials. Under Kerberos, clients have tickets instead.
    pub async fn write_client_conf(&self, directory: &Path) -> Result<Variables, ClusterError> {
        let Plan { auth, guard, client, .. } = &self.role_set.plan;
        let access = match guard.clone() {
            None => Access::Open,
            Some(guard) if *auth == Auth::Kerberos => {
                let reading = self.role_set.env.spawn(async move { guard.authority().await });
                let authority = reading.await.map_err(ClusterError::new)?.map_err(ClusterError::new)?;
                Access::Kerberos(authority, self.kdc.iter().flat_map(|kdc| kdc.variables()).collect())
            }
            Some(_) => self.credentials(&client.user, OWN_LIFETIME, true).await?,
        };
        self.client_conf(access).write(directory)
    }

    /// The ready file's keys and addresses.
    pub fn advertised(&self) -> Vec<(&'static str, String)> {
        let plan @ Plan { ports, roles, .. } = &self.role_set.plan;
        // Clients learn these from the NameNode or the Master.
        let is_told = |port: &Port| matches!(port, Port::Transfer(_) | Port::DataNodeIpc(_) | Port::RegionServer(_));
        let is_further = |port: &Port| matches!(port, Port::NameNode(1..) | Port::Master(1..));
        let entry = |port: Port| (port.key_and_scheme().0, format!("{}{}", plan.scheme(port), ports.advertised(port)));
        ports.all().filter(|port| roles.len() == 1 || !(is_told(port) || is_further(port))).map(entry).collect()
    }

    /// The NameNodes, their HTTP ports and the Masters of a cluster of several machines.
    pub fn machines(&self) -> [&[String]; 3] {
        let machines = &self.role_set.plan.machines;
        [&machines.namenodes, &machines.http, &machines.masters]
    }
}
