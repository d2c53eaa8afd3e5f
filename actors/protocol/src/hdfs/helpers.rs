//! Constructors and conversions for the generated messages.

use std::fmt::{self, Write};
use std::net::{IpAddr, SocketAddr};

use super::{
    Block, BlockCommand, Command, DatanodeId, DatanodeInfo, Empty, LocatedBlock, Malformed, OpHeader, Permission,
    PoolBlock, RecoverCommand, RecoveringBlock, Storage, StorageType, Token, Verdict, block_command, command,
    op_header, storage,
};

impl From<bool> for Verdict {
    fn from(result: bool) -> Self {
        Self { result }
    }
}

impl Block {
    pub fn new(id: u64, generation: u64, length: u64) -> Self {
        Self { id, generation, length: Some(length) }
    }

    pub fn in_pool(self, pool: &str) -> PoolBlock {
        PoolBlock { pool: pool.to_owned(), id: self.id, generation: self.generation, length: self.length }
    }
}

/// The name that operators know from Apache's logs.
impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "blk_{}_{}", self.id.cast_signed(), self.generation)
    }
}

/// Such as `rwxrwxrwt`.
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        "rwxrwxrwx".chars().enumerate().try_for_each(|(place, letter)| {
            let (is_set, is_sticky) = (self.bits & (0o400 >> place) != 0, place == 8 && self.bits & 0o1000 != 0);
            f.write_char(match (is_set, is_sticky) {
                (true, true) => 't',
                (false, true) => 'T',
                (true, false) => letter,
                (false, false) => '-',
            })
        })
    }
}

impl PoolBlock {
    pub fn block(&self) -> Block {
        Block { id: self.id, generation: self.generation, length: self.length }
    }
}

impl fmt::Display for PoolBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.block().fmt(f)
    }
}

impl DatanodeId {
    /// As `host:port`. A node that advertises a name has it in place of its IP, where every client takes one.
    pub fn transfer_address(&self) -> Result<String, Malformed> {
        self.address(self.transfer_port)
    }

    pub fn ipc_address(&self) -> Result<String, Malformed> {
        self.address(self.ipc_port)
    }

    /// How a failed pipeline names this node. Java compares it as text.
    pub fn link_name(&self) -> String {
        format!("{}:{}", self.ip, self.transfer_port)
    }

    fn address(&self, port: u32) -> Result<String, Malformed> {
        match (self.ip.parse::<IpAddr>(), u16::try_from(port)) {
            (Ok(ip), Ok(port)) => Ok(SocketAddr::new(ip, port).to_string()),
            (Err(_), Ok(port)) if is_host_name(&self.ip) => Ok(format!("{}:{port}", self.ip)),
            _ => Err(Malformed(format!("{:?} with port {port} is not a DataNode's address", self.ip))),
        }
    }
}

pub fn is_host_name(text: &str) -> bool {
    (1..=253).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

impl From<DatanodeId> for DatanodeInfo {
    fn from(id: DatanodeId) -> Self {
        Self { id, ..Self::default() }
    }
}

impl Storage {
    /// A writable disk.
    pub fn disk(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            state: Some(storage::State::Normal.into()),
            storage_type: Some(StorageType::Disk.into()),
        }
    }
}

impl Command {
    pub fn register() -> Self {
        Self { kind: command::Kind::Register.into(), register: Some(Empty {}), ..Self::default() }
    }

    pub fn update_keys(keys: super::BlockKeys) -> Self {
        let update_keys = Some(super::UpdateKeysCommand { keys });
        Self { kind: command::Kind::UpdateKeys.into(), update_keys, ..Self::default() }
    }

    pub fn invalidate(pool: &str, blocks: Vec<Block>) -> Self {
        Self::on_blocks(block_command::Action::Invalidate, pool, BlockCommand { blocks, ..BlockCommand::default() })
    }

    /// Has each block copied to its targets, which are nodes with the id of a storage.
    pub fn transfer(pool: &str, copies: Vec<(Block, Vec<(DatanodeInfo, String)>)>) -> Self {
        let mut command = BlockCommand::default();
        for (block, targets) in copies {
            let types = vec![StorageType::Disk.into(); targets.len()];
            let (nodes, ids) = targets.into_iter().unzip();
            command.blocks.push(block);
            command.targets.push(block_command::Targets { nodes });
            command.target_storage_ids.push(block_command::StorageIds { ids });
            command.target_storage_types.push(block_command::StorageTypes { types });
        }
        Self::on_blocks(block_command::Action::Transfer, pool, command)
    }

    fn on_blocks(action: block_command::Action, pool: &str, command: BlockCommand) -> Self {
        let blocks = BlockCommand { action: action.into(), pool: pool.to_owned(), ..command };
        Self { kind: command::Kind::Blocks.into(), blocks: Some(blocks), ..Self::default() }
    }

    pub fn mend(block: LocatedBlock) -> Self {
        Self { kind: command::Kind::Mend.into(), mend: Some(block), ..Self::default() }
    }

    pub fn recover(blocks: Vec<RecoveringBlock>) -> Self {
        Self { kind: command::Kind::Recover.into(), recover: Some(RecoverCommand { blocks }), ..Self::default() }
    }
}

impl OpHeader {
    pub fn new(block: PoolBlock, token: Token, client: &str) -> Self {
        Self { base: op_header::Base { block, token: Some(token) }, client: client.to_owned() }
    }
}
