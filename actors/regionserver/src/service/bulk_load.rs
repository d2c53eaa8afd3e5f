//! Adds store files that a client has written to the file system. All the files of one call appear at once, or none.
//!
//! A file is checked where it lies, and then moved into the region. The directory that a token names is made only when
//! copies are asked for.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{
    BulkLoadRequest, BulkLoadResponse, CleanupBulkLoadRequest, CleanupBulkLoadResponse, PrepareBulkLoadRequest,
    PrepareBulkLoadResponse,
};
use howdah_protocol::{Call, RemoteError};

use super::refusals::{family_index, not_served};
use super::{Server, Target};
use crate::files::Files;
use crate::hfile::HFile;
use crate::region::RegionHandle;

/// All are open at once. The stock tool sends up to 32 a family.
const MAX_FILES: usize = 4096;
const COPY_BYTES: u64 = 2 << 20;

impl Server {
    pub(super) async fn prepare_bulk_load(
        self,
        _: Call<PrepareBulkLoadRequest>,
    ) -> Result<PrepareBulkLoadResponse, RemoteError> {
        Ok(PrepareBulkLoadResponse { token: self.new_token() })
    }

    pub(super) async fn cleanup_bulk_load(
        self,
        call: Call<CleanupBulkLoadRequest>,
    ) -> Result<CleanupBulkLoadResponse, RemoteError> {
        self.check_token(&call.request.token)?;
        self.files().delete(&call.request.token).await.map_err(failure)?;
        Ok(CleanupBulkLoadResponse {})
    }

    pub(super) async fn bulk_load(self, call: Call<BulkLoadRequest>) -> Result<BulkLoadResponse, RemoteError> {
        let request = call.request;
        let Target::Region(region) = self.target(&request.region)? else {
            return Err(not_served("a bulk load into hbase:meta"));
        };
        let sources = self.sources(&region, &request)?;
        let mut opened = Vec::new();
        for (_, path) in &sources {
            let file = Arc::new(self.open_source(path).await?);
            if !region.info().contains(file.first_key().row) || !region.info().contains(file.last_key().row) {
                return Ok(BulkLoadResponse { loaded: false });
            }
            opened.push(file);
        }
        for (file, (family, _)) in opened.into_iter().zip(&sources) {
            file.verify(family).await.map_err(failure)?;
        }
        match request.copy() {
            _ if sources.is_empty() => {}
            true => self.load_copies(&region, sources, request.token).await?,
            false => region.bulk_load(sources).await?,
        }
        Ok(BulkLoadResponse { loaded: true })
    }

    /// The family and the path of each file.
    fn sources(&self, region: &RegionHandle, request: &BulkLoadRequest) -> Result<Vec<(Bytes, String)>, RemoteError> {
        if region.schema.read_only {
            return Err(refusal(format!("table {} is read only", region.schema.name)));
        }
        if request.files.len() > MAX_FILES {
            return Err(refusal(format!("a bulk load takes up to {MAX_FILES} files, not {}", request.files.len())));
        }
        let (tables, mut seen) = (self.below_root("data/"), BTreeSet::new());
        let mut sources = Vec::new();
        for file in &request.files {
            family_index(&region.schema, &file.family)?;
            let path = path_of(&file.path)?;
            if !seen.insert(path) {
                return Err(refusal(format!("a bulk load names {path:?} twice")));
            }
            if path.starts_with(&tables) && !request.copy() {
                return Err(refusal(format!("{path:?} belongs to a table: load a copy, with always.copy.files=true")));
            }
            sources.push((file.family.clone(), path.to_owned()));
        }
        Ok(sources)
    }

    async fn open_source(&self, path: &str) -> Result<HFile, RemoteError> {
        let input = self.files().open(path).await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => refusal(format!("the file system of the tables has no file {path:?}")),
            _ => failure(error),
        })?;
        HFile::open(path.into(), input).await.map_err(failure)
    }

    async fn load_copies(
        &self,
        region: &Arc<RegionHandle>,
        sources: Vec<(Bytes, String)>,
        token: Option<String>,
    ) -> Result<(), RemoteError> {
        // Below the token, so that the client's cleanup removes what a crash leaves.
        let directory = match token.filter(|token| !token.is_empty()) {
            Some(token) => self.check_token(&token).map(|()| format!("{token}/{}", self.random_name()))?,
            None => self.new_token(),
        };
        let load = async {
            self.files().mkdirs(&directory).await.map_err(failure)?;
            let mut copies = Vec::new();
            for (family, from) in sources {
                let to = format!("{directory}/{}", copies.len());
                copy(self.files(), &from, &to).await.map_err(failure)?;
                copies.push((family, to));
            }
            region.bulk_load(copies).await
        };
        let outcome = load.await;
        if let Err(error) = self.files().delete(&directory).await {
            log::warn!("cannot remove {directory:?} after a bulk load: {error}");
        }
        outcome
    }

    fn new_token(&self) -> String {
        self.below_root("staging/") + &self.random_name()
    }

    fn check_token(&self, token: &str) -> Result<(), RemoteError> {
        match token.strip_prefix(&self.below_root("staging/")) {
            Some(name) if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(()),
            _ => Err(refusal(format!("{token:?} is not a token that PrepareBulkLoad gave"))),
        }
    }

    fn random_name(&self) -> String {
        format!("{:016x}", self.incarnation.shared.env.random())
    }

    fn below_root(&self, path: &str) -> String {
        format!("{}/{path}", self.incarnation.shared.root.trim_end_matches('/'))
    }

    fn files(&self) -> &dyn Files {
        &*self.incarnation.shared.files
    }
}

/// A client may know the NameNode by any name, so the host and port of a URL say nothing.
fn path_of(url: &str) -> Result<&str, RemoteError> {
    let path = match url.strip_prefix("hdfs://") {
        Some(rest) => rest.find('/').map_or("", |start| &rest[start..]),
        None => url.strip_prefix("hdfs:").unwrap_or(url),
    };
    match path.strip_prefix('/') {
        None => Err(refusal(format!("{url:?} is not on the file system of the tables: copy it there to load it"))),
        // Each would be a second name for a path, such as that of a table's own file.
        Some(names) if names.split('/').any(|name| matches!(name, "" | "." | ".." | ".reserved")) => {
            Err(refusal(format!("{url:?} is not the plain path of a file")))
        }
        Some(_) => Ok(path),
    }
}

async fn copy(files: &dyn Files, from: &str, to: &str) -> io::Result<()> {
    let (input, mut output) = (files.open(from).await?, files.create(to).await?);
    for start in (0..input.length()).step_by(COPY_BYTES as usize) {
        output.write(input.read(start..input.length().min(start + COPY_BYTES)).await?).await?;
    }
    output.close().await
}

/// The client tries again unless the fault is in what it gave.
fn failure(error: io::Error) -> RemoteError {
    use io::ErrorKind::{InvalidData, InvalidInput, IsADirectory, PermissionDenied, Unsupported};
    match error.kind() {
        InvalidData | InvalidInput | IsADirectory | PermissionDenied | Unsupported => refusal(error.to_string()),
        _ => RemoteError::io(error.to_string()),
    }
}
