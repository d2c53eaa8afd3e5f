//! In safe mode nothing changes and nothing is deleted. A start is in it until the blocks of its files are reported, and
//! a NameNode whose journal is older than its blocks until an operator gives those up.

use std::cell::OnceCell;

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::exception::SAFE_MODE;
use howdah_protocol::hdfs::set_safe_mode::Action;
use howdah_protocol::hdfs::{Block, GetSafeModeCause, SafeModeCause, SetSafeMode, Verdict};

use super::{Awaited, Caller, Namesystem, Outcome, Result};
use crate::datanodes::DISCARD_NEWER_BLOCKS;
use crate::namespace::edit::{Counters, Edit};
use crate::namespace::{Blocks, Namespace, Slot};

const FILES_NAMED: usize = 10;

pub enum SafeMode {
    Off,
    Manual,
    /// The highest id and generation among the replicas that the journal never issued.
    Behind {
        block_id: u64,
        generation: u64,
    },
    Starting {
        unreported: usize,
        tolerated: usize,
        /// Finding the files takes a look at every block, so their names are kept until a block turns up.
        files: OnceCell<String>,
    },
}

/// The blocks of open files are left to their writers and to recovery.
fn awaited_blocks(blocks: &Blocks) -> impl Iterator<Item = Slot> {
    blocks.iter().map(|(block, _)| block).filter(|block| !blocks.has_pipeline(*block))
}

impl SafeMode {
    pub fn at_start(namespace: &Namespace, safe_share: f64) -> Self {
        let awaited = awaited_blocks(&namespace.blocks).count();
        Self::awaiting(awaited, awaited, safe_share)
    }

    fn awaiting(unreported: usize, awaited: usize, safe_share: f64) -> Self {
        let tolerated = awaited - (awaited as f64 * safe_share).ceil() as usize;
        if unreported > tolerated {
            Self::Starting { unreported, tolerated, files: OnceCell::new() }
        } else {
            Self::Off
        }
    }
}

impl Namesystem {
    pub fn set_safe_mode(&mut self, caller: &Caller<'_>, request: &SetSafeMode) -> Result<Verdict> {
        if request.action() != Action::Get {
            self.check_superuser(caller)?;
            log::info!("{:?} sets safe mode: {:?}", caller.context.user, request.action());
            if matches!(self.safe_mode, SafeMode::Behind { .. }) && request.action() != Action::ForceExit {
                return Err(RemoteError::new(SAFE_MODE, self.explain_safe_mode().unwrap_or_default()));
            }
            self.give_up_newer_blocks();
            self.switch_safe_mode(if request.action() == Action::Enter { SafeMode::Manual } else { SafeMode::Off });
        }
        Ok(self.is_in_safe_mode().into())
    }

    /// Anyone may ask: a change that is refused says the same.
    pub fn get_safe_mode_cause(&self, _: &Caller<'_>, _: &GetSafeModeCause) -> Result<SafeModeCause> {
        Ok(SafeModeCause { text: self.explain_safe_mode() })
    }

    pub fn is_in_safe_mode(&self) -> bool {
        !matches!(self.safe_mode, SafeMode::Off)
    }

    /// Why safe mode is on, and how to end it.
    pub fn explain_safe_mode(&self) -> Option<String> {
        const LEAVE: &str = "`howdah admin safemode leave`";
        let blocks = &self.namespace.blocks;
        match &self.safe_mode {
            SafeMode::Off => None,
            SafeMode::Manual => Some(format!("Name node is in safe mode, as an operator asked. {LEAVE} ends it.")),
            SafeMode::Behind { block_id, generation } => Some(format!(
                "Name node is in safe mode: DataNodes hold blocks up to blk_{block_id}_{generation}, which are newer than \
                 its journal. Start it on its latest directory. To delete those blocks for good instead, run \
                 `howdah admin safemode force-exit` or start with -D {DISCARD_NEWER_BLOCKS}=true."
            )),
            SafeMode::Starting { unreported: count, files, .. } => {
                let files = files.get_or_init(|| {
                    let unreported = awaited_blocks(blocks).filter(|block| !self.block_manager.is_reported(*block));
                    let mut paths: Vec<_> =
                        unreported.take(FILES_NAMED).map(|block| self.namespace.path_of_block(block)).collect();
                    paths.dedup();
                    format!("{}{paths:?}", if *count > FILES_NAMED { "files such as " } else { "" })
                });
                Some(format!(
                    "Name node is in safe mode: no DataNode has reported {count} block(s) of {files}. Start the DataNodes \
                     that hold them. To go on without them, run {LEAVE} or start with \
                     -D dfs.namenode.safemode.threshold-pct=0, and delete or restore those files."
                ))
            }
        }
    }

