//! A simulated disk that knows what a power loss would leave of it.
//!
//! A file keeps its unsynced writes in order. Changes of names wait in one journal; syncing a directory commits those
//! made in it, with the earlier ones that they build on. A rename is atomic.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Chance, digest};
use crate::env::disk::{locked_by_another, naming};
use crate::{DirEntry, DirLock, Disk, DiskFile, File, Open, Space};

const CAPACITY: u64 = 1 << 40;

pub struct SimDisk {
    chance: Arc<Chance>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    names: Names,
    durable_names: Names,
    journal: Vec<NameChange>,
    locked: BTreeSet<PathBuf>,
    full: Option<PathBuf>,
    capacity: Option<u64>,
    steps_left: Option<u64>,
    /// The chance of an error, and the dice for it.
    errors: Option<(f64, fastrand::Rng)>,
}

type Names = BTreeMap<PathBuf, Node>;

#[derive(Clone)]
enum Node {
    Dir,
    File(Arc<Mutex<Contents>>),
}

enum NameChange {
    Add(PathBuf, Node),
    Rename(PathBuf, PathBuf),
    Remove(PathBuf),
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Write>,
    /// The size with the zeros that were allocated after `bytes`. They take no memory, and no power loss undoes them.
    allocated: usize,
}

impl Contents {
    fn size(&self) -> u64 {
        self.bytes.len().max(self.allocated) as u64
    }
}

enum Write {
    At(usize, Vec<u8>),
    Resize(usize),
}

impl Write {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::At(offset, bytes) => {
                file.resize(file.len().max(offset + bytes.len()), 0);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(size) => file.resize(*size, 0),
        }
    }
}

fn subtree<'a>(names: &'a Names, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Node)> {
    names.range(top.to_owned()..).take_while(move |(path, _)| path.starts_with(top))
}

/// One is the other, or lies below it. Each sync asks this of the whole journal, and `Path::starts_with` would take a
/// third of a simulation's time, so the journal's paths are [`normal`] and their bytes are compared.
fn are_nested(one: &Path, other: &Path) -> bool {
    let (one, other) = (one.as_os_str().as_encoded_bytes(), other.as_os_str().as_encoded_bytes());
    let rest = one.strip_prefix(other).or_else(|| other.strip_prefix(one));
    matches!(rest, Some([] | [b'/', ..]))
}

fn normal(path: &Path) -> PathBuf {
    path.components().collect()
}

fn detach(names: &mut Names, top: &Path) -> Vec<(PathBuf, Node)> {
    let paths: Vec<_> = subtree(names, top).map(|(path, _)| path.clone()).collect();
    paths.iter().filter_map(|path| names.remove_entry(path)).collect()
}

impl NameChange {
    fn paths(&self) -> [&Path; 2] {
        match self {
            Self::Add(path, _) | Self::Remove(path) => [path, path],
            Self::Rename(from, to) => [from, to],
        }
    }

    fn apply(&self, names: &mut Names) {
        match self {
            Self::Add(path, node) => drop(names.insert(path.clone(), node.clone())),
            Self::Remove(path) => drop(detach(names, path)),
            Self::Rename(from, to) => {
                for (path, node) in detach(names, from) {
                    names.insert(to.iter().chain(path.iter().skip(from.iter().count())).collect(), node);
                }
            }
        }
    }
}

impl State {
    fn find(&self, path: &Path) -> io::Result<&Node> {
        let is_root = path.parent().is_none() || path == Path::new(".");
        let node = if is_root { Some(&Node::Dir) } else { self.names.get(path) };
        node.ok_or_else(|| naming(path)(ErrorKind::NotFound.into()))
    }

    fn file(&self, path: &Path) -> io::Result<Arc<Mutex<Contents>>> {
        match self.find(path)? {
            Node::File(contents) => Ok(contents.clone()),
            Node::Dir => Err(naming(path)(ErrorKind::IsADirectory.into())),
        }
    }

    fn add(&mut self, path: &Path, node: Node) -> io::Result<()> {
        if self.find(path).is_ok() {
            return Err(naming(path)(ErrorKind::AlreadyExists.into()));
        }
        self.find(path.parent().unwrap_or(path))?;
        self.step(path)?;
        self.change(NameChange::Add(normal(path), node));
        Ok(())
    }

