//! HBase's Thrift 1 and 2 services, in the binary and the compact protocol, with frames or without, all on one port.
//!
//! On a secured cluster a connection belongs to one caller, and ends when that caller's credentials do.

mod admin;
mod admission;
#[cfg(test)]
mod admission_tests;
mod decoding;
mod encoding;
mod failure;
mod fields;
mod reads;
mod sasl;
mod scans;
#[cfg(test)]
mod tests;
mod transport;
mod two;
mod writes;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use admission::Admitted;
use bytes::Bytes;
use decoding::Cursor;
use encoding::{CALL, Envelope, REPLY, Value};
use failure::Failure;
use fields::{Pairs, Struct};
use howdah_runtime::security::{self, Caller};
use howdah_runtime::{ConnectionSlot, Env, Listener, Placement, Stream};
use howdah_table_client::Table;
use sasl::Frames;
use transport::{Received, Transport};

use crate::tables::{Config, Connections, Holder, ReplyMemory, Scanners, Tables};

/// What `getThriftServerType` says. That call is alike in both services, and Thrift 1 has more clients.
const SERVER_TYPE: i32 = 1;
/// For whoever is not speaking Thrift over a plain socket. Most often that is a client set to HTTP.
const NOT_THRIFT: &[u8] = b"HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\n\
    This port serves HBase's Thrift in the binary and compact protocols, without HTTP, SASL or TLS.\n";

/// `None` for a method that returns nothing.
type Outcome = Result<Option<Value>, Failure>;

struct Service {
    env: Env,
    connections: Connections,
    scanners: Scanners<scans::Scanner>,
    max_request_bytes: usize,
}

/// Serves on `listener` until `env` is killed.
pub fn start(env: Env, config: Config, listener: Listener) {
    let env = env.guard().map_or(env.clone(), |guard| env.guarded_by(guard.of(security::Service::Thrift)));
    let (connections, scanners) = (Connections::new(&env, &config), Scanners::new(&env, &config));
    let service =
        Arc::new(Service { env: env.clone(), connections, scanners, max_request_bytes: config.max_request_bytes });
    env.serve(listener, Placement::Spread, move |stream| {
        let (service, connection) = (service.clone(), service.env.random());
        async move { service.run_connection(stream, connection).await }
    });
}

impl Service {
    async fn run_connection(&self, stream: Stream, connection: u64) -> io::Result<()> {
        let outcome = match self.env.guard() {
            None => self.serve_calls(stream, None, None, connection).await,
            Some(guard) => {
                let admitted = Box::pin(admission::admit(&self.env, guard, stream)).await?;
                let Some(Admitted { stream, caller, frames }) = admitted else { return Ok(()) };
                guard.serve(&caller, self.serve_calls(stream, frames, Some(&caller), connection)).await
            }
        };
        self.scanners.abandon(connection);
        outcome
    }

    async fn serve_calls(
        &self,
        Stream { reader, writer, peer, .. }: Stream,
        frames: Option<Frames>,
        caller: Option<&Caller>,
        connection: u64,
    ) -> io::Result<()> {
        let mut transport = Transport::new(self.env.clone(), reader, writer, frames, self.max_request_bytes);
        let (tables, holder) = (self.connections.of(caller), Holder::new(caller, connection));
        loop {
            match transport.receive().await? {
                Received::Message(envelope, body) => {
                    ConnectionSlot::current().set_busy(true);
                    let memory = ReplyMemory::new(&transport.claim);
                    let reply = match self.answer(&envelope, body, &tables, &holder, memory).await {
                        Ok(value) => {
                            let result = Value::Struct(value.map(|value| (0, value)).into_iter().collect());
                            Envelope { kind: REPLY, ..envelope }.encode(&result)
                        }
                        Err(failure) => failure.encode(envelope),
                    };
                    ConnectionSlot::current().set_busy(false);
                    transport.send(&reply).await?;
                }
                Received::Refused(envelope, cause) => {
                    log::info!("refused a Thrift request from {peer}: {cause}");
                    // happybase cannot print Thrift's own exception.
                    let reply = envelope.map(|envelope| Failure::Argument(cause).encode(envelope));
                    return transport.close_with(reply.as_deref().unwrap_or(NOT_THRIFT)).await;
                }
                Received::Overloaded(envelope, cause) => {
                    return transport.close_with(&Failure::from(cause).encode(envelope)).await;
                }
                Received::Closed => return Ok(()),
            }
        }
    }

