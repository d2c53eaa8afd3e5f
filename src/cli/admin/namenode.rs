//! Safe mode and checkpoints.

use howdah::fs::FileSystem;
use howdah_protocol::hdfs::set_safe_mode::Action;
use howdah_protocol::hdfs::{GetCheckpointId, GetSafeModeCause, SaveNamespace, SetSafeMode};
use serde_json::json;

use super::output::Output;
use super::{Outcome, Verdict, is_not_served, wait_until};
use crate::fs::printable;
use crate::table::Failure;

/// Show, enter, leave or wait out safe mode, in which nothing changes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah admin safemode enter\n  howdah admin safemode wait --timeout 60")]
pub struct SafeMode {
    #[command(subcommand)]
    action: Option<SafeModeAction>,
}

#[derive(clap::Subcommand)]
enum SafeModeAction {
    /// Say whether it is on, and why; the default
    #[command(after_help = "Example:\n  howdah admin safemode get --json")]
    Get,
    /// Refuse all changes until `leave`, or until the NameNode restarts
    #[command(after_help = "Example:\n  howdah admin safemode enter")]
    Enter,
    /// Take changes again, even if blocks have not been reported
    #[command(after_help = "Example:\n  howdah admin safemode leave")]
    Leave,
    /// Return once it is off
    #[command(after_help = "Example:\n  howdah admin safemode wait --timeout 60")]
    Wait {
        /// Give up after this long, with status 3; 0 only looks
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<u64>,
    },
    /// Leave, and delete for good the blocks that are newer than the NameNode's journal
    #[command(alias = "forceExit", after_help = "Example:\n  howdah admin safemode force-exit")]
    ForceExit,
}

impl SafeMode {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        let action = self.action.unwrap_or(SafeModeAction::Get);
        let is_on = match action {
            SafeModeAction::Get => set(fs, Action::Get).await?,
            SafeModeAction::Enter => set(fs, Action::Enter).await?,
            SafeModeAction::Leave => set(fs, Action::Leave).await?,
            SafeModeAction::ForceExit => set(fs, Action::ForceExit).await?,
            SafeModeAction::Wait { timeout } => !wait_until(timeout, async || Ok(!set(fs, Action::Get).await?)).await?,
        };
        let cause = if is_on { cause(fs).await? } else { None };
        let text = format!("Safe mode is {}", if is_on { "ON" } else { "OFF" });
        let text = cause.iter().fold(text, |text, cause| format!("{text}\n{}", printable(cause)));
        out.print(text, json!({"safe_mode": is_on, "cause": cause}))?;
        match action {
            // Apache's NameNode does not refuse in so many words.
            SafeModeAction::Leave | SafeModeAction::ForceExit if is_on => {
                Err("the NameNode stays in safe mode; its log says why".into())
            }
            SafeModeAction::Wait { .. } => Ok(Verdict::good_if(!is_on)),
            _ => Ok(Verdict::Good),
        }
    }
}

/// Gives whether safe mode is on afterwards.
async fn set(fs: &FileSystem, action: Action) -> Outcome<bool> {
    Ok(fs.client().call(SetSafeMode { action: action.into() }).await?.result)
}

pub async fn is_in_safe_mode(fs: &FileSystem) -> Outcome<bool> {
    set(fs, Action::Get).await
}

/// Why safe mode is on. Apache's NameNode does not tell.
pub async fn cause(fs: &FileSystem) -> Outcome<Option<String>> {
    match fs.client().call(GetSafeModeCause {}).await {
        Err(error) if is_not_served(&error) => Ok(None),
        outcome => Ok(outcome?.text),
    }
}

pub async fn checkpoint(fs: &FileSystem, out: &mut Output) -> Outcome {
    const ADVICE: &str = "Apache's NameNode needs `howdah admin safemode enter` before this, and `leave` after it.";
    fs.client().call(SaveNamespace::default()).await.map_err(|error| {
        // Its refusal is a plain IOException.
        let needs_safe_mode = error.to_string().starts_with("Safe mode should be turned ON");
        if needs_safe_mode { Failure::from(error).and(ADVICE) } else { error.into() }
    })?;
    let id = fs.client().call(GetCheckpointId {}).await?.id;
    out.print(format_args!("The newest image holds everything up to transaction {id}."), json!({"transaction": id}))?;
    Ok(Verdict::Good)
}
