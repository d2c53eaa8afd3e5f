//! The states of a region's assignment, and every transition between them.
//!
//! A region's files are *current* when they reflect its dead servers' logs, its parents and its table's schema. Only
//! an open at a new epoch makes them so.
//!
//! | State         | Has a server | Serves  | Its files     | Normally goes on to                               |
//! |---------------|--------------|---------|---------------|---------------------------------------------------|
//! | `Offline`     | no           | no      | outdated      | `Opening`                                         |
//! | `Opening`     | yes          | soon    | current soon  | `Open`; `Unconfirmed` if it is only refreshed     |
//! | `Open`        | yes          | yes     | current       | `Closed`; `Reopening` after a change of schema    |
//! | `Closed`      | no           | no      | current       | `Opening`; or a split or a merge replaces it      |
//! | `Unconfirmed` | yes          | perhaps | current       | `Open` at the same epoch, or `Closed`             |
//! | `Reopening`   | yes          | yes     | outdated      | `Offline`, once its server has closed it          |
//! | `Aborting`    | yes          | perhaps | outdated      | `Offline`, once its server has closed the epoch   |
//!
//! A server's death leads from any state to `Offline`. So the only way to `Closed`, where a split, a merge or a
//! disabled table may rely on the store files alone, is through an open that succeeded and a close that was answered.
//!
//! # A server dies during a split
//!
//! 1. The region is `Open` on server A at epoch 1, with the intent to split. A preflushes it, and dies.
//! 2. It is `Offline`, with A's log to replay. To split now would lose the writes that came after the preflush.
//! 3. It is `Opening` on B at epoch 2. Meanwhile the Master renames A's log directory and recovers the logs' leases.
//! 4. B replays the log into store files and does not serve, since the region is to be split anyway: `Unconfirmed`.
//! 5. B closes epoch 2: `Closed`. One change of the record replaces the region with its two `Offline` children.
//!
//! `tests/scripts/crash_during_split.txt` has the trace.

use crate::state::StartCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionState {
    Offline,
    Closed,
    Opening(StartCode),
    /// Its server has only refreshed its files, or had opened it for an earlier Master.
    Unconfirmed(StartCode),
    /// A region is `preflushed` while it still serves, so that its close has little left to flush.
    Open {
        server: StartCode,
        preflushed: bool,
    },
    /// It serves under a former schema, or is to be salvaged.
    Reopening {
        server: StartCode,
        preflushed: bool,
    },
    /// Its open has failed or become outdated. The order may still take effect, so the epoch has to be closed.
    Aborting(StartCode),
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Assigned(StartCode),
    Opened,
    Refreshed,
    OpenRefused,
    Preflushed,
    /// The split or merge that it was preflushed for will not happen.
    Cancelled,
    Closed,
    ServerDied,
    /// Its schema has changed, or it is to be salvaged.
    Outdated,
}

/// What the record keeps of a state, beside its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Files {
    /// They will be current once it has been opened at a new epoch.
    Outdated = 0,
    /// They will be once it has been opened at this epoch.
    Pending = 1,
    Current = 2,
}

impl RegionState {
    /// Panics on a transition that does not exist: events answer our own commands, of which a region has one at a time.
    pub fn after(self, event: Event) -> Self {
        use RegionState::*;
        match (self, event) {
            (Offline | Closed, Event::Assigned(server)) => Opening(server),

            (Opening(server) | Unconfirmed(server), Event::Opened) => Open { server, preflushed: false },
            (Aborting(server), Event::Opened) => Reopening { server, preflushed: false },
            (Opening(server), Event::Refreshed) => Unconfirmed(server),
            (Aborting(_), Event::Refreshed) => self,
            (Opening(server) | Unconfirmed(server) | Aborting(server), Event::OpenRefused) => Aborting(server),

            (Open { server, .. }, Event::Preflushed) => Open { server, preflushed: true },
            (Reopening { server, .. }, Event::Preflushed) => Reopening { server, preflushed: true },
            (Open { server, .. }, Event::Cancelled) => Open { server, preflushed: false },
            (Reopening { server, .. }, Event::Cancelled) => Reopening { server, preflushed: false },
            (_, Event::Cancelled) => self,

            (Unconfirmed(_) | Open { .. }, Event::Closed) => Closed,
            (Opening(_) | Reopening { .. } | Aborting(_), Event::Closed) => Offline,
            (_, Event::ServerDied) if self.server().is_some() => Offline,

            (Offline | Closed, Event::Outdated) => Offline,
            (Opening(server) | Unconfirmed(server), Event::Outdated) => Aborting(server),
            (Open { server, preflushed }, Event::Outdated) => Reopening { server, preflushed },
            (Reopening { .. } | Aborting(_), Event::Outdated) => self,

            _ => panic!("a region that is {self:?} cannot be {event:?}"),
        }
    }

    /// A Master that starts does not know which regions serve, and asks their servers to open them again.
    pub fn restored(server: Option<StartCode>, files: Files) -> Self {
        match (server, files) {
            (None, Files::Current) => Self::Closed,
            (None, _) => Self::Offline,
            (Some(server), Files::Pending) => Self::Opening(server),
            (Some(server), Files::Current) => Self::Unconfirmed(server),
            (Some(server), Files::Outdated) => Self::Aborting(server),
        }
    }

    pub fn server(self) -> Option<StartCode> {
        match self {
            Self::Offline | Self::Closed => None,
            Self::Opening(server) | Self::Unconfirmed(server) | Self::Aborting(server) => Some(server),
            Self::Open { server, .. } | Self::Reopening { server, .. } => Some(server),
        }
    }

    pub fn files(self) -> Files {
        match self {
            Self::Offline | Self::Reopening { .. } | Self::Aborting(_) => Files::Outdated,
            Self::Opening(_) => Files::Pending,
            Self::Closed | Self::Unconfirmed(_) | Self::Open { .. } => Files::Current,
        }
    }

    /// It serves, and may have much to flush.
    pub fn needs_preflush(self) -> bool {
        matches!(self, Self::Open { preflushed: false, .. } | Self::Reopening { preflushed: false, .. })
    }
}

#[cfg(test)]
mod tests {
    use super::RegionState::*;
    use super::*;

    #[test]
    fn a_restart_forgets_only_whether_a_region_serves() {
        let restart = |state: RegionState| RegionState::restored(state.server(), state.files());
        for state in [Offline, Closed, Opening(1), Unconfirmed(1), Aborting(1)] {
            assert_eq!(restart(state), state);
        }
        assert_eq!(restart(Open { server: 1, preflushed: true }), Unconfirmed(1));
        assert_eq!(restart(Reopening { server: 1, preflushed: true }), Aborting(1));
    }

    #[test]
    #[should_panic(expected = "a region that is Opening(1) cannot be Assigned(2)")]
    fn a_region_gets_no_second_server() {
        Opening(1).after(Event::Assigned(2));
    }
}
