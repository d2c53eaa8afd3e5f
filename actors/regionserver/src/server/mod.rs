//! The server's dealings with the Master: registration, heartbeats and the catalog.
//!
//! It registers, makes its log directory, and then sends heartbeats. While the Master is down it keeps asking, and
//! renews its lease by itself. Once it has been fenced it drops all that it has and registers again.

mod dropped_tables;
mod graceful_stop;
mod lease;
mod link;
mod orders;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, WrapFuture};
use howdah_protocol::RemoteError;
use howdah_protocol::hbase::cluster::{
    self, HeartbeatRequest, HeartbeatResponse, RegisterRequest, RegisterResponse, Report,
};
use howdah_protocol::hbase::exception::{CLOCK_OUT_OF_SYNC, CONSTRAINT, YOU_ARE_DEAD, is_final};
use howdah_runtime::lease::LeaseEvent;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Backoff, Env};
use howdah_table_model::{Catalog, name_nameless};
use tokio::sync::oneshot;

pub use lease::Lease;

use crate::Config;
use crate::files::Files;
use crate::incarnation::Incarnation;
use crate::service::Service;
use crate::wal::Purge;
use dropped_tables::DroppedTables;
use graceful_stop::GracefulStop;
use link::MasterLink;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// So many failed calls in a row take about as long as a restart of the Master.
const QUIET_FAILURES: u32 = 7;

/// Gives each incarnation its own client of the file system, whose leases end with it.
pub type Connect = Arc<dyn Fn(&Env) -> Arc<dyn Files> + Send + Sync>;

/// The server is about to stop, so it starts no further incarnation.
pub struct Retire;

crate::messages!(Retire => Option<GracefulStop>);

pub struct RegionServer {
    env: Env,
    config: Config,
    address: SocketAddr,
    connect: Connect,
    master: MasterLink,
    service: Service,
    heartbeat_interval: Duration,
    report_interval: Duration,
    report_at: Instant,
    retiring: bool,
    /// Of the calls to the Master.
    backoff: Backoff,
    /// The latest Master's.
    term: u64,
    drops: DroppedTables,
    /// Told of the first lease.
    admitted: Option<oneshot::Sender<()>>,
}

