//! Breaking a cluster on purpose. The library, the command line and the HTTP route all make an [`Order`].

mod injector;
mod order;
mod route;

use std::time::Duration;

use order::Calls;
pub use order::Order;
pub(super) use route::mount;

use super::Role;

/// Something for [`Cluster::inject`](super::Cluster::inject) to do. A [`CallFault`] is one too.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault(pub(super) Order);

impl Fault {
    /// Stops the role as SIGSTOP would: its connections stay open, and nothing is answered.
    pub fn pause(role: Role) -> Self {
        Self(Order::Pause { role })
    }

    /// Ends a pause.
    pub fn resume(role: Role) -> Self {
        Self(Order::Resume { role })
    }

    /// Makes the actors that send a DataNode's heartbeats and reports panic. They are restarted.
    pub fn panic_senders(role: Role) -> Self {
        Self(Order::Panic { role })
    }

    /// Takes a file from its writer, as the end of its lease would.
    pub fn expire_lease(path: impl Into<String>) -> Self {
        Self(Order::ExpireLease { path: path.into() })
    }

    /// Ends the lease of every open scanner.
    pub fn expire_scanners() -> Self {
        Self(Order::ExpireScanners {})
    }

    /// Inverts the byte at `offset` of a file in one replica: that of `datanode`, or else the first.
    pub fn corrupt(path: impl Into<String>, offset: u64, datanode: Option<Role>) -> Self {
        Self(Order::Corrupt { path: path.into(), offset, role: datanode })
    }

    /// Leaves the role no room on its disk, until [`Fault::clear`].
    pub fn fill_disk(role: Role) -> Self {
        Self(Order::FillDisk { role })
    }

    /// Removes every [`CallFault`], resumes every role and empties every disk.
    pub fn clear() -> Self {
        Self(Order::Clear {})
    }
}

/// A rule for the calls of one method, such as `addBlock`, `Mutate` or `Scan.next`. Left as it is, it strikes every
/// such call before the call has done anything.
#[derive(Clone, Debug)]
#[must_use]
pub struct CallFault {
    calls: Calls,
    effect: Effect,
}

#[derive(Clone, Debug)]
enum Effect {
    Delay(Duration),
    Drop,
    Cut,
    Fail(String),
}

impl CallFault {
    /// Holds calls back.
    pub fn delay(method: impl Into<String>, by: Duration) -> Self {
        Self { calls: Calls::of(method.into()), effect: Effect::Delay(by) }
    }

    /// Never answers, and keeps the connection.
    pub fn drop(method: impl Into<String>) -> Self {
        Self { calls: Calls::of(method.into()), effect: Effect::Drop }
    }

    /// Closes the connection.
    pub fn cut(method: impl Into<String>) -> Self {
        Self { calls: Calls::of(method.into()), effect: Effect::Cut }
    }

    /// Answers with an exception of this Java class, such as `java.io.IOException`.
    pub fn fail(method: impl Into<String>, exception: impl Into<String>) -> Self {
        Self { calls: Calls::of(method.into()), effect: Effect::Fail(exception.into()) }
    }

    /// Lets each call do its work, and strikes the reply.
    pub fn reply(mut self) -> Self {
        self.calls.reply = true;
        self
    }

    /// Only the calls that this role serves.
    pub fn role(mut self, role: Role) -> Self {
        self.calls.role = Some(role);
        self
    }

    /// Lets so many calls pass first.
    pub fn skip(mut self, calls: u64) -> Self {
        self.calls.skip = calls;
        self
    }

    /// Strikes so often, and then no more.
    pub fn count(mut self, calls: u64) -> Self {
        self.calls.count = Some(calls);
        self
    }

    /// Strikes each call with a chance from 0 to 1. One seed always picks the same calls.
    pub fn chance(mut self, chance: f64, seed: u64) -> Self {
        (self.calls.chance, self.calls.seed) = (Some(chance), seed);
        self
    }
}

impl From<CallFault> for Fault {
    fn from(CallFault { calls, effect }: CallFault) -> Self {
        Self(match effect {
            Effect::Delay(by) => Order::Delay { calls, millis: by.as_millis().try_into().unwrap_or(u64::MAX) },
            Effect::Drop => Order::Drop { calls },
            Effect::Cut => Order::Cut { calls },
            Effect::Fail(exception) => Order::Fail { calls, exception: Some(exception) },
        })
    }
}
