//! `fs.protected.directories`: while one holds anything, not even a superuser deletes or moves it, or what it lies in.

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::ACCESS_CONTROL;

use super::{Namesystem, Result};
use crate::namespace::{ROOT, Slot};

impl Namesystem {
    /// Whether `inode` may leave its place. It goes by inodes, so no other spelling of a path gets round it.
    pub(super) fn check_unprotected(&self, inode: Slot) -> Result<()> {
        let tree = &self.namespace.tree;
        let is_filled = |inode: &Slot| !tree.children(*inode).is_empty();
        if !is_filled(&inode) {
            return Ok(());
        }
        let find = |names: &Vec<String>| names.iter().try_fold(ROOT, |parent, name| tree.child(parent, name));
        for protected in self.config.protected_directories.iter().filter_map(find).filter(is_filled) {
            let what = if protected == inode {
                "non-empty protected directory"
            } else if self.namespace.tree.is_within(protected, inode) {
                "non-empty protected subdirectory"
            } else if self.config.protects_subdirectories
                && protected != ROOT
                && self.namespace.tree.is_within(inode, protected)
            {
                "subdirectory under protected subdirectory"
            } else {
                continue;
            };
            return Err(RemoteError::new(
                ACCESS_CONTROL,
                format!("Cannot delete/rename {what} {}", tree.path(protected)),
            ));
        }
        Ok(())
    }
}
