use std::future::ready;

use howdah_protocol::hdfs::*;
use howdah_protocol::{Call, RemoteError, Rpc};
use howdah_runtime::ipc::Router;
use howdah_runtime::{Env, Placement, Watched};
use prost::Message;

use super::{BLOCK_BYTES, NAMENODE_PORT, Script, listen, node};

struct Methods(Router, Watched<Script>);

impl Methods {
    /// `handle` gives the reply, and what to record after the method's name.
    fn on<R>(self, handle: fn(&mut Script, R) -> (R::Reply, String)) -> Self
    where
        R: Rpc<Reply: Message> + Message + Default,
    {
        let script = self.1.clone();
        let answer = move |script: &mut Script, request| {
            if let Some(&(_, class)) = script.refusals.front().filter(|(method, _)| *method == R::METHOD) {
                script.refusals.pop_front();
                script.seen.push(format!("{} refused", R::METHOD));
                return Err(RemoteError::new(class, "as scripted\n\tat a.Stack.trace(Line.java:1)"));
            }
            let (reply, details) = handle(script, request);
            script.seen.push(format!("{} {details}", R::METHOD).trim_end().to_owned());
            Ok(reply)
        };
        Self(self.0.route(move |call: Call<R>| ready(script.update(|script| answer(script, call.request)))), self.1)
    }
}

pub fn start(env: &Env, script: &Watched<Script>) {
    let Methods(router, _) = Methods(Router::default(), script.clone())
        .on(|_, _: GetServerDefaults| {
            let defaults = ServerDefaults { block_size: BLOCK_BYTES as u64, replication: 3, ..Default::default() };
            (GetServerDefaultsReply { defaults }, String::new())
        })
        .on(|script, _: Create| (status(script), String::new()))
        .on(|script, _: Append| {
            (AppendReply { block: None, status: status(script).status.map(|it| *it) }, String::new())
        })
        .on(|script, _: GetFileInfo| (status(script), String::new()))
        .on(|script, request: AddBlock| {
            let nodes: Vec<_> = (0..3).filter(|&index| !request.excluded.contains(&node(index))).collect();
            let details = format!("after {} on {nodes:?}", describe(request.previous));
            script.add_block(nodes, &[]);
            (LocatedBlockReply { block: located(script).pop().unwrap() }, details)
        })
        .on(|script, request: AbandonBlock| {
            script.blocks.pop();
            (Empty {}, request.block.id.to_string())
        })
        .on(|script, request: UpdateBlockForPipeline| {
            script.generations_issued += 1;
            let block = PoolBlock { generation: 1 + script.generations_issued, ..request.block };
            (LocatedBlockReply { block: LocatedBlock { block, ..LocatedBlock::default() } }, String::new())
        })
        .on(|_, UpdatePipeline { new_block, nodes, .. }| {
            let nodes: Vec<_> = nodes.iter().map(|node| node.uuid.as_str()).collect();
            (Empty {}, format!("{new_block}:{} on {}", new_block.length(), nodes.join(" and ")))
        })
        .on(|_, request: GetAdditionalDatanode| {
            let block = LocatedBlock { block: request.block, locations: request.existing, ..LocatedBlock::default() };
            (LocatedBlockReply { block }, String::new())
        })
        .on(|script, request: Complete| {
            let done = script.incomplete == 0;
            script.incomplete = script.incomplete.saturating_sub(1);
            (done.into(), format!("{} {done}", describe(request.last)))
        })
        .on(|script, _: GetBlockLocations| {
            let blocks = located(script);
            let locations = LocatedBlocks {
                file_length: blocks.iter().map(|located| located.block.length()).sum(),
                last_block: blocks.last().cloned().map(Box::new),
                last_block_complete: !script.open,
                under_construction: script.open,
                blocks,
                ..script.extras.clone()
            };
            (GetBlockLocationsReply { locations: Some(locations) }, String::new())
        })
        .on(|_, request: ReportBadBlocks| {
            let LocatedBlock { block, locations, .. } = &request.blocks[0];
            let nodes: Vec<_> = locations.iter().map(|node| node.id.uuid.as_str()).collect();
            (Empty {}, format!("{} on {}", block.id, nodes.join(" and ")))
        })
        .on(|_, _: Fsync| (Empty {}, String::new()))
        .on(|_, _: RenewLease| (Empty {}, String::new()))
        .on(|script, _: RecoverLease| ((!script.open).into(), String::new()))
        .on(|script, _: IsFileClosed| ((!script.open).into(), String::new()));
    router.serve(env, listen(env, NAMENODE_PORT), Placement::Home);
}

fn status(script: &Script) -> StatusReply {
    StatusReply { status: Some(FileStatus { file_id: Some(script.file_id), ..FileStatus::default() }.into()) }
}

fn describe(block: Option<PoolBlock>) -> String {
    block.map_or("none".into(), |block| format!("{}:{}", block.id, block.length()))
}

fn located(script: &Script) -> Vec<LocatedBlock> {
    let locate = |(index, block): (usize, &super::Block)| {
        let unfinished = script.open && index + 1 == script.blocks.len();
        LocatedBlock {
            block: Block::new(block.id, 1, if unfinished { 0 } else { block.bytes.len() as u64 }).in_pool("pool"),
            offset: (index * BLOCK_BYTES) as u64,
            locations: block.nodes.iter().copied().map(node).collect(),
            ..LocatedBlock::default()
        }
    };
    script.blocks.iter().enumerate().map(locate).collect()
}
