//! The file browser. Its calls change nothing, not even a time of access.

use howdah_protocol::hdfs::file_status::Kind;
use howdah_protocol::hdfs::{
    DatanodeInfo, FileStatus, GetListing, GetLocatedFileInfo, GetSnapshottableDirectories, LocatedBlock,
    SNAPSHOT_DIRECTORY, SnapshottableDirectory, snapshot_path, status_flag,
};
use howdah_runtime::http::Request;
use howdah_runtime::ipc;
use howdah_runtime::wire::CallError;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{ROWS_A_PAGE, first_wanted};
use crate::console::servers::Servers;
use crate::console::view::{Cell, Link, Page, Table, Tile, Tone};
use crate::console::{Tab, text, warnings};
use crate::monitoring::{Monitor, parameter};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub async fn files(monitor: &Monitor, request: &Request) -> Page {
    let asked = parameter(request, "path").unwrap_or_default();
    let names: Vec<_> = asked.split('/').filter(|name| !name.is_empty()).collect();
    let path_to = |depth: usize| format!("/{}", names[..depth].join("/"));
    let label = |depth: usize| depth.checked_sub(1).map_or("Files".into(), |last| text::name(names[last]));
    let user = request.caller.as_ref().map_or(&*monitor.config.user, |caller| &caller.user);
    let mut page = Page {
        title: label(names.len()),
        subtitle: format!("As the user {} sees it.", text::name(user)),
        // The nearest ones, since each link repeats the path.
        trail: (names.len().saturating_sub(16)..names.len())
            .map(|up| Link::new(label(up), link(&path_to(up))))
            .collect(),
        ..Page::default()
    };
    match describe(&mut page, monitor, request, &path_to(names.len())).await {
        Ok(()) => page,
        Err(error) => page.failed(monitor.namenode.explain(&error)),
    }
}

fn link(path: &str) -> String {
    Tab::Files.link(&[("path", path)])
}

async fn describe(page: &mut Page, monitor: &Monitor, request: &Request, path: &str) -> Result<(), CallError> {
    let namenode = monitor.namenode.client_for(request.caller.as_ref());
    let is_in_snapshot = path.split('/').any(|name| name == SNAPSHOT_DIRECTORY);
    if is_in_snapshot {
        page.notice(Tone::Plain, "Snapshots show files as they were, and cannot be changed.");
    }
    match namenode.call(GetLocatedFileInfo { path: Some(path.into()), to_read: Some(false) }).await?.status {
        None => page.notice(Tone::Plain, format!("There is no file or directory at {path}")),
        Some(status) if status.kind() == Kind::Directory => {
            let mut table = directory(&namenode, request, path, &status).await?;
            if status.flags() & status_flag::SNAPSHOTTABLE != 0 && !is_in_snapshot {
                table.links.push(Link::new("Snapshots", link(&snapshot_path(path, ""))));
            }
            page.tables.push(table);
            if path == "/" {
                let listing = namenode.call(GetSnapshottableDirectories {}).await?.listing;
                page.tables.extend(listing.map(|listing| snapshottable(&listing.directories, request)));
            }
        }
        Some(status) => describe_file(page, monitor, request, path, *status).await,
    }
    Ok(())
}

/// A listing goes only forwards, from a name. So `Next` carries one, and any other page is found by counting.
async fn directory(
    namenode: &ipc::Client,
    request: &Request,
    path: &str,
    status: &FileStatus,
) -> Result<Table, CallError> {
    let (first, after) = (first_wanted(request), parameter(request, "after"));
    let (mut to_skip, mut start_after) = (if after.is_some() { 0 } else { first }, after.unwrap_or_default().into());
    let (mut shown, mut has_more) = (Vec::new(), true);
    while has_more && shown.len() < ROWS_A_PAGE {
        let asking = GetListing { path: path.into(), start_after, need_locations: false };
        let listing = namenode.call(asking).await?.listing.unwrap_or_default();
        start_after = listing.entries.last().map(|last| last.name.clone()).unwrap_or_default();
        has_more = listing.remaining > 0 && !start_after.is_empty();
        let skipped = to_skip.min(listing.entries.len());
        to_skip -= skipped;
        shown.extend(listing.entries.into_iter().skip(skipped));
    }
    has_more |= shown.len() > ROWS_A_PAGE;
    shown.truncate(ROWS_A_PAGE);
    let headings = &["Name", "Size", "Replication", "Permissions", "Owner", "Group", "Modified (UTC)"];
    let mut table =
        Table::new("", headings, if first == 0 { "This directory is empty." } else { "It has fewer entries." });
    let link = |from: usize| {
        let (place, last) =
            (from.to_string(), shown.last().filter(|_| from > first).map(|it| String::from_utf8_lossy(&it.name)));
        let after = last.as_deref().map(|last| ("after", last));
        Tab::Files.link(&[&[("path", path), ("from", &place)], after.as_slice()].concat())
    };
    let total = usize::try_from(status.children()).ok().filter(|total| *total >= first + shown.len());
    table.place(first..first + shown.len(), total, has_more, link);
    Ok(table.with_rows(shown.iter().map(|entry| entry_row(path, entry))))
}

