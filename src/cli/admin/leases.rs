//! Files that are being written, and taking one from its writer.

use std::ops::Range;

use howdah::fs::{ErrorKind, FileSystem};
use howdah_protocol::hdfs::list_open_files::Selection;
use howdah_protocol::hdfs::open_files::File;
use howdah_protocol::hdfs::{GetLocatedFileInfo, GiveUpLastBlock, ListOpenFiles, RECOVERY_HOLDER};
use serde_json::json;

use super::output::{Output, shown};
use super::{Outcome, Verdict, is_not_served, parse_path, wait_until};
use crate::table::Failure;

/// A DataNode that has just gone is not known to be away for half a minute.
const GIVE_UP_SECONDS: u64 = 120;

/// List the files that are being written, and who holds their leases
#[derive(clap::Args)]
#[command(
    alias = "leases",
    after_help = "Examples:\n  howdah admin open-files\n  howdah admin open-files /logs --json"
)]
pub struct OpenFiles {
    /// Only this file, or those below this directory
    #[arg(default_value = "/", value_parser = parse_path)]
    path: String,
    /// Only those that keep a DataNode from being decommissioned
    #[arg(long)]
    blocking_decommission: bool,
}

/// Take a file from its writer, alive or not, and close it with all that was flushed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  howdah admin recover /logs/app.log\n  howdah admin recover --give-up /logs/app.log"
)]
pub struct Recover {
    /// The file
    #[arg(value_parser = parse_path)]
    path: String,
    /// Do not wait for DataNodes that are away: what only they have of the last block is lost for good
    #[arg(long)]
    give_up: bool,
}

impl OpenFiles {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        // The NameNode would answer a mistyped path with an empty list.
        fs.status(&self.path).await?;
        let selection = if self.blocking_decommission { Selection::BlockingDecommission } else { Selection::All };
        out.list(
            &list(fs, &self.path, selection).await?,
            ["LEASE", "HOLDER", "MACHINE", "PATH"],
            |file| [lease(file).into(), shown(&file.client), shown(&file.machine), shown(&file.path)],
            |file| {
                let machine = Some(&file.machine).filter(|machine| !machine.is_empty());
                json!({"path": file.path, "holder": file.client, "machine": machine, "lease": lease(file)})
            },
        )?;
        Ok(Verdict::Good)
    }
}

impl Recover {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        let path = &self.path;
        let last_block =
            if self.give_up { give_up(fs, path).await? } else { recover(fs, path).await.map(|()| None)? };
        let length = fs.status(path).await?.length;
        let mut text = format!("{} is closed, with {length} bytes.", shown(path));
        let mut object = json!({"path": path, "length": length});
        if let Some(Range { start, end }) = last_block {
            let (kept, lost) = (length.saturating_sub(start), end.saturating_sub(length));
            let extent = if lost > 0 { format!(": at least {lost} bytes") } else { String::new() };
            text += &format!(
                "\nOf its last block, which began at byte {start}, {kept} bytes are kept. \
                 Whatever was written from byte {length} on is lost{extent}."
            );
            (object["last_block_offset"], object["lost_at_least"]) = (start.into(), lost.into());
        }
        out.print(text, object)?;
        Ok(Verdict::Good)
    }
}

async fn recover(fs: &FileSystem, path: &str) -> Outcome<()> {
    fs.recover(path).await.map_err(|error| match error.kind() {
        ErrorKind::Unavailable => Failure::from(error).and("If its DataNodes are gone for good, add --give-up."),
        _ => error.into(),
    })
}

/// Gives the bytes of the file that the NameNode had recorded for its last block, if that was open.
async fn give_up(fs: &FileSystem, path: &str) -> Outcome<Option<Range<u64>>> {
    let request = GetLocatedFileInfo { path: Some(path.into()), ..GetLocatedFileInfo::default() };
    let located = fs.client().call(request).await?.status.and_then(|status| status.locations).unwrap_or_default();
    let closes = async || match fs.client().call(GiveUpLastBlock { path: path.into() }).await {
        Err(error) if is_not_served(&error) => Err("only Howdah's NameNode serves --give-up".to_owned().into()),
        verdict => Ok(verdict?.result),
    };
    if !wait_until(Some(GIVE_UP_SECONDS), closes).await? {
        return Err(Failure::from(format!("{} is still being recovered", shown(path)))
            .and("A DataNode that is up fails on its last block, and its log says why. Stop it, and try again."));
    }
    let open = located.last_block.filter(|_| !located.last_block_complete);
    Ok(open.map(|last| last.offset..last.offset.saturating_add(last.block.length())))
}

/// In the order of their paths.
pub async fn list(fs: &FileSystem, path: &str, selection: Selection) -> Outcome<Vec<File>> {
    let mut request = ListOpenFiles { after: 0, selections: vec![selection.into()], path: Some(path.into()) };
    let mut files = Vec::new();
    loop {
        let page = fs.client().call(request.clone()).await?;
        let next = page.files.last().map(|last| last.id).filter(|id| page.has_more && *id > request.after);
        files.extend(page.files);
        let Some(next) = next else { break };
        request.after = next;
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(files)
}

fn lease(file: &File) -> &'static str {
    match file.has_lapsed() {
        _ if file.client.starts_with(RECOVERY_HOLDER) => "recovering",
        true => "lapsed",
        false => "held",
    }
}
