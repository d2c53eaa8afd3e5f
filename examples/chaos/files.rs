//! Files whose bytes follow from their numbers: closed ones, and logs that grow by `hsync` until their stream breaks.

use std::collections::BTreeMap;

use futures::executor::block_on;
use howdah::Bytes;
use howdah::fs::{self, CreateOptions, ErrorKind, FileSystem, OutputStream};
use parking_lot::Mutex;

use crate::Outcome;

const MOST_BYTES: usize = 2 << 20;
/// Beyond so many, each new file has an old one deleted.
const FILES_KEPT: usize = 500;

pub struct Files {
    fs: FileSystem,
    /// By the file's number.
    acknowledged: Mutex<BTreeMap<u64, Extent>>,
    log: Mutex<Option<Log>>,
}

#[derive(Clone, Copy, Debug)]
enum Extent {
    Exactly(usize),
    AtLeast(usize),
    Deleted,
}

struct Log {
    number: u64,
    contents: Bytes,
    stream: OutputStream,
}

fn path(number: u64) -> String {
    format!("/files/{number:016x}")
}

fn contents(number: u64) -> Bytes {
    let mut bytes = vec![0; MOST_BYTES];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes.into()
}

impl Files {
    pub fn new(fs: FileSystem) -> Self {
        Self { fs, acknowledged: Mutex::default(), log: Mutex::default() }
    }

    async fn create(&self, number: u64) -> Result<OutputStream, fs::Error> {
        self.fs.create_with(&path(number), CreateOptions::new().block_size(1 << 20)).await
    }

    /// Writes a file, reads an older one, and may delete that.
    pub fn write_one(&self) -> Outcome {
        let (number, length) = (fastrand::u64(..), fastrand::usize(..MOST_BYTES) >> fastrand::u8(..8));
        let writing = async {
            let mut file = self.create(number).await?;
            file.write_bytes(contents(number).slice(..length)).await?;
            file.close().await
        };
        if block_on(writing).is_ok() {
            self.acknowledged.lock().insert(number, Extent::Exactly(length));
        }
        let mut present = Vec::from_iter(self.acknowledged.lock().clone());
        present.retain(|(_, extent)| !matches!(extent, Extent::Deleted));
        let Some(&(number, extent)) = fastrand::choice(&present) else { return Ok(()) };
        drop(self.read(number, extent)?);
        if present.len() > FILES_KEPT && matches!(extent, Extent::Exactly(_)) {
            self.acknowledged.lock().remove(&number);
            if block_on(self.fs.delete(&path(number))).is_ok() {
                self.acknowledged.lock().insert(number, Extent::Deleted);
            }
        }
        Ok(())
    }

    pub fn extend_log(&self) -> Outcome {
        let (mut current, number) = (self.log.lock(), fastrand::u64(..));
        let begin = || Some(Log { number, contents: contents(number), stream: block_on(self.create(number)).ok()? });
        let Some(mut log) = current.take().or_else(begin) else { return Ok(()) };
        let start = log.stream.position() as usize;
        let end = MOST_BYTES.min(start + fastrand::usize(1..4000));
        let written = block_on(log.stream.write_bytes(log.contents.slice(start..end)));
        if written.and_then(|()| block_on(log.stream.hsync())).is_ok() {
            self.acknowledged.lock().insert(log.number, Extent::AtLeast(end));
            *current = Some(log).filter(|_| end < MOST_BYTES);
        }
        Ok(())
    }

    /// Gives the number of files, and their bytes.
    pub fn verify(&self) -> Outcome<(usize, usize)> {
        let (mut files, mut bytes) = (0, 0);
        for (number, extent) in self.acknowledged.lock().iter() {
            let length = self.read(*number, *extent)??;
            (files, bytes) = (files + usize::from(length.is_some()), bytes + length.unwrap_or(0));
        }
        Ok((files, bytes))
    }

    /// The inner error is that of a call.
    fn read(&self, number: u64, extent: Extent) -> Outcome<Result<Option<usize>, fs::Error>> {
        let found = match block_on(self.fs.read(&path(number))) {
            Ok(bytes) => Some(bytes),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Ok(Err(error)),
        };
        let length = found.as_ref().map(Bytes::len);
        let fits = match extent {
            Extent::Exactly(expected) => length == Some(expected),
            Extent::AtLeast(least) => length >= Some(least),
            Extent::Deleted => length.is_none(),
        };
        match fits && contents(number).starts_with(&found.unwrap_or_default()) {
            true => Ok(Ok(length)),
            false => Err(format!("{} is to be {extent:?}, and has {length:?} bytes, or others", path(number)).into()),
        }
    }
}
