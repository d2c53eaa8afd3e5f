//! The way on for regions that lack something.

use howdah::table::Admin;
use serde_json::json;

use super::output::{Output, shown};
use super::{Outcome, Verdict};
use crate::fs::printable;
use crate::table::{Escaped, Failure, Status};

/// Open a table's closed regions without what is missing or damaged, and say what is lost
#[derive(clap::Args)]
#[command(after_help = "`howdah admin report --tables` says why they are closed. What is given up stays given up.

Examples:
  howdah admin salvage users
  howdah admin salvage users --region 0f343b0931126a20f133d67c2b018a3b")]
pub struct Flags {
    table: String,
    /// This region alone, also if it is open and its reads meet a damaged file
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
}

impl Flags {
    /// A region that stays closed fails the command, after the others have had their turn.
    pub async fn run(self, admin: &Admin, out: &mut Output) -> Outcome {
        let mut regions = admin.region_reports(Some(&self.table)).await?;
        let failed = admin.failed_regions().await?;
        regions.retain(|it| match &self.region {
            Some(name) => it.info.encoded_name() == name,
            None => failed.iter().any(|(info, _)| *info == it.info),
        });
        if regions.is_empty() {
            if let Some(name) = &self.region {
                let message = format!("the table {} has no region {}", shown(&self.table), shown(name));
                return Err(Failure::new(Status::Failed, message));
            }
            out.note(format_args!("no region of {} has failed to open, so nothing was done", shown(&self.table)));
        }
        let mut failures = Vec::new();
        for region in regions.iter().map(|region| &region.info) {
            match admin.salvage(region).await.map_err(Failure::from) {
                Ok(lost) => {
                    let (name, start, end) =
                        (region.encoded_name(), Escaped(region.start_key()), Escaped(region.end_key()));
                    let verdict = if lost.is_empty() { " No row is lost." } else { "" };
                    let lines: String = lost.iter().map(|loss| format!("\n  {}", printable(loss))).collect();
                    let text = format!("The region {name}, from \"{start}\" to \"{end}\", is open.{verdict}{lines}");
                    out.print(text, json!({"region": name, "start_key": start, "end_key": end, "lost": lost}))?;
                    out.flush()?;
                }
                Err(next) => failures.push(next),
            }
        }
        failures.into_iter().reduce(|all, next| all.and(next.message)).map_or(Ok(Verdict::Good), Err)
    }
}