    fn change(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.journal.push(change);
    }

    /// Counts one change or sync.
    fn step(&mut self, path: &Path) -> io::Result<()> {
        let stopped = || naming(path)(io::Error::other("the disk has stopped"));
        self.steps_left = self.steps_left.map(|left| left.checked_sub(1).ok_or_else(stopped)).transpose()?;
        self.risk_error(path)
    }

    fn risk_error(&mut self, path: &Path) -> io::Result<()> {
        match self.errors.as_mut().is_some_and(|(chance, dice)| dice.f64() < *chance) {
            true => Err(naming(path)(io::Error::other("Input/output error"))),
            false => Ok(()),
        }
    }

    fn is_full(&self, path: &Path) -> bool {
        self.full.as_ref().is_some_and(|dir| path.starts_with(dir))
    }

    /// Of a disk that has a capacity.
    fn room(&self) -> Option<u64> {
        let size = |node: &Node| if let Node::File(contents) = node { contents.lock().size() } else { 0 };
        self.capacity.map(|capacity| capacity.saturating_sub(self.names.values().map(size).sum()))
    }
}

impl SimDisk {
    pub fn new(chance: Arc<Chance>) -> Arc<Self> {
        Arc::new(Self { chance, state: Arc::default() })
    }

    pub fn set_full(&self, dir: Option<&Path>) {
        self.state.lock().full = dir.map(Path::to_owned);
    }

    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state.lock().capacity = bytes;
    }

    pub fn stop_after(&self, steps: Option<u64>) {
        self.state.lock().steps_left = steps;
    }

    pub fn set_error_chance(&self, chance: f64) {
        self.state.lock().errors = Some((chance, self.chance.random.lock().fork()));
    }

    pub fn power_loss(&self, dir: &Path) {
        self.chance.record(format_args!("power loss {}", dir.display()));
        let (state, random) = (&mut *self.state.lock(), &mut *self.chance.random.lock());
        let at_risk = |change: &NameChange| change.paths()[0].starts_with(dir);
        let mut survivors = random.usize(0..=state.journal.iter().filter(|change| at_risk(change)).count());
        state.names = state.durable_names.clone();
        for change in std::mem::take(&mut state.journal) {
            if !at_risk(&change) {
                state.change(change);
            } else if survivors > 0 {
                survivors -= 1;
                state.change(change);
            }
        }
        for (_, node) in subtree(&state.names, dir) {
            let Node::File(contents) = node else { continue };
            let Contents { bytes, durable, unsynced, .. } = &mut *contents.lock();
            let kept = random.usize(0..=unsynced.len());
            unsynced[..kept].iter().for_each(|write| write.apply(durable));
            if let Some(Write::At(offset, torn)) = unsynced.get(kept) {
                Write::At(*offset, torn[..random.usize(0..=torn.len())].to_vec()).apply(durable);
            }
            unsynced.clear();
            bytes.clone_from(durable);
        }
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, mode: Open) -> io::Result<File> {
        let contents = {
            let mut state = self.state.lock();
            if mode == Open::CreateNew || (mode == Open::Create && state.find(path).is_err()) {
                state.add(path, Node::File(Arc::default()))?;
            }
            state.file(path)?
        };
        let file = SimFile { contents, path: path.into(), chance: self.chance.clone(), state: self.state.clone() };
        if mode == Open::Create {
            file.set_size(0)?;
        }
        Ok(Arc::new(file))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(self.state.lock().file(path)?.lock().size())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let state = self.state.lock();
        state.find(dir)?;
        let children = subtree(&state.names, dir).filter(|(path, _)| path.parent() == Some(dir));
        let describe = |(path, node): (&PathBuf, &Node)| {
            Some(DirEntry { name: path.file_name()?.to_string_lossy().into_owned(), is_dir: matches!(node, Node::Dir) })
        };
        Ok(children.filter_map(describe).collect())
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.state.lock().add(dir, Node::Dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.chance.record(format_args!("rename {} {}", from.display(), to.display()));
        let mut state = self.state.lock();
        state.find(from)?;
        state.find(to.parent().unwrap_or(to))?;
        state.step(from)?;
        state.change(NameChange::Rename(normal(from), normal(to)));
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.state.lock().file(path)?;
        self.remove_dir_all(path)
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.chance.record(format_args!("remove {}", dir.display()));
        let mut state = self.state.lock();
        state.find(dir)?;
        state.step(dir)?;
        state.change(NameChange::Remove(normal(dir)));
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let state = &mut *self.state.lock();
        state.find(dir)?;
        state.step(dir)?;
        let (mut committed, mut waiting) = (Vec::<NameChange>::new(), Vec::new());
        while let Some(change) = state.journal.pop() {
            let underlies_committed =
                |path: &Path| committed.iter().flat_map(NameChange::paths).any(|later| are_nested(later, path));
            if change.paths().into_iter().any(|path| path.parent() == Some(dir) || underlies_committed(path)) {
                committed.push(change);
            } else {
                waiting.push(change);
            }
        }
        committed.iter().rev().for_each(|change| change.apply(&mut state.durable_names));
        state.journal.extend(waiting.into_iter().rev());
        Ok(())
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let state = self.state.lock();
        let available = if state.is_full(dir) { 0 } else { state.room().unwrap_or(CAPACITY) };
        Ok(Space { total: state.capacity.unwrap_or(CAPACITY), available })
    }

    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        let mut state = self.state.lock();
        state.find(dir)?;
        if !state.locked.insert(dir.into()) {
            return Err(naming(dir)(locked_by_another()));
        }
        Ok(Box::new(SimLock { dir: dir.into(), state: self.state.clone() }))
    }
}

