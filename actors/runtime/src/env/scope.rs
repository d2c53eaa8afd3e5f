//! The tasks of one role, kept so that all of them can be ended together.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::{AbortHandle, AbortRegistration, Abortable, BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::MakeTask;
use crate::Watched;

pub(crate) struct Scope {
    name: String,
    parent: Option<Arc<Scope>>,
    members: Mutex<Members>,
    /// True once the scope is killed and its last task is gone.
    drained: Watched<bool>,
    failure: Watched<Option<String>>,
}

#[derive(Default)]
struct Members {
    killed: bool,
    next_id: u64,
    tasks: BTreeMap<u64, AbortHandle>,
    children: Vec<Weak<Scope>>,
}

/// Counts a task as alive until it is dropped.
pub(crate) struct TaskGuard {
    scope: Arc<Scope>,
    id: u64,
    abort: AbortHandle,
}

impl Drop for TaskGuard {
    fn drop(&mut self) {
        let mut members = self.scope.members.lock();
        members.tasks.remove(&self.id);
        if members.killed && members.tasks.is_empty() {
            self.scope.drained.set(true);
        }
    }
}

impl Scope {
    pub fn root() -> Arc<Self> {
        Self::new("howdah", None)
    }

    fn new(name: &str, parent: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            parent,
            members: Mutex::default(),
            drained: Watched::default(),
            failure: Watched::default(),
        })
    }

    pub fn child(self: &Arc<Self>, name: &str) -> Arc<Self> {
        let child = Self::new(name, Some(self.clone()));
        let mut members = self.members.lock();
        members.children.retain(|child| child.strong_count() > 0);
        members.children.push(Arc::downgrade(&child));
        child.members.lock().killed = members.killed;
        child
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_alive(&self) -> bool {
        !self.members.lock().killed
    }

    pub fn failure(&self) -> &Watched<Option<String>> {
        &self.failure
    }

    pub fn admit(self: &Arc<Self>) -> Option<(TaskGuard, AbortRegistration)> {
        let mut members = self.members.lock();
        if members.killed {
            return None;
        }
        let (abort, registration) = AbortHandle::new_pair();
        members.next_id += 1;
        let id = members.next_id;
        members.tasks.insert(id, abort.clone());
        Some((TaskGuard { scope: self.clone(), id, abort }, registration))
    }

    /// Makes a task a member and hands it to `run`, unless the scope is dead.
    pub fn enclose<T: Send + 'static>(self: &Arc<Self>, make: MakeTask<T>, run: impl FnOnce(MakeTask)) -> Task<T> {
        let (done, output) = oneshot::channel();
        let Some((guard, registration)) = self.admit() else { return Task { output, abort: None } };
        let abort = Some(guard.abort.clone());
        run(Box::new(move || {
            Box::pin(async move {
                let work = AssertUnwindSafe(async move { make().await }).catch_unwind();
                // Its own statement, so that the task's state is dropped before its guard.
                let outcome = Abortable::new(work, registration).await;
                match outcome {
                    Ok(Ok(value)) => drop(done.send(value)),
                    Ok(Err(panic)) => guard.scope.fail(describe_panic(&*panic)),
                    Err(_aborted) => {}
                }
                drop(guard);
            })
        }));
        Task { output, abort }
    }

    pub fn fail(self: &Arc<Self>, cause: impl std::fmt::Display) {
        if !self.is_alive() {
            return;
        }
        let failure = format!("{} stopped: {cause}", self.name);
        log::error!("{failure}");
        drop(self.kill());
        for scope in std::iter::successors(Some(self), |scope| scope.parent.as_ref()) {
            scope.failure.update(|first| *first = first.take().or_else(|| Some(failure.clone())));
        }
    }

    pub fn kill(self: &Arc<Self>) -> BoxFuture<'static, ()> {
        let (tasks, children) = {
            let mut members = self.members.lock();
            members.killed = true;
            self.drained.set(members.tasks.is_empty());
            (members.tasks.values().cloned().collect::<Vec<_>>(), members.children.clone())
        };
        tasks.iter().for_each(AbortHandle::abort);
        let children: Vec<_> = children.iter().filter_map(Weak::upgrade).map(|child| child.kill()).collect();
        let scope = self.clone();
        Box::pin(async move {
            join_all(children).await;
            scope.drained.wait_for(|drained| drained.then_some(())).await;
        })
    }
}

pub(crate) fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("panic: {}", text.unwrap_or("no message"))
}

/// A task was ended before it finished, most often because its role was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the role has stopped")]
pub struct Stopped;

impl From<Stopped> for io::Error {
    fn from(error: Stopped) -> Self {
        io::Error::other(error)
    }
}

/// The result of a spawned task. Dropping this leaves the task running.
pub struct Task<T> {
    output: oneshot::Receiver<T>,
    abort: Option<AbortHandle>,
}

impl<T> Task<T> {
    pub fn abort(&self) {
        self.abort.iter().for_each(AbortHandle::abort);
    }

    pub fn abort_on_drop(self) -> AbortOnDrop<T> {
        AbortOnDrop(self)
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, Stopped>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.output.poll_unpin(context).map_err(|_| Stopped)
    }
}

/// A [`Task`] that ends with its handle.
pub struct AbortOnDrop<T>(Task<T>);

impl<T> Future for AbortOnDrop<T> {
    type Output = Result<T, Stopped>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(context)
    }
}

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
