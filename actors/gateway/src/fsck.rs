//! `/fsck`, which `hdfs fsck` prints. Scripts read it, so it has Apache's lines. It walks the tree as its caller.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io;

use bytes::Bytes;
use futures::{StreamExt, stream};
use howdah_dfs_client::{DfsClient, Error};
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::hdfs::file_status::Kind;
use howdah_protocol::hdfs::{
    FileStatus, GetListing, GetLocatedFileInfo, ListCorruptFileBlocks, LocatedBlock, snapshot_path, status_flag,
};
use howdah_protocol::status::GetStatus;
use howdah_protocol::status::node_status::Liveness;
use howdah_runtime::http::{Request, Response, StatusCode};

use crate::console::printable;
use crate::monitoring::parameter;

const TEXT: &str = "text/plain; charset=utf-8";
const NOT_SERVED: [(&str, &str); 5] = [
    ("move", "`howdah admin rescue` copies what is left of a file"),
    ("blockId", "`howdah admin fsck --all` lists each block with its file"),
    ("replicate", "the NameNode does that by itself"),
    ("storagepolicies", "every replica is on DISK, as under the policy HOT"),
    ("upgradedomains", "it has none"),
];

#[derive(Default)]
struct Totals {
    directories: u64,
    files: u64,
    bytes: u64,
    blocks: u64,
    open_files: u64,
    damaged_files: u64,
    missing: u64,
    corrupt: u64,
    under_replicated: u64,
    over_replicated: u64,
    in_one_rack: u64,
    replicas: u64,
    lacking_replicas: u64,
}

struct Check {
    client: DfsClient,
    top: String,
    options: BTreeSet<String>,
    nodes: usize,
    racks: usize,
    /// The directories that are being listed, each with the last name that it gave, and what that page has left.
    ahead: Vec<(String, Option<Bytes>, std::vec::IntoIter<FileStatus>)>,
    totals: Totals,
    out: String,
}

pub async fn answer(client: DfsClient, request: Request) -> Response {
    let top = parameter(&request, "path").unwrap_or_else(|| "/".into());
    let options = BTreeSet::from_iter(form_urlencoded::parse(request.query().as_bytes()).map(|(key, _)| key.into()));
    let (user, peer) = (printable(client.file_system().user()), request.peer.ip());
    let out = format!("FSCK started by {user} from /{peer} for path {}\n", printable(&top));
    let mut check =
        Check { client, top, options, nodes: 0, racks: 0, ahead: Vec::new(), totals: Totals::default(), out };
    if let Some((option, way)) = NOT_SERVED.iter().find(|(option, _)| check.has(option)) {
        return check.failed(format_args!("Howdah does not serve -{option}: {way}"));
    }
    match check.begin(parameter(&request, "startblockafter")).await {
        Err(error) => return check.failed(error),
        Ok(false) => return Response::new(StatusCode::OK).body(TEXT, check.out),
        Ok(true) => {}
    }
    let pieces = stream::unfold(Some(check), async |check| {
        let mut check = check?;
        let goes_on = check.go_on().await.unwrap_or_else(|error| {
            check.note_failure(error);
            false
        });
        Some((Bytes::from(std::mem::take(&mut check.out)), goes_on.then_some(check)))
    });
    Response::new(StatusCode::OK).stream(TEXT, None, pieces.map(io::Result::Ok))
}

impl Check {
    fn has(&self, option: &str) -> bool {
        self.options.contains(option)
    }

    fn say(&mut self, text: std::fmt::Arguments<'_>) {
        let _ = self.out.write_fmt(text);
    }

    fn note_failure(&mut self, cause: impl std::fmt::Display) {
        let (cause, top) = (printable(&cause.to_string()), printable(&self.top));
        self.say(format_args!("\n{cause}\n\nFsck on path '{top}' FAILED"));
    }

    fn failed(mut self, cause: impl std::fmt::Display) -> Response {
        self.note_failure(cause);
        Response::new(StatusCode::OK).body(TEXT, self.out)
    }

    /// Says whether there is a tree to walk.
    async fn begin(&mut self, cookie: Option<String>) -> Result<bool, Error> {
        let (path, shown) = (self.top.clone(), printable(&self.top));
        let found = self.client.call(GetLocatedFileInfo { path: Some(path.clone()), ..Default::default() }).await?;
        let Some(status) = found.status else {
            self.say(format_args!("\n\nPath '{shown}' does not exist"));
            return Ok(false);
        };
        if self.has("listcorruptfileblocks") {
            let page = self.client.call(ListCorruptFileBlocks { path, cookie, wants_all_troubled: None }).await?.page;
            self.say(format_args!("Cookie:\t{}\n", page.cookie));
            for (block, file) in page.blocks.iter().zip(&page.files) {
                self.say(format_args!("blk_{}\t{}\n", block.cast_signed(), printable(file)));
            }
            let count = if page.files.is_empty() { "no more".into() } else { page.files.len().to_string() };
            self.say(format_args!("\n\nThe filesystem under path '{shown}' has {count} CORRUPT files\n"));
            return Ok(false);
        }
        let nodes = self.client.call(GetStatus {}).await?.nodes;
        let mut resting = nodes.iter().filter(|node| node.info.standing() == Standing::InMaintenance);
        if let Some(node) = resting.find(|node| self.has("delete") && node.liveness() != Liveness::Live) {
            let node = node.info.id.link_name();
            self.say(format_args!(
                "\n\n{node} is in maintenance, and may have what is missing. Fsck on path '{shown}' FAILED"
            ));
            return Ok(false);
        }
        let live = Vec::from_iter(nodes.iter().filter(|node| node.liveness() != Liveness::Dead));
        (self.nodes, self.racks) = (live.len(), BTreeSet::from_iter(live.iter().map(|node| node.info.rack())).len());
        self.visit(path, &status).await.map(|()| true)
    }

