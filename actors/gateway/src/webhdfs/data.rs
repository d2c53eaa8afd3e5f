//! The operations that take two requests: one that is redirected, and one that carries the data.

use std::io;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use howdah_dfs_client::{CreateOptions, OutputStream, xattr};
use howdah_protocol::hdfs::{GetBlockLocations, LocatedBlocks, exception};
use howdah_runtime::http::{Response, StatusCode, header};
use howdah_runtime::{ConnectionSlot, WriterPriority};
use serde_json::json;

use super::query::encode;
use super::tokens::DELEGATION;
use super::{Call, Failure, Outcome, PREFIX, done, json, streams};

/// Marks the second request, as it does for Apache's DataNodes. Its value is never dialled.
const REDIRECTED: &str = "namenoderpcaddress";
const FILE_MODE: u16 = 0o644;
const END_OF_FILE: &str = "java.io.EOFException";

fn room_for_a_writer() -> Outcome<()> {
    ConnectionSlot::current().has_room_for(WriterPriority::NewFile).map_err(|cause| Failure::new(exception::IO, cause))
}

impl Call<'_> {
    pub async fn create(self) -> Outcome {
        let query = &self.query;
        let [_, overwrite, append, sync_blocks, ..] = query.choices(
            "createflag",
            // The last three are hints on where to put replicas.
            ["create", "overwrite", "append", "sync_block", "lazy_persist", "no_local_write", "ignore_client_locality"],
        )?;
        if append {
            return Err(Failure::unsupported("CREATE with the flag append"));
        }
        let mode = query.mode("permission")?.unwrap_or(FILE_MODE);
        let unmasked = query.mode("unmaskedpermission")?.unwrap_or(mode);
        let mut options = CreateOptions::new()
            .overwrite(query.flag("overwrite", false)? || overwrite)
            .create_parents(query.flag("createparent", true)?)
            .sync_blocks(sync_blocks)
            .permission(mode);
        options = query.replication()?.into_iter().fold(options, CreateOptions::replication);
        options = query.long("blocksize", 1)?.into_iter().fold(options, CreateOptions::block_size);
        if !self.is_redirected()? {
            return self.redirect();
        }
        let location = format!("hdfs://{}{}", self.namenode, encode(&self.path));
        room_for_a_writer()?;
        let file = self.client.create_unmasked(&self.path, options, unmasked).await?;
        self.receive(file).await?;
        Ok(Response::new(StatusCode::CREATED).header(header::LOCATION, location))
    }

    pub async fn append(self) -> Outcome {
        if !self.is_redirected()? {
            self.file_status().await?;
            return self.redirect();
        }
        room_for_a_writer()?;
        let file = self.client.file_system().append(&self.path).await?;
        self.receive(file).await.map(done)
    }

    /// The file is closed whatever becomes of the client, so that the next writer need not wait for its lease.
    async fn receive(mut self, mut file: OutputStream) -> Outcome<()> {
        ConnectionSlot::current().pin_for(Duration::MAX);
        let copied = streams::upload(self.env, &mut self.request.body, &mut file).await;
        let closed = file.close().await;
        ConnectionSlot::current().pin_for(Duration::ZERO);
        copied.and(closed.map_err(Failure::from))
    }

    pub async fn open(self) -> Outcome {
        let (offset, length) = (self.query.long("offset", 0)?.unwrap_or(0), self.query.long("length", 0)?);
        let beyond =
            |class, end| Failure::new(class, format!("the offset {offset} is beyond the {end} bytes of {}", self.path));
        if !self.is_redirected()? {
            let LocatedBlocks { file_length, under_construction, .. } = self.locate(0, 1).await?;
            // Only a DataNode knows the length of an open file.
            if offset >= file_length.max(1) && !under_construction {
                return Err(beyond(exception::IO, file_length));
            }
            return self.redirect();
        }
        let file = self.client.file_system().open(&self.path).await?;
        let left = file.length().checked_sub(offset).ok_or_else(|| beyond(END_OF_FILE, file.length()))?;
        let length = left.min(length.unwrap_or(left));
        let mut pieces = streams::download(self.env, self.request.claim(), file, (offset, length)).await?;
        // Once the status is sent, an error can only break the connection. Most come with the first piece.
        let first = pieces.try_next().await?;
        let rest = pieces.inspect_err(|error| log::warn!("a WebHDFS read is cut short: {error}"));
        let pieces = stream::iter(first.map(Ok)).chain(rest.map_err(io::Error::from));
        Ok(Response::new(StatusCode::OK).stream("application/octet-stream", Some(length), pieces))
    }

    pub async fn checksum(self) -> Outcome {
        if !self.is_redirected()? {
            self.locate(0, 1).await?;
            return self.redirect();
        }
        let checksum = self.client.file_system().checksum(&self.path).await?;
        // Apache sends its whole buffer, and scripts compare this text between clusters.
        let (bytes, length) = (format!("{:0<64}", xattr::hex(&checksum.bytes)), checksum.bytes.len());
        Ok(json::reply("FileChecksum", json!({"algorithm": checksum.algorithm, "bytes": bytes, "length": length})))
    }

    pub async fn locate(&self, offset: u64, length: u64) -> Outcome<LocatedBlocks> {
        let found = self.client.call(GetBlockLocations { path: self.path.clone(), offset, length }).await?;
        found.locations.ok_or_else(|| Failure::not_found(&self.path))
    }

    /// `data=true` is how clients of Apache's HttpFS skip the first request.
    fn is_redirected(&self) -> Outcome<bool> {
        Ok(self.query.text(REDIRECTED).is_some() || self.query.flag("data", false)?)
    }

    /// The URL holds all that the second request needs, so it can be used any number of times. It may hold a
    /// token, and so must reach no log.
    fn redirect(&self) -> Outcome {
        let kept = self.query.pairs().filter(|(name, _)| *name != "noredirect");
        let token = self.token_for_redirect();
        let pairs = kept.chain(token.as_deref().map(|token| (DELEGATION, token))).chain([(REDIRECTED, self.namenode)]);
        let query: Vec<_> = pairs.map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect();
        let url = format!("{}{PREFIX}{}?{}", self.request.origin(), encode(&self.path), query.join("&"));
        if self.query.flag("noredirect", false)? {
            Ok(json::reply("Location", url))
        } else {
            Ok(Response::new(StatusCode::TEMPORARY_REDIRECT).header(header::LOCATION, url))
        }
    }
}
