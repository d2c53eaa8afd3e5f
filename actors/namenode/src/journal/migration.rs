//! What a start does to a journal of an earlier version. Each step is atomic, or harmless to repeat.
//!
//! The files of version 1 are read as they are. New transactions need a segment of version 2, which also keeps an earlier
//! Howdah from starting on the directory.

use std::io::{self, ErrorKind};

use howdah_protocol::group::Entry;
use howdah_runtime::Env;

use super::framing::VERSION;
use super::mirrors::Mirrors;
use super::state::{Replay, lone_id, put_entry};
use crate::datanodes::read_list;
use crate::namespace::edit::{Decommission, Edit};

/// `version` is that of the open segment.
pub fn bring_up_to_date(env: &Env, mirrors: &mut Mirrors, version: u32, replay: &mut Replay) -> io::Result<()> {
    if version < VERSION {
        mirrors.begin_segment(mirrors.last + 1, &[], env.random())?;
    }
    if lone_id(replay.latest_members()).is_some() { take_in_decommissioned(mirrors, replay) } else { Ok(()) }
}

/// The decommissioned nodes may be listed in a text file. A crash before that is removed only repeats the edits.
fn take_in_decommissioned(mirrors: &mut Mirrors, replay: &mut Replay) -> io::Result<()> {
    for directory in Vec::from_iter(mirrors.directories().cloned()) {
        let (disk, path, mut edits) = (&*directory.current.disk, directory.root.join("decommissioned"), Vec::new());
        let nodes = match read_list(disk, Some(&path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other?,
        };
        for node in nodes {
            Edit::Decommission(Decommission { node, is_undone: false, until: None }).append_to(&mut edits);
        }
        let (entry, mut batch) =
            (Entry { term: replay.state.last.term, edits: Some(edits.into()), ..Entry::default() }, Vec::new());
        put_entry(&entry, &mut batch);
        mirrors.append(&batch)?;
        replay.window.push(entry);
        replay.commit(u64::MAX).map_err(io::Error::other)?;
        disk.remove_file(&path)?;
        disk.sync_dir(&directory.root)?;
    }
    Ok(())
}
