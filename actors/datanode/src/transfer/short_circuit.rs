//! Reads for a client in this process, with the checks of one over a socket.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::op_header::Base;
use howdah_runtime::LocalReplicas;
use howdah_runtime::security::Denied;

use super::Server;
use crate::storage::{ReplicaError, ReplicaReader};

impl LocalReplicas for Server {
    fn read(&self, base: Base, wanted: Range<u64>) -> BoxFuture<'_, io::Result<Bytes>> {
        async move {
            if let Some(guard) = self.env.guard() {
                guard.check_block_token(&base, Mode::Read).await.map_err(|Denied(cause)| io::Error::other(cause))?;
            }
            self.read_verified(&base, wanted).await.map_err(io::Error::other)
        }
        .boxed()
    }
}

impl Server {
    async fn read_verified(&self, Base { block, .. }: &Base, wanted: Range<u64>) -> Result<Bytes, ReplicaError> {
        let replica = self.store.replica(block)?;
        replica.status_since(block.generation)?;
        let reading = self.reading(&replica, move |replica| {
            let reader = ReplicaReader::open(replica, wanted.clone())?;
            let (start, (_, chunks)) = (reader.range().start, reader.verified(reader.range())?);
            Ok(Bytes::from(chunks).slice((wanted.start - start) as usize..(wanted.end - start) as usize))
        });
        let bytes = reading.await?;
        self.short_circuit_reads.inc();
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use howdah_protocol::hdfs::PoolBlock;
    use howdah_runtime::sim::Sim;

    use super::*;
    use crate::testing::{Client, GENERATION, block, cluster, content, damage};

    #[test]
    fn it_gives_only_sound_bytes_of_the_right_cluster_and_generation() {
        Sim::run(1, async |sim| {
            let ((namenode, [node, ..]), data) = (cluster(&sim).await, content(2000));
            let (address, uuid) = (namenode.address.to_string(), &node.handle.id().uuid);
            let start = |namenode: &str, block, range| {
                sim.env().read_short_circuit((namenode, uuid), Base { block, token: None }, range)
            };
            let read = async |block, range| start(&address, block, range)?.await.ok()?.ok();
            Client::put(&sim, 1, &[&node], &data).await;
            for (from, to) in [(0, 2000), (511, 513), (1999, 2000)] {
                assert_eq!(read(block(1), from..to).await.unwrap(), data[from as usize..to as usize]);
            }
            assert!(start("127.0.0.1:1", block(1), 0..1).is_none());
            assert_eq!(read(block(1), 0..2001).await, None);
            assert_eq!(read(PoolBlock { generation: GENERATION + 1, ..block(1) }, 0..1).await, None);

            damage(&sim, "a", 1, 600);
            assert_eq!(read(block(1), 700..701).await, None);
            assert_eq!(read(block(1), 0..512).await.unwrap(), data[..512]);
            node.env.kill().await;
            assert_eq!(read(block(1), 0..512).await, None);
        });
    }
}