    /// Checks up to a page of entries. Says whether there is more.
    async fn go_on(&mut self) -> Result<bool, Error> {
        let Some((directory, start_after, entries)) = self.ahead.last_mut() else {
            let replication = self.client.server_defaults().await?.replication;
            self.conclude(replication);
            return Ok(false);
        };
        if entries.len() == 0 {
            let Some(start) = start_after.take() else { return Ok(self.ahead.pop().is_some()) };
            let request = GetListing { path: directory.clone(), start_after: start, need_locations: true };
            // What has been deleted since its parent was listed has no listing.
            let page = self.client.call(request).await?.listing.unwrap_or_default();
            *start_after = page.entries.last().filter(|_| page.remaining > 0).map(|last| last.name.clone());
            *entries = page.entries.into_iter();
        }
        let depth = self.ahead.len();
        while let Some((directory, _, entries)) = self.ahead.last_mut()
            && let Some(entry) = entries.next()
        {
            let path = format!("{}/{}", directory.trim_end_matches('/'), String::from_utf8_lossy(&entry.name));
            self.visit(path, &entry).await?;
            if self.ahead.len() > depth {
                break;
            }
        }
        Ok(true)
    }

    async fn visit(&mut self, path: String, status: &FileStatus) -> Result<(), Error> {
        if status.kind() != Kind::Directory {
            return self.check_file(&path, status).await;
        }
        self.totals.directories += 1;
        if self.has("files") {
            self.say(format_args!("{} <dir>\n", printable(&path)));
        }
        let has_snapshots = status.flags() & status_flag::SNAPSHOTTABLE != 0 && !path.contains("/.snapshot/");
        let snapshots = (has_snapshots && self.has("includeSnapshots")).then(|| snapshot_path(&path, ""));
        let listing = |directory| (directory, Some(Bytes::new()), Vec::new().into_iter());
        self.ahead.extend([path].into_iter().chain(snapshots).map(listing));
        Ok(())
    }

    async fn check_file(&mut self, path: &str, status: &FileStatus) -> Result<(), Error> {
        let (located, shown) = (status.locations.clone().unwrap_or_default(), printable(path));
        if status.length > 0 && located.blocks.is_empty() && located.last_block.is_none() {
            // Its blocks are kept from this user, and this gives the refusal.
            self.client.file_system().open(path).await?;
        }
        if located.under_construction && !self.has("openforwrite") {
            self.totals.open_files += 1;
            return Ok(());
        }
        let (length, wanted, blocks) = (status.length, u64::from(status.replication()), located.blocks.len());
        let (lists_files, totals) = (self.has("files"), &mut self.totals);
        (totals.files, totals.bytes) = (totals.files + 1, totals.bytes.saturating_add(length));
        if lists_files || located.under_construction {
            let open = if located.under_construction { ", OPENFORWRITE" } else { "" };
            self.say(format_args!(
                "{shown} {length} bytes, replicated: replication={wanted}, {blocks} block(s){open}: "
            ));
        }
        let open = located.last_block.as_ref().filter(|_| !located.last_block_complete).map(|last| last.block.id);
        let (mut lost, mut listing, before) = ([(0, 0); 2], String::new(), self.out.len());
        for (number, block) in located.blocks.iter().enumerate().filter(|(_, it)| Some(it.block.id) != open) {
            let name = format!("{}:{}", block.block.pool, block.block);
            let state = self.check_block(&shown, &name, block, wanted);
            let _ = writeln!(listing, "{number}. {name} len={} {state}", block.block.length());
            if block.corrupt || block.locations.is_empty() {
                let (count, bytes) = &mut lost[usize::from(block.corrupt)];
                (*count, *bytes) = (*count + 1, *bytes + block.block.length());
            }
        }
        for ((count, bytes), kind) in lost.into_iter().zip(["MISSING", "CORRUPT"]).filter(|(lost, _)| lost.0 > 0) {
            match lists_files {
                true => self.say(format_args!(" {kind} {count} blocks of total size {bytes} B\n")),
                false => self.say(format_args!("\n{shown}: {kind} {count} blocks of total size {bytes} B.")),
            }
        }
        if lists_files && self.out.len() == before {
            self.out += " OK\n";
        }
        if lists_files && self.has("blocks") {
            self.say(format_args!("{listing}\n"));
        }
        if lost != [(0, 0); 2] {
            self.totals.damaged_files += 1;
            if self.has("delete") && !located.under_construction {
                self.client.file_system().delete(path).await?;
            }
        }
        Ok(())
    }

