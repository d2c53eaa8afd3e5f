//! What a region starts with, before any log is replayed: its manifest, and the store files that this names.

use std::collections::BTreeMap;
use std::io;

use futures::{StreamExt, stream};
use howdah_table_model::{Family, Schema};

use super::contents::Contents;
use super::links::manifest_of_links;
use super::manifest::{FileEntry, Manifest};
use super::salvage::{Losses, manifest_from_files, read_through};
use super::{Assignment, RegionDirectory, Shared};
use crate::clock::Sequence;
use crate::store::{ListedFile, RowRange, Store, Stores};

pub const FILES_OPENED_AT_ONCE: usize = 8;
const WITHOUT_MANIFEST: &str = "whatever is in neither a log nor the store files that are left. Deleted cells may show \
                                again";

/// Fences the former owners, and gives the manifest to go on from.
pub async fn claim(
    shared: &Shared,
    schema: &Schema,
    assignment: &Assignment,
    losses: &mut Losses,
) -> io::Result<(RegionDirectory, Manifest)> {
    let Assignment { info, epoch, started, salvage, .. } = assignment;
    let absence = if *started { RegionDirectory::find_absence(shared, info).await? } else { None };
    if let Some(absence) = &absence {
        losses.accept(absence, WITHOUT_MANIFEST)?;
    }
    let directory = RegionDirectory::claim(shared, info, *epoch).await?;
    if assignment.archives {
        directory.begin_archiving();
    }
    let cause = match directory.manifest().await {
        Ok(Some(manifest)) => return Ok((directory, manifest)),
        Ok(None) if *started => io::Error::new(io::ErrorKind::NotFound, format!("{directory} has no manifest")),
        Ok(None) => match first_manifest(shared, &directory, assignment).await {
            Ok(manifest) => return Ok((directory, manifest)),
            Err(error) => error,
        },
        Err(error) => error,
    };
    if absence.is_none() {
        losses.accept(&cause, WITHOUT_MANIFEST)?;
    }
    let references = salvage.as_ref().map_or(&[][..], |salvage| &salvage.references);
    Ok((directory, manifest_from_files(shared, info, schema, references).await?))
}

async fn first_manifest(shared: &Shared, directory: &RegionDirectory, assignment: &Assignment) -> io::Result<Manifest> {
    directory.check_new()?;
    let (rows, now) = (RowRange::of_region(&assignment.info), shared.env.now());
    let mut manifests = Vec::new();
    for parent in &assignment.parents {
        manifests.push(directory.manifest_of(parent).await?.for_child(parent, &rows));
    }
    match manifests.into_iter().reduce(|one, other| one.merged(other, now)) {
        Some(inherited) => Ok(inherited),
        None => manifest_of_links(shared, &assignment.info, &assignment.links).await,
    }
}

/// Leaves out the families that the schema lacks, and the files that have none of the region's rows or read points.
pub async fn open_files(
    shared: &Shared,
    directory: &RegionDirectory,
    schema: &Schema,
    manifest: &Manifest,
    losses: &mut Losses,
) -> io::Result<Contents> {
    let mut eras = manifest.eras.at(shared.env.now());
    if manifest.closed {
        eras.expire(shared.env.now());
    }
    let (mut stores, is_salvage) = (BTreeMap::new(), losses.is_salvage());
    for family in &schema.families {
        let listed = manifest.families.iter().filter(|entry| entry.name == family.name);
        let entries = listed.flat_map(|entry| entry.files.clone()).filter(|file| {
            file.stop_row.as_ref().is_none_or(|stop| file.start_row < *stop)
                && eras.serve_any(&(Sequence(file.seen_from)..Sequence(file.seen_until)))
        });
        let opening = stream::iter(entries.collect::<Vec<_>>()).map(|it| open_file(directory, family, it, is_salvage));
        let (mut opening, mut store) = (opening.buffered(FILES_OPENED_AT_ONCE), Store::default());
        while let Some(outcome) = opening.next().await {
            match outcome {
                Ok(listed) if listed.file.is_empty() => {}
                Ok(listed) => store.add(listed),
                Err((cause, cost)) => losses.accept(&cause, &cost)?,
            }
        }
        stores.insert(family.name.clone().into(), store);
    }
    if !manifest.closed {
        // Its owner died, so nobody knows which read points were pinned after this manifest.
        eras.keep_all_until(shared.env.now() + shared.tuning.scanner_grace);
    }
    Ok(Contents::new(manifest, Stores(stores), eras))
}

/// A salvage reads it whole, so that no damage stays behind. An error comes with what it would cost to go on.
async fn open_file(
    directory: &RegionDirectory,
    family: &Family,
    entry: FileEntry,
    is_salvage: bool,
) -> Result<ListedFile, (io::Error, String)> {
    let is_history = Sequence(entry.seen_until) < Sequence::NEVER;
    let cost = |rows: String| match is_history {
        true => "nothing but what earlier scans might still read".into(),
        false => format!("its cells and deletes in the family {:?}{rows}", family.name),
    };
    let mut listed = directory.open(family, entry).await.map_err(|error| (error, cost(String::new())))?;
    if is_salvage {
        let rows = [listed.file.file.first_key().row, listed.file.file.last_key().row].map(<[u8]>::escape_ascii);
        let rows = format!(", from the row \"{}\" to \"{}\"", rows[0], rows[1]);
        listed.newest = listed.newest.max(read_through(&listed).await.map_err(|error| (error, cost(rows)))?);
    }
    Ok(listed)
}
