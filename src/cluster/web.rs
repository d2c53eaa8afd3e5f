//! A process's HTTP port. It belongs to no role, so it answers while any of them is killed or paused.

use std::sync::Arc;

use futures::FutureExt;
use howdah_gateway::monitoring::{self, Monitor};
use howdah_gateway::{console, webhdfs};
use howdah_runtime::SettingError;
use howdah_runtime::http::{self, Router};
use howdah_runtime::security::Service;

use super::plan::Plan;
use super::ports::Port;
use super::role_set::RoleSet;
use super::wiring::Wiring;
use super::{ClusterError, Role, faults, health};

pub struct Config {
    pub port: Port,
    http: http::Config,
    monitoring: monitoring::Config,
    webhdfs: Option<webhdfs::Config>,
}

impl Config {
    pub fn new(wiring: &Wiring<'_>, port: Port) -> Result<Self, SettingError> {
        let webhdfs = matches!(port, Port::Http(Role::NameNode | Role::Gateway))
            .then(|| webhdfs::Config::from_settings(wiring.settings, &wiring.peers.namenodes[0]));
        let http = http::Config::from_settings(wiring.settings, wiring.ports.advertised_host())?;
        let monitoring = monitoring::Config {
            namenode: wiring.peers.namenodes[0].clone(),
            master: Some(wiring.peers.master.clone()).filter(|master| !master.is_empty()),
            user: webhdfs::Config::anonymous_user(wiring.settings).into(),
            superuser: wiring.user.into(),
            endpoints: Vec::new(),
            listens_everywhere: wiring.ports.listens_everywhere(),
            has_namenode: wiring.ports.address(Port::NameNode(0)).is_some(),
            has_master: wiring.ports.address(Port::Master(0)).is_some(),
            has_webhdfs: webhdfs.is_some(),
        };
        Ok(Self { port, http, monitoring, webhdfs: webhdfs.transpose()? })
    }
}

/// The process's own, and then those that it was told of.
fn endpoints(plan: &Plan) -> Vec<(&'static str, String)> {
    let is_webhdfs = |port: &Port| !matches!(port, Port::Http(_)) || plan.web.webhdfs.is_some();
    let own = |port: Port| (port.key_and_scheme().0, format!("{}{}", plan.scheme(port), plan.ports.advertised(port)));
    let told = [("hdfs", "hdfs://", &plan.namenode), ("hbase", "", &plan.master)];
    let told = told.map(|(key, scheme, all)| (key, format!("{scheme}{}", all.split(',').next().unwrap_or_default())));
    plan.ports.all().filter(is_webhdfs).map(own).chain(told).collect()
}

pub fn start(role_set: &Arc<RoleSet>) -> Result<(), ClusterError> {
    let (env, config) = (role_set.plan.guarding(&role_set.env.role("http"), Service::Http), &role_set.plan.web);
    let roles = role_set.clone();
    let inspect = move |gauges| health::inspect(roles.clone(), gauges).boxed();
    let monitor = Monitor::new(
        &env,
        monitoring::Config { endpoints: endpoints(&role_set.plan), ..config.monitoring.clone() },
        Box::new(inspect),
    );
    let router = faults::mount(Router::default(), role_set.clone());
    let mut router = console::mount(monitoring::mount(router, &monitor), &monitor);
    if let Some(webhdfs) = &config.webhdfs {
        router = webhdfs::mount(router, &env, webhdfs.clone());
    }
    router.serve(&env, config.http.clone(), role_set.plan.ports.listener(&env, config.port)?);
    Ok(())
}