    /// Gives the end of its line in a listing.
    fn check_block(&mut self, path: &str, name: &str, located: &LocatedBlock, wanted: u64) -> String {
        let (nodes, totals) = (&located.locations, &mut self.totals);
        let sound = nodes.iter().filter(|_| !located.corrupt);
        let live = sound.clone().filter(|node| node.standing() == Standing::InService).count() as u64;
        let (replicas, racks) = (sound.count() as u64, BTreeSet::from_iter(nodes.iter().map(|node| node.rack())).len());
        (totals.blocks, totals.replicas) = (totals.blocks + 1, totals.replicas + replicas);
        totals.corrupt += u64::from(located.corrupt);
        totals.missing += u64::from(nodes.is_empty());
        totals.over_replicated += u64::from(live > wanted);
        totals.in_one_rack += u64::from(replicas > 1 && racks == 1 && self.racks > 1);
        if located.corrupt {
            let (pool, id) = (&located.block.pool, located.block.id.cast_signed());
            self.say(format_args!("\n{path}: CORRUPT blockpool {pool} block blk_{id}\n"));
        } else if (1..wanted).contains(&replicas) {
            (totals.under_replicated, totals.lacking_replicas) =
                (totals.under_replicated + 1, totals.lacking_replicas + wanted - replicas);
            let lead = if self.has("files") { String::new() } else { format!("\n{path}: ") };
            let count = |standing| nodes.iter().filter(|node| node.standing() == standing).count();
            self.say(format_args!(
                "{lead} Under replicated {name}. Target Replicas is {wanted} but found {live} live replica(s), {} \
                 decommissioned replica(s), {} decommissioning replica(s).\n",
                count(Standing::Decommissioned),
                count(Standing::Decommissioning)
            ));
        }
        let places = nodes.iter().zip(&located.storage_ids).map(|(node, storage)| match self.has("racks") {
            true => format!("{}/{}", node.rack(), node.id.link_name()),
            false => format!("DatanodeInfoWithStorage[{},{storage},DISK]", node.id.link_name()),
        });
        match ["locations", "racks", "replicadetails"].iter().any(|option| self.has(option)) {
            _ if nodes.is_empty() => "MISSING!".into(),
            true => format!("Live_repl={live}  [{}]", printable(&Vec::from_iter(places).join(", "))),
            false => format!("Live_repl={live}"),
        }
    }

    fn conclude(&mut self, replication: u32) {
        let (Self { nodes, racks, .. }, it) = (&*self, &self.totals);
        let status = if it.damaged_files == 0 { "HEALTHY" } else { "CORRUPT" };
        let share = |part: u64, whole: u64| match whole {
            0 => part.to_string(),
            _ => format!("{part} ({:?} %)", (part * 100) as f32 / whole as f32),
        };
        let unless_zero = |count, text: String| if count == 0 { String::new() } else { text };
        let open = unless_zero(it.open_files, format!(" (Files currently being written: {})", it.open_files));
        let mean = unless_zero(it.blocks, format!(" (avg. block size {} B)", it.bytes / it.blocks.max(1)));
        let damaged = unless_zero(it.damaged_files, format!("\n  CORRUPT FILES:\t{}", it.damaged_files));
        let summary = [
            format!("\nStatus: {status}\n Number of data-nodes:\t{nodes}\n Number of racks:\t\t{racks}"),
            format!(" Total dirs:\t\t\t{}\n Total symlinks:\t\t0\n\nReplicated Blocks:", it.directories),
            format!(" Total size:\t{} B\n Total files:\t{}{open}", it.bytes, it.files),
            format!(" Total blocks (validated):\t{}{mean}{damaged}", it.blocks),
            format!(" Minimally replicated blocks:\t{}", share(it.blocks - it.missing - it.corrupt, it.blocks)),
            format!(" Over-replicated blocks:\t{}", share(it.over_replicated, it.blocks)),
            format!(" Under-replicated blocks:\t{}", share(it.under_replicated, it.blocks)),
            format!(" Mis-replicated blocks:\t\t{}", share(it.in_one_rack, it.blocks)),
            format!(" Default replication factor:\t{replication}"),
            format!(" Average block replication:\t{:?}", it.replicas as f32 / it.blocks.max(1) as f32),
            format!(" Missing blocks:\t\t{}\n Corrupt blocks:\t\t{}", it.missing, it.corrupt),
            format!(" Missing replicas:\t\t{}", share(it.lacking_replicas, it.lacking_replicas + it.replicas)),
            format!("\n\nThe filesystem under path '{}' is {status}", printable(&self.top)),
        ];
        self.out += &summary.join("\n");
    }
}
