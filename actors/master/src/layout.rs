//! The paths that the Master names on the file system.

use bytes::Bytes;
use futures::future::try_join4;
use howdah_dfs_client::{Error, ErrorKind, FileSystem};
use howdah_table_model::apache_layout::*;
use howdah_table_model::{Invalid, RegionInfo, meta_schema};

use crate::state::StartCode;

const MAX_ID_BYTES: usize = 64;

/// The id of a Master or a RegionServer becomes part of a directory's name.
pub fn check_id(id: &str) -> Result<(), Invalid> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(is_legal) {
        return Ok(());
    }
    Err(Invalid(format!("{id:?} is not a server id: use 1 to {MAX_ID_BYTES} letters, digits, '-', '_' and '.'")))
}

pub fn master_directory(root: &str) -> String {
    format!("{}/master", root.trim_end_matches('/'))
}

/// Whether Apache HBase has written its version there.
pub async fn is_apaches(fs: &FileSystem, root: &str) -> Result<bool, Error> {
    Ok(version(fs, root).await?.is_some_and(|version| !version_file().starts_with(&version)))
}

/// For Apache's tools. What fails is left for the next start.
pub async fn describe_root(fs: FileSystem, root: String) {
    let (meta, schema) = (RegionInfo::meta(), meta_schema());
    let describing = async {
        // A power loss can leave the start of it. Anything else is not Howdah's to replace.
        if version(&fs, &root).await?.is_none_or(|it| it != version_file() && version_file().starts_with(&it)) {
            let region_info = format!("{}/{REGION_INFO_FILE}", meta.directory(&root));
            let table_info = format!("{}/{TABLE_INFO_FILE}", schema.name.directory(&root));
            let family = format!("{}/{}", meta.directory(&root), schema.families[0].name);
            let draft = format!("{}.tmp", version_path(&root));
            // Side by side they share the journal's syncs. The version appears last, since it stands for them all.
            try_join4(
                fs.write(&region_info, region_info_file(&meta)),
                fs.write(&table_info, table_info_file(&schema)),
                fs.mkdirs(&family),
                fs.write(&draft, version_file()),
            )
            .await?;
            fs.rename_overwriting(&draft, &version_path(&root)).await?;
        }
        Ok::<_, Error>(())
    };
    describing.await.unwrap_or_else(|error| log::debug!("cannot describe {root:?} for Apache's tools: {error}"));
}

async fn version(fs: &FileSystem, root: &str) -> Result<Option<Bytes>, Error> {
    match fs.read(&version_path(root)).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn version_path(root: &str) -> String {
    format!("{}/{VERSION_FILE}", root.trim_end_matches('/'))
}

pub fn logs_directory(root: &str) -> String {
    format!("{}/WALs", root.trim_end_matches('/'))
}

pub fn log_directory(root: &str, id: &str, start_code: StartCode) -> String {
    format!("{}/{id},{start_code}", logs_directory(root))
}

/// Whose logs a directory of this name has, fenced or not.
pub fn log_owner(name: &str) -> Option<(&str, StartCode)> {
    let (id, start_code) = name.trim_end_matches("-dead").split_once(',')?;
    Some((id, start_code.parse().ok()?))
}

/// Where a dead server's logs go, so that it can create no more of them.
pub fn fenced(log_directory: &str) -> String {
    format!("{log_directory}-dead")
}

/// Of a directory's entries. One that does not exist has none.
pub async fn names(fs: &FileSystem, directory: &str) -> Result<Vec<String>, Error> {
    match fs.list(directory).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        // A file lists as itself.
        listing => Ok(listing?.iter().filter(|it| it.path != directory).map(|it| it.name().into()).collect()),
    }
}
