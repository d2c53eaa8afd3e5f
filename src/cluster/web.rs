//! A process's HTTP port. It belongs to no role, so it answers while any of them is killed or paused.

use std::sync::Arc;

use howdah_runtime::SettingError;
use howdah_runtime::http::{self, Router};

use super::ports::Port;
use super::roster::Roster;
use super::wiring::Wiring;
use super::{ClusterError, faults};

pub struct Config {
    pub port: Port,
    http: http::Config,
}

impl Config {
    pub fn new(wiring: &Wiring<'_>, port: Port) -> Result<Self, SettingError> {
        Ok(Self { port, http: http::Config::from_settings(wiring.settings, wiring.ports.advertised_host())? })
    }
}

pub fn start(roster: &Arc<Roster>) -> Result<(), ClusterError> {
    let (env, config) = (roster.env.role("http"), &roster.plan.web);
    let router = faults::mount(Router::default(), roster.clone());
    router.serve(&env, config.http.clone(), roster.plan.ports.listener(&env, config.port)?);
    Ok(())
}
