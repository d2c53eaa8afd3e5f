//! The paths that the Master names on the file system.

use howdah_dfs_client::{Error, ErrorKind, FileSystem};
use howdah_table_model::Invalid;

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

/// Apache HBase writes this file when it takes a root.
pub fn apache_marker(root: &str) -> String {
    format!("{}/hbase.version", root.trim_end_matches('/'))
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
