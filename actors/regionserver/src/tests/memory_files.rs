use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use howdah_runtime::{Env, Watched};
use parking_lot::Mutex;

use crate::files::{Files, Input, Output, Pending};

pub const SYNC_TIME: Duration = Duration::from_millis(10);

type Content = Arc<Mutex<Vec<u8>>>;

#[derive(Default)]
pub struct State {
    /// A directory has no content.
    nodes: BTreeMap<String, Option<Content>>,
    pub syncs: usize,
    pub flushes: usize,
    /// A file whose path has this in it waits to be closed.
    pub stalled: Option<&'static str>,
    /// A file whose path has this in it cannot be written.
    pub broken: Option<&'static str>,
    /// Marks wait while this is set.
    pub stalled_marks: bool,
    /// Reads wait while this is set.
    pub stalled_reads: bool,
    /// It strikes after so many more operations.
    pub fault: Option<(usize, Fault)>,
    /// No operation ends while this is set.
    pub halted: bool,
    pub strikes: usize,
    /// Each that was set.
    pub replications: Vec<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Halt,
    Refuse,
    /// The operation is carried out, and fails.
    LoseAnswer,
}

#[derive(Clone)]
pub struct MemoryFiles {
    env: Env,
    pub state: Watched<State>,
}

impl MemoryFiles {
    pub fn new(env: &Env) -> Self {
        Self { env: env.clone(), state: Watched::default() }
    }

    /// The files whose paths have `part` in them.
    pub fn matching(&self, part: &str) -> Vec<Content> {
        self.state.read(|state| {
            state.nodes.iter().filter(|(path, _)| path.contains(part)).flat_map(|it| it.1.clone()).collect()
        })
    }

    /// The paths of the files that have `part` in them.
    pub fn paths(&self, part: &str) -> Vec<String> {
        self.state.read(|state| {
            let files = state.nodes.iter().filter(|(path, content)| path.contains(part) && content.is_some());
            files.map(|(path, _)| path.clone()).collect()
        })
    }

    pub fn marks(&self) -> usize {
        self.state.read(|state| state.nodes.keys().filter(|path| path.contains("/log-")).count())
    }

