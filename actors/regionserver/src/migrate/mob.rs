//! Apache keeps large values in *MOB files*, and in their place a cell that names the file. Howdah keeps them in place.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::hbase::SnapshotRegion;
use howdah_table_model::{
    CellRef, Family, RegionInfo, StorePath, TableName, cell_ttl, mob_table, objection_to_tags, restriction_in_tags,
    ttl_tag,
};

use super::{ApacheRoot, unreadable};
use crate::files::Output;
use crate::hfile::{FileCursor, FileOptions, HFile, HFileWriter, StoredCell};

/// The start key of the region that has a table's MOB files.
const MOB_REGION: &[u8] = b".mob";
/// Before the file's name, a pointer has the value's length.
const LENGTH_BYTES: usize = 4;
const OPEN_FILES: usize = 256;
const PIECE_BYTES: usize = 1 << 20;

impl ApacheRoot {
    /// Only files with tags are read through.
    pub(super) async fn check_cells(&self, region: &SnapshotRegion) -> io::Result<()> {
        let mut found = BTreeSet::new();
        for family in &region.families {
            for file in self.open_all(region, family).await?.iter().filter(|file| file.has_tags()) {
                let mut cells = file.walk().await?;
                while let Some(cell) = cells.cell() {
                    let objection =
                        if mob_table(cell.tags).is_some() { restriction_in_tags } else { objection_to_tags };
                    if let Some(objection) = objection(cell.tags) {
                        return Err(unreadable(file.path(), format!("it has the cell {:?}, {objection}", cell.key)));
                    }
                    if let Some(table) = mob_table(cell.tags) {
                        let mob_file = mob_path(table, &family.name, cell.value());
                        let mob_file = mob_file.ok_or_else(|| unreadable(file.path(), "a pointer is damaged"))?;
                        if found.insert(mob_file.to_string()) {
                            // Apache deletes an expired file before the pointers to it.
                            let remedy =
                                |it: io::Error| io::Error::new(it.kind(), format!("{it}. Major-compact it on Apache"));
                            self.find(&mob_file).await.map_err(remedy)?;
                        }
                    }
                    cells.advance().await?;
                }
            }
        }
        Ok(())
    }

    pub async fn points_to_mob_files(&self, path: &str) -> io::Result<bool> {
        let Some(file) = self.open_at(path.into()).await?.filter(|file| file.has_tags()) else { return Ok(false) };
        let mut cells = file.walk().await?;
        while cells.cell().is_some_and(|cell| mob_table(cell.tags).is_none()) {
            cells.advance().await?;
        }
        Ok(cells.cell().is_some())
    }

    /// Writes the file at `path` anew, with each value in the place of its pointer.
    pub async fn resolve_mob_values(&self, path: &str, family: &Family, mut output: impl Output) -> io::Result<()> {
        let file = self.open_at(path.into()).await?.ok_or_else(|| unreadable(path, "it has no cells"))?;
        let (mut writer, mut cells, mut opened) =
            (HFileWriter::new(FileOptions::of(family)), file.walk().await?, BTreeMap::new());
        while let Some(cell) = cells.cell() {
            match mob_table(cell.tags) {
                None => writer.append(cell),
                Some(table) => {
                    let mob_file = mob_path(table, &family.name, cell.value())
                        .ok_or_else(|| unreadable(path, "a pointer is damaged"))?;
                    let cursor = self.mob_cursor(&mob_file, &mut opened).await?;
                    let value = value_of(cell, cursor).await?;
                    let (ttl, mut encoded) = (cell_ttl(cell.tags).map(ttl_tag), Vec::new());
                    CellRef { key: cell.key, value: &value }.encode(&mut encoded);
                    writer.append(StoredCell { encoded: &encoded, tags: ttl.as_ref().map_or(&[], |tag| tag), ..cell });
                }
            }
            if let Some(piece) = writer.take(PIECE_BYTES) {
                output.write(piece).await?;
            }
            cells.advance().await?;
        }
        output.write(writer.finish(file.flushed_through())).await?;
        Box::new(output).close().await
    }

    async fn mob_cursor<'a>(
        &self,
        file: &StorePath,
        opened: &'a mut BTreeMap<String, FileCursor>,
    ) -> io::Result<&'a mut FileCursor> {
        let name = file.to_string();
        let cursor = match opened.remove(&name) {
            Some(cursor) => cursor,
            None => {
                let found: Option<Arc<HFile>> = self.open_at(self.find(file).await?).await?;
                found.ok_or_else(|| unreadable(&name, "it has no cells"))?.walk().await?
            }
        };
        if opened.len() >= OPEN_FILES {
            opened.clear();
        }
        Ok(opened.entry(name).or_insert(cursor))
    }
}

fn mob_path(table: &[u8], family: &str, pointer: &[u8]) -> Option<StorePath> {
    let (table, file) =
        (str::from_utf8(table).ok()?.parse::<TableName>().ok()?, str::from_utf8(pointer.get(LENGTH_BYTES..)?).ok()?);
    let region = RegionInfo::new(table.clone(), MOB_REGION.into(), Bytes::new(), 0);
    format!("{}/{}/{}/{family}/{file}", table.namespace(), table.qualifier(), region.encoded_name()).parse().ok()
}

async fn value_of(pointer: StoredCell<'_>, cursor: &mut FileCursor) -> io::Result<Vec<u8>> {
    cursor.seek(pointer.key, None).await?;
    let value = cursor.cell().filter(|cell| cell.key == pointer.key).map(|cell| cell.value().to_vec());
    value.ok_or_else(|| unreadable(cursor.file().path(), format!("it lacks the value of {:?}", pointer.key)))
}
