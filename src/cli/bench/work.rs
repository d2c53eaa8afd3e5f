//! The kinds of work, and the order in which they can run.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    /// Make directories
    Mkdirs,
    /// Create and close empty files
    Create,
    /// Rename each of those
    Rename,
    /// Delete each of those
    Delete,
    /// Write and close files of 4 KiB
    SmallFiles,
    /// getFileInfo on those, at random
    Stat,
    /// getBlockLocations on those, at random
    Locate,
    /// List their directories, at random
    List,
    /// Stream a large file in
    Write,
    /// Stream it out, again and again
    Read,
    /// Put rows, 1,000 a call
    Load,
    /// Half reads and half updates of one value, on YCSB's Zipfian rows
    YcsbA,
    /// The same with 5% updates
    YcsbB,
    /// The same with reads only
    YcsbC,
    /// Reads, half of them followed by an update
    YcsbF,
    /// Scan all rows once
    FirstScan,
    /// The same, again and again
    Scan,
    /// The same with a filter on a value that passes 1% of the rows
    FilteredScan,
}

impl Work {
    pub fn is_on_rows(self) -> bool {
        self == Self::Load || self.needs() == Some(Self::Load)
    }

    /// Whether it leaves as much data as it finds, and so runs for a time instead of a count.
    pub fn repeats(self) -> bool {
        self.needs().is_some() && !matches!(self, Self::Rename | Self::Delete | Self::FirstScan)
    }

    pub fn usual_clients(self) -> usize {
        match self {
            Self::SmallFiles => 16,
            Self::Load => 4,
            Self::Write | Self::Read | Self::FirstScan | Self::Scan | Self::FilteredScan => 1,
            _ => 32,
        }
    }

    /// What its rate counts.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Create | Self::SmallFiles => "files",
            Self::Write | Self::Read => "MiB",
            Self::Load | Self::FirstScan | Self::Scan | Self::FilteredScan => "rows",
            _ => "ops",
        }
    }

    fn needs(self) -> Option<Self> {
        match self {
            Self::Mkdirs | Self::Create | Self::SmallFiles | Self::Write | Self::Load => None,
            Self::Rename => Some(Self::Create),
            Self::Delete => Some(Self::Rename),
            Self::Stat | Self::Locate | Self::List => Some(Self::SmallFiles),
            Self::Read => Some(Self::Write),
            Self::YcsbA | Self::YcsbB | Self::YcsbC | Self::YcsbF => Some(Self::Load),
            Self::FirstScan | Self::Scan | Self::FilteredScan => Some(Self::Load),
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("none is skipped").get_name())
    }
}

/// The works that were asked for, each after those that it needs.
pub fn plan(asked: &[Work]) -> Result<Vec<Work>, String> {
    let mut plan = Vec::new();
    for &work in asked {
        if !work.repeats() && plan.contains(&work) {
            return Err(format!("{work} can run only once, before the works that use its data"));
        }
        let missing = std::iter::successors(Some(work), |work| work.needs().filter(|needed| !plan.contains(needed)));
        plan.extend(missing.collect::<Vec<_>>().into_iter().rev());
    }
    Ok(plan)
}
