//! A start: the most complete directory is replayed, and the others are made like it. Every call blocks on the disk.
//!
//! Nothing is changed until it is clear that the directories agree, and that no edit would be lost by the choice. A
//! file system is begun only where nothing shows that one existed.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use howdah_runtime::Env;

use super::ballot::Ballot;
use super::config::RECOVER_TO;
use super::directory::Directory;
use super::folder::{Folder, Inventory, Stored, entry_in};
use super::mark::Mark;
use super::mirrors::{Mirror, Mirrors};
use super::salvage::Salvage;
use super::segment::Segment;
use super::state::{Replay, State, lone_id};
use super::{membership, migration};
use crate::Config;
use crate::namespace::ROOT_ID;
use crate::namespace::edit::{Edit, Identity, Make};

type Sound = (Arc<Directory>, Inventory);

/// What a start may do about a journal that is not whole.
pub enum Start {
    /// Without peers: begin one if there never was any, or piece it together.
    Alone,
    /// With peers, whose copy is better than pieces: nothing. None is `NotFound`, and a damaged one `InvalidData`.
    Member,
    /// Whatever is there, put this state of the group in its place.
    Copy(Box<State>),
}

pub struct Opened {
    /// Applied as far as it is known to be committed.
    pub replay: Replay,
    pub ballot: Ballot,
    pub files: Files,
    /// This start has formatted the file system.
    pub is_new: bool,
}

/// For the Journal actor. It holds the directories' locks.
pub struct Files {
    pub(super) mirrors: Mirrors,
    pub(super) checkpoint: u64,
}

#[derive(Default)]
struct Findings {
    /// The one that reaches furthest is first.
    sound: Vec<Sound>,
    /// Empty, damaged or unreadable.
    unfit: Vec<Arc<Directory>>,
    /// Not made before the start is certain, so that a refusal leaves room to put one back.
    absent: Vec<PathBuf>,
    faults: Vec<io::Error>,
    /// The highest transaction of which there is any sign.
    reach: u64,
}

pub fn open(env: &Env, config: &Config, start: Start) -> io::Result<Opened> {
    let (mut findings, is_alone) = (Findings::gather(env, config)?, matches!(start, Start::Alone));
    let is_whole = findings.sound.first().is_some_and(|(_, found)| found.resumption.last() >= findings.reach);
    let mut is_new = false;
    match start {
        Start::Copy(state) => findings.start_over(env, config, Some(&state))?,
        _ if is_whole => {}
        Start::Alone => {
            let salvaged = findings.loss(env, config).map(|loss| findings.salvage(env, config, &loss)).transpose()?;
            findings.start_over(env, config, salvaged.as_ref())?;
            is_new = salvaged.is_none();
        }
        Start::Member => {
            // A disk that fails now may read again, and members that give up their votes together lose the majority.
            let is_damage = |it: &io::Error| matches!(it.kind(), ErrorKind::InvalidData | ErrorKind::NotFound);
            if let Some(failure) = findings.faults.iter().position(|fault| !is_damage(fault)) {
                return Err(findings.faults.remove(failure));
            }
            let loss = findings.loss(env, config).map(|loss| io::Error::new(ErrorKind::InvalidData, loss));
            return Err(loss.unwrap_or_else(|| io::Error::new(ErrorKind::NotFound, "it has no file system yet")));
        }
    }
    let (best, found) = &findings.sound[0];
    if let Some(wanted) = config.journal.cluster_id.as_ref().filter(|id| **id != found.identity.cluster_id) {
        let (root, id) = (best.root.display(), &found.identity.cluster_id);
        return Err(io::Error::other(format!("{root} belongs to the cluster {id:?}, not to {wanted:?}")));
    }
    let mut replay = replay(config, &findings.sound)?;
    if is_alone && lone_id(replay.latest_members()).is_none() {
        let state = membership::leave_group(env, config, replay.finish().map_err(io::Error::other)?)?;
        findings.start_over(env, config, Some(&state))?;
        drop(state);
        replay = self::replay(config, &findings.sound)?;
    }
    let (best, found) = findings.sound.remove(0);

    findings.make_absent(env)?;
    let Findings { sound, unfit, faults, .. } = findings;
    faults.iter().for_each(|error| log::error!("a directory of the journal is of no use as it is: {error}"));
    let Config { journal: super::Config { directories, surroundings, .. }, .. } = config;
    let (last, segment) = (found.resumption.last(), found.listing.segments.last().copied().unwrap_or(1));
    let witness = surroundings.witness.clone().filter(|witness| !directories.contains(witness));
    let mut mirrors = Mirrors::new(Mirror::resume(best.clone(), &found.resumption)?, segment, witness);
    if 1 + sound.len() + unfit.len() < directories.len() {
        mirrors.leave_out(None);
    }
    let is_level = |other: &Inventory| other.listing == found.listing && other.resumption.last() == last;
    let sound = sound.into_iter().map(|(directory, other)| (directory, Some(other).filter(is_level)));
    for (directory, level) in unfit.into_iter().map(|directory| (directory, None)).chain(sound) {
        let level = level.map_or_else(|| heal(&directory, &best, last), Ok);
        match level.and_then(|level| Mirror::resume(directory.clone(), &level.resumption)) {
            Ok(mirror) => mirrors.add(mirror),
            Err(error) => {
                log::error!("the journal goes on without {}: {error}", directory.root.display());
                mirrors.leave_out(Some(directory));
            }
        }
    }
    mirrors.settle_notice()?;
    migration::bring_up_to_date(env, &mut mirrors, found.resumption.version(), &mut replay)?;
    let ballot = membership::ballot(env, &mut mirrors, &replay, is_alone)?;
    Ok(Opened { replay, ballot, files: Files { mirrors, checkpoint: found.listing.checkpoint() }, is_new })
}

