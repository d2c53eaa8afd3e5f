//! A start: the most complete directory is replayed, and the others are made like it. Every call blocks on the disk.
//!
//! Nothing is changed until it is clear that the directories agree, and that no edit would be lost by the choice. A
//! file system is begun only where nothing shows that one existed.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use howdah_runtime::Env;

use super::config::RECOVER_TO;
use super::directory::Directory;
use super::folder::{Folder, Inventory, Stored};
use super::image;
use super::mark::Mark;
use super::mirrors::{Mirror, Mirrors};
use super::salvage::Salvage;
use super::segment::Segment;
use crate::Config;
use crate::datanodes::read_list;
use crate::namespace::edit::{Decommission, Edit, Identity, Make};
use crate::namespace::{Namespace, ROOT_ID};

type Sound = (Arc<Directory>, Inventory);

pub struct Opened {
    pub namespace: Namespace,
    pub mirrors: Mirrors,
    pub checkpoint: u64,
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

pub fn open(env: &Env, config: &Config) -> io::Result<Opened> {
    let mut findings = Findings::gather(env, config)?;
    if findings.sound.first().is_none_or(|(_, found)| found.resumption.last() < findings.reach) {
        findings.make_one_sound(env, config)?;
    }
    let (best, found) = findings.sound.remove(0);
    if let Some(wanted) = config.journal.cluster_id.as_ref().filter(|id| **id != found.identity.cluster_id) {
        let (root, id) = (best.root.display(), &found.identity.cluster_id);
        return Err(io::Error::other(format!("{root} belongs to the cluster {id:?}, not to {wanted:?}")));
    }
    let mut namespace = replay(&best, &found, &findings.sound)?;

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
    take_in_decommissioned(&mut mirrors, &mut namespace)?;
    Ok(Opened { namespace, mirrors, checkpoint: found.listing.checkpoint() })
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

    /// No directory holds all that was acknowledged. Leaves one that the start can go on from, or says why not.
    fn make_one_sound(&mut self, env: &Env, config: &Config) -> io::Result<()> {
        let secondary = config.journal.surroundings.secondary.as_ref().map(|root| Directory::peek(env.disk(), root));
        let salvaged = match self.loss(env, config, secondary.as_ref()) {
            Some(loss) => Some(self.salvage(config, secondary.as_ref(), &loss)?),
            None => None,
        };
        self.make_absent(env)?;
        self.unfit.extend(self.sound.drain(..).map(|(directory, _)| directory));
        if self.unfit.is_empty() {
            return Err(self.faults.remove(0));
        }
        let first = self.unfit.remove(0);
        match salvaged {
            Some((namespace, last)) => first.replace_with_image_of(&namespace, last, env.random())?,
            None => {
                let path = first.current.path_of(Stored::Segment(1));
                Segment::create(&*env.disk(), &path, env.random(), 1, &first_edits(env, config))?;
            }
        }
        self.sound.push((first.clone(), inventory(&first)?));
        Ok(())
    }

    /// What is amiss, unless the file system is new. A directory that cannot be read may hold one.
    fn loss(&self, env: &Env, config: &Config, secondary: Option<&Folder>) -> Option<String> {
        if !self.faults.is_empty() {
            return Some(Vec::from_iter(self.faults.iter().map(ToString::to_string)).join("; "));
        } else if let Some((best, _)) = self.sound.first() {
            return Some(format!("the journal went on without {}, in a directory that is gone", best.root.display()));
        }
        let super::Config { directories, surroundings, .. } = &config.journal;
        let image = secondary.and_then(|folder| Some(folder.path_of(folder.list().ok()?.files().next()?)));
        let notice = surroundings.witness.as_deref().map(Mark::path);
        let mut traces = image.iter().chain(&surroundings.traces).chain(&notice);
        let trace = traces.find(|path| env.disk().size(path).is_ok())?.display();
        let directories = Vec::from_iter(directories.iter().map(|root| root.display().to_string())).join(" or ");
        Some(format!("there is no journal in {directories}, yet {trace} shows that the file system existed"))
    }

    /// The namespace and its last transaction, if nothing is lost or the operator has given up just what is.
    fn salvage(&mut self, config: &Config, secondary: Option<&Folder>, loss: &str) -> io::Result<(Namespace, u64)> {
        let directories = self.sound.iter().map(|(directory, _)| directory).chain(&self.unfit);
        let salvage = Salvage::find(&Vec::from_iter(directories.map(|it| it.current.clone())), secondary);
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
        Ok((salvage.replay()?, last))
    }
}

fn inventory(directory: &Directory) -> io::Result<Inventory> {
    directory.inventory()?.ok_or_else(|| io::Error::other(format!("{} was emptied", directory.root.display())))
}

fn heal(directory: &Directory, best: &Directory, last: u64) -> io::Result<Inventory> {
    log::info!("copying the journal from {} to {}", best.root.display(), directory.root.display());
    directory.replace_with_copy_of(&best.current, last)?;
    inventory(directory)
}

/// A directory of an earlier version lists the decommissioned nodes in a text file. A crash before that is removed only repeats the edits.
fn take_in_decommissioned(mirrors: &mut Mirrors, namespace: &mut Namespace) -> io::Result<()> {
    for directory in Vec::from_iter(mirrors.directories().cloned()) {
        let (disk, path, mut bytes) = (&*directory.current.disk, directory.root.join("decommissioned"), Vec::new());
        let nodes = match read_list(disk, Some(&path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other?,
        };
        for node in nodes {
            let edit = Edit::Decommission(Decommission { node, is_undone: false });
            namespace.apply(&edit).map_err(io::Error::other)?;
            edit.append_to(&mut bytes);
        }
        if !bytes.is_empty() {
            mirrors.append(&bytes)?;
        }
        disk.remove_file(&path)?;
        disk.sync_dir(&directory.root)?;
    }
    Ok(())
}

/// Also checks that each of the others ends in a batch of this one. Two that were used apart do not.
fn replay(best: &Directory, found: &Inventory, others: &[Sound]) -> io::Result<Namespace> {
    let (mut namespace, mut forked) = (Namespace::default(), None);
    best.current.read(&found.listing, |file, batch| {
        let differs = |(_, other): &&Sound| {
            let ends_here = (batch.first..=batch.last).contains(&other.resumption.last());
            ends_here && other.last_checksum.is_some_and(|checksum| checksum != batch.checksum)
        };
        if matches!(file, Stored::Segment(_)) {
            forked = forked.or(others.iter().find(differs));
        }
        image::apply(&mut namespace, batch.body)
    })?;
    if let Some(defect) = namespace.defect() {
        let cause = format!("the journal in {} {defect}", best.root.display());
        return Err(io::Error::new(ErrorKind::InvalidData, cause));
    }
    forked.map_or(Ok(namespace), |(other, _)| Err(disagreement(best, other, "each hold edits that the other lacks")))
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
