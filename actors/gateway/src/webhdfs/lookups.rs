//! The operations that only ask the NameNode.

use std::io;

use bytes::Bytes;
use futures::{StreamExt, stream};
use howdah_dfs_client::xattr::{self, Encoding};
use howdah_dfs_client::{DfsClient, ErrorKind, acl};
use howdah_protocol::hdfs::{self, FileStatus, Listing, LocatedBlocks};
use howdah_runtime::http::{Response, StatusCode};
use serde_json::{Value, json};

use super::query::missing;
use super::{Call, Failure, Outcome, done, json};

const READ: u32 = 4;

impl Call<'_> {
    pub async fn file_status(&self) -> Outcome<FileStatus> {
        let found = self.client.call(hdfs::GetFileInfo { path: self.path.clone() }).await?;
        found.status.map(|status| *status).ok_or_else(|| Failure::not_found(&self.path))
    }

    pub async fn status(self) -> Outcome {
        Ok(json::reply("FileStatus", json::file_status(&self.file_status().await?)))
    }

    pub async fn link_status(self) -> Outcome {
        let found = self.client.call(hdfs::GetFileLinkInfo { path: self.path.clone() }).await?;
        Ok(json::reply("FileStatus", json::file_status(&*found.status.ok_or_else(|| Failure::not_found(&self.path))?)))
    }

    /// A page at a time, so that a directory of any size takes little memory.
    pub async fn list(self) -> Outcome {
        let first = page(&self.client, &self.path, Bytes::new()).await?;
        let opening = format!(r#"{{"FileStatuses":{{"FileStatus":[{}"#, listed(&first).trim_start_matches(','));
        // A page is held as entries and as text, beside the text of the one before.
        self.request.claim().set(3 * opening.len());
        let rest = stream::try_unfold((self.client, self.path, first), async |(client, path, before)| {
            let Some(last) = before.entries.last().filter(|_| before.remaining > 0) else { return Ok(None) };
            let next = page(&client, &path, last.name.clone()).await;
            let next = next.map_err(|failure| io::Error::other(format!("{failure:?}")))?;
            Ok(Some((listed(&next).into(), (client, path, next))))
        });
        let pieces = stream::iter([Ok(opening.into())]).chain(rest).chain(stream::iter([Ok("\n]}}\n".into())]));
        Ok(Response::new(StatusCode::OK).stream(json::CONTENT_TYPE, None, pieces))
    }

    pub async fn list_batch(self) -> Outcome {
        let after = self.query.text("startafter").unwrap_or_default().to_owned();
        let Listing { entries, remaining } = page(&self.client, &self.path, after.into()).await?;
        let entries: Value = entries.iter().map(json::file_status).collect();
        let batch = json!({"partialListing": {"FileStatuses": {"FileStatus": entries}}, "remainingEntries": remaining});
        Ok(json::reply("DirectoryListing", batch))
    }

    pub async fn content_summary(self) -> Outcome {
        let summary = self.client.call(hdfs::GetContentSummary { path: self.path }).await?.summary;
        Ok(json::reply("ContentSummary", json::content_summary(&summary)))
    }

    pub async fn quota_usage(self) -> Outcome {
        let usage = self.client.call(hdfs::GetQuotaUsage { path: self.path }).await?.usage;
        Ok(json::reply("QuotaUsage", json::quota_usage(&usage)))
    }

    pub async fn block_locations(self) -> Outcome {
        let blocks: Value = self.blocks_in_range().await?.blocks.iter().map(json::block_location).collect();
        Ok(json::reply("BlockLocations", json!({"BlockLocation": blocks})))
    }

    pub async fn located_blocks(self) -> Outcome {
        Ok(json::reply("LocatedBlocks", json::located_blocks(&self.blocks_in_range().await?)))
    }

    async fn blocks_in_range(&self) -> Outcome<LocatedBlocks> {
        let (offset, length) = (self.query.long("offset", 0)?, self.query.long("length", 0)?);
        self.locate(offset.unwrap_or(0), length.unwrap_or(i64::MAX as u64)).await
    }

    pub async fn acl_status(self) -> Outcome {
        let status = self.client.call(hdfs::GetAclStatus { path: self.path }).await?.status;
        Ok(json::reply("AclStatus", json::acl_status(status)))
    }

    pub async fn check_access(self) -> Outcome {
        let bits = self.query.read("fsaction", "of the form rwx or r--", acl::parse_letters)?;
        let bits = bits.ok_or_else(|| missing("fsaction"))?;
        Ok(done(self.client.call(hdfs::CheckAccess { path: self.path, bits }).await?))
    }

    /// Apache looks for an encryption zone above the path, which takes the right to read the parent.
    pub async fn trash_root(self) -> Outcome {
        let parent = self.path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty());
        match self.client.call(hdfs::CheckAccess { path: parent.unwrap_or("/").into(), bits: READ }).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(json::reply("Path", self.home() + "/.Trash")),
        }
    }

    pub async fn xattrs(self) -> Outcome {
        let encoding = self.query.read("encoding", "text, hex or base64", |name| name.parse().ok())?;
        let encode = |value: &Bytes| encoding.unwrap_or(Encoding::Text).encode(value);
        let xattrs = self.query.all("xattr.name").map(xattr::named).collect::<Result<_, _>>()?;
        let found = self.client.call(hdfs::GetXattrs { path: self.path, xattrs }).await?.xattrs;
        let described = found
            .iter()
            .map(|xattr| json!({"name": xattr::full_name(xattr), "value": xattr.value.as_ref().map(encode)}));
        Ok(json::reply("XAttrs", described.collect::<Value>()))
    }

    /// The list is JSON inside a JSON string.
    pub async fn xattr_names(self) -> Outcome {
        let found = self.client.call(hdfs::ListXattrs { path: self.path }).await?.xattrs;
        Ok(json::reply("XAttrNames", found.iter().map(xattr::full_name).collect::<Value>().to_string()))
    }

    pub async fn server_defaults(self) -> Outcome {
        Ok(json::reply("FsServerDefaults", json::server_defaults(self.client.server_defaults().await?)))
    }

    pub async fn space(self) -> Outcome {
        let stats = self.client.file_system().stats().await?;
        Ok(json::reply(
            "FsStatus",
            json!({"capacity": stats.capacity, "used": stats.used, "remaining": stats.remaining}),
        ))
    }
}

async fn page(client: &DfsClient, path: &str, start_after: Bytes) -> Outcome<Listing> {
    let found = client.call(hdfs::GetListing { path: path.into(), start_after, need_locations: false }).await?;
    found.listing.ok_or_else(|| Failure::not_found(path))
}

/// Each entry after a comma, on a line of its own.
fn listed(page: &Listing) -> String {
    page.entries.iter().map(|entry| format!(",\n{}", json::file_status(entry))).collect()
}