    fn change<T: Send + 'static>(&self, change: impl FnOnce(&mut State) -> Option<T>) -> Pending<'static, T> {
        let outcome = self.state.update(|state| {
            let fault = state.fault.take_if(|(spared, _)| *spared == 0).map(|(_, fault)| fault);
            state.fault.iter_mut().for_each(|(spared, _)| *spared -= 1);
            state.strikes += usize::from(fault.is_some());
            state.halted |= fault == Some(Fault::Halt);
            let done = if state.halted || fault == Some(Fault::Refuse) { None } else { change(state) };
            (!state.halted).then_some(match fault {
                Some(_) => Err(io::Error::other("a planned fault")),
                None => done.ok_or(io::ErrorKind::NotFound.into()),
            })
        });
        match outcome {
            Some(outcome) => std::future::ready(outcome).boxed(),
            None => std::future::pending().boxed(),
        }
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

fn is_within(path: &str, top: &str) -> bool {
    path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Files for MemoryFiles {
    fn mkdirs<'a>(&'a self, directory: &'a str) -> Pending<'a, ()> {
        let ancestors = directory.match_indices('/').skip(1).map(|(end, _)| &directory[..end]).chain([directory]);
        self.change(|state| {
            state.nodes.extend(ancestors.map(|path| (path.into(), None)));
            Some(())
        })
    }

    fn mkdir<'a>(&'a self, directory: &'a str) -> Pending<'a, ()> {
        async move {
            self.state.wait_for(|state| (!state.stalled_marks).then_some(())).await;
            let make = |state: &mut State| {
                state.nodes.get(parent(directory))?;
                state.nodes.insert(directory.into(), None);
                Some(())
            };
            self.change(make).await
        }
        .boxed()
    }

    fn list<'a>(&'a self, directory: &'a str) -> Pending<'a, Vec<String>> {
        self.change(|state| {
            let children = state.nodes.keys().filter(|path| parent(path) == directory);
            Some(children.map(|path| path[directory.len() + 1..].into()).collect())
        })
    }

    fn delete<'a>(&'a self, path: &'a str) -> Pending<'a, ()> {
        self.change(|state| {
            state.nodes.retain(|other, _| !is_within(other, path));
            Some(())
        })
    }

    fn rename<'a>(&'a self, from: &'a str, to: &'a str) -> Pending<'a, ()> {
        self.change(|state| {
            state.nodes.get(parent(to))?;
            state.nodes.get(from)?;
            let moved: BTreeMap<_, _>;
            (moved, state.nodes) = std::mem::take(&mut state.nodes).into_iter().partition(|it| is_within(&it.0, from));
            for (path, node) in moved {
                assert!(state.nodes.insert(path.replacen(from, to, 1), node).is_none(), "{to} was there");
            }
            Some(())
        })
    }

    fn replace<'a>(&'a self, from: &'a str, to: &'a str) -> Pending<'a, ()> {
        self.change(|state| {
            state.nodes.get(parent(to))?;
            let file = state.nodes.remove(from)?;
            state.nodes.insert(to.into(), file);
            Some(())
        })
    }

    fn create<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Output>> {
        self.change(|state| {
            state.nodes.get(parent(path))?;
            let content = Content::default();
            assert!(state.nodes.insert(path.into(), Some(content.clone())).is_none(), "{path} was there");
            Some(Box::new(MemoryFile { files: self.clone(), path: path.into(), content }) as _)
        })
    }

    fn open<'a>(&'a self, path: &'a str) -> Pending<'a, Box<dyn Input>> {
        self.change(|state| {
            let content = state.nodes.get(path)?.clone()?;
            Some(Box::new(MemoryFile { files: self.clone(), path: path.into(), content }) as _)
        })
    }

    fn set_replication<'a>(&'a self, path: &'a str, replicas: u16) -> Pending<'a, ()> {
        self.change(|state| state.nodes.contains_key(path).then(|| state.replications.push(replicas)))
    }

    fn may_remove<'a>(&'a self, _: &'a str) -> Pending<'a, bool> {
        std::future::ready(Ok(true)).boxed()
    }

    /// It has every name, and is the same to every user.
    fn visit(&self, _: Option<&str>, _: Option<&str>) -> io::Result<Arc<dyn Files>> {
        Ok(Arc::new(self.clone()))
    }
}

struct MemoryFile {
    files: MemoryFiles,
    path: String,
    content: Content,
}

impl MemoryFile {
    fn is(&self, marked: Option<&str>) -> bool {
        marked.is_some_and(|part| self.path.contains(part))
    }
}

impl Output for MemoryFile {
    fn write(&mut self, bytes: Bytes) -> Pending<'_, ()> {
        self.files.change(|state| (!self.is(state.broken)).then(|| self.content.lock().extend(bytes)))
    }

    fn flush(&mut self) -> Pending<'_, ()> {
        self.files.state.update(|state| state.flushes += 1);
        self.files.env.sleep(SYNC_TIME / 10).map(Ok).boxed()
    }

    fn sync(&mut self) -> Pending<'_, ()> {
        self.files.state.update(|state| state.syncs += 1);
        self.files.env.sleep(SYNC_TIME).map(Ok).boxed()
    }

    fn close(self: Box<Self>) -> Pending<'static, ()> {
        async move {
            self.files.state.wait_for(|state| (!self.is(state.stalled)).then_some(())).await;
            self.files.env.sleep(SYNC_TIME).await;
            Ok(())
        }
        .boxed()
    }
}

impl Input for MemoryFile {
    fn length(&self) -> u64 {
        self.content.lock().len() as u64
    }

    fn read(&self, range: Range<u64>) -> Pending<'_, Bytes> {
        async move {
            self.files.state.wait_for(|state| (!state.stalled_reads).then_some(())).await;
            self.files.env.sleep(SYNC_TIME / 2).await;
            // A file can be read on after it is renamed, but not after it is deleted.
            let is_ours = |content: &Content| Arc::ptr_eq(content, &self.content);
            let exists = self.files.state.read(|state| state.nodes.values().flatten().any(is_ours));
            let bytes = || Bytes::copy_from_slice(&self.content.lock()[range.start as usize..range.end as usize]);
            exists.then(bytes).ok_or(io::ErrorKind::NotFound.into())
        }
        .boxed()
    }
}