impl RegionServer {
    pub fn start(
        env: &Env,
        config: Config,
        address: SocketAddr,
        connect: Connect,
        service: Service,
    ) -> (Addr<Self>, oneshot::Receiver<()>) {
        let (admitted, admission) = oneshot::channel();
        let server = Self {
            env: env.clone(),
            master: MasterLink::new(env, &config.user, &config.master),
            config,
            address,
            connect,
            service,
            heartbeat_interval: LONGEST_PAUSE,
            report_interval: LONGEST_PAUSE,
            report_at: env.now(),
            retiring: false,
            backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE),
            term: 0,
            drops: DroppedTables::default(),
            admitted: Some(admitted),
        };
        (env.start_actor(|_| server), admission)
    }

    fn name(&self, incarnation: &Incarnation) -> cluster::Incarnation {
        cluster::Incarnation { id: self.config.id.clone(), start_code: incarnation.start_code }
    }

    fn advertised_host(&self) -> String {
        let own_host = Some(self.address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
        self.config.advertised_host.clone().or(own_host).unwrap_or_default()
    }

    fn advertised_port(&self) -> u32 {
        self.config.advertised_port.unwrap_or(self.address.port()).into()
    }

    fn register(&mut self, nonce: u64, context: &mut Context<Self>) {
        if self.retiring {
            return;
        }
        let request = RegisterRequest {
            id: self.config.id.clone(),
            nonce,
            wall_millis: self.env.wall_millis(),
            listen_address: Some(self.address.to_string()),
            advertised_host: Some(self.advertised_host()),
            advertised_port: Some(self.advertised_port()),
        };
        context.spawn(self.master.ask(request).into_actor(self).map(move |outcome, server, context| match outcome {
            Ok(registration) => server.start_incarnation(registration, context),
            Err(error) => server.retry(error, context, move |server, context| server.register(nonce, context)),
        }));
    }

    fn start_incarnation(&mut self, registration: RegisterResponse, context: &mut Context<Self>) {
        let (root, logs) = (self.config.root.trim_end_matches('/'), &registration.log_directory);
        if !logs.starts_with(&format!("{root}/WALs/")) {
            return self.env.fail(format_args!("its root is {root:?}, and the Master's is not: it names {logs:?}"));
        }
        self.heartbeat_interval = Duration::from_millis(registration.heartbeat_millis);
        self.report_interval = Duration::from_millis(registration.report_millis);
        let lease = Duration::from_millis(registration.lease_millis);
        let scope = self.env.role(self.env.name());
        let (connect, lease_events) = (self.connect.clone(), context.address().recipient());
        let incarnation = Arc::new(Incarnation::start(scope, connect, &self.config, &registration, lease_events));
        let files = incarnation.shared.files.clone();
        let make_log_directory = async move { files.mkdirs(&registration.log_directory).await };
        context.spawn(make_log_directory.into_actor(self).map(move |outcome, server, context| match outcome {
            Ok(()) => {
                server.service.set_incarnation(Some(incarnation.clone()));
                let own = incarnation.clone();
                incarnation.shared.env.spawn(async move { own.lease.keep(lease).await });
                server.heartbeat(incarnation, context);
            }
            // To try again might bring back a directory that the Master has renamed, so this incarnation is given up.
            Err(error) => {
                log::warn!("{} cannot make its log directory, and will register again: {error}", server.env.name());
                server.end_incarnation(&incarnation, LONGEST_PAUSE, context);
            }
        }));
    }

    fn end_incarnation(&mut self, incarnation: &Incarnation, pause: Duration, context: &mut Context<Self>) {
        drop(incarnation.shared.env.kill());
        self.service.set_incarnation(None);
        context.run_later(pause, |server, context| server.register(server.env.random(), context));
    }

    fn heartbeat(&mut self, incarnation: Arc<Incarnation>, context: &mut Context<Self>) {
        let (catalog_term, catalog_version) = self.service.catalog().map_or((0, 0), |catalog| catalog.version);
        let request = HeartbeatRequest {
            server: self.name(&incarnation),
            wall_millis: self.env.wall_millis(),
            listen_address: self.address.to_string(),
            advertised_host: self.advertised_host(),
            advertised_port: self.advertised_port(),
            catalog_term,
            catalog_version,
            takes_changes: Some(true),
            report: self.report_if_due(&incarnation),
            queues: incarnation.shared.source.reports(self.env.wall_millis()),
            http_port: self.config.http_port.map(Into::into),
            sink: Some(*incarnation.sink.lock()),
        };
        let sent = self.env.now();
        context.spawn(self.master.ask(request).into_actor(self).map(move |outcome, server, context| match outcome {
            // It was fenced, so this reply was long on its way; or someone has removed its log directory.
            Ok(_) if !incarnation.shared.env.is_alive() => server.end_incarnation(&incarnation, FIRST_PAUSE, context),
            Ok(reply) => {
                server.renewed(&incarnation, sent, reply);
                context.run_later(server.heartbeat_interval, |server, context| server.heartbeat(incarnation, context));
            }
            Err(_) if server.retiring => {}
            Err(CallError::Remote(error)) if error.is(YOU_ARE_DEAD) => {
                log::warn!("{} drops its regions and registers again: {}", server.env.name(), error.message);
                server.end_incarnation(&incarnation, FIRST_PAUSE, context);
            }
            Err(error) => server.retry(error, context, |server, context| server.heartbeat(incarnation, context)),
        }));
    }

    fn report_if_due(&mut self, incarnation: &Incarnation) -> Option<Report> {
        let now = self.env.now();
        (self.report_at <= now).then(|| {
            self.report_at = now + self.report_interval;
            Report { regions: incarnation.regions.all().iter().map(|region| region.load()).collect() }
        })
    }

    fn renewed(&mut self, incarnation: &Incarnation, sent: Instant, reply: HeartbeatResponse) {
        self.backoff.reset();
        incarnation.lease.extend(sent, Duration::from_millis(reply.lease_millis));
        if let Some(Err(error)) = reply.catalog.map(|catalog| self.adopt(catalog)) {
            log::warn!("{} cannot use the Master's catalog: {error}", self.env.name());
        }
        incarnation.shared.source.note_passed(&reply.passed);
        if let Some(admitted) = self.admitted.take() {
            let _ = admitted.send(());
        }
    }

    fn retry(
        &mut self,
        error: CallError,
        context: &mut Context<Self>,
        again: impl FnOnce(&mut Self, &mut Context<Self>) + 'static,
    ) {
        let (name, master) = (self.env.name(), self.master.address());
        // One that serves does not stop for whatever else may answer at the address of a Master that is down.
        let is_hopeless = |it: &RemoteError| match self.admitted {
            Some(_) => is_final(&it.class) || it.is(CLOCK_OUT_OF_SYNC),
            None => it.is(CONSTRAINT),
        };
        if matches!(&error, CallError::Remote(refusal) if is_hopeless(refusal)) {
            return self.env.fail(format_args!("the Master at {master} refuses it: {error}"));
        }
        let pause = self.backoff.next_pause(self.env.random());
        if self.backoff.failures() == QUIET_FAILURES {
            log::warn!("{name} keeps trying the Master at {master}: {error}");
        }
        context.run_later(pause.min(self.heartbeat_interval), again);
    }

    fn adopt(&mut self, mut catalog: cluster::Catalog) -> Result<(), RemoteError> {
        self.term = self.term.max(catalog.term);
        let held = self.service.catalog().ok();
        if held.as_ref().is_none_or(|held| held.version < (catalog.term, catalog.version)) {
            let own = self.service.incarnation()?;
            name_nameless(&mut catalog.directory, &self.master.address());
            let mut next = Catalog::from_wire(&catalog, held.as_deref())?;
            own.shared.source.follow(&catalog, own.start_code, &own.shared, &own.lease);
            self.drops.since_last(&catalog).into_iter().for_each(|table| own.shared.wal.do_send(Purge(table)));
            // Clients read meta from the first server. This one is the only one that is sure to be up when it is asked.
            next.directory.servers.sort_by_key(|server| server.start_code != own.start_code);
            self.service.set_catalog(next);
        }
        Ok(())
    }
}

impl Actor for RegionServer {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.register(self.env.random(), context);
    }
}

impl Handler<Retire> for RegionServer {
    type Result = Option<GracefulStop>;

    fn handle(&mut self, _: Retire, _: &mut Context<Self>) -> Self::Result {
        self.retiring = true;
        let incarnation = self.service.incarnation().ok()?;
        Some(GracefulStop { name: self.name(&incarnation), incarnation, master: self.master.clone() })
    }
}

impl Handler<LeaseEvent<u64>> for RegionServer {
    type Result = ();

    fn handle(&mut self, event: LeaseEvent<u64>, _: &mut Context<Self>) {
        if let (LeaseEvent::Lapsed(scanner) | LeaseEvent::Expired(scanner), Ok(incarnation)) =
            (event, self.service.incarnation())
        {
            incarnation.scanners.expire(scanner);
        }
    }
}
