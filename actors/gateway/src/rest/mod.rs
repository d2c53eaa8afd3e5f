//! HBase's REST API, in JSON, XML, protobuf and raw bytes.
//!
//! ```text
//! /    /version[/cluster]    /status/cluster    /namespaces[/NAME[/tables]]
//! /TABLE/{exists,schema,regions}    /TABLE/scanner[/ID]    /TABLE/multiget[/COLUMNS]
//! /TABLE/ROW[,END][/COLUMNS[/TIME[,END]]]    /TABLE/PREFIX*[/COLUMNS[/TIME[,END]]]
//! ```

mod cell_set;
mod cluster;
mod exchange;
mod filter_model;
mod forms;
mod json;
mod reads;
mod row_spec;
mod scanners;
mod schema;
#[cfg(test)]
mod tests;
mod writes;
mod xml;

use std::sync::Arc;

use exchange::{Exchange, Refusal, Reply};
use howdah_runtime::http::{self, Method, Request, Response, Router, Rule, StatusCode};
use howdah_runtime::security;
use howdah_runtime::{Env, Listener};

use crate::tables::{self, Connections, Scanners};

#[derive(Clone, Debug)]
pub struct Config {
    pub tables: tables::Config,
    pub http: http::Config,
}

struct Service {
    config: tables::Config,
    connections: Connections,
    scanners: Scanners<scanners::Scanner>,
}

/// Serves on `listener` until `env` is killed.
pub fn start(env: Env, Config { tables: config, http }: Config, listener: Listener) {
    let env = env.guard().map_or(env.clone(), |guard| env.guarded_by(guard.of(security::Service::Rest)));
    let (connections, scanners) = (Connections::new(&env, &config), Scanners::new(&env, &config));
    let service = Arc::new(Service { config, connections, scanners });
    let handler = move |request| {
        let service = service.clone();
        async move { service.route(request).await.unwrap_or_else(Response::from) }
    };
    Router::default().mount("/", Rule::User, handler).serve(&env, http, listener);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Get,
    Put,
    Post,
    Delete,
}

impl Service {
    async fn route(&self, request: Request) -> Reply {
        use Verb::*;
        // Names are matched as they were sent, so that any row can be reached by escaping a letter of its key.
        let path = request.path().trim_matches('/').to_owned();
        let segments: Vec<&str> = path.split('/').collect();
        let is_scanner = matches!(segments[..], [_, "scanner"] | [_, "scanner", _]) && segments[0] != "namespaces";
        let verb = match request.method {
            Method::GET => Get,
            Method::HEAD if !is_scanner => Get,
            Method::PUT => Put,
            Method::POST => Post,
            Method::DELETE => Delete,
            _ => return Err(not_allowed(&request)),
        };
        if self.config.is_rest_read_only && verb != Get && !is_scanner {
            let cause = format!("this gateway is read-only ({})", tables::Config::REST_READ_ONLY);
            return Err(Refusal::new(StatusCode::FORBIDDEN, cause));
        }
        let mut exchange = Exchange::new(self, request)?;
        match (verb, &segments[..]) {
            (Get, [""]) => exchange.list_tables(None).await,
            (Get, ["version"] | ["version", "rest"]) => exchange.version(),
            (Get, ["version", "cluster"]) => exchange.cluster_version().await,
            (Get, ["status", "cluster"]) => exchange.cluster_status().await,
            (Get, ["namespaces"]) => exchange.list_namespaces().await,
            (Get, ["namespaces", name]) => exchange.describe_namespace(&row_spec::name(name)?).await,
            (Get, ["namespaces", name, "tables"]) => exchange.list_tables(Some(&row_spec::name(name)?)).await,
            (Put | Post, ["namespaces", name]) => exchange.write_namespace(&row_spec::name(name)?, verb == Post).await,
            (Delete, ["namespaces", name]) => exchange.delete_namespace(&row_spec::name(name)?).await,
            (_, [_]) => {
                Err(Refusal::not_found("the path names no row, and none of schema, exists, regions and scanner"))
            }
            (_, [table, rest @ ..]) => {
                let table = &row_spec::name(table)?;
                match (verb, rest) {
                    (Get, ["exists"]) => exchange.exists(table).await,
                    (Get, ["regions"]) => exchange.regions(table).await,
                    (Get, ["schema"]) => exchange.schema(table).await,
                    (Put | Post, ["schema"]) => exchange.write_schema(table, verb == Put).await,
                    (Delete, ["schema"]) => exchange.delete_table(table).await,
                    (Put | Post, ["scanner"]) => exchange.open_scanner(table).await,
                    (Get, ["scanner", id]) => exchange.read_scanner(id).await,
                    (Delete, ["scanner", id]) => exchange.close_scanner(id),
                    (Get, ["multiget", rest @ ..]) => exchange.multiget(table, rest).await,
                    (_, ["exists" | "regions"] | ["scanner" | "multiget", ..]) => Err(not_allowed(&exchange.request)),
                    (Get, _) => exchange.read(table, rest).await,
                    (Put | Post, _) => exchange.write(table, rest).await,
                    (Delete, _) => exchange.delete(table, rest).await,
                }
            }
            (_, []) => unreachable!("splitting gives at least one part"),
        }
    }
}

fn not_allowed(request: &Request) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("{} is not served on this path", request.method))
}
