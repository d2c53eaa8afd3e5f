//! Copying trees, many files at once. Each file goes to a draft beside its target, which is renamed when it is whole
//! and otherwise removed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io;

use futures::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressDrawTarget, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use super::place::{Destination, Kept, Node, Pieces, Place};
use crate::Outcome;
use crate::fs::paths::{join, parent};
use crate::fs::shell::Shell;

/// Hadoop's mark, which tools that watch a directory know to pass over.
const DRAFT_MARK: &str = "._COPYING_";
const BAR: &str = "{wide_bar} {binary_bytes} of {binary_total_bytes}, {binary_bytes_per_sec}, {eta} left";
const COUNTER: &str = "{binary_bytes}, {binary_bytes_per_sec}";

pub struct Options {
    pub force: bool,
    pub parallel_files: usize,
    pub kept: Kept,
}

pub struct Transfer<'a, To> {
    shell: &'a Shell,
    to: &'a To,
    options: Options,
    drafts: RefCell<BTreeSet<String>>,
}

/// Originals with the paths of their copies, a directory before its entries.
#[derive(Default)]
struct Plan {
    directories: Vec<(Node, String)>,
    files: Vec<(Node, String)>,
    /// The paths of the files' copies, with their places in `files`.
    taken: BTreeMap<String, usize>,
    /// The directories on the way to the node in hand.
    ancestors: Vec<(u64, u64)>,
}

impl<'a, To: Place> Transfer<'a, To> {
    pub fn new(shell: &'a Shell, to: &'a To, options: Options) -> Self {
        Self { shell, to, options, drafts: RefCell::default() }
    }

    /// What fails is reported, and the rest is still copied.
    pub async fn copy(&self, from: &impl Place, sources: Vec<Node>, destination: &Destination) -> Outcome {
        let mut plan = Plan::default();
        for source in sources {
            if let Some(target) = self.shell.tolerate(destination.path_for(&source.name))? {
                self.shell.tolerate(self.plan(from, source, target, &mut plan).await)?;
            }
        }
        let copies = stream::iter(&plan.files).map(async |(original, target)| {
            let copying = async { self.write(from.read(&original.path).await?, Some(original), target).await };
            self.shell.tolerate(copying.await).map(drop)
        });
        let length = plan.files.iter().map(|(original, _)| original.length).sum();
        self.watch(length, copies.buffer_unordered(self.options.parallel_files).try_collect()).await?;
        // Last, since making an entry changes a directory's time, and its mode may forbid that.
        for (original, target) in plan.directories.iter().rev() {
            self.shell.tolerate(self.to.keep(original, target, self.options.kept).await)?;
        }
        Ok(())
    }

    /// Writes one file of about `length` bytes.
    pub async fn store(&self, pieces: Pieces<'_>, length: u64, target: &str) -> Outcome {
        self.watch(length, self.write(pieces, None, target)).await
    }

    /// Makes the directories on the way.
    async fn plan(&self, from: &impl Place, source: Node, target: String, plan: &mut Plan) -> Outcome {
        if !source.is_dir {
            let Some(&place) = plan.taken.get(&target) else {
                plan.taken.insert(target.clone(), plan.files.len());
                plan.files.push((source, target));
                return Ok(());
            };
            let clash = |node: &Node| format!("{:?} is left out, since another file goes to {target:?}", node.path);
            if !self.options.force {
                return Err(clash(&source).into());
            }
            // The last wins, as if they were copied one after another.
            self.shell.note(clash(&std::mem::replace(&mut plan.files[place].0, source)));
            return Ok(());
        }
        if plan.ancestors.contains(&source.identity) {
            return Err(format!("{:?} is a link to a directory above it", source.path).into());
        }
        let entries = from.list(&source.path).await?;
        match self.to.node(&target).await? {
            None => self.to.make_directory(&target).await?,
            Some(found) if found.is_dir => {}
            Some(_) => return Err(format!("{target:?} is not a directory").into()),
        }
        plan.ancestors.push(source.identity);
        plan.directories.push((source, target.clone()));
        for entry in entries {
            if let Some(entry) = self.shell.tolerate(entry)? {
                let target = join(&target, &entry.name);
                self.shell.tolerate(Box::pin(self.plan(from, entry, target, plan)).await)?;
            }
        }
        plan.ancestors.pop();
        Ok(())
    }

    async fn write(&self, pieces: Pieces<'_>, original: Option<&Node>, target: &str) -> Outcome {
        let Options { force, kept, .. } = self.options;
        let pieces = pieces.inspect_ok(|piece| self.shell.progress.inc(piece.len() as u64)).boxed_local();
        let target = match self.to.node(target).await? {
            None => target.to_owned(),
            Some(found) if found.is_dir => return Err(format!("{target:?} is a directory").into()),
            Some(_) if !force => return Err(format!("{target:?} exists; -f replaces it").into()),
            Some(_) => match self.to.replaceable(target)? {
                Some(target) => target,
                None => return self.to.write(target, false, pieces).await,
            },
        };
        // A name of its own, so that two copies to one target cannot rename each other's half.
        let draft = join(parent(&target), &format!(".{:016x}{DRAFT_MARK}", RandomState::new().hash_one(&target)));
        self.drafts.borrow_mut().insert(draft.clone());
        let writing = async {
            self.to.write(&draft, kept.mode, pieces).await?;
            if let Some(original) = original {
                self.to.keep(original, &draft, kept).await?;
            }
            self.to.rename(&draft, &target, force).await
        };
        let outcome = writing.await;
        if outcome.is_err() {
            self.discard(&draft).await;
        }
        self.drafts.borrow_mut().remove(&draft);
        outcome.map_err(|error| format!("{target:?} was not written: {error}").into())
    }

    async fn discard(&self, draft: &str) {
        if let Err(error) = self.to.remove(draft).await {
            self.shell.note(format_args!("the unfinished copy {draft:?} may be left behind: {error}"));
        }
    }

    /// Shows the progress of `work` on a terminal, and removes the drafts if a signal ends it.
    async fn watch(&self, length: u64, work: impl Future<Output = Outcome>) -> Outcome {
        let progress = &self.shell.progress;
        progress.set_style(ProgressStyle::with_template(if length > 0 { BAR } else { COUNTER })?);
        progress.set_length(length);
        progress.set_draw_target(ProgressDrawTarget::stderr());
        let ending = tokio::select! {
            biased;
            interrupted = interruption()? => Err(interrupted),
            outcome = work => Ok(outcome),
        };
        progress.finish_and_clear();
        for draft in self.drafts.take() {
            self.discard(&draft).await;
        }
        ending.unwrap_or_else(|interrupted| interrupted.exit())
    }
}

pub struct Interrupted(SignalKind);

impl Interrupted {
    /// With the status that shells expect. A read of standard input cannot be called off, and returning would wait.
    pub fn exit(self) -> ! {
        std::process::exit(128 + self.0.as_raw_value())
    }
}

/// Catches SIGINT and SIGTERM from this call on.
pub fn interruption() -> io::Result<impl Future<Output = Interrupted>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        Interrupted(tokio::select! {
            biased;
            _ = interrupt.recv() => SignalKind::interrupt(),
            _ = terminate.recv() => SignalKind::terminate(),
        })
    })
}