    async fn answer(
        &self,
        envelope: &Envelope,
        body: Bytes,
        tables: &Tables,
        holder: &Holder,
        memory: ReplyMemory,
    ) -> Outcome {
        if envelope.kind != CALL {
            return Err(Failure::Protocol(format!("a message of the kind {} is no call", envelope.kind)));
        }
        let arguments = Struct::at(Cursor { protocol: envelope.protocol, rest: &body })?;
        let mut call = Call { service: self, tables, holder, memory, arguments, next_id: 1 };
        let method = envelope.method.as_str();
        let is_timed = method.ends_with("Ts");
        match method {
            _ if two::is_meant(method, &call.arguments) => Box::pin(call.answer_two(method)).await,
            "getThriftServerType" => Ok(Some(Value::i32(SERVER_TYPE))),
            "getClusterId" => Ok(Some(Value::binary(tables.connection().await?.cluster_id()))),
            "getTableNames" => call.table_names().await,
            "getTableNamesWithIsTableEnabled" => call.table_states().await,
            "createTable" => call.create_table().await,
            "deleteTable" => done(tables.admin().await?.delete_table(call.table_name()?).await),
            "enableTable" => done(tables.admin().await?.enable_table(call.table_name()?).await),
            "disableTable" => done(tables.admin().await?.disable_table(call.table_name()?).await),
            "isTableEnabled" => Ok(Some(Value::Bool(tables.admin().await?.is_enabled(call.table_name()?).await?))),
            "compact" | "majorCompact" => call.compact(method == "majorCompact").await,
            "getColumnDescriptors" => call.column_descriptors().await,
            "getTableRegions" => call.table_regions().await,
            "getRegionInfo" => call.region_info().await,
            "get" | "getVer" | "getVerTs" => call.get_cells(is_timed, method != "get").await,
            "getRow"
            | "getRowTs"
            | "getRowWithColumns"
            | "getRowWithColumnsTs"
            | "getRows"
            | "getRowsTs"
            | "getRowsWithColumns"
            | "getRowsWithColumnsTs" => {
                call.get_rows(method.starts_with("getRows"), method.contains("WithColumns"), is_timed).await
            }
            "getRowOrBefore" => call.get_row_or_before().await,
            "mutateRow" | "mutateRowTs" | "mutateRows" | "mutateRowsTs" => {
                let write =
                    if method.contains("Rows") { call.mutate_rows(is_timed) } else { call.mutate_row(is_timed) }?;
                drop(call);
                drop(body);
                write.make(tables).await
            }
            "deleteAll" | "deleteAllTs" | "deleteAllRow" | "deleteAllRowTs" => {
                call.delete_all(!method.contains("Row"), is_timed).await
            }
            "atomicIncrement" => call.atomic_increment().await,
            "increment" => call.increment().await,
            "incrementRows" => call.increment_rows().await,
            "append" => call.append().await,
            "checkAndPut" => call.check_and_put().await,
            "scannerOpenWithScan" => call.open_with_scan().await,
            "scannerOpenWithPrefix" => call.open_with_prefix().await,
            "scannerOpen" | "scannerOpenTs" | "scannerOpenWithStop" | "scannerOpenWithStopTs" => {
                call.open_with_range(method.contains("WithStop"), is_timed).await
            }
            "scannerGet" | "scannerGetList" => call.next_rows(method == "scannerGetList").await,
            "scannerClose" => done(self.scanners.remove(call.next("id")?, holder)),
            _ => Box::pin(call.answer_two(method)).await,
        }
    }
}

fn done(outcome: Result<(), impl Into<Failure>>) -> Outcome {
    outcome.map(|()| None).map_err(Into::into)
}

/// The variants of a method differ by arguments in the middle, so these are taken in turn and not by id.
struct Call<'a> {
    service: &'a Service,
    tables: &'a Tables,
    holder: &'a Holder,
    memory: ReplyMemory,
    arguments: Struct<'a>,
    next_id: usize,
}

impl<'a> Call<'a> {
    fn next<T: fields::Read<'a>>(&mut self, name: &str) -> Result<T, Failure> {
        self.next_id += 1;
        Ok(self.arguments.need(self.next_id - 1, name)?)
    }

    fn next_if<T: fields::Read<'a>>(&mut self, is_there: bool, name: &str) -> Result<Option<T>, Failure> {
        is_there.then(|| self.next(name)).transpose()
    }

    fn next_or_default<T: fields::Read<'a> + Default>(&mut self) -> Result<T, Failure> {
        self.next_id += 1;
        Ok(self.arguments.get(self.next_id - 1)?.unwrap_or_default())
    }

    fn table_name(&mut self) -> Result<&'a str, Failure> {
        self.next("tableName")
    }

    async fn table(&mut self) -> Result<Table, Failure> {
        Ok(self.tables.table(self.table_name()?).await?)
    }

    fn attributes(&mut self) -> Result<Option<Duration>, Failure> {
        ttl_among(&self.next_or_default()?)
    }
}

/// The cells' time to live, if a call's attributes name one.
///
/// Of the others, those that HBase itself acts on are refused. The rest could only mean something to a coprocessor.
fn ttl_among(attributes: &Pairs<'_>) -> Result<Option<Duration>, Failure> {
    let mut ttl = None;
    for pair in attributes.0.chunks_exact(2) {
        match (pair[0], pair[1].try_into()) {
            (b"_ttl", Ok(millis)) => ttl = Some(Duration::from_millis(u64::from_be_bytes(millis))),
            (b"_ttl", Err(_)) => return Err("the attribute _ttl is milliseconds in 8 bytes".to_owned().into()),
            // Java's client repeats `returnResults` in this one.
            (b"_rr_", _) => {}
            (name @ ([b'_', ..] | b"VISIBILITY" | b"acl"), _) => {
                return Err(format!("the attribute {} is not served", name.escape_ascii()).into());
            }
            _ => {}
        }
    }
    Ok(ttl)
}
