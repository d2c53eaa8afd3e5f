//! The cluster as an end of a copy.

use futures::{StreamExt, TryStreamExt};
use howdah::fs::{AclEntry, CreateOptions, FileStatus, OutputStream};

use super::place::{Kept, Node, Pieces, Place};
use crate::Outcome;
use crate::fs::shell::Shell;

impl From<FileStatus> for Node {
    fn from(status: FileStatus) -> Self {
        let name = status.name().to_owned();
        let FileStatus { path, is_dir, length, permission: mode, modified, accessed, id, .. } = status;
        Self { path, name, is_dir, length, mode, modified, accessed, identity: (0, id) }
    }
}

pub async fn write_pieces(mut pieces: Pieces<'_>, file: &mut OutputStream) -> Outcome {
    while let Some(piece) = pieces.try_next().await? {
        file.write_bytes(piece).await?;
    }
    Ok(())
}

impl Place for Shell {
    async fn node(&self, path: &str) -> Outcome<Option<Node>> {
        Ok(self.look(path).await?.map(Node::from))
    }

    async fn list(&self, directory: &str) -> Outcome<Vec<Outcome<Node>>> {
        // A name decides where a local file goes, so no server is trusted with it.
        let checked = |status: FileStatus| match status.name() {
            "" | "." | ".." => Err(format!("{directory:?} lists the impossible entry {:?}", status.path).into()),
            _ => Ok(status.into()),
        };
        Ok(self.fs.entries(directory).map_ok(checked).try_collect().await?)
    }

    async fn read(&self, path: &str) -> Outcome<Pieces<'static>> {
        Ok(self.fs.open(path).await?.chunks(0, u64::MAX).err_into().boxed_local())
    }

    async fn make_directory(&self, path: &str) -> Outcome {
        Ok(self.fs.mkdir(path).await?)
    }

    fn replaceable(&self, path: &str) -> Outcome<Option<String>> {
        Ok(Some(path.into()))
    }

    async fn write(&self, path: &str, private: bool, pieces: Pieces<'_>) -> Outcome {
        let options = CreateOptions::new().create_parents(false);
        let mut file = self.fs.create_with(path, if private { options.permission(0o600) } else { options }).await?;
        write_pieces(pieces, &mut file).await?;
        Ok(file.close().await?)
    }

    async fn keep(&self, original: &Node, copy: &str, kept: Kept) -> Outcome {
        let fs = &self.fs;
        if kept.xattrs {
            for (name, value) in fs.xattrs(&original.path).await? {
                fs.set_xattr(copy, &name, value).await?;
            }
        }
        if kept.times {
            fs.set_times(copy, Some(original.modified), Some(original.accessed)).await?;
        }
        if kept.mode {
            fs.set_permission(copy, original.mode).await?;
        }
        if kept.acl {
            let entries: Vec<_> = fs.acl(&original.path).await?.iter().map(AclEntry::to_string).collect();
            fs.set_acl(copy, &entries.join(",")).await?;
        }
        if kept.owners {
            let (wanted, present) = (fs.status(&original.path).await?, fs.status(copy).await?);
            if (&wanted.owner, &wanted.group) != (&present.owner, &present.group) {
                fs.set_owner(copy, Some(&wanted.owner), Some(&wanted.group)).await?;
            }
        }
        Ok(())
    }

    async fn rename(&self, from: &str, to: &str, replace: bool) -> Outcome {
        Ok(if replace { self.fs.rename_overwriting(from, to).await } else { self.fs.rename(from, to).await }?)
    }

    async fn remove(&self, path: &str) -> Outcome {
        Ok(self.fs.delete(path).await.map(drop)?)
    }
}
