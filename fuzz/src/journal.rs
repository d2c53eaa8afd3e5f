//! A NameNode starts on a segment or an image, and if it accepts that, serves it and makes an image of it.
//!
//! An input is a whole file if it begins as one does. Otherwise it is a list of edits, which gets sound checksums.

use std::path::Path;
use std::time::Duration;

use bytes::{Buf, BufMut};
use crc_fast::crc32_iscsi;
use howdah::fs::{Error, FileSystem};
use howdah_dfs_client::DfsClient;
use howdah_protocol::hdfs::SaveNamespace;
use howdah_runtime::sim::Sim;
use howdah_runtime::{Env, Settings, process_user};

use crate::conversations::{change_names, write_files};
use crate::ports::with_cluster;

const CURRENT: &str = "/data/namenode/current";
const FILE_HEADER_BYTES: usize = 24;
const BATCH_HEADER_BYTES: usize = 20;
const ADDRESS: &str = "127.0.0.1:8020";

pub struct Format {
    magic: &'static [u8; 8],
    prefix: &'static str,
}

pub const SEGMENT: Format = Format { magic: b"HOWDAHNN", prefix: "edits_" };
pub const IMAGE: Format = Format { magic: b"HOWDAHIM", prefix: "image_" };

impl Format {
    pub fn start_on(&self, input: &[u8]) -> bool {
        let mut files =
            vec![(self.name(1), if input.starts_with(self.magic) { input.into() } else { self.frame(input) })];
        if self.magic == IMAGE.magic {
            files.push((SEGMENT.name(2), SEGMENT.frame(&[])));
        }
        Sim::run(1, async |sim| {
            let (env, current) = (sim.env(), Path::new(CURRENT));
            env.disk().create_dir_all(current).unwrap();
            files.iter().for_each(|(name, bytes)| env.disk().write_atomically(&current.join(name), bytes).unwrap());
            serve(env, current.parent().unwrap()).await
        })
    }

    pub fn samples(&self) -> Vec<Vec<u8>> {
        let file = with_cluster(howdah::Auth::None, async |sim, cluster| {
            let (fs, disk, current) = (cluster.fs(), sim.env().disk(), Path::new(CURRENT));
            write_files(&fs).await;
            change_names(&fs).await;
            let _open = fs.create("/d/open").await.unwrap();
            if self.magic == IMAGE.magic {
                fs.client().call(SaveNamespace::default()).await.unwrap();
            }
            let first = disk.list(current).unwrap().into_iter().find(|entry| entry.name.starts_with(self.prefix));
            disk.read(&current.join(first.unwrap().name)).unwrap()
        });
        let (mut batches, mut edits) = (&file[FILE_HEADER_BYTES..], Vec::new());
        while batches.len() >= BATCH_HEADER_BYTES {
            let (_number, length, _checksums) = (batches.get_u64(), batches.get_u32(), batches.get_u64());
            edits.extend(batches.copy_to_bytes(length as usize));
        }
        vec![self.frame(&edits), edits]
    }

    fn name(&self, number: u64) -> String {
        format!("{}{number:019}", self.prefix)
    }

    /// As docs/internals/formats/namenode.md has it, with the salt 1.
    fn frame(&self, edits: &[u8]) -> Vec<u8> {
        let mut file = [&self.magic[..], &1_u32.to_be_bytes(), &1_u64.to_be_bytes()].concat();
        file.put_u32(crc32_iscsi(&file));
        let end_mark = (self.magic == IMAGE.magic).then(|| (1 + count(edits).unwrap_or(0), &[][..]));
        for (number, body) in Some((1, edits)).filter(|_| !edits.is_empty()).into_iter().chain(end_mark) {
            let mut salted = [1_u64.to_be_bytes(), number.to_be_bytes()].concat();
            salted.put_u32(body.len() as u32);
            salted.put_u32(crc32_iscsi(body));
            file.extend([&salted[8..], &crc32_iscsi(&salted).to_be_bytes(), body].concat());
        }
        file
    }
}

fn count(mut edits: &[u8]) -> Option<u64> {
    let mut count = 0;
    while prost::encoding::decode_key(&mut edits).is_ok() {
        let length = prost::decode_length_delimiter(&mut edits).ok()?;
        (edits, count) = (edits.get(length..)?, count + 1);
    }
    Some(count)
}

pub async fn serve(env: &Env, directory: &Path) -> bool {
    let settings = Settings::default().with("dfs.namenode.safemode.threshold-pct", 0);
    let config = howdah_namenode::Config::from_settings(&settings, directory.into(), &process_user()).unwrap();
    let listener = env.listen(ADDRESS.parse().unwrap()).unwrap();
    if howdah_namenode::start(env.role("namenode"), config, listener).await.is_err() {
        return false;
    }
    let fs = DfsClient::start(env.clone(), ADDRESS, howdah_dfs_client::Config::new(process_user())).file_system();
    drop(env.timeout(Duration::from_secs(60), use_everything(&fs)).await);
    true
}

async fn use_everything(fs: &FileSystem) -> Result<(), Error> {
    let mut ahead = vec!["/".to_owned()];
    while let Some(directory) = ahead.pop() {
        for entry in fs.list(&directory).await.unwrap_or_default() {
            drop((fs.acl(&entry.path).await, fs.xattrs(&entry.path).await, fs.block_locations(&entry.path).await));
            ahead.extend(entry.is_dir.then_some(entry.path));
        }
    }
    drop((fs.content_summary("/").await, fs.stats().await, fs.mkdirs("/d/more").await));
    fs.client().call(SaveNamespace::default()).await?;
    for entry in fs.list("/").await? {
        fs.delete_recursive(&entry.path).await?;
    }
    Ok(())
}
