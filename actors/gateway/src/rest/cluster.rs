//! Versions, the cluster's state, namespaces and the lists of tables.

use std::collections::BTreeMap;

use howdah_protocol::rest::{self, Names, cluster_status};
use howdah_runtime::http::StatusCode;
use howdah_table_client::{ErrorKind, NamespaceDescriptor};
use howdah_table_model::DEFAULT_NAMESPACE;
use prost::Message;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::exchange::{Exchange, Refusal, Reply, ok};
use super::forms::{Given, IETF_PROTOBUF, JSON, MODELS, PROTOBUF, TEXT, XML, respond};
use super::json::Loose;
use super::schema::to_wire;

/// The version of the API, which Apache has not changed in many releases.
const REST_VERSION: &str = "0.0.3";
const SERVER: &str = concat!("howdah/", env!("CARGO_PKG_VERSION"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenNamespace {
    properties: Option<BTreeMap<String, Loose<String>>>,
}

impl Given for GivenNamespace {
    const ROOT: &str = "NamespaceProperties";
    type Wire = rest::NamespaceProperties;

    fn from_wire(wire: Self::Wire) -> Self {
        Self { properties: Some(wire.properties.into_iter().map(|it| (it.name, Loose(it.value))).collect()) }
    }
}

impl Exchange<'_> {
    /// Plain text unless a model is asked for.
    fn lines_or(&self, lines: &[String], root: &str, model: &Value, wire: &impl Message) -> Reply {
        match self.choose(&[TEXT, JSON, XML, PROTOBUF, IETF_PROTOBUF])? {
            TEXT => Ok(ok().body(TEXT, lines.iter().map(|line| format!("{line}\n")).collect::<String>())),
            form => respond(form, root, model, wire),
        }
    }

    pub fn version(&self) -> Reply {
        let model = json!({ "REST": REST_VERSION, "Server": SERVER });
        let wire = rest::Version { rest: Some(REST_VERSION.into()), server: Some(SERVER.into()) };
        self.lines_or(&[format!("rest {REST_VERSION} [Server: {SERVER}]")], "Version", &model, &wire)
    }

    pub async fn cluster_version(&mut self) -> Reply {
        // This one has no protobuf form.
        self.choose(&[TEXT, JSON, XML])?;
        let version = self.admin().await?.status().await?.version;
        let model = json!({ "Version": version });
        self.lines_or(&[version], "ClusterVersion", &model, &())
    }

    pub async fn cluster_status(&mut self) -> Reply {
        let form = self.choose(&MODELS)?;
        let status = self.admin().await?.status().await?;
        let regions: usize = status.live_servers.iter().map(|server| server.regions).sum();
        let live_nodes = Vec::from_iter(status.live_servers.iter().map(|server| cluster_status::Node {
            name: server.address.clone(),
            start_code: Some(server.start_code as i64),
            requests: Some(server.reads.saturating_add(server.writes) as i64),
        }));
        let wire = rest::ClusterStatus {
            regions: Some(regions as i32),
            requests: Some(live_nodes.iter().map(cluster_status::Node::requests).fold(0, i64::saturating_add)),
            average_load: Some(regions as f64 / live_nodes.len().max(1) as f64),
            dead_nodes: status.dead_servers,
            live_nodes,
        };
        let node =
            |it: &cluster_status::Node| json!({ "name": it.name, "startCode": it.start_code, "requests": it.requests });
        let model = json!({
            "LiveNodes": Value::from_iter(wire.live_nodes.iter().map(node)),
            "DeadNodes": wire.dead_nodes,
            "regions": wire.regions,
            "requests": wire.requests,
            "averageLoad": wire.average_load,
        });
        respond(form, "ClusterStatus", &model, &wire)
    }

    /// Those of one namespace are named without it.
    pub async fn list_tables(&mut self, namespace: Option<&str>) -> Reply {
        let admin = self.admin().await?;
        let tables = admin.list_tables().await?;
        let mut names: Vec<&str> = tables.iter().map(String::as_str).collect();
        if let Some(namespace) = namespace {
            admin.describe_namespace(namespace).await?;
            let parts = names.into_iter().map(|name| name.split_once(':').unwrap_or((DEFAULT_NAMESPACE, name)));
            names = parts.filter(|(home, _)| *home == namespace).map(|(_, name)| name).collect();
        }
        let model = json!({ "table": Value::from_iter(names.iter().map(|name| json!({ "name": name }))) });
        let wire = Names { names: names.into_iter().map(Into::into).collect() };
        self.lines_or(&wire.names, "TableList", &model, &wire)
    }

    pub async fn list_namespaces(&mut self) -> Reply {
        let wire = Names { names: self.admin().await?.list_namespaces().await? };
        self.lines_or(&wire.names, "Namespaces", &json!({ "Namespace": wire.names }), &wire)
    }

    pub async fn describe_namespace(&mut self, name: &str) -> Reply {
        let form = self.choose(&MODELS)?;
        let namespace = self.admin().await?.describe_namespace(name).await?;
        let properties: Map<_, _> = namespace.options().map(|(key, value)| (key.into(), value.into())).collect();
        let wire = rest::NamespaceProperties { properties: to_wire(namespace.options()) };
        respond(form, GivenNamespace::ROOT, &json!({ "properties": properties }), &wire)
    }

    pub async fn write_namespace(&mut self, name: &str, creates: bool) -> Reply {
        let properties = self.given::<GivenNamespace>().await?.properties.unwrap_or_default().into_iter();
        let namespace =
            properties.fold(NamespaceDescriptor::new(name), |it, (key, value)| it.with_option(key, value.0));
        let admin = self.admin().await?;
        if creates {
            admin.create_namespace(&namespace).await?;
            return Ok(self.created(""));
        }
        admin.modify_namespace(&namespace).await.map(|()| ok()).map_err(|error| match error.kind() {
            ErrorKind::NamespaceNotFound => {
                Refusal::new(StatusCode::FORBIDDEN, format_args!("{error}; POST creates it"))
            }
            _ => error.into(),
        })
    }

    pub async fn delete_namespace(&mut self, name: &str) -> Reply {
        self.admin().await?.delete_namespace(name).await?;
        Ok(ok())
    }
}
