//! A process's HTTP port. It belongs to no role, so it answers while any of them is killed or paused.

use std::sync::Arc;

use howdah_gateway::webhdfs;
use howdah_runtime::SettingError;
use howdah_runtime::http::{self, Router};

use super::ports::Port;
use super::roster::Roster;
use super::wiring::Wiring;
use super::{ClusterError, Role, faults};

pub struct Config {
    pub port: Port,
    http: http::Config,
    webhdfs: Option<webhdfs::Config>,
}

impl Config {
    pub fn new(wiring: &Wiring<'_>, port: Port) -> Result<Self, SettingError> {
        let webhdfs = matches!(port, Port::Http(Role::NameNode | Role::Gateway))
            .then(|| webhdfs::Config::from_settings(wiring.settings, &wiring.peers.namenodes[0]));
        let http = http::Config::from_settings(wiring.settings, wiring.ports.advertised_host())?;
        Ok(Self { port, http, webhdfs: webhdfs.transpose()? })
    }
}

pub fn start(roster: &Arc<Roster>) -> Result<(), ClusterError> {
    let (env, config) = (roster.env.role("http"), &roster.plan.web);
    let mut router = faults::mount(Router::default(), roster.clone());
    if let Some(webhdfs) = &config.webhdfs {
        router = webhdfs::mount(router, &env, webhdfs.clone());
    }
    router.serve(&env, config.http.clone(), roster.plan.ports.listener(&env, config.port)?);
    Ok(())
}
