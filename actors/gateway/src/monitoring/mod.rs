//! What every process tells of itself: `/metrics`, `/healthz`, `/readyz`, and `/jmx`.
//!
//! The two checks are open to anyone, since load balancers and Kubernetes have no credentials.

mod file_system;
mod gauges;
mod jmx;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use howdah_runtime::http::{Method, Request, Response, Router, Rule, StatusCode, header};
use howdah_runtime::{Env, Metrics};
use howdah_table_client::{Admin, Options};

use crate::public_answer::PublicAnswer;
use crate::tables::Tables;
pub(crate) use file_system::{FileSystemStatus, NameNodeLink};

/// How long a role has to answer.
pub const TIMEOUT: Duration = Duration::from_secs(3);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Debug)]
pub struct Config {
    /// `host:port`.
    pub namenode: String,
    /// `host:port`, if the process knows of tables.
    pub master: Option<String>,
    /// Whom the NameNode takes the process's questions to come from, if it has no authentication.
    pub user: String,
    /// The same for the questions that only a superuser may ask.
    pub superuser: String,
    /// As in the ready file.
    pub endpoints: Vec<(&'static str, String)>,
    pub listens_everywhere: bool,
    pub has_namenode: bool,
    pub has_master: bool,
    pub has_webhdfs: bool,
}

/// One role of this process.
#[derive(Default)]
pub struct RoleHealth {
    pub name: String,
    /// By which the other servers know it.
    pub address: Option<String>,
    pub is_running: bool,
    pub is_active_master: bool,
    /// Why it is not ready, as words that follow its name.
    pub trouble: Option<String>,
}

/// Looks at the process's roles, within [`TIMEOUT`], and sets their gauges in the metrics that it is given.
pub type Inspect = Box<dyn Fn(Metrics) -> BoxFuture<'static, Vec<RoleHealth>> + Send + Sync>;

/// Asks the roles how they are, whenever somebody wants to know. It dials nobody before that.
pub struct Monitor {
    pub(crate) env: Env,
    pub(crate) config: Config,
    pub(crate) namenode: NameNodeLink,
    tables: Option<Tables>,
    inspect: Inspect,
    /// Why the process is not ready.
    troubles: PublicAnswer<Vec<String>>,
}

impl Monitor {
    pub fn new(env: &Env, mut config: Config, inspect: Inspect) -> Arc<Self> {
        if let Some(server) = env.guard().and(env.login().user()) {
            (config.user, config.superuser) = (server.into(), server.into());
        }
        let options = || Options::new().user(&config.user).rpc_timeout(TIMEOUT).operation_timeout(TIMEOUT);
        let tables = config.master.clone().map(|master| Tables::new(env, master, options()));
        let (namenode, troubles) = (NameNodeLink::new(env, &config), PublicAnswer::new());
        Arc::new(Self { env: env.clone(), namenode, tables, config, inspect, troubles })
    }

    pub(crate) async fn roles(&self) -> Vec<RoleHealth> {
        (self.inspect)(Metrics::default()).await
    }

    /// An error is a sentence for people.
    pub(crate) async fn ask_tables<T, F>(&self, ask: impl FnOnce(Admin) -> F) -> Result<T, String>
    where
        F: Future<Output = howdah_table_client::Result<T>>,
    {
        let tables = self.tables.as_ref().ok_or("This process knows of no Master, so it has no tables to show.")?;
        let asked = async { ask(tables.admin().await?).await }.await;
        let master = self.config.master.as_deref().unwrap_or_default();
        asked.map_err(|error| format!("Cannot learn of the tables from the Master at {master}: {error}"))
    }

    async fn metrics(self: Arc<Self>, _: Request) -> Response {
        let gauges = gauges::read(&self).await;
        Response::new(StatusCode::OK).body(OPEN_METRICS, Metrics::render_all(&[&gauges, self.env.metrics()]))
    }

    /// A role that fails ends its process, so to answer is to be alive.
    async fn health(self: Arc<Self>, _: Request) -> Response {
        Response::text(StatusCode::OK, "ok")
    }

    async fn readiness(self: Arc<Self>, _: Request) -> Response {
        let reason = |role: RoleHealth| Some(format!("{} {}", role.name, role.trouble?));
        let finding = async { self.roles().await.into_iter().filter_map(reason).collect() };
        match &self.troubles.get(&self.env, finding).await[..] {
            [] => Response::text(StatusCode::OK, "ready"),
            // The reasons name hosts and paths. The console has them.
            _ if self.env.guard().is_some() => Response::text(StatusCode::SERVICE_UNAVAILABLE, "not ready"),
            reasons => Response::text(StatusCode::SERVICE_UNAVAILABLE, reasons.join("\n")),
        }
    }
}

pub fn mount(router: Router, monitor: &Arc<Monitor>) -> Router {
    let router = mount_read_only(router, "/metrics", Rule::User, monitor, Monitor::metrics);
    let router = mount_read_only(router, "/healthz", Rule::Anyone, monitor, Monitor::health);
    let router = mount_read_only(router, "/readyz", Rule::Anyone, monitor, Monitor::readiness);
    // The HBase shell's `processlist` asks at one of these for the tasks that Apache's servers track. Howdah's track none.
    let no_tasks = |_, _| async { Response::new(StatusCode::OK).body("application/json", "[]") };
    let router = mount_read_only(router, "/rs-status", Rule::User, monitor, no_tasks);
    let router = mount_read_only(router, "/regionserver.jsp", Rule::User, monitor, no_tasks);
    mount_read_only(router, "/jmx", Rule::User, monitor, jmx::answer)
}

/// Serves GET and HEAD at exactly this path.
pub(crate) fn mount_read_only<S: Send + Sync + 'static, F: Future<Output = Response> + Send + 'static>(
    router: Router,
    path: &'static str,
    rule: Rule,
    state: &Arc<S>,
    answer: impl Fn(Arc<S>, Request) -> F + Copy + Send + Sync + 'static,
) -> Router {
    let state = state.clone();
    router.mount(path, rule, move |request| {
        let state = state.clone();
        async move {
            match request.method {
                _ if request.path().len() > 1 => {
                    Response::text(StatusCode::NOT_FOUND, "nothing is served at this path")
                }
                Method::GET | Method::HEAD => answer(state, request).await,
                _ => Response::new(StatusCode::METHOD_NOT_ALLOWED).header(header::ALLOW, "GET, HEAD"),
            }
        }
    })
}

/// The first value of this name in the request's query.
pub(crate) fn parameter(request: &Request, name: &str) -> Option<String> {
    form_urlencoded::parse(request.query().as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
}