/// One of the journal's directories, for a state that is on its way.
pub fn any_directory(env: &Env, config: &Config) -> io::Result<Directory> {
    let none = Err(io::Error::other("the journal has no directory"));
    config.journal.directories.iter().fold(none, |outcome, root| outcome.or_else(|_| Directory::open(env.disk(), root)))
}

impl Findings {
    fn gather(env: &Env, config: &Config) -> io::Result<Self> {
        let (disk, mut findings) = (env.disk(), Self::default());
        for root in &config.journal.directories {
            if disk.list(root).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                findings.absent.push(root.clone());
                continue;
            }
            let Some(directory) = findings.lock(env, root.clone())? else { continue };
            match directory.inventory() {
                Ok(Some(inventory)) => findings.sound.push((directory, inventory)),
                Ok(None) => findings.unfit.push(directory),
                Err(error) if error.kind() == ErrorKind::Unsupported => return Err(error),
                Err(error) => {
                    let mark = Mark::read(&*disk, root).unwrap_or_default().unwrap_or(0);
                    findings.reach = findings.reach.max(directory.current.reach()).max(mark);
                    findings.unfit.push(directory);
                    findings.faults.push(error);
                }
            }
        }
        if let Some(witness) = &config.journal.surroundings.witness {
            findings.reach = findings.reach.max(Mark::read(&*disk, witness)?.unwrap_or(0));
        }
        findings.sound.sort_by_key(|(_, it)| {
            std::cmp::Reverse((it.resumption.last(), it.listing.segments.last().copied(), it.listing.checkpoint()))
        });
        if let [(best, found), others @ ..] = &findings.sound[..]
            && let Some((other, _)) = others.iter().find(|(_, other)| other.identity != found.identity)
        {
            return Err(disagreement(best, other, "hold different file systems"));
        }
        Ok(findings)
    }

    fn lock(&mut self, env: &Env, root: PathBuf) -> io::Result<Option<Arc<Directory>>> {
        match Directory::open(env.disk(), &root) {
            Ok(directory) => Ok(Some(Arc::new(directory))),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(error),
            Err(error) => {
                self.faults.push(error);
                Ok(None)
            }
        }
    }

    fn make_absent(&mut self, env: &Env) -> io::Result<()> {
        for root in std::mem::take(&mut self.absent) {
            let directory = self.lock(env, root)?;
            self.unfit.extend(directory);
        }
        Ok(())
    }

    /// Gives up what the directories hold, and leaves one with `state`, or else with a new file system.
    fn start_over(&mut self, env: &Env, config: &Config, state: Option<&State>) -> io::Result<()> {
        self.make_absent(env)?;
        self.unfit.extend(self.sound.drain(..).map(|(directory, _)| directory));
        if self.unfit.is_empty() {
            return Err(self.faults.remove(0));
        }
        let first = self.unfit.remove(0);
        Ballot::remove(&*env.disk(), &first.root)?;
        match state {
            Some(state) => first.replace_with_image_of(state, &[], env.random())?,
            None => {
                let path = first.current.path_of(Stored::Segment(1));
                Segment::create(&*env.disk(), &path, env.random(), 1, &first_edits(env, config))?;
            }
        }
        self.sound.push((first.clone(), inventory(&first)?));
        Ok(())
    }

    /// What is amiss, unless the file system is new. A directory that cannot be read may hold one.
    fn loss(&self, env: &Env, config: &Config) -> Option<String> {
        if !self.faults.is_empty() {
            return Some(Vec::from_iter(self.faults.iter().map(ToString::to_string)).join("; "));
        } else if let Some((best, _)) = self.sound.first() {
            return Some(format!("the journal went on without {}, in a directory that is gone", best.root.display()));
        }
        let super::Config { directories, surroundings, .. } = &config.journal;
        let image = secondary(env, config).and_then(|folder| Some(folder.path_of(folder.list().ok()?.files().next()?)));
        let notice = surroundings.witness.as_deref().map(Mark::path);
        let mut traces = image.iter().chain(&surroundings.traces).chain(&notice);
        let trace = traces.find(|path| env.disk().size(path).is_ok())?.display();
        let directories = Vec::from_iter(directories.iter().map(|root| root.display().to_string())).join(" or ");
        Some(format!("there is no journal in {directories}, yet {trace} shows that the file system existed"))
    }

    /// What is left, if nothing is lost or the operator has given up just what is.
    fn salvage(&mut self, env: &Env, config: &Config, loss: &str) -> io::Result<State> {
        let directories = self.sound.iter().map(|(directory, _)| directory).chain(&self.unfit);
        let salvage =
            Salvage::find(&Vec::from_iter(directories.map(|it| it.current.clone())), secondary(env, config).as_ref());
        let (last, reach) = (salvage.last, self.reach);
        let lost = match reach > last {
            true => format!("transactions {} to {reach}, and any after them", last + 1),
            false => format!("any transactions after {last}"),
        };
        let refuse = |way_on: &str| {
            let cause = format!("{loss}. Put back what is missing, or a backup. {way_on}");
            Err(io::Error::new(ErrorKind::InvalidData, cause))
        };
        if last == 0 {
            return refuse(
                "Nothing here can stand in for it; an empty file system needs new directories for every role",
            );
        } else if salvage.reaches_the_end && last >= reach {
            log::warn!("{loss}. The journal is rebuilt from the files that are sound, and nothing is lost");
        } else if config.journal.recover_to == last {
            log::warn!("{loss}. As {RECOVER_TO} asks, the journal goes on without {lost}");
        } else {
            return refuse(&format!(
                "To go on without the newest changes ({lost}), start once with -D {RECOVER_TO}={last}"
            ));
        }
        self.faults.clear();
        let state = salvage.replay()?;
        // An image says that all in it is committed, which the pieces of a member's journal need not be.
        if lone_id(&state.members).is_some() { Ok(state) } else { membership::leave_group(env, config, state) }
    }
}

