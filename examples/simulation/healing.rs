//! Once the faults have stopped, every role serves, nothing is left open, and the NameNode's map of blocks is what the
//! DataNodes hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use howdah::fs::{FileStatus, FileSystem};
use howdah::table::{Delete, Get};
use howdah_protocol::hdfs::{GetBlockLocations, SNAPSHOT_DIRECTORY, snapshot_path};

use crate::machine::Machine;
use crate::world::{Client, World};
use crate::{Verdict, ensure, members};

/// The scrubber's first pass is ten minutes after a start, and the next full report is hours away.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const SETTLING_TIME: Duration = Duration::from_secs(10);
const LOOK_PERIOD: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Replica {
    block: u64,
    generation: u64,
    node: String,
}

/// `first` is done before each look.
pub async fn wait(world: &World, first: impl AsyncFn(&Client<'_>) -> Verdict) -> Verdict<Client<'_>> {
    let deadline = world.sim.elapsed() + TIMEOUT;
    loop {
        world.sim.env().sleep(LOOK_PERIOD).await;
        match look(world, &first).await {
            Ok(client) => return Ok(client),
            Err(trouble) => {
                log::info!("not healed yet: {trouble}");
                ensure!(world.sim.elapsed() < deadline, "it has not healed: {trouble}");
            }
        }
    }
}

async fn look<'a>(world: &'a World, first: &impl AsyncFn(&Client<'_>) -> Verdict) -> Verdict<Client<'a>> {
    members::settle(world).await?;
    for machine in &world.machines {
        ensure!(machine.is_serving(), "{machine} is down: {}", machine.last_failure.borrow());
    }
    let client = world.client_on(&world.sim).await?;
    first(&client).await?;
    let admin = client.tables.admin();
    let served: usize = (world.regionservers())
        .filter_map(|machine| Some(machine.cluster.borrow().as_ref()?.served_by(machine.role).len()))
        .sum();
    let mut regions = 0;
    for table in admin.list_tables().await? {
        let is_enabled = admin.is_enabled(&table).await?;
        for region in admin.regions(&table).await?.into_iter().filter(|_| is_enabled) {
            let (table, unused_row) = (client.tables.table(&table)?, [region.start_key(), &[0]].concat());
            table.get(Get::new(unused_row.clone())).await?;
            table.delete(Delete::new(unused_row)).await?;
            regions += 1;
        }
    }
    ensure!(served == regions, "{served} of {regions} regions are served");
    let logs = Vec::from_iter(client.fs.list("/hbase/WALs").await?.into_iter().map(|entry| entry.path));
    ensure!(logs.len() == world.regionservers().count(), "the directories of logs are {logs:?}");
    if compare_blocks(world, &client.fs).await.is_err() {
        // The deletes above are flushed and shipped to a peer in a moment, which renames and deletes files.
        world.sim.env().sleep(SETTLING_TIME).await;
        compare_blocks(world, &client.fs).await?;
    }
    Ok(client)
}

async fn compare_blocks(world: &World, fs: &FileSystem) -> Verdict {
    let (mut mapped, mut open_blocks, mut lengths) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    for FileStatus { path, replication, .. } in all_files(fs).await? {
        let everything = GetBlockLocations { path: path.clone(), offset: 0, length: i64::MAX as u64 };
        let found = fs.client().call(everything).await?.locations.unwrap_or_default();
        let is_a_log = path.starts_with("/hbase/WALs/") || path.starts_with("/hbase/master/");
        ensure!(is_a_log || fs.is_file_closed(&path).await?, "{path} is still open");
        open_blocks.extend(found.last_block.filter(|_| !found.last_block_complete).map(|last| last.block.id));
        for located in found.blocks.into_iter().filter(|located| !open_blocks.contains(&located.block.id)) {
            let (block, count) = (located.block, located.locations.len());
            ensure!(count == replication as usize && !located.corrupt, "{block} of {path} has {count} replicas");
            // A snapshot may have only the start of a block.
            lengths.extend((!path.contains(SNAPSHOT_DIRECTORY)).then_some((block.id, block.length())));
            let on = |node| Replica { block: block.id, generation: block.generation, node };
            mapped.extend(located.locations.into_iter().map(|node| on(node.id.ip)));
        }
    }
    let (mut held, mut contents) = (BTreeSet::new(), BTreeMap::new());
    for machine in world.datanodes() {
        for (replica, bytes) in replicas_on(machine, &open_blocks)? {
            ensure!(mapped.contains(&replica), "the NameNode does not know of {replica:?}");
            let is_whole = lengths.get(&replica.block).is_none_or(|length| *length == bytes.len() as u64);
            ensure!(is_whole, "{replica:?} has another length than the NameNode knows");
            let is_alike = *contents.entry(replica.block).or_insert_with(|| bytes.clone()) == bytes;
            ensure!(is_alike, "{replica:?} has other bytes than the block's other replicas");
            held.insert(replica);
        }
    }
    ensure!(held == mapped, "the NameNode believes in {:?}", mapped.difference(&held).next());
    Ok(())
}

async fn all_files(fs: &FileSystem) -> Verdict<Vec<FileStatus>> {
    let (mut files, mut ahead) = (Vec::new(), vec!["/".to_owned()]);
    ahead.extend(fs.snapshottable_directories().await?.iter().map(|top| snapshot_path(top, "")));
    while let Some(directory) = ahead.pop() {
        for entry in fs.list(&directory).await? {
            if entry.is_dir { ahead.push(entry.path) } else { files.push(entry) }
        }
    }
    Ok(files)
}

/// Leaves open blocks out: damage to one is met only when it is read or closed, and a log may stay open for long.
fn replicas_on(machine: &Machine, open_blocks: &BTreeSet<u64>) -> Verdict<Vec<(Replica, Vec<u8>)>> {
    let (disk, mut replicas) = (machine.sim.env().disk(), Vec::new());
    for path in machine.files()? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let numbers = name.strip_prefix("blk_").and_then(|rest| rest.strip_suffix(".meta")?.split_once('_'));
        if let Some((block, generation)) = numbers
            && !open_blocks.contains(&block.parse()?)
        {
            let (bytes, node) =
                (disk.read(&path.with_file_name(format!("blk_{block}")))?, machine.sim.ip().to_string());
            replicas.push((Replica { block: block.parse()?, generation: generation.parse()?, node }, bytes));
        }
    }
    Ok(replicas)
}
