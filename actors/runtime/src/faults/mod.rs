//! Faults made on purpose. An [`Env`] has none unless it was given a [`Faults`], and then pays one test of an `Option`
//! for each call and each spawned task.

mod calls;
mod disk;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub use calls::{CallRule, Effect, RuleError, Stage};

use crate::Disk;
#[cfg(doc)]
use crate::Env;
use crate::env::MakeTask;

/// The faults of the roles in one process. A role is known by the name of its Env, so its faults outlast a restart.
#[derive(Default)]
pub struct Faults {
    calls: Mutex<calls::Rules>,
    roles: Mutex<BTreeMap<String, Arc<RoleFaults>>>,
}

#[derive(Default)]
pub struct RoleFaults {
    /// Present during a pause, with the tasks that want to run.
    paused: Mutex<Option<Vec<Waker>>>,
    /// Present while the disk is full, with the bytes that the role has freed since by cutting its files.
    disk_room: Mutex<Option<u64>>,
    senders: Mutex<BTreeSet<String>>,
    panic: Notify,
}

impl Faults {
    pub fn role(&self, name: &str) -> Arc<RoleFaults> {
        self.roles.lock().entry(name.into()).or_default().clone()
    }

    /// Removes every rule, resumes every role and empties every disk.
    pub fn clear(&self) {
        self.calls.lock().clear();
        for role in self.roles.lock().values() {
            role.resume();
            role.set_disk_full(false);
        }
    }
}

impl RoleFaults {
    /// As SIGSTOP would: its sockets stay open, and none of its tasks runs.
    pub fn pause(&self) {
        self.paused.lock().get_or_insert_default();
    }

    pub fn resume(&self) {
        let waiting = self.paused.lock().take();
        waiting.into_iter().flatten().for_each(Waker::wake);
    }

    pub fn is_paused(&self) -> bool {
        self.paused.lock().is_some()
    }

    /// On a full disk files are made and grow only in the space that the role frees by cutting others, such as its reserve.
    pub fn set_disk_full(&self, is_full: bool) {
        *self.disk_room.lock() = is_full.then_some(0);
    }

    pub fn disk_is_full(&self) -> bool {
        self.disk_room.lock().is_some()
    }

    /// Makes the role's supervised actors panic, and gives their names.
    pub fn panic_senders(&self) -> Vec<String> {
        self.panic.notify_waiters();
        self.senders.lock().iter().cloned().collect()
    }

    pub(crate) async fn panic_on_demand(&self, sender: &str) {
        self.senders.lock().insert(sender.into());
        self.panic.notified().await;
        // Unlike `panic!`, this leaves the panic hook of the program around the cluster alone.
        std::panic::resume_unwind(Box::new("injected fault"))
    }

    pub(crate) fn pausable(self: Arc<Self>, make: MakeTask) -> MakeTask {
        Box::new(move || {
            let mut task = make();
            Box::pin(poll_fn(move |context| {
                if let Some(waiting) = &mut *self.paused.lock() {
                    waiting.push(context.waker().clone());
                    return Poll::Pending;
                }
                task.as_mut().poll(context)
            }))
        })
    }

    pub(crate) fn fillable(self: Arc<Self>, inner: Arc<dyn Disk>) -> Arc<dyn Disk> {
        Arc::new(disk::Fillable { inner, role: self })
    }
}
