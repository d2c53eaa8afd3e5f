//! Does what an order says to the roles of this process.

use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::{CLIENT_PROTOCOL, GetBlockLocations, RecoverLease};
use howdah_runtime::faults::{CallRule, Effect, Faults, RoleFaults, Stage};
use howdah_runtime::ipc;

use super::order::{Calls, Order};
use crate::cluster::role_set::{Handle, RoleSet};
use crate::{ClusterError, Role};

pub const NOT_ALLOWED: &str = "this cluster takes no faults: start it with --faults";
const LONGEST_DELAY: Duration = Duration::from_secs(24 * 3600);

type Outcome<T = String> = Result<T, ClusterError>;

impl Order {
    /// Says what it did.
    pub(in crate::cluster) async fn inject(self, role_set: &RoleSet) -> Outcome {
        let faults = role_set.env.faults().ok_or_else(|| ClusterError::new(NOT_ALLOWED))?;
        let injector = FaultInjector { role_set, faults };
        let is_question = matches!(self, Self::List {});
        let done = match self {
            Self::Delay { calls, millis } => injector.arm(calls, Effect::Delay(Duration::from_millis(millis)))?,
            Self::Drop { calls } => injector.arm(calls, Effect::Drop)?,
            Self::Cut { calls } => injector.arm(calls, Effect::Cut)?,
            Self::Fail { calls, exception } => {
                injector.arm(calls, Effect::Fail(exception.unwrap_or("java.io.IOException".into())))?
            }
            Self::Kill { role } => role_set.kill(role).await.map(|()| format!("killed {role}"))?,
            Self::Restart { role } => role_set.restart(role).await.map(|()| format!("restarted {role}"))?,
            Self::Pause { role } => injector.of(role).map(|it| it.pause()).map(|()| format!("paused {role}"))?,
            Self::Resume { role } => injector.of(role).map(|it| it.resume()).map(|()| format!("resumed {role}"))?,
            Self::Panic { role } => match &injector.of(role)?.panic_senders()[..] {
                [] => return Err(ClusterError::new(format_args!("{role} has no sender that is supervised"))),
                senders => format!("made {} panic", senders.join(" and ")),
            },
            Self::ExpireLease { path } => injector.expire_lease(path).await?,
            Self::ExpireScanners {} => injector.expire_scanners(),
            Self::Corrupt { path, offset, role } => injector.corrupt(path, offset, role).await?,
            Self::FillDisk {
                role: role @ (Role::NameNode | Role::NameNodePeer(_) | Role::Secondary | Role::DataNode(_)),
            } => {
                injector.of(role)?.set_disk_full(true);
                format!("filled the disk of {role}")
            }
            Self::FillDisk { role } => {
                return Err(ClusterError::new(format_args!("{role} keeps no data on a disk: fill a DataNode's")));
            }
            Self::List {} => injector.list(),
            Self::Clear {} => {
                faults.clear();
                "cleared every fault".into()
            }
        };
        if !is_question {
            log::info!("on purpose: {done}");
        }
        Ok(done)
    }
}

struct FaultInjector<'a> {
    role_set: &'a RoleSet,
    faults: &'a Faults,
}

