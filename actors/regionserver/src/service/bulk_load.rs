//! Adds store files that a client has written to the file system. All the files of one call appear at once, or none.
//!
//! A file is checked where it lies, and then moved into the region, or copied if that is asked for or it lies on
//! another file system. The server has more rights than its callers, so it reads as the caller, and moves only what the
//! caller could. The directory that a token names is made only for copies.
//!
//! With authentication, only a superuser's files are moved. Another user could put a file that it may not read in the
//! place of one that has been checked. So those are copied, and then removed, both with the caller's rights.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::{
    BulkLoadRequest, BulkLoadResponse, CleanupBulkLoadRequest, CleanupBulkLoadResponse, PrepareBulkLoadRequest,
    PrepareBulkLoadResponse,
};
use howdah_protocol::hdfs::Claim;
use howdah_protocol::{Call, CallContext, RemoteError};

use super::refusals::{family_index, not_served};
use super::{Server, Target};
use crate::files::Files;
use crate::hfile::HFile;
use crate::incarnation::Incarnation;
use crate::region::RegionHandle;

/// All are open at once. The stock tool sends up to 32 a family.
const MAX_FILES: usize = 4096;
const COPY_BYTES: u64 = 2 << 20;
const LONGEST_WAIT_FOR_NAMENODE: Duration = Duration::from_secs(10);
const LOAD_A_COPY: &str = "load a copy, with always.copy.files=true";

/// A file system as the caller sees it.
#[derive(Clone)]
struct Origin {
    files: Arc<dyn Files>,
    holds_tables: bool,
}

