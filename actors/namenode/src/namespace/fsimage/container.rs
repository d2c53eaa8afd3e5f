//! An fsimage as a file: a magic, sections of delimited messages, a summary that lists them, and the summary's length.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use howdah_runtime::File;
use md5::{Digest, Md5};
use prost::Message;

use super::messages::{Extent, Summary, section};
use super::{LAYOUTS, Outcome};

const MAGIC: &[u8] = b"HDFSIMG1";
const VERSION: u32 = 1;
const BUFFER_BYTES: usize = 1 << 18;
/// Apache's own limit. A directory of 6.4 million entries needs 40 MB.
const MAX_MESSAGE_BYTES: u64 = 64 << 20;
const ZLIB: &str = "org.apache.hadoop.io.compress.DefaultCodec";
const GZIP: &str = "org.apache.hadoop.io.compress.GzipCodec";

pub struct Image {
    file: File,
    summary: Summary,
}

pub struct Section {
    input: Box<dyn BufRead>,
    message: Vec<u8>,
}

struct Stretch {
    file: File,
    offset: u64,
    left: u64,
}

/// With parallel loading, a section is several zlib streams in a row.
struct ZlibStreams(ZlibDecoder<BufReader<Stretch>>);

impl Image {
    pub fn open(file: File) -> Outcome<Self> {
        let (size, mut magic, mut length) = (file.size()?, [0; MAGIC.len()], [0; 4]);
        file.read_exact_at(&mut magic, 0)?;
        if magic != MAGIC {
            return Err("it is not in the format of Hadoop 2.7 or later".into());
        }
        file.read_exact_at(&mut length, size - 4)?;
        let left = u64::from(u32::from_be_bytes(length));
        let offset = (size - 4).checked_sub(left).ok_or("its summary is cut off")?;
        let summary: Summary = Section::new(BufReader::new(Stretch { file: file.clone(), offset, left })).expect()?;
        let layout = summary.layout.cast_signed();
        if summary.version != VERSION || !LAYOUTS.contains(&layout) {
            return Err(format!("it has layout version {layout}, and Howdah reads those of Hadoop 2.7 to 3.5").into());
        }
        if let Some(codec) = summary.codec.as_deref().filter(|codec| !["", ZLIB, GZIP].contains(codec)) {
            return Err(format!("it is compressed by {codec:?}. Have it saved with dfs.image.compress=false").into());
        }
        // Those that end so are parts of the others.
        let is_known =
            |name: &str| section::READ.contains(&name) || section::IGNORED.contains(&name) || name.ends_with("_SUB");
        match summary.sections.iter().find(|extent| !is_known(&extent.name)) {
            Some(unknown) => Err(format!("it has a section {:?}, which Howdah does not know", unknown.name).into()),
            None => Ok(Self { file, summary }),
        }
    }

    pub fn layout(&self) -> i32 {
        self.summary.layout.cast_signed()
    }

    /// One that is absent is empty.
    pub fn section(&self, name: &str) -> Section {
        let extent = self.summary.sections.iter().find(|extent| extent.name == name);
        let (offset, left) = extent.map_or((0, 0), |extent| (extent.offset, extent.length));
        let stored = BufReader::with_capacity(BUFFER_BYTES, Stretch { file: self.file.clone(), offset, left });
        match self.summary.codec.as_deref().filter(|_| left > 0) {
            Some(ZLIB) => Section::new(BufReader::new(ZlibStreams(ZlibDecoder::new(stored)))),
            Some(GZIP) => Section::new(BufReader::new(MultiGzDecoder::new(stored))),
            _ => Section::new(stored),
        }
    }

    /// In lowercase hex.
    pub fn md5_of(file: &File) -> io::Result<String> {
        let (mut digest, whole) = (Md5::new(), Stretch { file: file.clone(), offset: 0, left: file.size()? });
        io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, whole), &mut digest)?;
        Ok(format!("{:x}", digest.finalize()))
    }
}

impl Section {
    fn new(input: impl BufRead + 'static) -> Self {
        Self { input: Box::new(input), message: Vec::new() }
    }

    pub fn next<M: Message + Default>(&mut self) -> Outcome<Option<M>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (mut length, mut byte) = (0, [0x80]);
        for shift in (0..35).step_by(7) {
            if byte[0] >= 0x80 {
                self.input.read_exact(&mut byte)?;
                length |= u64::from(byte[0] & 0x7F) << shift;
            }
        }
        self.message.clear();
        if length > MAX_MESSAGE_BYTES
            || (&mut self.input).take(length).read_to_end(&mut self.message)? < length as usize
        {
            return Err("a record is longer than its section, or than Apache allows".into());
        }
        Ok(Some(M::decode(&self.message[..])?))
    }

    pub fn expect<M: Message + Default>(&mut self) -> Outcome<M> {
        Ok(self.next()?.ok_or("a section is missing, or ends early")?)
    }
}

impl Read for Stretch {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.left.min(buffer.len() as u64);
        let end = self.offset.checked_add(count).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.file.read_exact_at(&mut buffer[..count as usize], self.offset)?;
        (self.offset, self.left) = (end, self.left - count);
        Ok(count as usize)
    }
}

impl Read for ZlibStreams {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            let nothing = Stretch { file: self.0.get_ref().get_ref().file.clone(), offset: 0, left: 0 };
            let rest = self.0.reset(BufReader::with_capacity(0, nothing));
            self.0.reset(rest);
        }
    }
}

pub struct ImageWriter {
    file: File,
    written: u64,
    buffer: Vec<u8>,
    digest: Md5,
    summary: Summary,
}

impl ImageWriter {
    pub fn new(file: File, layout: i32) -> Self {
        let summary = Summary { version: VERSION, layout: layout.cast_unsigned(), ..Summary::default() };
        Self { file, written: 0, buffer: MAGIC.into(), digest: Md5::new(), summary }
    }

    pub fn put(&mut self, message: &impl Message) -> io::Result<()> {
        message.encode_length_delimited(&mut self.buffer)?;
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Names what was put since the last section.
    pub fn end_section(&mut self, name: &str) {
        let offset = self.summary.sections.last().map_or(MAGIC.len() as u64, |last| last.offset + last.length);
        let length = self.written + self.buffer.len() as u64 - offset;
        self.summary.sections.push(Extent { name: name.into(), length, offset });
    }

    /// Gives the file's MD5, in lowercase hex.
    pub fn finish(mut self) -> io::Result<String> {
        let summary = self.summary.encode_length_delimited_to_vec();
        self.buffer.extend([&summary[..], &(summary.len() as u32).to_be_bytes()].concat());
        self.flush()?;
        self.file.sync().map(|()| format!("{:x}", self.digest.finalize()))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.written)?;
        self.digest.update(&self.buffer);
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
