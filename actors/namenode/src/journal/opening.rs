//! A start: the most complete directory is replayed, and the others are made like it. Every call blocks on the disk.
//!
//! Nothing is changed until it is clear that the directories agree, and that no edit would be lost by the choice.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use howdah_runtime::Env;

use super::directory::Directory;
use super::folder::{Stored, Survey};
use super::image;
use super::mirrors::Mirrors;
use super::segment::Segment;
use crate::Config;
use crate::namespace::edit::{Edit, Identity, Make};
use crate::namespace::{Namespace, ROOT_ID};

type Sound = (Arc<Directory>, Survey);

pub struct Opened {
    pub namespace: Namespace,
    pub mirrors: Mirrors,
    pub checkpoint: u64,
}

#[derive(Default)]
struct Findings {
    sound: Vec<Sound>,
    empty: Vec<Arc<Directory>>,
    /// With the directory, if it could be locked.
    failed: Vec<(Option<Arc<Directory>>, io::Error)>,
}

pub fn open(env: &Env, config: &Config) -> io::Result<Opened> {
    let Findings { mut sound, mut empty, mut failed } = survey_all(env, config)?;
    if sound.is_empty() {
        // One that cannot be read may hold the file system, so the empty ones are not formatted.
        let first = if failed.is_empty() { empty.remove(0) } else { return Err(failed.remove(0).1) };
        let path = first.current.path_of(Stored::Segment(1));
        Segment::create(&*env.disk(), &path, env.random(), 1, &first_edits(env, config))?;
        sound.push((first.clone(), survey(&first)?));
    }
    sound.sort_by_key(|(_, it)| {
        std::cmp::Reverse((it.resumption.last(), it.listing.segments.last().copied(), it.listing.checkpoint()))
    });
    let (best, found) = sound.remove(0);
    let last = found.resumption.last();
    if let Some((other, _)) = sound.iter().find(|(_, other)| other.identity != found.identity) {
        return Err(disagreement(&best, other, "hold different file systems"));
    }
    if let Some(wanted) = config.journal.cluster_id.as_ref().filter(|id| **id != found.identity.cluster_id) {
        let (root, id) = (best.root.display(), &found.identity.cluster_id);
        return Err(io::Error::other(format!("{root} belongs to the cluster {id:?}, not to {wanted:?}")));
    }
    for (directory, error) in &failed {
        if directory.as_ref().is_some_and(|directory| directory.current.reach() > last) {
            let advice = "Mend it, or empty its directory to give those up";
            let cause = format!("{error}; it had edits that {} lacks. {advice}", best.root.display());
            return Err(io::Error::new(error.kind(), cause));
        }
    }
    let namespace = replay(&best, &found, &sound)?;

    let mut live = vec![(best.clone(), Segment::resume(&*env.disk(), &found.resumption)?)];
    let (mut others, mut dropped) = (Vec::from_iter(empty.into_iter().map(|directory| (directory, None))), Vec::new());
    for (directory, error) in failed {
        log::error!("a directory of the journal is of no use as it is: {error}");
        others.extend(directory.map(|directory| (directory, None)));
    }
    let is_level = |other: &Survey| other.listing == found.listing && other.resumption.last() == last;
    others.extend(sound.into_iter().map(|(directory, other)| (directory, Some(other).filter(is_level))));
    for (directory, level) in others {
        let level = level.map_or_else(|| heal(&directory, &best), Ok);
        match level.and_then(|level| Segment::resume(&*env.disk(), &level.resumption)) {
            Ok(segment) => live.push((directory, segment)),
            Err(error) => {
                log::error!("the journal goes on without {}: {error}", directory.root.display());
                dropped.push(directory);
            }
        }
    }
    let segment = found.listing.segments.last().copied().unwrap_or(1);
    Ok(Opened {
        namespace,
        mirrors: Mirrors::new(live, dropped, segment, last),
        checkpoint: found.listing.checkpoint(),
    })
}

fn survey_all(env: &Env, config: &Config) -> io::Result<Findings> {
    let mut findings = Findings::default();
    for root in &config.journal.directories {
        match Directory::open(env.disk(), root).map(Arc::new) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
            Err(error) => findings.failed.push((None, error)),
            Ok(directory) => match directory.current.survey() {
                Ok(Some(survey)) => findings.sound.push((directory, survey)),
                Ok(None) => findings.empty.push(directory),
                Err(error) if error.kind() == ErrorKind::Unsupported => return Err(error),
                Err(error) => findings.failed.push((Some(directory), error)),
            },
        }
    }
    Ok(findings)
}

fn survey(directory: &Directory) -> io::Result<Survey> {
    directory.current.survey()?.ok_or_else(|| io::Error::other(format!("{} was emptied", directory.root.display())))
}

fn heal(directory: &Directory, best: &Directory) -> io::Result<Survey> {
    log::info!("copying the journal from {} to {}", best.root.display(), directory.root.display());
    directory.replace_with_copy_of(&best.current)?;
    survey(directory)
}

/// Also checks that each of the others ends in a batch of this one. Two that were used apart do not.
fn replay(best: &Directory, found: &Survey, others: &[Sound]) -> io::Result<Namespace> {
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
