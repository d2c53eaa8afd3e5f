//! What a namespace costs, counted at the allocator.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use howdah_protocol::CallContext;
use howdah_protocol::hdfs::DatanodeId;
use howdah_runtime::Settings;
use howdah_runtime::sim::Sim;

use crate::Config;
use crate::block_manager::{BlockManager, View};
use crate::datanodes::Datanodes;
use crate::namespace::edit::{Edit, LastBlock, Make, NewFile, Touch};
use crate::namespace::{Namespace, ROOT_ID};

/// What malloc adds to each allocation.
const OVERHEAD: isize = 16;

thread_local! {
    static ALLOCATED: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize + OVERHEAD);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get() - layout.size() as isize - OVERHEAD);
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn make(namespace: &mut Namespace, parent: u64, name: String, file: Option<NewFile>) -> u64 {
    let (id, owner, group) = (namespace.next_inode_id(), "ada".into(), "staff".into());
    namespace
        .apply(&Edit::Make(Make { id, parent, name, owner, group, mode: 0o644, time: id, file, acl: Vec::new() }))
        .unwrap();
    id
}

#[test]
fn a_file_with_a_20_byte_name_and_one_block_on_three_nodes_takes_under_125_bytes() {
    // Each shard of both indexes is only half full.
    const DIRECTORIES: isize = 112;
    const FILES_EACH: isize = 257;
    let config = Config::from_settings(&Settings::default(), "/name".into(), "root").unwrap();
    let (mut datanodes, now) = (Datanodes::new(&config), Sim::run(1, async |sim| sim.env().now()));
    let storages = [1, 2, 3].map(|transfer_port| {
        let id =
            DatanodeId { ip: "127.0.0.1".into(), uuid: transfer_port.to_string(), transfer_port, ..Default::default() };
        let uuid = datanodes.register(id, &CallContext::local("root"), now).unwrap().uuid;
        datanodes.storage_key(&uuid, "disk").unwrap()
    });
    let before = ALLOCATED.get();
    let mut namespace = Namespace::default();
    let mut block_manager = BlockManager::new(&namespace, 1);
    make(&mut namespace, 0, String::new(), None);
    for directory in 0..DIRECTORIES {
        let directory = make(&mut namespace, ROOT_ID, directory.to_string(), None);
        for number in 0..FILES_EACH {
            let new = NewFile { replication: 3, block_size: 128 << 20, client: "writer".into() };
            let file = make(&mut namespace, directory, format!("part-{number:07}.parquet"), Some(new));
            let (id, nodes) = (namespace.next_block_id(), datanodes.uuids(&storages));
            let addition = Edit::AddBlock(LastBlock { file, id, generation: id, length: 9, committed: true, nodes });
            for edit in [addition, Edit::Close(Touch { id: file, time: id })] {
                let applied = namespace.apply(&edit).unwrap();
                block_manager.on_edit(&namespace, &datanodes, &applied);
            }
            let view = View { config: &config, namespace: &namespace, datanodes: &datanodes, gives_orders: true, now };
            let block = namespace.blocks.find(id).unwrap();
            storages.iter().for_each(|storage| block_manager.on_recovered_replica(&view, block, *storage));
        }
    }
    let bytes_a_file = (ALLOCATED.get() - before) / (DIRECTORIES * FILES_EACH);
    println!("{bytes_a_file} bytes a file");
    assert!((92..125).contains(&bytes_a_file), "{bytes_a_file} bytes a file");
}