fn snapshottable(directories: &[SnapshottableDirectory], request: &Request) -> Table {
    let row = |directory: &SnapshottableDirectory| {
        let name = Link::new(text::name(directory.path()), link(&snapshot_path(&directory.path(), "")));
        vec![Cell::Link(name), Cell::count(directory.snapshots.into()), Cell::Text(text::name(&directory.status.owner))]
    };
    let table = Table::new("Snapshots", &["Directory", "Snapshots", "Owner"], "");
    table.with_page_of(directories, (request, Tab::Files, &[]), row)
}

fn entry_row(directory: &str, entry: &FileStatus) -> Vec<Cell> {
    let is_file = entry.kind() != Kind::Directory;
    let path = format!("{}/{}", directory.trim_end_matches('/'), String::from_utf8_lossy(&entry.name));
    vec![
        Cell::Link(Link::new(text::name(&entry.name) + if is_file { "" } else { "/" }, link(&path))),
        Cell::known(is_file.then_some(entry.length), Cell::size),
        Cell::known(is_file.then(|| entry.replication().into()), Cell::count),
        Cell::Word(format!("{}{}", if is_file { '-' } else { 'd' }, entry.permission)),
        Cell::Text(text::name(&entry.owner)),
        Cell::Text(text::name(&entry.group)),
        Cell::Figure(text::date(entry.modification_time)),
    ]
}

async fn describe_file(page: &mut Page, monitor: &Monitor, request: &Request, path: &str, mut file: FileStatus) {
    let located = file.locations.take().unwrap_or_default();
    // The NameNode tells only a file's readers of its blocks.
    let is_hidden = file.length > 0 && located.blocks.is_empty();
    let (roles, nodes) = tokio::join!(biased; monitor.roles(), monitor.namenode.nodes());
    let servers = Servers(roles);
    let is_up = |place: &&DatanodeInfo| match nodes.iter().find(|node| node.info.id.uuid == place.id.uuid) {
        Some(node) => servers.state_of_node(node).is_up,
        None => servers.role_of(&place.id).is_none_or(|role| role.trouble.is_none()),
    };
    let is_lost = |block: &LocatedBlock| block.corrupt || !block.locations.iter().any(|place| is_up(&place));
    let has_lost = located.blocks.iter().any(|block| block.block.length() > 0 && is_lost(block));
    if has_lost {
        let nodes = Link::new(Tab::DataNodes.name(), Tab::DataNodes.path());
        page.warn(Tone::Bad, "This file may not be read whole now.", warnings::FOR_MISSING, nodes);
    }
    if located.under_construction {
        page.notice(
            Tone::Plain,
            "This file is being written. Its size leaves out what the NameNode has not been told.",
        );
    }
    let (modified, block_size) = (text::date(file.modification_time), text::size(file.block_size() as f64));
    let (day, time) = modified.split_once(' ').unwrap_or_default();
    page.tiles = vec![
        Tile::new("Size", text::size(file.length as f64), text::counted(file.length, "byte")),
        Tile::new(
            "Blocks",
            if is_hidden { text::UNKNOWN.into() } else { text::count(located.blocks.len() as u64) },
            format!("of up to {block_size}"),
        ),
        Tile::new("Replication", file.replication().to_string(), "replicas wanted of each block"),
        Tile::new("Permissions", file.permission.to_string(), text::name(format!("{}:{}", file.owner, file.group))),
        Tile::new("Modified", day, format!("at {time} UTC")),
    ];
    let row = |located_block: &LocatedBlock| {
        let LocatedBlock { block, offset, locations, corrupt, .. } = located_block;
        let is_open =
            !located.last_block_complete && located.last_block.as_ref().is_some_and(|it| it.offset == *offset);
        let (tone, state) = match locations.iter().filter(is_up).count() {
            _ if is_open => (Tone::Plain, "Being written"),
            _ if locations.is_empty() => (Tone::Bad, "Missing"),
            _ if *corrupt => (Tone::Bad, "Corrupt"),
            0 => (Tone::Bad, "Unknown: its DataNodes do not answer"),
            replicas if replicas < file.replication() as usize => (Tone::Warn, "Too few replicas"),
            _ => (Tone::Good, "Sound"),
        };
        let mut nodes: Vec<_> = locations.iter().map(|node| servers.name_of_node(&node.id)).collect();
        nodes.sort();
        vec![
            Cell::Word(block.to_string()),
            Cell::count(*offset),
            Cell::size(block.length()),
            Cell::Badge(tone, state.into()),
            Cell::Code(nodes.join(", ")),
        ]
    };
    let if_empty = if is_hidden {
        "This user may not read the file, so its blocks are unknown."
    } else {
        "This file has no blocks."
    };
    let table = Table::new("Blocks", &["Block", "Offset", "Size", "State", "DataNodes"], if_empty);
    let mut table = table.with_page_of(&located.blocks, (request, Tab::Files, &[("path", path)]), row);
    if monitor.config.has_webhdfs && !is_hidden && !has_lost {
        let path = utf8_percent_encode(path, ESCAPED_IN_PATHS);
        table.download = Some(format!("/webhdfs/v1{path}?op=OPEN"));
    }
    page.tables.push(table);
}
