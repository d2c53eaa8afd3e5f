//! Sizes, modes, times and tables as Hadoop prints them, and a path's status as JSON.

use std::time::SystemTime;

use howdah::fs::FileStatus;
use howdah_protocol::hdfs::Permission;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

/// For the commands whose `-h` is Hadoop's, and not the help.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Sizes {
    /// Show sizes such as 1.5 M
    #[arg(short = 'h', long)]
    human_readable: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help, display_order = 200)]
    help: Option<bool>,
}

impl Sizes {
    pub fn show(&self, size: impl Into<i128>) -> String {
        if self.human_readable { human(size.into()) } else { size.into().to_string() }
    }
}

pub fn human(size: i128) -> String {
    let (sign, size) = (if size < 0 { "-" } else { "" }, size.unsigned_abs());
    let tenths = |power: u32| (size * 10 + (1 << (10 * power - 1))) >> (10 * power);
    let power = match size.checked_ilog(1024) {
        None | Some(0) => return format!("{sign}{size}"),
        Some(power) => power + u32::from(tenths(power) == 10_240),
    };
    let prefix = &"KMGTPE"[power as usize - 1..][..1];
    if size.trailing_zeros() >= 10 * power {
        format!("{sign}{} {prefix}", size >> (10 * power))
    } else {
        format!("{sign}{}.{} {prefix}", tenths(power) / 10, tenths(power) % 10)
    }
}

/// Such as `rwxrwxrwt`.
pub fn permission(mode: u16) -> String {
    Permission { bits: mode.into() }.to_string()
}

pub fn time(time: SystemTime, zone: &TimeZone, format: &str) -> String {
    Timestamp::try_from(time).map_or_else(|_| "?".into(), |time| zone.to_datetime(time).strftime(format).to_string())
}

/// Columns two spaces apart: the first to the left, and the others to the right or to the left.
pub fn table<const N: usize>(rows: &[[String; N]], to_the_right: bool) -> impl Iterator<Item = String> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.iter().map(move |row| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| match column {
            1.. if to_the_right => format!("{cell:>width$}"),
            _ if column == N - 1 => cell.clone(),
            _ => format!("{cell:width$}"),
        });
        cells.collect::<Vec<_>>().join("  ")
    })
}

pub fn status_object(status: &FileStatus) -> Value {
    let time = |time| Timestamp::try_from(time).ok().map(|time| time.to_string());
    json!({
        "path": status.path,
        "type": if status.is_dir { "directory" } else { "file" },
        "length": status.length,
        "permission": format!("{:o}", status.permission),
        "has_acl": status.has_acl,
        "owner": status.owner,
        "group": status.group,
        "replication": status.replication,
        "block_size": status.block_size,
        "modified": time(status.modified),
        "accessed": time(status.accessed),
    })
}
