use std::future::{pending, ready};
use std::io;

use howdah_protocol::hdfs::checksum::Checksum;
use howdah_protocol::hdfs::transfer::{HEARTBEAT_SEQUENCE, Op, put_packet_header};
use howdah_protocol::hdfs::write_block::Stage;
use howdah_protocol::hdfs::{
    GetReplicaVisibleLength, OpReply, PacketHeader, PipelineAck, ReadBlock, ReadStatus, Status, VisibleLength,
    WriteBlock, exception, op_reply,
};
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::ipc::Router;
use howdah_runtime::{Env, Placement, Stream, Watched};
use tokio::io::AsyncWriteExt;

use super::{Script, listen, node};
use crate::connection::{Connection, Incoming};

const CHECKSUM: Checksum = Checksum::CRC32C;
const PACKET_BYTES: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Behaviour {
    #[default]
    Sound,
    /// Has no replica and takes none, also as a later node of a pipeline.
    Refuses,
    /// Closes each new connection, and fails a pipeline that it is in.
    Down,
    /// Takes a pipeline, and fails each packet.
    FailsPackets,
    /// Takes a whole block and acknowledges none of it; then, as Apache's, it can only close it anew.
    FinalizesUnheard,
    /// Stops answering.
    Silent,
    /// Has a wrong byte at this offset of each block.
    CorruptAt(usize),
    /// Closes the connection after this many packets of a read.
    HangsUpAfter(usize),
    /// Closes the connection after a whole read.
    KeepsNoConnection,
    /// Leaves out a read's first packet.
    SkipsAPacket,
}

struct DataNode {
    script: Watched<Script>,
    index: usize,
    connection: Connection,
}

pub fn start(env: &Env, script: &Watched<Script>, index: usize) {
    let (id, shared) = (node(index).id, script.clone());
    env.serve(listen(env, id.transfer_port as u16), Placement::Home, move |Stream { reader, writer, .. }| {
        DataNode { script: shared.clone(), index, connection: Connection { incoming: Incoming::new(reader), writer } }
            .serve()
    });
    let script = script.clone();
    let visible_length = move |call: Call<GetReplicaVisibleLength>| {
        ready(script.update(|script| match script.manners[index] {
            Behaviour::Sound => {
                Ok(VisibleLength { length: script.block(call.request.block.id).unwrap().bytes.len() as u64 })
            }
            Behaviour::Refuses => Err(RemoteError::new(exception::REPLICA_NOT_FOUND, "as scripted")),
            _ => Ok(VisibleLength { length: u64::MAX }),
        }))
    };
    Router::default().route(visible_length).serve(env, listen(env, id.ipc_port as u16), Placement::Home);
}

impl DataNode {
    fn behaviour(&self) -> Behaviour {
        self.script.read(|script| script.manners[self.index])
    }

    fn record(&self, event: String) {
        self.script.update(|script| script.seen.push(event));
    }

    async fn serve(mut self) -> io::Result<()> {
        self.record(format!("connect to {}", self.index));
        while self.behaviour() != Behaviour::Down {
            match self.connection.incoming.next(Op::take, |_| Ok(None)).await? {
                Op::Write(write) => return self.receive(write).await,
                Op::Read(read) => self.send(read).await?,
                other => panic!("{other:?} is not scripted"),
            }
            if self.behaviour() == Behaviour::KeepsNoConnection {
                break;
            }
        }
        Ok(())
    }

    /// Plays the whole pipeline.
    async fn receive(&mut self, write: WriteBlock) -> io::Result<()> {
        let targets = write.targets.iter().map(|target| target.id.uuid.parse().unwrap());
        let nodes: Vec<usize> = [self.index].into_iter().chain(targets).collect();
        let script = self.script.clone();
        let refuses =
            |index: usize| script.read(|script| matches!(script.manners[index], Behaviour::Refuses | Behaviour::Down));
        let is_finalized = self.behaviour() == Behaviour::FinalizesUnheard && write.stage() == Stage::StreamingRecovery;
        if let Some(&bad) = nodes.iter().find(|&&index| refuses(index) || is_finalized) {
            let first_bad_link = Some(node(bad).id.link_name());
            return self.connection.send(&OpReply { first_bad_link, ..OpReply::failure(Status::Error, "full") }).await;
        }
        self.connection.send(&OpReply::success()).await?;
        loop {
            let packet = self.connection.incoming.packet().await?;
            script.wait_for(|script| (script.manners[self.index] != Behaviour::Silent).then_some(())).await;
            CHECKSUM.verify(&packet.data, &packet.sums).unwrap();
            if packet.header.sequence == HEARTBEAT_SEQUENCE {
                self.record("heartbeat".into());
            } else {
                self.record(format!("packet {}..{}", packet.offset(), packet.end()));
                script.update(|script| {
                    let bytes = &mut script.block(write.header.base.block.id).unwrap().bytes;
                    bytes.truncate(packet.offset() as usize);
                    bytes.extend(&packet.data);
                });
            }
            match (self.behaviour(), packet.header.last) {
                (Behaviour::FinalizesUnheard, true) => return Ok(()),
                (Behaviour::FinalizesUnheard, false) => continue,
                _ => {}
            }
            let fails = |index| refuses(index) || self.behaviour() == Behaviour::FailsPackets;
            let status = |&index| if fails(index) { Status::Error } else { Status::Success }.into();
            let replies = nodes.iter().map(status).collect();
            self.connection.send(&PipelineAck { sequence: packet.header.sequence, replies }).await?;
        }
    }

    async fn send(&mut self, read: ReadBlock) -> io::Result<()> {
        let (id, behaviour) = (read.header.base.block.id, self.behaviour());
        self.record(format!("read {id} at {} from {}", read.offset, self.index));
        let bytes = self.script.update(|script| script.block(id).map(|block| block.bytes.clone()));
        let Some(bytes) = bytes.filter(|_| behaviour != Behaviour::Refuses) else {
            return self.connection.send(&OpReply::failure(Status::Error, "no replica")).await;
        };
        if behaviour == Behaviour::Silent {
            return pending().await;
        }
        let chunk_offset = CHECKSUM.chunk_start(read.offset);
        let info = op_reply::ReadInfo { checksum: CHECKSUM.into(), chunk_offset };
        self.connection.send(&OpReply { read: Some(info), ..OpReply::success() }).await?;

        let end = bytes.len().min((read.offset + read.length).next_multiple_of(512) as usize);
        let starts = (chunk_offset as usize..end).step_by(PACKET_BYTES).chain([end]);
        for (sequence, start) in starts.enumerate().skip(usize::from(behaviour == Behaviour::SkipsAPacket)) {
            if behaviour == Behaviour::HangsUpAfter(sequence) {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            let (mut data, mut packet) = (bytes[start..end.min(start + PACKET_BYTES)].to_vec(), Vec::new());
            let (offset, sequence, data_length) = (start as i64, sequence as i64, data.len() as i32);
            let header = PacketHeader { offset, sequence, last: data.is_empty(), data_length, sync: None };
            put_packet_header(&header, CHECKSUM.sums_length(data.len() as u64) as usize, &mut packet);
            CHECKSUM.compute(&data, &mut packet);
            if let Behaviour::CorruptAt(at) = behaviour
                && let Some(byte) = at.checked_sub(start).and_then(|at| data.get_mut(at))
            {
                *byte ^= 1;
            }
            self.connection.writer.write_all(&[packet, data].concat()).await?;
        }
        assert_eq!(self.connection.incoming.message::<ReadStatus>().await?.status(), Status::ChecksumOk);
        Ok(())
    }
}
