//! Versions, the cluster's state, namespaces and the lists of tables.

use std::collections::BTreeMap;

use howdah_runtime::http::StatusCode;
use howdah_table_client::{ErrorKind, NamespaceDescriptor};
use howdah_table_model::DEFAULT_NAMESPACE;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::exchange::{Exchange, JSON, Refusal, Reply, TEXT, ok};
use super::json::{Loose, respond};

/// The version of the API, which Apache has not changed in many releases.
const REST_VERSION: &str = "0.0.3";
const SERVER: &str = concat!("howdah/", env!("CARGO_PKG_VERSION"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenNamespace {
    properties: Option<BTreeMap<String, Loose<String>>>,
}

impl Exchange<'_> {
    /// Plain text unless JSON is asked for.
    fn lines_or(&self, lines: impl IntoIterator<Item: AsRef<str>>, json: Value) -> Reply {
        if self.choose(&[TEXT, JSON])? == JSON {
            return Ok(respond(json));
        }
        Ok(ok().body(TEXT, lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect::<String>()))
    }

    pub fn version(&self) -> Reply {
        self.lines_or(
            [format!("rest {REST_VERSION} [Server: {SERVER}]")],
            json!({ "REST": REST_VERSION, "Server": SERVER }),
        )
    }

    pub async fn cluster_version(&mut self) -> Reply {
        let version = self.admin().await?.status().await?.version;
        self.lines_or([&version], json!({ "Version": version }))
    }

    pub async fn cluster_status(&mut self) -> Reply {
        self.choose(&[JSON])?;
        let status = self.admin().await?.status().await?;
        let live = &status.live_servers;
        let regions: usize = live.iter().map(|server| server.regions).sum();
        let requests = live.iter().map(|server| server.reads.saturating_add(server.writes));
        let nodes = live.iter().zip(requests.clone()).map(
            |(server, requests)| json!({ "name": server.address, "startCode": server.start_code, "requests": requests }),
        );
        Ok(respond(json!({
            "LiveNodes": Value::from_iter(nodes),
            "DeadNodes": status.dead_servers,
            "regions": regions,
            "requests": requests.fold(0, u64::saturating_add),
            "averageLoad": regions as f64 / live.len().max(1) as f64,
        })))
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
        self.lines_or(&names, json!({ "table": Value::from_iter(names.iter().map(|name| json!({ "name": name }))) }))
    }

    pub async fn list_namespaces(&mut self) -> Reply {
        let names = self.admin().await?.list_namespaces().await?;
        self.lines_or(&names, json!({ "Namespace": names }))
    }

    pub async fn describe_namespace(&mut self, name: &str) -> Reply {
        self.choose(&[JSON])?;
        let namespace = self.admin().await?.describe_namespace(name).await?;
        let properties: Map<_, _> = namespace.options().map(|(key, value)| (key.into(), value.into())).collect();
        Ok(respond(json!({ "properties": properties })))
    }

    pub async fn write_namespace(&mut self, name: &str, creates: bool) -> Reply {
        let properties = self.json::<GivenNamespace>().await?.properties.unwrap_or_default().into_iter();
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
