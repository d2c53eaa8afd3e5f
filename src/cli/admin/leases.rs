//! Files that are being written, and taking one from its writer.

use howdah::fs::FileSystem;
use howdah_protocol::hdfs::ListOpenFiles;
use howdah_protocol::hdfs::list_open_files::Selection;
use howdah_protocol::hdfs::open_files::File;
use serde_json::json;

use super::output::{Output, shown};
use super::{Outcome, Verdict, parse_path};

/// Begins the name under which a NameNode holds the files that it recovers.
const NAMENODE_HOLDER: &str = "HDFS_NameNode";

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
#[command(after_help = "Example:\n  howdah admin recover /logs/app.log")]
pub struct Recover {
    /// The file
    #[arg(value_parser = parse_path)]
    path: String,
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
        fs.recover(path).await?;
        let length = fs.status(path).await?.length;
        out.print(
            format_args!("{} is closed, with {length} bytes.", shown(path)),
            json!({"path": path, "length": length}),
        )?;
        Ok(Verdict::Good)
    }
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
        _ if file.client.starts_with(NAMENODE_HOLDER) => "recovering",
        true => "lapsed",
        false => "held",
    }
}
