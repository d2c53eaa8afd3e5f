//! Which of the files in a family's directory count.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use howdah_protocol::hbase::SnapshotRegion;
use howdah_protocol::hbase::snapshot_region::{Family, File};
use howdah_table_model::{RegionInfo, StorePath, region_files};
use prost::Message;

use super::{ApacheRoot, decode, unreadable};
use crate::files::Files;
use crate::hfile::HFile;

/// The option that says how a family lists its files.
pub const TRACKER: &str = "hbase.store.file-tracker.impl";

/// In `.filelist`, between its length and a CRC32.
#[derive(Message)]
struct FileList {
    #[prost(uint64, tag = 1)]
    time: u64,
    #[prost(message, repeated, tag = 2)]
    files: Vec<ListedFile>,
}

#[derive(Message)]
struct ListedFile {
    #[prost(string, tag = 1)]
    name: String,
}

/// In the file info of a compaction's result.
#[derive(Message)]
struct Compacted {
    #[prost(string, repeated, tag = 1)]
    names: Vec<String>,
}

impl ApacheRoot {
    pub(super) async fn store_files(
        &self,
        region: &RegionInfo,
        family: &str,
        tracker: Option<&str>,
    ) -> io::Result<Vec<File>> {
        let directory = format!("{}/{family}", region.directory(&self.path));
        let names = match tracker.unwrap_or("DEFAULT").to_ascii_uppercase().as_str() {
            "DEFAULT" => Vec::from_iter(
                self.list(&directory).await?.iter().filter(|it| !it.is_dir).map(|it| it.name().to_owned()),
            ),
            "FILE" => self.tracked_files(&directory).await?,
            other => return Err(unreadable(&directory, format!("its {TRACKER} is {other}, and not DEFAULT or FILE"))),
        };
        let (mut files, mut compacted) = (Vec::new(), BTreeSet::new());
        for name in names {
            let (path, is_reference) =
                (format!("{directory}/{name}"), name.rsplit('=').next().is_some_and(|it| it.contains('.')));
            let mut file = File { name, ..File::default() };
            if is_reference {
                file.reference = Some(decode(&self.fs.read(&path).await?).map_err(|error| unreadable(&path, error))?);
            } else if !file.name.contains('=')
                && let Some(opened) = self.open_at(path).await?
            {
                let list = decode::<Compacted>(opened.compacted()).map_err(|error| unreadable(opened.path(), error))?;
                compacted.extend(list.names);
            }
            files.push(file);
        }
        // One of those may have cells whose markers the compaction has dropped.
        files.retain(|file| !compacted.contains(&file.name));
        Ok(files)
    }

    async fn tracked_files(&self, directory: &str) -> io::Result<Vec<String>> {
        let (folder, mut lists) = (format!("{directory}/.filelist"), Vec::new());
        let stored = self.list(&folder).await?;
        for file in &stored {
            let bytes = self.fs.read(&file.path).await?;
            let parts = bytes.get(4..).and_then(<[u8]>::split_last_chunk);
            let is_sound =
                |(list, sum): &(&[u8], &[u8; 4])| crc_fast::crc32_iso_hdlc(list) == u32::from_be_bytes(**sum);
            lists.extend(parts.filter(is_sound).and_then(|(list, _)| FileList::decode(list).ok()));
        }
        match lists.into_iter().max_by_key(|list| list.time) {
            Some(newest) => Ok(newest.files.into_iter().map(|file| file.name).collect()),
            None if self.list(directory).await?.is_empty() => Ok(Vec::new()),
            None => Err(unreadable(&folder, "it has no sound list of the family's files")),
        }
    }

    /// Where a file is now, which may not be with its region.
    pub async fn find(&self, file: &StorePath) -> io::Result<String> {
        for folder in ["data", "archive/data", ".tmp/data", "mobdir/data"] {
            let path = format!("{}/{folder}/{file}", self.path);
            if self.fs.exists(&path).await? {
                return Ok(path);
            }
        }
        Err(unreadable(&format!("{}/data/{file}", self.path), "it is missing, also from the archive"))
    }

    /// None if it has no cells.
    pub(super) async fn open_at(&self, path: String) -> io::Result<Option<Arc<HFile>>> {
        let input = Files::open(&self.fs, &path).await?;
        match HFile::has_cells(&*input).await {
            true if path.contains("/data/hbase/meta/") => Ok(Some(HFile::open_in_any_order(path, input).await?.into())),
            true => Ok(Some(HFile::open(path, input).await?.into())),
            false => Ok(None),
        }
    }

    /// The whole files behind those that have cells.
    pub(super) async fn open_all(&self, region: &SnapshotRegion, family: &Family) -> io::Result<Vec<Arc<HFile>>> {
        let (of_family, mut opened) = (SnapshotRegion { families: vec![family.clone()], ..region.clone() }, Vec::new());
        for file in region_files(&of_family).map_err(|error| unreadable(&self.path, error))? {
            opened.extend(self.open_at(self.find(&file.path).await?).await?);
        }
        Ok(opened)
    }
}
