//! `ls`, in the columns of `hadoop fs -ls` or as JSON Lines.

use std::io::{self, IsTerminal, Write};

use futures::TryStreamExt;
use howdah::fs::{FileStatus, FileSystem};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::Outcome;

pub async fn list(fs: &FileSystem, path: &str, json: bool, out: &mut impl Write) -> Outcome {
    if json {
        let mut entries = fs.entries(path);
        while let Some(entry) = entries.try_next().await? {
            writeln!(out, "{}", to_json(&entry))?;
        }
        return Ok(());
    }
    let entries = fs.list(path).await?;
    if entries.first().is_some_and(|first| first.path != path) {
        writeln!(out, "Found {} items", entries.len())?;
    }
    // On a terminal, a name could otherwise move the cursor or forge a line.
    let on_terminal = io::stdout().is_terminal();
    for line in lines(&entries, &TimeZone::system()) {
        writeln!(out, "{}", line.replace(|letter: char| on_terminal && letter.is_control(), "?"))?;
    }
    Ok(())
}

fn to_json(entry: &FileStatus) -> serde_json::Value {
    serde_json::json!({
        "path": entry.path,
        "type": if entry.is_dir { "directory" } else { "file" },
        "length": entry.length,
        "permission": format!("{:o}", entry.permission),
        "owner": entry.owner,
        "group": entry.group,
        "replication": entry.replication,
        "block_size": entry.block_size,
        "modified": Timestamp::try_from(entry.modified).ok().map(|time| time.to_string()),
    })
}

fn lines(entries: &[FileStatus], zone: &TimeZone) -> impl Iterator<Item = String> {
    let widest = |least, cell: fn(&FileStatus) -> String| {
        entries.iter().map(|entry| cell(entry).chars().count()).fold(least, usize::max)
    };
    let (owners, groups) = (widest(0, |entry| entry.owner.clone()), widest(0, |entry| entry.group.clone()));
    let lengths = widest(10, |entry| entry.length.to_string());
    entries.iter().map(move |entry| {
        let FileStatus { path, owner, group, length, .. } = entry;
        let replication = if entry.is_dir { "-".into() } else { entry.replication.to_string() };
        let modified = Timestamp::try_from(entry.modified)
            .map_or_else(|_| "????-??-?? ??:??".into(), |time| zone.to_datetime(time).strftime("%F %R").to_string());
        format!("{} {replication:>3} {owner:owners$} {group:groups$} {length:lengths$} {modified} {path}", mode(entry))
    })
}

/// Such as `drwxrwxrwt`.
fn mode(entry: &FileStatus) -> String {
    let is_set = |bit: u16| entry.permission & bit != 0;
    let mut mode = String::from(if entry.is_dir { 'd' } else { '-' });
    mode.extend("rwxrwxrw".chars().zip(0..).map(|(letter, place)| if is_set(0o400 >> place) { letter } else { '-' }));
    mode.push(match (is_set(0o1000), is_set(0o1)) {
        (true, true) => 't',
        (true, false) => 'T',
        (false, true) => 'x',
        (false, false) => '-',
    });
    mode
}
