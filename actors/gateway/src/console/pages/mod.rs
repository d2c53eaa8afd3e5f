//! Each page asks the roles, and describes itself in the parts of `view`. None fails: it shows the cause instead.

mod actors;
mod datanodes;
mod files;
mod overview;
mod scanners;
mod tables;

use howdah_runtime::http::Request;

pub use actors::actors;
pub use datanodes::datanodes;
pub use files::files;
pub use overview::overview;
pub use scanners::scanners;
pub use tables::tables;

use super::view::{Cell, Link, Table};
use super::{Tab, text};
use crate::monitoring::parameter;

const ROWS_A_PAGE: usize = 100;

impl Table {
    /// Takes the rows from the request's `from` on, and links to those before and after.
    fn with_page_of<T>(
        mut self,
        items: &[T],
        (request, tab, query): (&Request, Tab, &[(&str, &str)]),
        row: impl Fn(&T) -> Vec<Cell>,
    ) -> Self {
        let wanted = parameter(request, "from").and_then(|from| from.parse().ok());
        let start = wanted.filter(|from| *from < items.len()).unwrap_or(0);
        let end = items.len().min(start + ROWS_A_PAGE);
        let link = |text, from: usize| Link::new(text, tab.link(&[query, &[("from", &from.to_string())]].concat()));
        self.links.extend((start > 0).then(|| link("Previous", start.saturating_sub(ROWS_A_PAGE))));
        self.links.extend((end < items.len()).then(|| link("Next", end)));
        if !self.links.is_empty() {
            let [first, last, all] = [start + 1, end, items.len()].map(|number| text::count(number as u64));
            self.note = format!("{first} to {last} of {all}");
        }
        self.with_rows(items[start..end].iter().map(row))
    }
}
