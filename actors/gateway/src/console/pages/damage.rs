//! The files that have a block in trouble, and where its replicas are.

use howdah_protocol::hdfs::corrupt_file_blocks::{Holders, Page as Slice};
use howdah_protocol::hdfs::{DatanodeId, ListCorruptFileBlocks};
use howdah_runtime::http::Request;

use super::ROWS_A_PAGE;
use crate::console::servers::Servers;
use crate::console::view::{Cell, Link, Page, Table, Tone};
use crate::console::{Tab, text, warnings};
use crate::monitoring::{Monitor, parameter};

/// That one request has the NameNode look through.
const MOST_SLICES: usize = 1000;

pub async fn damage(monitor: &Monitor, request: &Request) -> Page {
    let subtitle = "Blocks that are missing, have a corrupt replica or have too few, when this page was loaded.".into();
    let mut page = Page { title: "Damage".into(), subtitle, ..Page::default() };
    let (servers, mut cookie) = (Servers(monitor.roles().await), parameter(request, "cookie"));
    let headings = &["File", "Block", "State", "Corrupt on", "Sound on"];
    let mut table = Table::new("", headings, "No block is in trouble.");
    table.links.extend(cookie.is_some().then(|| Link::new("First", Tab::Damage.path())));
    let (mut has_lost, mut is_at_end) = (false, false);
    for _ in 0..MOST_SLICES {
        let asking = ListCorruptFileBlocks { path: "/".into(), cookie: cookie.clone(), wants_all_troubled: Some(true) };
        let Slice { files, blocks, holders, cookie: next } = match monitor.namenode.as_server.call(asking).await {
            Ok(reply) => reply.page,
            Err(error) => return page.failed(monitor.namenode.explain(&error)),
        };
        is_at_end = cookie.replace(next.clone()) == Some(next);
        for (index, file) in files.iter().enumerate() {
            // Apache's NameNode lists only missing blocks, and only by their files.
            let holders = holders.get(index).cloned().unwrap_or_default();
            has_lost |= holders.sound.is_empty();
            table.rows.push(row(&servers, file, blocks.get(index), &holders));
        }
        if is_at_end || table.rows.len() >= ROWS_A_PAGE {
            break;
        }
    }
    if let Some(cookie) = cookie.filter(|_| !is_at_end) {
        table.if_empty = "No block is in trouble among those looked at so far.";
        table.links.push(Link::new("Next", Tab::Damage.link(&[("cookie", &cookie)])));
    }
    let nodes = Link::new(Tab::DataNodes.name(), Tab::DataNodes.path());
    if has_lost {
        page.warn(Tone::Bad, "Some of these files cannot be read whole.", warnings::FOR_MISSING, nodes);
    } else if !table.rows.is_empty() {
        page.warn(Tone::Warn, "Each of these blocks still has a sound replica.", warnings::FOR_SHORT, nodes);
    }
    Page { tables: vec![table], ..page }
}

fn row(servers: &Servers, file: &str, block: Option<&u64>, Holders { sound, corrupt }: &Holders) -> Vec<Cell> {
    let (tone, state) = match (sound.len(), corrupt.len()) {
        (0, 0) => (Tone::Bad, "Missing"),
        (0, _) => (Tone::Bad, "Corrupt"),
        (_, 0) => (Tone::Warn, "Too few replicas"),
        _ => (Tone::Warn, "Has a corrupt replica"),
    };
    let names =
        |nodes: &[DatanodeId]| Cell::Code(Vec::from_iter(nodes.iter().map(|it| servers.name_of_node(it))).join(", "));
    vec![
        Cell::Link(Link::new(text::name(file), Tab::Files.link(&[("path", file)]))),
        Cell::Word(block.map_or(text::UNKNOWN.into(), |id| format!("blk_{}", id.cast_signed()))),
        Cell::Badge(tone, state.into()),
        names(corrupt),
        names(sound),
    ]
}
