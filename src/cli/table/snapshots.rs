//! Snapshots of tables.

use std::time::{Duration, UNIX_EPOCH};

use howdah::table::Admin;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_json::json;

use super::{Failure, Outcome, Output};
use crate::fs::{layout, printable};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep a table as it is at one instant, without copying it or stopping its writers
    #[command(after_help = "Examples:
  howdah table snapshot create users monday
  howdah table snapshot create users before-upgrade --ttl 7d")]
    Create {
        table: String,
        name: String,
        /// Delete it after this time, such as 12h or 7d
        #[arg(long, value_parser = parse_time)]
        ttl: Option<Duration>,
    },
    /// Print the snapshots
    #[command(after_help = "Example:\n  howdah table snapshot list")]
    List,
    /// Delete a snapshot; its clones keep their rows
    #[command(after_help = "Example:\n  howdah table snapshot delete monday")]
    Delete { name: String },
    /// Make a new table of a snapshot
    #[command(after_help = "Example:\n  howdah table snapshot clone monday users_on_monday")]
    Clone { name: String, table: String },
    /// Put a snapshot's table back as it was; the table must be disabled, or have been dropped
    #[command(after_help = "Example:
  howdah table disable users
  howdah table snapshot restore monday
  howdah table enable users")]
    Restore { name: String },
}

pub fn parse_time(text: &str) -> Result<Duration, String> {
    let length = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = length.ok().filter(|length| *length >= SignedDuration::from_secs(1));
    length.map(SignedDuration::unsigned_abs).ok_or_else(|| "use a time such as 90s, 12h or 7d".into())
}

pub async fn run(command: Command, admin: &Admin, output: &mut Output) -> Outcome {
    let (object, text) = match command {
        Command::List => return list(admin, output).await,
        Command::Create { table, name, ttl } => {
            admin.snapshot(&name, &table, ttl).await?;
            (json!({"snapshot": name, "table": table}), format!("Took the snapshot {name} of {table}."))
        }
        Command::Delete { name } => {
            admin.delete_snapshot(&name).await?;
            (json!({"snapshot": name}), format!("Deleted the snapshot {name}."))
        }
        Command::Clone { name, table } => {
            admin.clone_snapshot(&name, &table).await?;
            (json!({"snapshot": name, "table": table}), format!("Created {table} from the snapshot {name}."))
        }
        Command::Restore { name } => {
            admin.restore_snapshot(&name).await.map_err(|error| match error.kind() {
                howdah::table::ErrorKind::TableNotDisabled => Failure::from(error).and(
                    "A restore gives up every later write. Disable the table first, or clone the snapshot instead.",
                ),
                _ => error.into(),
            })?;
            (json!({"snapshot": name}), format!("Restored the snapshot {name}."))
        }
    };
    Ok(output.line(&object, text)?)
}

async fn list(admin: &Admin, output: &mut Output) -> Outcome {
    let (snapshots, zone) = (admin.list_snapshots().await?, TimeZone::system());
    let time = |time| layout::time(time, &zone, "%Y-%m-%d %H:%M:%S");
    let rows = Vec::from_iter(snapshots.iter().map(|it| {
        let expiry = it.ttl.and_then(|ttl| it.created.checked_add(ttl)).map(|end| format!("until {}", time(end)));
        [printable(&it.name), printable(&it.table), time(it.created), expiry.unwrap_or_default()]
    }));
    for (snapshot, line) in snapshots.iter().zip(layout::table(&rows, false)) {
        let object = json!({
            "snapshot": snapshot.name,
            "table": snapshot.table,
            "created": snapshot.created.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            "ttl_seconds": snapshot.ttl.map(|ttl| ttl.as_secs()),
            "owner": snapshot.owner,
        });
        output.line(&object, line.trim_end())?;
    }
    Ok(())
}
