//! Snapshots of directories.

use howdah::fs::SnapshotChange;
use howdah_protocol::hdfs::SNAPSHOT_DIRECTORY;
use serde_json::json;

use super::shell::Shell;
use crate::Outcome;

#[derive(clap::Subcommand)]
#[command(rename_all = "camelCase")]
pub enum Command {
    /// Let the owner of a directory take snapshots of it; for superusers
    #[command(after_help = "Example:\n  howdah fs allowSnapshot /reports")]
    AllowSnapshot { directory: String },
    /// Undo allowSnapshot, once the directory has no snapshots
    #[command(after_help = "Example:\n  howdah fs disallowSnapshot /reports")]
    DisallowSnapshot { directory: String },
    /// Take a snapshot, which is then read at DIRECTORY/.snapshot/NAME
    #[command(after_help = "Examples:\n  howdah fs createSnapshot /reports monday\n  howdah fs ls /reports/.snapshot")]
    CreateSnapshot {
        directory: String,
        /// [default: the time]
        name: Option<String>,
    },
    /// Give a snapshot another name
    #[command(after_help = "Example:\n  howdah fs renameSnapshot /reports monday week-1")]
    RenameSnapshot { directory: String, old_name: String, new_name: String },
    /// Delete a snapshot, and free what only it has kept
    #[command(after_help = "Example:\n  howdah fs deleteSnapshot /reports monday")]
    DeleteSnapshot { directory: String, name: String },
    /// Show what was modified (M), created (+), deleted (-) and renamed (R) between two snapshots
    #[command(after_help = "Examples:
  howdah fs snapshotDiff /reports monday tuesday
  howdah fs snapshotDiff /reports monday .      # a dot is the present")]
    SnapshotDiff { directory: String, from: String, to: String },
    /// List the directories of which you can take snapshots
    #[command(after_help = "Example:\n  howdah fs lsSnapshottableDir")]
    LsSnapshottableDir,
}

impl Command {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let (fs, path) = (&shell.fs, async |directory| shell.single(directory).await.map(|item| item.path));
        match &self {
            Self::AllowSnapshot { directory } => Ok(fs.allow_snapshots(&path(directory).await?).await?),
            Self::DisallowSnapshot { directory } => Ok(fs.disallow_snapshots(&path(directory).await?).await?),
            Self::CreateSnapshot { directory, name } => {
                let made = fs.create_snapshot(&path(directory).await?, name.as_deref()).await?;
                shell.print(format_args!("Created snapshot {made}"), || json!({"path": made}))
            }
            Self::RenameSnapshot { directory, old_name, new_name } => {
                Ok(fs.rename_snapshot(&path(directory).await?, old_name, new_name).await?)
            }
            Self::DeleteSnapshot { directory, name } => Ok(fs.delete_snapshot(&path(directory).await?, name).await?),
            Self::SnapshotDiff { directory, from, to } => print_diff(shell, &path(directory).await?, from, to).await,
            Self::LsSnapshottableDir => {
                let paths = fs.snapshottable_directories().await?;
                paths.iter().try_for_each(|path| shell.print(path, || json!({"path": path})))
            }
        }
    }
}

async fn print_diff(shell: &Shell, directory: &str, from: &str, to: &str) -> Outcome {
    let [from, to] = [from, to].map(|name| {
        let bare = name.trim_start_matches('/').strip_prefix(SNAPSHOT_DIRECTORY).and_then(|it| it.strip_prefix('/'));
        Some(bare.unwrap_or(name)).filter(|name| *name != ".")
    });
    let changes = shell.fs.snapshot_diff(directory, from, to).await?;
    let [from, to] = [from, to].map(|name| name.map_or("current directory".into(), |name| format!("snapshot {name}")));
    shell.remark(format_args!("Difference between {from} and {to} under directory {directory}:"))?;
    let relative = |path: &str| if path.is_empty() { ".".into() } else { format!("./{path}") };
    for change in &changes {
        let (label, word, path, target) = match change {
            SnapshotChange::Modified(path) => ('M', "modified", path, None),
            SnapshotChange::Created(path) => ('+', "created", path, None),
            SnapshotChange::Deleted(path) => ('-', "deleted", path, None),
            SnapshotChange::Renamed { from, to } => ('R', "renamed", from, Some(to)),
        };
        let arrow = target.map(|target| format!(" -> {}", relative(target))).unwrap_or_default();
        let object = || json!({"change": word, "path": path, "target": target});
        shell.print(format_args!("{label}\t{}{arrow}", relative(path)), object)?;
    }
    Ok(())
}