    /// What a change gets in safe mode. Just after a start it waits, since clients do not try again.
    pub fn refuse_change<T>(&self, caller: &Caller<'_>) -> Option<Outcome<T>> {
        if matches!(self.safe_mode, SafeMode::Starting { .. }) && caller.now < self.nodes_return_by {
            let refusal = RemoteError::new(SAFE_MODE, "Name node is in safe mode, waiting for block reports.");
            return Some(Outcome { result: Err(refusal), awaited: Some(Awaited::Blocks) });
        }
        Some(Outcome { result: Err(RemoteError::new(SAFE_MODE, self.explain_safe_mode()?)), awaited: None })
    }

    /// Logs the cause of a safe mode that has outlasted its start, whenever that has changed.
    pub(super) fn complain_of_safe_mode(&self) {
        if matches!(&self.safe_mode, SafeMode::Starting { files, .. } if files.get().is_none()) {
            log::warn!("{}", self.explain_safe_mode().unwrap_or_default());
        }
    }

    /// A standby's blocks come and go under it, so it cannot count them off one by one.
    pub(super) fn count_unreported_blocks(&mut self) {
        if let SafeMode::Starting { .. } = self.safe_mode {
            // Its blocks would be counted now, and never be reported.
            while self.namespace.tree.has_garbage() {
                self.free_garbage();
            }
            let tally =
                |(all, unreported), block| (all + 1, unreported + usize::from(!self.block_manager.is_reported(block)));
            let (awaited, unreported) = awaited_blocks(&self.namespace.blocks).fold((0, 0), tally);
            self.safe_mode = SafeMode::awaiting(unreported, awaited, self.config.replicas.safe_share);
        }
    }

    /// A block of a closed file has got its first replica.
    pub(super) fn on_block_found(&mut self) {
        let SafeMode::Starting { unreported: count, tolerated, files } = &mut self.safe_mode else { return };
        (*count, *files) = (count.saturating_sub(1), OnceCell::new());
        if count <= tolerated {
            self.switch_safe_mode(SafeMode::Off);
        }
    }

    /// A DataNode has a block that this journal never issued, so the journal is an old copy. Going on would issue that
    /// id again, or pass it, and the block would then be deleted as one whose file is gone.
    pub(super) fn on_replica_from_the_future(&mut self, replica: Block) {
        // Apache gives negative ids to erasure-coded blocks, which no file here can have.
        if replica.id.cast_signed() < 0 || replica.generation.cast_signed() < 0 {
            return;
        }
        let before = match self.safe_mode {
            SafeMode::Behind { block_id, generation } => Some((block_id, generation)),
            _ => None,
        };
        let (block_id, generation) = before.unwrap_or_default();
        let behind =
            SafeMode::Behind { block_id: block_id.max(replica.id), generation: generation.max(replica.generation) };
        let former = std::mem::replace(&mut self.safe_mode, behind);
        if self.config.replicas.discards_newer_blocks {
            self.give_up_newer_blocks();
            self.safe_mode = former;
        } else if before.is_none() {
            log::error!("{}", self.explain_safe_mode().unwrap_or_default());
        }
    }

    /// Moves the counters past them. So their ids are never issued, and their nodes' next full reports delete them.
    fn give_up_newer_blocks(&mut self) {
        let SafeMode::Behind { block_id, generation } = self.safe_mode else { return };
        let inode_id = self.namespace.next_inode_id();
        let block_id = self.namespace.next_block_id().max(block_id + 1);
        let generation = self.namespace.next_generation().max(generation + 1);
        self.commit(Edit::Counters(Counters { inode_id, block_id, generation, snapshot_id: 0 }));
    }

    fn switch_safe_mode(&mut self, mode: SafeMode) {
        self.safe_mode = mode;
        self.block_manager.ask_for_rescan();
        self.effects.wakeups.extend([Awaited::Blocks, Awaited::Command]);
    }
}