impl FaultInjector<'_> {
    fn of(&self, role: Role) -> Outcome<Arc<RoleFaults>> {
        self.role_set.config(role).map(|_| self.faults.role(&role.to_string()))
    }

    fn arm(&self, Calls { method, reply, role, skip, count, chance, seed }: Calls, effect: Effect) -> Outcome {
        let is_class = |name: &str| name.split('.').all(|part| !part.is_empty() && part.chars().all(is_in_java_name));
        match &effect {
            Effect::Delay(delay) if *delay > LONGEST_DELAY => {
                return Err(ClusterError::new("a delay is a day at most"));
            }
            Effect::Fail(class) if !is_class(class) => {
                return Err(ClusterError::new(format_args!("{class:?} is not the name of a Java class")));
            }
            _ => {}
        }
        let role = role.map(|role| self.of(role).map(|_| role.to_string())).transpose()?;
        let stage = if reply { Stage::Reply } else { Stage::Request };
        let rule = CallRule { method, role, stage, effect, skip, count, chance: chance.unwrap_or(1.0), seed };
        let described = describe(&rule);
        self.faults.add_rule(rule).map(|()| described).map_err(ClusterError::new)
    }

    fn namenode(&self) -> ipc::Client {
        let plan = &self.role_set.plan;
        ipc::Client::new(&self.role_set.env, &plan.namenode, CLIENT_PROTOCOL, &plan.client.user)
    }

    async fn expire_lease(&self, path: String) -> Outcome {
        let request = RecoverLease { path: path.clone(), client: "howdah-fault".into() };
        self.namenode().call(request).await.map_err(ClusterError::new)?;
        Ok(format!("ended the lease on {path:?}"))
    }

    fn expire_scanners(&self) -> String {
        let expire = |handle: Arc<Handle>| match &*handle {
            Handle::RegionServer(server) => server.expire_scanners(),
            _ => 0,
        };
        let count: usize = self.running().map(|(_, handle)| expire(handle)).sum();
        format!("ended the leases of {count} scanners")
    }

    async fn corrupt(&self, path: String, offset: u64, only: Option<Role>) -> Outcome {
        let request = GetBlockLocations { path: path.clone(), offset, length: 1 };
        let found = self.namenode().call(request).await.map_err(ClusterError::new)?;
        let blocks = found.locations.map(|located| located.blocks).unwrap_or_default();
        let located = (blocks.into_iter().find(|it| (it.offset..it.offset + it.block.length()).contains(&offset)))
            .ok_or_else(|| ClusterError::new(format_args!("{path:?} has no byte {offset}")))?;
        for holder in &located.locations {
            for (role, handle) in self.running().filter(|(role, _)| only.is_none_or(|only| only == *role)) {
                if let Handle::DataNode(node) = &*handle
                    && node.id().uuid == holder.id.uuid
                {
                    let damaged = node.damage_replica(located.block.clone(), offset - located.offset).await;
                    damaged.map_err(ClusterError::new)?;
                    return Ok(format!("inverted byte {offset} of {path:?} in {} on {role}", located.block));
                }
            }
        }
        let who = only.map_or("no DataNode of this process has a".into(), |role| format!("{role} has no"));
        Err(ClusterError::new(format_args!("{who} replica of {} of {path:?}", located.block)))
    }

    fn list(&self) -> String {
        let rules = self.faults.rules().into_iter();
        let mut lines: Vec<_> = rules.map(|(rule, struck)| format!("{}: struck {struck}", describe(&rule))).collect();
        for role in self.role_set.plan.roles.keys() {
            let faults = self.faults.role(&role.to_string());
            let states = [
                (!self.role_set.is_running(*role), "is down"),
                (faults.is_paused(), "is paused"),
                (faults.disk_is_full(), "has a full disk"),
            ];
            lines.extend(states.iter().filter(|(holds, _)| *holds).map(|(_, state)| format!("{role} {state}")));
        }
        if lines.is_empty() { "no fault is in force".into() } else { lines.join("\n") }
    }

    fn running(&self) -> impl Iterator<Item = (Role, Arc<Handle>)> {
        self.role_set.plan.roles.keys().filter_map(|role| Some((*role, self.role_set.live_handle(*role)?)))
    }
}

fn is_in_java_name(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '$')
}

fn describe(CallRule { method, role, stage, effect, skip, count, chance, seed }: &CallRule) -> String {
    let what = format!("{} {method}", if *stage == Stage::Reply { "replies to" } else { "calls of" });
    let mut parts = vec![match effect {
        Effect::Delay(delay) => format!("delay {what} by {delay:?}"),
        Effect::Drop => format!("drop {what}"),
        Effect::Cut => format!("cut the connection at {what}"),
        Effect::Fail(class) => format!("fail {what} with {class}"),
    }];
    parts.extend(role.as_ref().map(|role| format!("at {role}")));
    parts.extend((*skip > 0).then(|| format!("after the first {skip}")));
    parts.extend(count.map(|count| format!("{count} in all")));
    parts.extend((*chance < 1.0).then(|| format!("with a chance of {chance} and seed {seed}")));
    parts.join(", ")
}
