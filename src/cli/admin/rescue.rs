//! Copies what can still be read of a damaged file.

use std::ops::Range;

use futures::StreamExt;
use howdah::fs::{self, ErrorKind, FileSystem, InputStream};
use serde_json::json;

use super::output::{Output, shown};
use super::{Outcome, Verdict, parse_path};

/// Hadoop's usual chunk: the least that a checksum can show to be damaged.
const CHUNK_BYTES: u64 = 512;
const ZEROS_AT_ONCE: u64 = 1 << 20;

/// Copy a damaged file, with zeros for the bytes that no replica gives, and list those
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah admin rescue /reports/2026.csv /reports/2026.rescued.csv")]
pub struct Rescue {
    /// The file, which is left as it is
    #[arg(value_parser = parse_path)]
    path: String,
    /// The new file
    #[arg(value_parser = parse_path)]
    copy: String,
}

impl Rescue {
    pub async fn run(self, fs: &FileSystem, out: &mut Output) -> Outcome {
        let (file, blocks) = (fs.open(&self.path).await?, fs.block_locations(&self.path).await?);
        let options = fs::CreateOptions::new().permission(fs.status(&self.path).await?.permission);
        let (mut copy, mut position, mut lost) = (fs.create_with(&self.copy, options).await?, 0, 0);
        while position < file.length() {
            let mut pieces = file.chunks(position, u64::MAX);
            while let Some(piece) = pieces.next().await.map(if_readable).transpose()?.flatten() {
                position += piece.len() as u64;
                copy.write_bytes(piece).await?;
            }
            let block = blocks.iter().find(|block| position < block.offset + block.length);
            let block_end = block.map_or(u64::MAX, |block| block.offset + block.length).min(file.length());
            let is_missing = block.is_none_or(|block| block.datanodes.is_empty());
            let end = if is_missing { block_end } else { end_of_damage(&file, position..block_end).await? };
            for start in (position..end).step_by(ZEROS_AT_ONCE as usize) {
                copy.write_bytes(vec![0; ZEROS_AT_ONCE.min(end - start) as usize].into()).await?;
            }
            if end > position {
                let length = end - position;
                out.print(
                    format_args!("lost  {length} bytes from byte {position}"),
                    json!({"state": "lost", "offset": position, "length": length}),
                )?;
                (position, lost) = (end, lost + length);
            }
        }
        copy.close().await?;
        out.print(
            format_args!("{} has {position} bytes, of which {lost} are zeros for lost ones.", shown(&self.copy)),
            json!({"path": self.copy, "length": position, "lost": lost}),
        )?;
        Ok(Verdict::good_if(lost == 0))
    }
}

/// Where reading can go on, after it has failed at the start of `rest`. A failed read can take seconds, so the steps
/// double until one succeeds, and then halve.
async fn end_of_damage(file: &InputStream, rest: Range<u64>) -> Outcome<u64> {
    let (mut bad, mut good, mut step) = (rest.start, rest.end, CHUNK_BYTES);
    while good - bad > CHUNK_BYTES {
        let probe = bad + step.min(((good - bad) / 2).next_multiple_of(CHUNK_BYTES));
        match if_readable(file.read_at(probe, 1).await)? {
            Some(_) => good = probe,
            None => (bad, step) = (probe, step.saturating_mul(2)),
        }
    }
    Ok(good)
}

fn if_readable<T>(read: Result<T, fs::Error>) -> Result<Option<T>, fs::Error> {
    match read {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unavailable) => Ok(None),
        read => read.map(Some),
    }
}
