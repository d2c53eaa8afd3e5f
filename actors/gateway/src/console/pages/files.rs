//! The file browser. Its calls change nothing, not even a time of access.

use howdah_protocol::hdfs::file_status::Kind;
use howdah_protocol::hdfs::{
    FileStatus, GetListing, GetLocatedFileInfo, GetSnapshottableDirectories, LocatedBlock, SNAPSHOT_DIRECTORY,
    SnapshottableDirectory, snapshot_path, status_flag,
};
use howdah_runtime::http::Request;
use howdah_runtime::wire::CallError;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::ROWS_A_PAGE;
use crate::console::view::{Cell, Link, Page, Table, Tile, Tone};
use crate::console::{Tab, text};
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
        None => page.notice(Tone::Bad, format!("There is no file or directory at {path}")),
        Some(status) if status.kind() == Kind::Directory => {
            let after = parameter(request, "after").unwrap_or_default();
            let asking = GetListing { path: path.into(), start_after: after.clone().into(), need_locations: false };
            let listing = namenode.call(asking).await?.listing.unwrap_or_default();
            let shown = &listing.entries[..listing.entries.len().min(ROWS_A_PAGE)];
            let headings = &["Name", "Size", "Replication", "Permissions", "Owner", "Group", "Modified (UTC)"];
            let mut table = Table::new("", headings, "This directory is empty.");
            table.links.extend((!after.is_empty()).then(|| Link::new("First", link(path))));
            let has_more = shown.len() < listing.entries.len() || listing.remaining > 0;
            if let Some(last) = shown.last().filter(|_| has_more) {
                let after = String::from_utf8_lossy(&last.name);
                table.links.push(Link::new("Next", Tab::Files.link(&[("path", path), ("after", &after)])));
            }
            if !table.links.is_empty() && status.children() >= 0 {
                table.note = format!("{} of {}", shown.len(), text::count(status.children() as u64));
            }
            if status.flags() & status_flag::SNAPSHOTTABLE != 0 && !is_in_snapshot {
                table.links.push(Link::new("Snapshots", link(&snapshot_path(path, ""))));
            }
            page.tables.push(table.with_rows(shown.iter().map(|entry| entry_row(path, entry))));
            if path == "/" {
                let listing = namenode.call(GetSnapshottableDirectories {}).await?.listing;
                page.tables.extend(listing.map(|listing| snapshottable(&listing.directories, request)));
            }
        }
        Some(status) => describe_file(page, monitor, request, path, status),
    }
    Ok(())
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

fn describe_file(page: &mut Page, monitor: &Monitor, request: &Request, path: &str, mut file: FileStatus) {
    let located = file.locations.take().unwrap_or_default();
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
        Tile::new("Blocks", text::count(located.blocks.len() as u64), format!("of up to {block_size}")),
        Tile::new("Replication", file.replication().to_string(), "replicas wanted of each block"),
        Tile::new("Permissions", file.permission.to_string(), text::name(format!("{}:{}", file.owner, file.group))),
        Tile::new("Modified", day, format!("at {time} UTC")),
    ];
    let row = |located_block: &LocatedBlock| {
        let LocatedBlock { block, offset, locations, corrupt, .. } = located_block;
        let is_open =
            !located.last_block_complete && located.last_block.as_ref().is_some_and(|it| it.offset == *offset);
        let (tone, state) = match locations.len() {
            _ if is_open => (Tone::Plain, "Being written"),
            0 => (Tone::Bad, "Missing"),
            _ if *corrupt => (Tone::Bad, "Corrupt"),
            replicas if replicas < file.replication() as usize => (Tone::Warn, "Too few replicas"),
            _ => (Tone::Good, "Sound"),
        };
        let mut nodes: Vec<_> = locations.iter().map(|node| text::name(node.id.link_name())).collect();
        nodes.sort();
        vec![
            Cell::Word(block.to_string()),
            Cell::count(*offset),
            Cell::size(block.length()),
            Cell::Badge(tone, state.into()),
            Cell::Code(nodes.join(", ")),
        ]
    };
    let table = Table::new("Blocks", &["Block", "Offset", "Size", "State", "DataNodes"], "This file has no blocks.");
    let mut table = table.with_page_of(&located.blocks, (request, Tab::Files, &[("path", path)]), row);
    if monitor.config.has_webhdfs {
        let path = utf8_percent_encode(path, ESCAPED_IN_PATHS);
        table.links.push(Link::new("Download", format!("/webhdfs/v1{path}?op=OPEN")));
    }
    page.tables.push(table);
}
