//! The server's dealings with the Master: registration, heartbeats, the catalog and orders.
//!
//! It registers, makes its log directory, and then sends heartbeats, each of which renews its lease. While the Master is
//! down it keeps asking. Told that it is dead, it drops all that it has and registers again.

mod lease;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, WrapFuture};
use howdah_protocol::hbase::Body;
use howdah_protocol::hbase::cluster::{self, *};
use howdah_protocol::hbase::exception::{CLOCK_OUT_OF_SYNC, YOU_ARE_DEAD, is_final, refusal};
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::hbase_rpc::{Client, Router};
use howdah_runtime::lease::LeaseEvent;
use howdah_runtime::wire::CallError;
use howdah_runtime::{Answer, Env};
use howdah_table_model::Catalog;
use tokio::sync::oneshot;

pub use lease::Lease;

use crate::Config;
use crate::files::Files;
use crate::incarnation::Incarnation;
use crate::service::Service;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Gives each incarnation its own client of the file system, whose leases end with it.
pub type Connect = Box<dyn Fn(&Env) -> Arc<dyn Files> + Send>;

type Answered = Answer<Result<Done, RemoteError>>;

pub struct RegionServer {
    env: Env,
    config: Config,
    address: SocketAddr,
    connect: Connect,
    master: Client,
    service: Service,
    heartbeat_interval: Duration,
    /// Before the next try of a call that failed.
    pause: Duration,
    /// The latest Master's.
    term: u64,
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
            master: Client::new(env, &config.user),
            config,
            address,
            connect,
            service,
            heartbeat_interval: LONGEST_PAUSE,
            pause: FIRST_PAUSE,
            term: 0,
            admitted: Some(admitted),
        };
        (env.start_actor(|_| server), admission)
    }

    pub fn route(server: &Addr<Self>, router: Router) -> Router {
        (router.actor::<UpdateCatalogRequest, _>(server).actor::<OpenRegionsRequest, _>(server))
            .actor::<CloseRegionsRequest, _>(server)
            .actor::<FlushRegionsRequest, _>(server)
    }

    fn ask<R>(&self, request: R) -> impl Future<Output = Result<R::Reply, CallError>> + use<R>
    where
        R: Rpc<Reply: Body> + Body + Sync,
    {
        let (client, address) = (self.master.clone(), self.config.master.clone());
        async move { client.call(&address, &request, CALL_TIMEOUT).await }
    }

    fn register(&mut self, nonce: u64, context: &mut Context<Self>) {
        let request = RegisterRequest { id: self.config.id.clone(), nonce, wall_millis: self.env.wall_millis() };
        context.spawn(self.ask(request).into_actor(self).map(move |outcome, server, context| match outcome {
            Ok(registration) => server.begin_life(registration, context),
            Err(error) => server.retry(error, context, move |server, context| server.register(nonce, context)),
        }));
    }

    fn begin_life(&mut self, registration: RegisterResponse, context: &mut Context<Self>) {
        self.heartbeat_interval = Duration::from_millis(registration.heartbeat_millis);
        let scope = self.env.role(self.env.name());
        let files = (self.connect)(&scope);
        let lease_events = context.address().recipient();
        let incarnation = Arc::new(Incarnation::start(scope, files.clone(), &self.config, &registration, lease_events));
        let make_log_directory = async move { files.mkdirs(&registration.log_directory).await };
        context.spawn(make_log_directory.into_actor(self).map(|outcome, server, context| match outcome {
            Ok(()) => {
                server.service.set_incarnation(Some(incarnation.clone()));
                server.heartbeat(incarnation, context);
            }
            // To try again might bring back a directory that the Master has renamed, so this life is given up.
            Err(error) => {
                log::warn!("{} cannot make its log directory, and will register again: {error}", server.env.name());
                server.end_life(&incarnation, LONGEST_PAUSE, context);
            }
        }));
    }

    fn end_life(&mut self, incarnation: &Incarnation, pause: Duration, context: &mut Context<Self>) {
        drop(incarnation.shared.env.kill());
        self.service.set_incarnation(None);
        context.run_later(pause, |server, context| server.register(server.env.random(), context));
    }

    fn heartbeat(&mut self, incarnation: Arc<Incarnation>, context: &mut Context<Self>) {
        let (catalog_term, catalog_version) = self.service.catalog().map_or((0, 0), |catalog| catalog.version);
        let own_host = Some(self.address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
        let request = HeartbeatRequest {
            server: cluster::Incarnation { id: self.config.id.clone(), start_code: incarnation.start_code },
            wall_millis: self.env.wall_millis(),
            listen_address: self.address.to_string(),
            advertised_host: self.config.advertised_host.clone().or(own_host).unwrap_or_default(),
            advertised_port: self.config.advertised_port.unwrap_or(self.address.port()).into(),
            catalog_term,
            catalog_version,
            report: None,
        };
        let sent = self.env.now();
        context.spawn(self.ask(request).into_actor(self).map(move |outcome, server, context| match outcome {
            Ok(reply) => {
                server.renewed(&incarnation, sent, reply);
                context.run_later(server.heartbeat_interval, |server, context| server.heartbeat(incarnation, context));
            }
            Err(CallError::Remote(error)) if error.is(YOU_ARE_DEAD) => {
                log::warn!("{} drops its regions and registers again: {}", server.env.name(), error.message);
                server.end_life(&incarnation, FIRST_PAUSE, context);
            }
            Err(error) => server.retry(error, context, |server, context| server.heartbeat(incarnation, context)),
        }));
    }

    fn renewed(&mut self, incarnation: &Incarnation, sent: Instant, reply: HeartbeatResponse) {
        self.pause = FIRST_PAUSE;
        incarnation.lease.extend(sent, Duration::from_millis(reply.lease_millis));
        if let Some(Err(error)) = reply.catalog.map(|catalog| self.adopt(catalog)) {
            log::warn!("{} cannot use the Master's catalog: {error}", self.env.name());
        }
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
        let refused = matches!(&error, CallError::Remote(it) if it.is(CLOCK_OUT_OF_SYNC) || is_final(&it.class));
        if refused && self.admitted.is_some() {
            return self.env.fail(format_args!("the Master at {} refuses it: {error}", self.config.master));
        }
        let longer = LONGEST_PAUSE.min(2 * self.pause);
        // Said once, when the trouble has lasted longer than a restart of the Master takes.
        if longer == LONGEST_PAUSE && self.pause < LONGEST_PAUSE {
            log::warn!("{} gets no lease from the Master at {}: {error}", self.env.name(), self.config.master);
        }
        context.run_later(std::mem::replace(&mut self.pause, longer), again);
    }

    fn adopt(&mut self, catalog: cluster::Catalog) -> Result<(), RemoteError> {
        self.term = self.term.max(catalog.term);
        if self.service.catalog().ok().is_none_or(|held| held.version < (catalog.term, catalog.version)) {
            self.service.set_catalog(Catalog::from_wire(catalog)?);
        }
        Ok(())
    }

    fn addressed(&mut self, to: &Addressee) -> Result<Arc<Incarnation>, RemoteError> {
        let incarnation = self.service.incarnation()?;
        if (&to.server.id, to.server.start_code) != (&self.config.id, incarnation.start_code) {
            return Err(refusal(format!("the order is for {:?}, which is not this server", to.server)));
        }
        if to.term < self.term {
            return Err(refusal(format!("the order is from term {}, and term {} has begun", to.term, self.term)));
        }
        self.term = to.term;
        Ok(incarnation)
    }

    /// Carries out an order in the incarnation's scope, to its end even if the Master stops waiting.
    fn obey<F>(&mut self, to: &Addressee, work: impl FnOnce(Arc<Incarnation>) -> F) -> Answered
    where
        F: Future<Output = Result<(), RemoteError>> + Send + 'static,
    {
        match self.addressed(to) {
            Ok(incarnation) => {
                let work = work(incarnation.clone());
                Answer::spawn(&incarnation.shared.env, async { work.await.map(|()| Done {}) })
            }
            Err(error) => Answer::now(Err(error)),
        }
    }
}

