//! The parts that every page is made of. They hold plain text, which `templates/page.html` lays out.

use std::fmt;

use super::chart::Chart;
use super::text;

#[derive(Default)]
pub struct Page {
    pub title: String,
    /// Colours a dot before the title.
    pub tone: Option<Tone>,
    pub subtitle: String,
    /// The way from the top to this page.
    pub trail: Vec<Link>,
    pub notices: Vec<Notice>,
    pub tiles: Vec<Tile>,
    pub charts: Vec<Chart>,
    pub tables: Vec<Table>,
    /// A page that is not live stays as it was loaded.
    pub is_live: bool,
}

impl Page {
    pub fn live(title: impl Into<String>) -> Self {
        Self { title: title.into(), is_live: true, ..Self::default() }
    }

    pub fn notice(&mut self, tone: Tone, words: impl AsRef<str>) {
        self.notices.push(Notice { tone, text: text::printable(words.as_ref()), remedy: String::new(), link: None });
    }

    /// `link` leads to the cause.
    pub fn warn(&mut self, tone: Tone, trouble: impl AsRef<str>, remedy: impl AsRef<str>, link: Link) {
        let [text, remedy] = [trouble.as_ref(), remedy.as_ref()].map(text::printable);
        self.notices.push(Notice { tone, text, remedy, link: Some(link) });
    }

    /// For a page that cannot show what it is for.
    pub fn failed(mut self, cause: impl AsRef<str>) -> Self {
        self.notice(Tone::Bad, cause);
        self
    }
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

/// As a class of the style sheet.
impl fmt::Display for Tone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["plain", "good", "warn", "bad"][*self as usize])
    }
}

pub struct Link {
    pub text: String,
    pub href: String,
}

impl Link {
    pub fn new(text: impl Into<String>, href: impl Into<String>) -> Self {
        Self { text: text.into(), href: href.into() }
    }
}

pub struct Notice {
    pub tone: Tone,
    pub text: String,
    pub remedy: String,
    pub link: Option<Link>,
}

pub struct Tile {
    pub label: &'static str,
    pub value: String,
    pub detail: String,
}

impl Tile {
    pub fn new(label: &'static str, value: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { label, value: value.into(), detail: detail.into() }
    }
}

#[derive(Default)]
pub struct Table {
    pub title: String,
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<Cell>>,
    /// Shown in place of no rows.
    pub if_empty: &'static str,
    pub note: String,
    pub links: Vec<Link>,
    /// The address of a file to save.
    pub download: Option<String>,
}

impl Table {
    pub fn new(title: impl Into<String>, headings: &'static [&'static str], if_empty: &'static str) -> Self {
        Self { title: title.into(), headings, if_empty, ..Self::default() }
    }

    pub fn with_rows(self, rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        Self { rows: rows.into_iter().collect(), ..self }
    }

    /// Each heading, with the class of the cells below it.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &str)> {
        let class = |column: usize| self.rows.first().and_then(|row| row.get(column)).map_or("", Cell::class);
        self.headings.iter().enumerate().map(move |(column, heading)| (*heading, class(column)))
    }
}

pub enum Cell {
    Text(String),
    /// A key or an id, of which every letter counts.
    Code(String),
    /// The same for what must stay on one line.
    Word(String),
    Figure(String),
    Link(Link),
    Badge(Tone, String),
    /// A percentage, and words for it.
    Bar(u64, String),
    /// An entry of a tree, below the last row that is not one.
    Branch(String),
}

impl Cell {
    pub fn count(count: u64) -> Self {
        Self::Figure(text::count(count))
    }

    pub fn size(bytes: u64) -> Self {
        Self::Figure(text::size(bytes as f64))
    }

    /// A dash if the figure is not known.
    pub fn known(figure: Option<u64>, cell: fn(u64) -> Self) -> Self {
        figure.map_or_else(|| Self::Figure(text::UNKNOWN.into()), cell)
    }

    pub fn class(&self) -> &'static str {
        match self {
            Self::Figure(_) => "figure",
            Self::Code(_) => "code",
            Self::Word(_) => "code word",
            Self::Link(_) => "name",
            Self::Branch(_) => "branch",
            Self::Text(_) | Self::Badge(..) | Self::Bar(..) => "",
        }
    }
}