struct Source<'a> {
    family: Bytes,
    url: &'a str,
    path: &'a str,
    origin: Origin,
}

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
        let sources = self.sources(&region, &request, &call.context).await?;
        let copies = request.copy() || sources.iter().any(|source| !source.origin.holds_tables);
        let mut opened = Vec::new();
        for source in &sources {
            if !copies && source.path.starts_with(&self.below_root("data/")) {
                return Err(refusal(format!("{:?} belongs to a table: {LOAD_A_COPY}", source.url)));
            }
            let file = Arc::new(source.open().await?);
            if !copies && !source.origin.files.may_remove(source.path).await.map_err(failure)? {
                let (user, url) = (&call.context.user, source.url);
                return Err(refusal(format!("the user {user:?} may not remove {url:?}: {LOAD_A_COPY}")));
            }
            if !region.info().contains(file.first_key().row) || !region.info().contains(file.last_key().row) {
                return Ok(BulkLoadResponse { loaded: false });
            }
            opened.push(file);
        }
        for (file, source) in opened.into_iter().zip(&sources) {
            file.verify(&source.family).await.map_err(failure)?;
        }
        match copies {
            _ if sources.is_empty() => {}
            true => self.load_copies(&region, &sources, request.token.as_deref()).await?,
            false if self.restricted(&call.context, "BulkLoadHFile").is_some() => {
                self.load_copies(&region, &sources, request.token.as_deref()).await?;
                for Source { origin, path, .. } in &sources {
                    if let Err(error) = origin.files.delete(path).await {
                        log::warn!("cannot remove {path:?} after a bulk load: {error}");
                    }
                }
            }
            false => region.bulk_load(sources.into_iter().map(|it| (it.family, it.path.into())).collect()).await?,
        }
        Ok(BulkLoadResponse { loaded: true })
    }

    async fn sources<'a>(
        &self,
        region: &RegionHandle,
        request: &'a BulkLoadRequest,
        context: &CallContext,
    ) -> Result<Vec<Source<'a>>, RemoteError> {
        if region.schema.read_only {
            return Err(refusal(format!("table {} is read only", region.schema.name)));
        }
        if request.files.len() > MAX_FILES {
            return Err(refusal(format!("a bulk load takes up to {MAX_FILES} files, not {}", request.files.len())));
        }
        let (mut origins, mut seen, mut sources) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for file in &request.files {
            family_index(&region.schema, &file.family)?;
            let (namenode, path) = split_url(&file.path)?;
            let origin = match origins.entry(namenode) {
                Entry::Occupied(known) => Origin::clone(known.get()),
                Entry::Vacant(new) => new.insert(self.origin(namenode, context).await?).clone(),
            };
            if !seen.insert((namenode.filter(|_| !origin.holds_tables), path)) {
                return Err(refusal(format!("a bulk load names {path:?} twice")));
            }
            sources.push(Source { family: file.family.clone(), url: &file.path, path, origin });
        }
        Ok(sources)
    }

    async fn origin(&self, namenode: Option<&str>, context: &CallContext) -> Result<Origin, RemoteError> {
        let other = match namenode {
            Some(url) if !self.holds_tables(url).await? => Some(url),
            _ => None,
        };
        // Under the server's own login, any user's name would have the rights of a server.
        let Incarnation { shared, connect, .. } = &*self.incarnation;
        let files = match &context.proof {
            Some(proof) => connect(&shared.env.with_login(shared.env.login().acting_for(proof))),
            None => shared.files.clone(),
        };
        Ok(Origin { files: files.visit(other, Some(&context.user)).map_err(failure)?, holds_tables: other.is_none() })
    }

    /// A NameNode has many names, and a clone of its cluster has all its ids. Only it shows what was made just now.
    async fn holds_tables(&self, namenode: &str) -> Result<bool, RemoteError> {
        let (there, directory) = (self.files().visit(Some(namenode), None).map_err(failure)?, self.new_token());
        self.files().mkdirs(&format!("{directory}/mark")).await.map_err(failure)?;
        let listing = self.incarnation.shared.env.timeout(LONGEST_WAIT_FOR_NAMENODE, there.list(&directory)).await;
        self.files().delete(&directory).await.map_err(failure)?;
        match listing.unwrap_or_else(|late| Err(late.into())) {
            Ok(names) => Ok(!names.is_empty()),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                Ok(false)
            }
            Err(error) => Err(refusal(format!(
                "the RegionServer cannot reach {namenode:?} ({error}): name the files by an address that it can"
            ))),
        }
    }

    async fn load_copies(
        &self,
        region: &Arc<RegionHandle>,
        sources: &[Source<'_>],
        token: Option<&str>,
    ) -> Result<(), RemoteError> {
        // Below the token, so that the client's cleanup removes what a crash leaves.
        let directory = match token.filter(|token| !token.is_empty()) {
            Some(token) => self.check_token(token).map(|()| format!("{token}/{}", self.random_name()))?,
            None => self.new_token(),
        };
        let load = async {
            self.files().mkdirs(&directory).await.map_err(failure)?;
            let mut copies = Vec::new();
            for source in sources {
                let to = format!("{directory}/{}", copies.len());
                source.copy(self.files(), &to).await.map_err(failure)?;
                copies.push((source.family.clone(), to));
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
        format!("{:016x}", u64::from_be_bytes(self.incarnation.shared.env.secret_bytes()))
    }

    fn below_root(&self, path: &str) -> String {
        format!("{}/{path}", self.incarnation.shared.root.trim_end_matches('/'))
    }

    fn files(&self) -> &dyn Files {
        &*self.incarnation.shared.files
    }
}

impl Source<'_> {
    async fn open(&self) -> Result<HFile, RemoteError> {
        let input = self.origin.files.open(self.path).await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => refusal(format!("there is no file {:?}", self.url)),
            _ => failure(error),
        })?;
        HFile::open(self.url.into(), input).await.map_err(failure)
    }

    async fn copy(&self, files: &dyn Files, to: &str) -> io::Result<()> {
        let (input, mut output) =
            (self.origin.files.open(self.path).await?, files.create_claiming(to, Claim::Ordinary).await?);
        for start in (0..input.length()).step_by(COPY_BYTES as usize) {
            output.write(input.read(start..input.length().min(start + COPY_BYTES)).await?).await?;
        }
        output.close().await
    }
}

/// `hdfs://HOST:PORT`, if the URL has a host, and the path.
fn split_url(url: &str) -> Result<(Option<&str>, &str), RemoteError> {
    let (namenode, path) = match url.strip_prefix("hdfs://").and_then(|rest| rest.find('/')) {
        Some(length) => {
            let (namenode, path) = url.split_at("hdfs://".len() + length);
            ((length > 0).then_some(namenode), path)
        }
        None => (None, url.strip_prefix("hdfs:").unwrap_or(url)),
    };
    match path.strip_prefix('/') {
        None => Err(refusal(format!("{url:?} is not on the file system of the tables: copy it there to load it"))),
        // Each would be a second name for a path, such as that of a table's own file.
        Some(names) if names.split('/').any(|name| matches!(name, "" | "." | ".." | ".reserved")) => {
            Err(refusal(format!("{url:?} is not the plain path of a file")))
        }
        Some(_) => Ok((namenode, path)),
    }
}

/// The client tries again unless the fault is in what it gave.
fn failure(error: io::Error) -> RemoteError {
    use io::ErrorKind::{InvalidData, InvalidInput, IsADirectory, PermissionDenied, Unsupported};
    match error.kind() {
        InvalidData | InvalidInput | IsADirectory | PermissionDenied | Unsupported => refusal(error.to_string()),
        _ => RemoteError::io(error.to_string()),
    }
}