impl Actor for RegionServer {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.register(self.env.random(), context);
    }
}

impl Handler<Call<UpdateCatalogRequest>> for RegionServer {
    type Result = Result<Done, RemoteError>;

    fn handle(&mut self, Call { request, .. }: Call<UpdateCatalogRequest>, _: &mut Context<Self>) -> Self::Result {
        self.addressed(&request.to)?;
        self.adopt(request.catalog).map(|()| Done {})
    }
}

impl Handler<Call<OpenRegionsRequest>> for RegionServer {
    type Result = Answered;

    fn handle(&mut self, Call { request, .. }: Call<OpenRegionsRequest>, _: &mut Context<Self>) -> Answered {
        self.obey(&request.to.clone(), |incarnation| async move { incarnation.open_regions(request).await })
    }
}

impl Handler<Call<CloseRegionsRequest>> for RegionServer {
    type Result = Answered;

    fn handle(&mut self, Call { request, .. }: Call<CloseRegionsRequest>, _: &mut Context<Self>) -> Answered {
        self.obey(&request.to, |incarnation| async move { incarnation.close_regions(request.regions).await })
    }
}

impl Handler<Call<FlushRegionsRequest>> for RegionServer {
    type Result = Answered;

    fn handle(&mut self, Call { request, .. }: Call<FlushRegionsRequest>, _: &mut Context<Self>) -> Answered {
        self.obey(&request.to, |incarnation| async move { incarnation.flush_regions(request.regions).await })
    }
}

impl Handler<LeaseEvent<u64>> for RegionServer {
    type Result = ();

    fn handle(&mut self, event: LeaseEvent<u64>, _: &mut Context<Self>) {
        if let (LeaseEvent::Expired(scanner), Ok(incarnation)) = (event, self.service.incarnation()) {
            incarnation.scanners.expire(scanner);
        }
    }
}
