//! What a filter carries from one row to the next, which a client must know to resume a scan with a new scanner.

use howdah_protocol::hbase;
use prost::Message;

use super::messages::{self, List, MUST_PASS_ALL, Page, Wrapper};
use super::{MAX_NESTING, all_of, decode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Memory {
    /// Nothing outlives a row.
    Row,
    /// Only that the whole filter has given up.
    Done,
    /// More: a new scanner has to start where the old one did.
    Scan,
}

pub fn memory(filter: &hbase::Filter) -> Memory {
    memory_within(filter, MAX_NESTING).unwrap_or(Memory::Scan)
}

/// `None` for what a server of ours would refuse.
fn memory_within(filter: &hbase::Filter, depth: usize) -> Option<Memory> {
    let depth = depth.checked_sub(1)?;
    // A part that gives up without ending the whole filter leaves a trace that no row shows.
    let enclosing = |inner, own| if inner == Memory::Row { own } else { Memory::Scan };
    let wrapped = || memory_within(&read::<Wrapper>(filter)?.filter, depth);
    Some(match class(filter)? {
        "FilterList" => {
            let List { operator, filters } = read(filter)?;
            let most = filters.iter().try_fold(Memory::Row, |most, it| Some(most.max(memory_within(it, depth)?)))?;
            if operator == MUST_PASS_ALL { most } else { enclosing(most, Memory::Row) }
        }
        "SkipFilter" => enclosing(wrapped()?, Memory::Row),
        "WhileMatchFilter" => enclosing(wrapped()?, Memory::Done),
        "ColumnCountGetFilter" => Memory::Done,
        "PageFilter" | "RandomRowFilter" => Memory::Scan,
        _ => Memory::Row,
    })
}

/// Takes out each `PageFilter` that every row has to pass. Gives what is left, and the least of their sizes.
pub fn take_page_size(filter: hbase::Filter) -> (Option<hbase::Filter>, Option<u64>) {
    let mut least = None;
    (without_pages(filter, &mut least, MAX_NESTING), least)
}

fn without_pages(filter: hbase::Filter, least: &mut Option<u64>, depth: usize) -> Option<hbase::Filter> {
    if class(&filter) == Some("PageFilter")
        && let Some(size) = read::<Page>(&filter).and_then(|page| u64::try_from(page.rows).ok())
    {
        *least = Some(least.map_or(size, |least| least.min(size)));
        return None;
    }
    if class(&filter) == Some("FilterList")
        && let Some(List { operator: MUST_PASS_ALL, filters }) = read(&filter)
        && depth > 0
    {
        let rest: Vec<_> = filters.into_iter().filter_map(|member| without_pages(member, least, depth - 1)).collect();
        return (!rest.is_empty()).then(|| all_of(rest));
    }
    Some(filter)
}

fn class(filter: &hbase::Filter) -> Option<&'static str> {
    messages::look_up(decode::CLASSES, &filter.class).ok().map(|(class, _)| class)
}

fn read<M: Message + Default>(filter: &hbase::Filter) -> Option<M> {
    M::decode(filter.arguments.clone().unwrap_or_default()).ok()
}