struct SimLock {
    dir: PathBuf,
    state: Arc<Mutex<State>>,
}

impl Drop for SimLock {
    fn drop(&mut self) {
        self.state.lock().locked.remove(&self.dir);
    }
}

struct SimFile {
    contents: Arc<Mutex<Contents>>,
    path: PathBuf,
    chance: Arc<Chance>,
    state: Arc<Mutex<State>>,
}

impl SimFile {
    fn check_room_for(&self, size: u64) -> io::Result<()> {
        let (growth, state) = (size.saturating_sub(self.size()?), self.state.lock());
        match state.is_full(&self.path) || state.room().is_some_and(|room| room < growth) {
            true => Err(naming(&self.path)(ErrorKind::StorageFull.into())),
            false => Ok(()),
        }
    }

    fn write(&self, write: Write) {
        let mut contents = self.contents.lock();
        write.apply(&mut contents.bytes);
        contents.unsynced.push(write);
    }
}

impl DiskFile for SimFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.state.lock().risk_error(&self.path)?;
        let contents = self.contents.lock();
        if offset as usize + buffer.len() > contents.bytes.len().max(contents.allocated) {
            return Err(naming(&self.path)(ErrorKind::UnexpectedEof.into()));
        }
        let written = contents.bytes.get(offset as usize..).unwrap_or_default();
        let (head, zeros) = buffer.split_at_mut(written.len().min(buffer.len()));
        head.copy_from_slice(&written[..head.len()]);
        zeros.fill(0);
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.check_room_for(offset + bytes.len() as u64)?;
        self.state.lock().step(&self.path)?;
        self.chance.record(format_args!("write {} {offset} {} {:x}", self.path.display(), bytes.len(), digest(bytes)));
        self.write(Write::At(offset as usize, bytes.into()));
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.contents.lock().size())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.state.lock().step(&self.path)?;
        if self.contents.lock().allocated > 0 {
            self.contents.lock().allocated = size as usize;
        } else {
            self.write(Write::Resize(size as usize));
        }
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.check_room_for(size).map(|()| self.contents.lock().allocated = size as usize)
    }

    fn sync(&self) -> io::Result<()> {
        let (mut state, Contents { durable, unsynced, .. }) = (self.state.lock(), &mut *self.contents.lock());
        let is_stopped = state.steps_left == Some(0);
        if let Err(error) = state.step(&self.path) {
            unsynced.retain(|write| is_stopped || matches!(write, Write::Resize(_)));
            return Err(error);
        }
        self.chance.record(format_args!("sync {}", self.path.display()));
        unsynced.drain(..).for_each(|write| write.apply(durable));
        Ok(())
    }
}
