//! Describes a region for a snapshot, in terms that Apache's tools can read.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::SnapshotRegion;
use howdah_protocol::hbase::snapshot_region::reference::Half;
use howdah_protocol::hbase::snapshot_region::{Family, File};
use howdah_table_model::{RegionInfo, SNAPSHOT_VERSION, Schema, StorePath};

use super::contents::ByFamily;
use super::core::Core;
use super::cut::current_files;
use super::messages::{BeginCut, EndCut};
use super::rewrite::{Cells, Rewrite, Source};
use super::salvage::Losses;
use super::{RegionDirectory, RegionHandle, Shared, opening};
use crate::store::ListedFile;

impl RegionHandle {
    /// Makes a [cut](super::cut) in place of any other.
    pub async fn cut(&self, id: u64, hold: Duration) -> Result<(), RemoteError> {
        self.core.directory.begin_archiving();
        self.actor.send(BeginCut { id, hold }).await.map_err(|_| self.core.closed())?
    }

    /// The hold ends with this call, before its future is polled.
    pub fn capture(&self, id: u64) -> impl Future<Output = Result<SnapshotRegion, RemoteError>> + use<> {
        let (core, (done, ending)) = (self.core.clone(), tokio::sync::oneshot::channel());
        self.actor.do_send(EndCut { id, done });
        async move {
            let late = |_| RemoteError::io(format!("the hold on {} has ended before it was captured", core.directory));
            let region = describe(&core, ending.await.map_err(late)?).await?;
            // Until its load is committed, a crash gives such a file back to its user.
            if region.families.iter().flat_map(|family| &family.files).any(|file| file.sequence.is_some()) {
                core.commit(false).await?;
            }
            Ok(region)
        }
    }
}

/// For a region that no server has. Nothing in its directory is changed.
pub async fn capture_closed(
    shared: &Arc<Shared>,
    schema: &Arc<Schema>,
    info: RegionInfo,
) -> io::Result<SnapshotRegion> {
    let directory = RegionDirectory::visit(shared, &info).await?;
    let manifest = directory.manifest().await?.filter(|manifest| manifest.closed);
    let manifest = manifest.ok_or_else(|| io::Error::other(format!("{directory} is not closed")))?;
    let contents = opening::open_files(shared, &directory, schema, &manifest, &mut Losses::new(&info, None)).await?;
    let files = current_files(contents.stores());
    describe(&Arc::new(Core::new(shared.clone(), info, schema.clone(), directory, contents)), files).await
}

async fn describe(core: &Arc<Core>, files: ByFamily) -> io::Result<SnapshotRegion> {
    let empty = core.schema.families.iter().map(|family| Family { name: family.name.clone(), files: Vec::new() });
    let mut families: Vec<_> = empty.collect();
    for (family, listed) in files {
        families[family].files.extend(describe_file(core, family, listed).await?);
    }
    families.retain(|family| !family.files.is_empty());
    Ok(SnapshotRegion { version: Some(SNAPSHOT_VERSION), info: core.info.to_wire(), families })
}

async fn describe_file(core: &Arc<Core>, family: usize, listed: ListedFile) -> io::Result<Option<File>> {
    let (file, (start, stop)) = (&listed.file.file, listed.cuts());
    let (top, bottom) = (start.map(|row| (Half::Top, row)), stop.map(|row| (Half::Bottom, row)));
    let path_of = |reference: Option<&str>, name: &str| match reference {
        Some(link) if StorePath::is_link(link) => link.parse().map_err(io::Error::other),
        region => Ok(StorePath {
            table: core.info.table().clone(),
            region: region.unwrap_or(core.info.encoded_name()).into(),
            family: core.schema.families[family].name.clone(),
            file: name.into(),
        }),
    };
    if top.is_none() || bottom.is_none() {
        let entry = path_of(listed.reference.as_deref(), &listed.name)?.entry_in(&core.info, top.or(bottom));
        return Ok(Some(File { bytes: Some(file.size()), sequence: listed.file.sequence.map(|it| it.0), ..entry }));
    }
    // A reference cuts only one end, so these rows get a file of their own. It takes two splits with no compaction between.
    let (path, newest) = (path_of(None, &core.directory.new_name())?, listed.newest);
    let source = Source::Files(vec![listed.file.clone()]);
    let [_, archived] = path.places(&core.shared.root);
    let bytes = Rewrite { family, source, cells: Cells::All, first: newest, newest }.run_into(core, archived).await?;
    Ok(bytes.map(|bytes| File { bytes: Some(bytes), ..path.entry_in(&core.info, None) }))
}
