//! One name and one state for each server, whichever page shows it.

use howdah_protocol::hdfs::DatanodeId;
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::status::NodeStatus;
use howdah_protocol::status::node_status::Liveness;

use super::text;
use super::view::{Cell, Tone};
use crate::monitoring::RoleHealth;

/// The roles of this process. It knows of their trouble before the NameNode or the Master does.
pub struct Servers(pub Vec<RoleHealth>);

pub struct State {
    pub tone: Tone,
    pub word: String,
    /// It can be asked for what it holds.
    pub is_up: bool,
}

impl State {
    fn new(tone: Tone, word: &str, is_up: bool) -> Self {
        Self { tone, word: word.into(), is_up }
    }

    pub fn badge(self) -> Cell {
        Cell::Badge(self.tone, self.word)
    }

    pub fn of_role(role: &RoleHealth) -> Self {
        match (role.is_running, &role.trouble) {
            (false, _) => Self::new(Tone::Bad, "Down", false),
            (true, Some(_)) => Self::new(Tone::Bad, "Not ready", false),
            (true, None) => Self::new(Tone::Good, "Live", true),
        }
    }
}

pub fn name_of_role(role: &RoleHealth) -> String {
    role.address.as_ref().map_or_else(|| role.name.clone(), |address| format!("{} ({address})", role.name))
}

impl Servers {
    pub fn at(&self, address: &str) -> Option<&RoleHealth> {
        self.0.iter().find(|role| role.address.as_deref() == Some(address))
    }

    pub fn role_of(&self, node: &DatanodeId) -> Option<&RoleHealth> {
        self.at(&node.link_name()).or_else(|| self.at(&format!("{}:{}", node.host, node.transfer_port)))
    }

    pub fn name(&self, address: &str) -> String {
        self.at(address).map_or_else(|| text::name(address), name_of_role)
    }

    pub fn name_of_node(&self, node: &DatanodeId) -> String {
        self.role_of(node).map_or_else(|| text::name(node.link_name()), name_of_role)
    }

    pub fn state_of_node(&self, node: &NodeStatus) -> State {
        let own = self.role_of(&node.info.id).map(State::of_role).filter(|state| !state.is_up);
        let is_up = own.is_none() && node.liveness() == Liveness::Live;
        match (node.info.standing(), own, node.liveness()) {
            // These two are meant to be stopped.
            (Standing::Decommissioned, ..) => State::new(Tone::Plain, "Decommissioned", is_up),
            (Standing::InMaintenance, ..) => State::new(Tone::Plain, "In maintenance", is_up),
            (_, Some(own), _) => own,
            (Standing::InService, _, Liveness::Dead) => State::new(Tone::Bad, "Dead", false),
            (_, _, Liveness::Dead) => State::new(Tone::Warn, "Dead", false),
            (_, _, Liveness::Stale) => State::new(Tone::Warn, "Silent", false),
            _ if node.failed_volumes > 0 => State::new(Tone::Warn, "Short of a disk", true),
            (Standing::Decommissioning, ..) => State::new(Tone::Plain, "Decommissioning", true),
            (Standing::EnteringMaintenance, ..) => State::new(Tone::Plain, "Entering maintenance", true),
            (Standing::InService, ..) => State::new(Tone::Good, "Live", true),
        }
    }

    /// `is_live` is what the Master says.
    pub fn state_of_regionserver(&self, address: &str, is_live: bool) -> State {
        match self.at(address).map(State::of_role).filter(|state| !state.is_up) {
            Some(own) => own,
            None if is_live => State::new(Tone::Good, "Live", true),
            None => State::new(Tone::Warn, "Dead", false),
        }
    }

    /// A role that has left the service is no trouble when it is stopped.
    pub fn state_among(&self, role: &RoleHealth, nodes: &[NodeStatus]) -> State {
        let node = nodes.iter().find(|node| self.role_of(&node.info.id).is_some_and(|it| it.name == role.name));
        node.map_or_else(|| State::of_role(role), |node| self.state_of_node(node))
    }
}
