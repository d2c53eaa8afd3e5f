//! What becomes of a region that lacks something: it stays closed, unless an operator has asked to salvage it.
//!
//! A salvage is an ordinary open, in which each cause of a refusal is written down instead.

use std::io;

use howdah_protocol::hbase::cluster::Salvage;
use howdah_table_model::{Key, RegionInfo, Schema, StorePath};

use super::manifest::{FamilyEntry, FileEntry, Manifest};
use super::{RegionDirectory, Shared};
use crate::clock::Sequence;
use crate::files::Files;
use crate::store::{ListedFile, Merge, RowRange, Wanted};

/// In a region's directory: the reports of its salvages, and the files that they left out.
pub const SALVAGED: &str = ".salvaged";
/// Any further ones are only counted.
const MAX_LISTED: usize = 100;

pub struct Losses {
    command: String,
    salvage: Option<u64>,
    listed: Vec<String>,
    unlisted: usize,
}

impl Losses {
    pub fn new(region: &RegionInfo, salvage: Option<&Salvage>) -> Self {
        let command = format!("howdah admin salvage {}", region.table());
        Self { command, salvage: salvage.map(|it| it.id), listed: Vec::new(), unlisted: 0 }
    }

    pub fn is_salvage(&self) -> bool {
        self.salvage.is_some()
    }

    /// Fails, with the way on, unless this is a salvage and the loss is certain. A DataNode that is down may return.
    pub fn accept(&mut self, cause: &io::Error, cost: &str) -> io::Result<()> {
        let is_certain = matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData);
        let advice = match (is_certain, self.is_salvage()) {
            (true, true) => {
                match self.listed.len() {
                    MAX_LISTED => self.unlisted += 1,
                    _ => self.listed.push(format!("{cause}. Lost: {cost}.")),
                }
                return Ok(());
            }
            (true, false) => format!("Restore it, or go on without it: `{}`", self.command),
            (false, _) => format!("If it will never be read again, delete it and run `{}`", self.command),
        };
        Err(io::Error::new(cause.kind(), format!("{cause}. {advice}")))
    }

    /// Comes before the commit, after which no further attempt would find anything amiss.
    pub async fn store(mut self, directory: &RegionDirectory) -> io::Result<()> {
        let Some(id) = self.salvage.filter(|_| !self.listed.is_empty()) else { return Ok(()) };
        self.listed.extend((self.unlisted > 0).then(|| format!("There are {} more like these.", self.unlisted)));
        self.listed.iter().for_each(|loss| log::warn!("{directory} is salvaged: {loss}"));
        directory.keep_report(&report_name(id), self.listed.join("\n").into()).await
    }
}

fn report_name(id: u64) -> String {
    format!("report-{id}")
}

/// What a salvage of the region in `directory` has lost, whichever attempt at it took effect.
pub async fn read_report(files: &dyn Files, directory: &str, id: u64) -> io::Result<Vec<String>> {
    let input = match files.open(&format!("{directory}/{SALVAGED}/{}", report_name(id))).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        input => input?,
    };
    Ok(String::from_utf8_lossy(&input.read(0..input.length()).await?).lines().map(String::from).collect())
}

/// Stands in for a manifest that is lost. It names every file of the region and of those that it `references`.
pub async fn manifest_from_files(
    shared: &Shared,
    region: &RegionInfo,
    schema: &Schema,
    references: &[String],
) -> io::Result<Manifest> {
    let (now, rows, table) = (shared.tick(), RowRange::of_region(region), region.table().directory(&shared.root));
    let mut manifest = Manifest { closed: false, ..Manifest::empty(now, shared.env.now()) };
    for family in &schema.families {
        let mut found = Vec::new();
        for reference in references.iter().map(String::as_str).chain([""]) {
            let owner = if reference.is_empty() { region.encoded_name() } else { reference };
            let names = match reference.parse::<StorePath>() {
                Ok(link) => Vec::from_iter((link.family == family.name).then_some(link.file)),
                Err(_) => shared.files.list(&format!("{table}/{owner}/{}", family.name)).await?,
            };
            found.extend(names.into_iter().map(|name| (reference, name)));
        }
        let entry = |(reference, name): (&str, String)| FileEntry {
            reference: reference.into(),
            start_row: rows.start.clone(),
            stop_row: rows.stop.clone(),
            ..FileEntry::own(name, now..Sequence::NEVER, Sequence::default())
        };
        let files = found.into_iter().map(entry).collect();
        manifest.families.push(FamilyEntry { name: family.name.clone(), files });
    }
    Ok(manifest)
}

/// Reads every cell that counts, and gives the last sequence id among them.
pub async fn read_through(listed: &ListedFile) -> io::Result<Sequence> {
    let (mut merge, mut newest) = (Merge::new(RowRange::default(), false), Sequence::default());
    merge.add_file(&listed.file, Wanted::ALL);
    merge.seek(Key::first_on_row(b"")).await?;
    while let Some(cell) = merge.cell() {
        newest = newest.max(cell.sequence);
        merge.advance().await?;
    }
    Ok(newest)
}
