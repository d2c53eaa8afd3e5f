//! Each page asks the roles, and describes itself in the parts of `view`. None fails: it shows the cause instead.

mod actors;
mod connect;
mod damage;
mod datanodes;
mod files;
mod overview;
mod scanners;
mod tables;

use std::ops::Range;

use howdah_runtime::http::Request;

pub use actors::actors;
pub use connect::connect;
pub use damage::damage;
pub use datanodes::datanodes;
pub use files::files;
pub use overview::overview;
pub use scanners::scanners;
pub use tables::tables;

use super::view::{Cell, Link, Table};
use super::{Tab, text};
use crate::monitoring::parameter;

const ROWS_A_PAGE: usize = 100;

/// How many rows the request leaves out at the start.
fn first_wanted(request: &Request) -> usize {
    parameter(request, "from").and_then(|from| from.parse::<u32>().ok()).unwrap_or(0) as usize
}

impl Table {
    /// Says which `rows` of how many these are, and links to those before and after. `link` is given the first of those.
    fn place(&mut self, rows: Range<usize>, total: Option<usize>, has_more: bool, link: impl Fn(usize) -> String) {
        self.links
            .extend((rows.start > 0).then(|| Link::new("Previous", link(rows.start.saturating_sub(ROWS_A_PAGE)))));
        self.links.extend(has_more.then(|| Link::new("Next", link(rows.end))));
        if !self.links.is_empty() && !rows.is_empty() {
            let [first, last] = [rows.start + 1, rows.end].map(|number| text::count(number as u64));
            let total = total.map(|total| format!(" of {}", text::count(total as u64))).unwrap_or_default();
            self.note = format!("{first} to {last}{total}");
        }
    }

    /// Takes the rows that the request asks for.
    fn with_page_of<T>(
        mut self,
        items: &[T],
        (request, tab, query): (&Request, Tab, &[(&str, &str)]),
        row: impl Fn(&T) -> Vec<Cell>,
    ) -> Self {
        let start = Some(first_wanted(request)).filter(|from| *from < items.len()).unwrap_or(0);
        let end = items.len().min(start + ROWS_A_PAGE);
        let link = |from: usize| tab.link(&[query, &[("from", &from.to_string())]].concat());
        self.place(start..end, Some(items.len()), end < items.len(), link);
        self.with_rows(items[start..end].iter().map(row))
    }
}
