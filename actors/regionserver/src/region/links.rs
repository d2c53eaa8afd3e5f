//! The files that a clone, or a restored table, shares with a snapshot.

use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use howdah_protocol::hbase::cluster::Link;
use howdah_table_model::{RegionInfo, StorePath};

use super::Shared;
use super::manifest::{FamilyEntry, FileEntry, Manifest};
use super::opening::FILES_OPENED_AT_ONCE;
use crate::clock::Sequence;
use crate::files::{Files, Input};
use crate::hfile::HFile;
use crate::store::RowRange;

/// Gives the place at which it was found too. It can be read on after its own region has moved it to the archive.
pub async fn open_link(files: &dyn Files, root: &str, link: &str) -> io::Result<(String, Box<dyn Input>)> {
    let [in_table, in_archive] = link.parse::<StorePath>().map_err(io::Error::other)?.places(root);
    match files.open_movable(&in_table).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Ok((in_archive.clone(), files.open(&in_archive).await?))
        }
        input => Ok((in_table, input?)),
    }
}

pub async fn check_links(shared: &Shared, links: Vec<String>) -> io::Result<()> {
    let check = |link: String| async move {
        let (place, input) = open_link(&*shared.files, &shared.root, &link).await?;
        if HFile::has_cells(&*input).await { HFile::open(place, input).await.map(drop) } else { Ok(()) }
    };
    stream::iter(links).map(check).buffered(FILES_OPENED_AT_ONCE).try_collect().await
}

/// The first manifest of a region, which has no files but these.
pub async fn manifest_of_links(shared: &Shared, region: &RegionInfo, links: &[Link]) -> io::Result<Manifest> {
    let born = Sequence::first_of(region.id());
    let entries = stream::iter(links.to_vec()).map(|link| entry_of(shared, region, link, born));
    let families: Vec<_> = entries.buffered(FILES_OPENED_AT_ONCE).try_collect().await?;
    Ok(Manifest { families: families.into_iter().flatten().collect(), ..Manifest::empty(born, shared.env.now()) })
}

/// None for a file without cells, which Apache writes when a compaction leaves nothing.
async fn entry_of(shared: &Shared, region: &RegionInfo, link: Link, born: Sequence) -> io::Result<Option<FamilyEntry>> {
    let (place, input) = open_link(&*shared.files, &shared.root, &link.path).await?;
    if !HFile::has_cells(&*input).await {
        return Ok(None);
    }
    let newest = link.sequence.map_or(HFile::open(place, input).await?.flushed_through(), Sequence);
    let rows = RowRange { start: link.start_row, stop: link.stop_row }.within(&RowRange::of_region(region));
    let StorePath { family, file, .. } = link.path.parse().map_err(io::Error::other)?;
    let entry = FileEntry {
        reference: link.path,
        start_row: rows.start,
        stop_row: rows.stop,
        loaded: link.sequence.is_some(),
        ..FileEntry::own(file, born..Sequence::NEVER, newest)
    };
    Ok(Some(FamilyEntry { name: family, files: vec![entry] }))
}