fn secondary(env: &Env, config: &Config) -> Option<Folder> {
    config.journal.surroundings.secondary.as_ref().map(|root| Directory::peek(env.disk(), root))
}

fn inventory(directory: &Directory) -> io::Result<Inventory> {
    directory.inventory()?.ok_or_else(|| io::Error::other(format!("{} was emptied", directory.root.display())))
}

fn heal(directory: &Directory, best: &Directory, last: u64) -> io::Result<Inventory> {
    log::info!("copying the journal from {} to {}", best.root.display(), directory.root.display());
    directory.replace_with_copy_of(&best.current, last)?;
    inventory(directory)
}

/// Replays the first. Also checks that each of the others ends in a transaction of that one, as two that were used apart
/// do not.
fn replay(config: &Config, sound: &[Sound]) -> io::Result<Replay> {
    let ((best, found), others) = sound.split_first().expect("one directory is sound");
    let (mut replay, mut forked) = (Replay::keeping(config.group.log_bytes()), None);
    let (newest, _) = best.current.read(&found.listing, |file, batch| {
        for (directory, other) in others.iter().filter(|_| matches!(file, Stored::Segment(_))) {
            let own = entry_in(&batch, other.resumption.last())?;
            if own.zip(other.last_entry.as_ref()).is_some_and(|(own, theirs)| own != *theirs) {
                forked = Some(directory);
            }
        }
        file.replay(&mut replay, batch)
    })?;
    let closed = found.listing.segments.last().map_or(0, |first| first - 1);
    let committed = if lone_id(replay.latest_members()).is_some() { u64::MAX } else { closed };
    replay.commit(committed).map_err(|cause| newest.damage(cause))?;
    if let Some(defect) = replay.state.namespace.defect() {
        let cause = format!("the journal in {} {defect}", best.root.display());
        return Err(io::Error::new(ErrorKind::InvalidData, cause));
    }
    forked.map_or(Ok(replay), |other| Err(disagreement(best, other, "each hold edits that the other lacks")))
}

fn disagreement(one: &Directory, other: &Directory, how: &str) -> io::Error {
    let (one, other) = (one.root.display(), other.root.display());
    io::Error::new(ErrorKind::InvalidData, format!("{one} and {other} {how}. Empty the one that is to be given up"))
}

fn first_edits(env: &Env, config: &Config) -> Vec<u8> {
    let (created, positive) = (env.wall_millis(), || (env.random() as u32 >> 1).max(1));
    let identity = Identity {
        namespace_id: positive(),
        cluster_id: config.journal.cluster_id.clone().unwrap_or_else(|| format!("CID-{}", env.random_uuid())),
        pool: format!("BP-{}-127.0.0.1-{created}", positive()),
        created,
    };
    let (owner, group) = (config.superuser.clone(), config.supergroup.clone());
    let mut bytes = Vec::new();
    Edit::Format(identity).append_to(&mut bytes);
    Edit::Make(Make { id: ROOT_ID, owner, group, mode: 0o755, ..Make::default() }).append_to(&mut bytes);
    bytes
}
