//! Making, moving and removing names: `mkdir`, `touch`, `touchz`, `mv`, `rm` and `rmdir`.

use std::time::SystemTime;

use futures::TryStreamExt;
use howdah::fs::CreateOptions;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::copy::Destination;
use super::paths::{Entry, Item};
use super::shell::Shell;
use crate::Outcome;

const TRASH_KEY: &str = "fs.trash.interval";

/// Make directories
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs mkdir -p /logs/2026/01")]
pub struct Mkdir {
    /// Make missing directories above too, and accept one that exists
    #[arg(short, long)]
    parents: bool,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Mkdir {
    pub async fn run(self, shell: &Shell) -> Outcome {
        each_item(shell, &self.paths, async |Item { path, status, .. }| match status {
            Some(status) if status.is_dir && self.parents => Ok(()),
            Some(_) => Err(format!("{path:?} exists").into()),
            None if self.parents => Ok(shell.fs.mkdirs(&path).await?),
            None => {
                shell.require_parent(&path).await?;
                Ok(shell.fs.mkdir(&path).await?)
            }
        })
        .await
    }
}

async fn each_item(shell: &Shell, arguments: &[String], act: impl AsyncFn(Item) -> Outcome) -> Outcome {
    for item in shell.items(arguments).await? {
        shell.tolerate(act(item).await)?;
    }
    Ok(())
}

async fn create_empty(shell: &Shell, path: &str) -> Outcome {
    shell.require_parent(path).await?;
    Ok(shell.fs.create(path).await?.close().await?)
}

/// Set the times of files, and make those that are missing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs touch -m -t 20260131:235900 /reports/january.csv")]
pub struct Touch {
    /// Only the time of access
    #[arg(short, long)]
    access: bool,
    /// Only the time of change
    #[arg(short, long)]
    modification: bool,
    /// This local time instead of now
    #[arg(short, long, value_name = "YYYYMMDD:HHMMSS", value_parser = parse_time)]
    time: Option<SystemTime>,
    /// Make no file
    #[arg(short = 'c', long)]
    no_create: bool,
    #[arg(required = true)]
    paths: Vec<String>,
}

fn parse_time(text: &str) -> Result<SystemTime, jiff::Error> {
    TimeZone::system().to_timestamp(DateTime::strptime("%Y%m%d:%H%M%S", text)?)?.try_into()
}

impl Touch {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let time = self.time.unwrap_or_else(SystemTime::now);
        let modified = (self.modification || !self.access).then_some(time);
        let accessed = (self.access || !self.modification).then_some(time);
        each_item(shell, &self.paths, async |item| {
            let path = item.path.clone();
            match item.status {
                Some(_) => _ = item.existing()?.file()?,
                None if self.no_create => return shell.require_parent(&path).await,
                None => create_empty(shell, &path).await?,
            }
            Ok(shell.fs.set_times(&path, modified, accessed).await?)
        })
        .await
    }
}

/// Make empty files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs touchz /out/_SUCCESS")]
pub struct Touchz {
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Touchz {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let now = Some(SystemTime::now());
        each_item(shell, &self.paths, async |Item { path, status, .. }| match status {
            None => create_empty(shell, &path).await,
            Some(status) if status.is_dir || status.length > 0 => Err(format!("{path:?} is not an empty file").into()),
            // One that is being written only looks empty.
            Some(_) if !shell.fs.is_file_closed(&path).await? => Ok(shell.fs.set_times(&path, now, now).await?),
            Some(_) => Ok(shell.fs.create_with(&path, CreateOptions::new().overwrite(true)).await?.close().await?),
        })
        .await
    }
}

/// Rename files and directories, or move them into a directory. Nothing is replaced
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs mv '/incoming/*.csv' /reports")]
pub struct Mv {
    #[arg(required = true)]
    sources: Vec<String>,
    target: String,
}

impl Mv {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let (target, sources) = (shell.single(&self.target).await?, shell.items(&self.sources).await?);
        let destination = Destination::find(shell, &target.path, &self.target, sources.len()).await?;
        for source in sources {
            let moving = async {
                let source = source.existing()?;
                Ok(shell.fs.rename(source.path(), &destination.path_for(source.status.name())?).await?)
            };
            shell.tolerate(moving.await)?;
        }
        Ok(())
    }
}

/// Delete files and trees, by way of the trash if the cluster keeps one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs rm -r -f -skipTrash '/tmp/job-*'")]
pub struct Rm {
    /// Delete directories, with all that is in them
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    /// Say nothing of what does not exist
    #[arg(short, long)]
    force: bool,
    /// Delete at once and for good; also spelled -skipTrash
    #[arg(long)]
    skip_trash: bool,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Rm {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let asks_for_trash = crate::settings::typed(&shell.settings).number(TRASH_KEY, 0.0)? != 0.0;
        let to_trash = !self.skip_trash && (asks_for_trash || shell.fs.trash_interval().await?.is_some());
        if !self.force {
            return shell.visit(&self.paths, false, async |entry| self.remove(shell, entry, to_trash).await).await;
        }
        for argument in &self.paths {
            let items = shell.tolerate(shell.matches(argument).await)?.unwrap_or_default();
            for entry in items.into_iter().filter_map(|item| item.existing().ok()) {
                shell.tolerate(self.remove(shell, &entry, to_trash).await)?;
            }
        }
        Ok(())
    }

    async fn remove(&self, shell: &Shell, entry: &Entry, to_trash: bool) -> Outcome {
        let path = entry.path();
        if path == "/" {
            return Err("the root cannot be deleted".into());
        }
        if entry.status.is_dir && !self.recursive {
            return Err(format!("{path:?} is a directory; -r deletes it with all that is in it").into());
        }
        let failed = |error| format!("{error}; -skipTrash deletes {path:?} without the trash");
        if to_trash && let Some(place) = shell.fs.move_to_trash(path).await.map_err(failed)? {
            shell.note(format_args!("moved {path:?} to {place:?}"));
            return Ok(());
        }
        match if self.recursive { shell.fs.delete_recursive(path).await? } else { shell.fs.delete(path).await? } {
            true => shell.remark(format_args!("Deleted {}", entry.shown)),
            false if self.force => Ok(()),
            false => Err(format!("{path:?} does not exist").into()),
        }
    }
}

/// Delete empty directories
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs rmdir --ignore-fail-on-non-empty '/logs/*'")]
pub struct Rmdir {
    /// Say nothing of a directory that is not empty
    #[arg(long)]
    ignore_fail_on_non_empty: bool,
    #[arg(required = true)]
    paths: Vec<String>,
}

impl Rmdir {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let remove = async |entry: &Entry| {
            let path = entry.path();
            if !entry.status.is_dir {
                return Err(format!("{path:?} is not a directory").into());
            }
            match shell.children(entry).try_next().await? {
                Some(_) if self.ignore_fail_on_non_empty => Ok(()),
                Some(_) => Err(format!("{path:?} is not empty; `rm -r` deletes it with all that is in it").into()),
                None if shell.fs.delete(path).await? => Ok(()),
                None => Err(format!("{path:?} was not deleted").into()),
            }
        };
        shell.visit(&self.paths, false, remove).await
    }
}
