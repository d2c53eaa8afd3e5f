use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::executor::block_on;
use parking_lot::Mutex;

use super::*;
use crate::files::{Input, Pending};

/// A file in memory that notes the size of each read.
#[derive(Clone, Default)]
struct Memory {
    bytes: Bytes,
    reads: Arc<Mutex<Vec<u64>>>,
}

impl Input for Memory {
    fn length(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Pending<'_, Bytes> {
        self.reads.lock().push(range.end - range.start);
        async move { Ok(self.bytes.slice(range.start as usize..range.end as usize)) }.boxed()
    }
}

impl Memory {
    fn open(&self) -> io::Result<HFile> {
        block_on(HFile::open("/file".into(), Box::new(self.clone())))
    }
}

impl HFile {
    pub fn in_memory(bytes: Bytes) -> io::Result<Arc<Self>> {
        Memory { bytes, ..Memory::default() }.open().map(Arc::new)
    }
}
