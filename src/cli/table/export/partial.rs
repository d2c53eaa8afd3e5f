//! An export that is not yet whole: `FILE.partial` holds its lines, and `FILE.resume` says how far they are good.
//!
//! The second is described in `docs/internals/formats/scan-token.md`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::table::transfer::Counts;
use crate::table::{Failure, Outcome};

const MAGIC: &str = "howdah-export-1";

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// The arguments that decide what is written.
    pub request: Value,
    pub token: String,
    #[serde(flatten)]
    pub tally: Counts,
    /// The length of the lines up to the token.
    pub bytes: u64,
}

pub struct Partial {
    target: PathBuf,
    /// Locked.
    file: File,
}

impl Partial {
    pub fn check_none(target: &Path, force: bool) -> Outcome {
        match !force && beside(target, "resume").exists() {
            true => Err(format!(
                "an export to {} has not finished: give --resume to carry it on, or --force to begin again",
                target.display()
            )
            .into()),
            false => Ok(()),
        }
    }

    pub fn create(target: &Path) -> Outcome<Self> {
        let partial = Self::lock(target, true)?;
        remove_if_present(&beside(target, "resume"))?;
        partial.file.set_len(0)?;
        Ok(partial)
    }

    /// Drops what was written after the last checkpoint.
    pub fn reopen(target: &Path, request: &Value) -> Outcome<(Self, Checkpoint)> {
        let path = beside(target, "resume");
        if !path.exists() || !beside(target, "partial").exists() {
            return Err(format!("there is no interrupted export to {}: leave out --resume", target.display()).into());
        }
        let partial = Self::lock(target, false)?;
        let unusable = |cause: &str| Failure::from(cause).at(path.display()).and("Begin again with --force.");
        let bytes = fs::read(&path).map_err(|error| Failure::from(error).at(path.display()))?;
        let checkpoint = decode(&bytes).map_err(unusable)?;
        if checkpoint.request != *request {
            let asked = checkpoint.request;
            return Err(
                format!("the interrupted export had other arguments; repeat them: {}", set_fields(&asked)).into()
            );
        }
        if partial.file.metadata()?.len() < checkpoint.bytes {
            return Err(unusable(&format!("{} has been cut short", partial.name())));
        }
        partial.file.set_len(checkpoint.bytes)?;
        Ok((partial, checkpoint))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn name(&self) -> String {
        beside(&self.target, "partial").display().to_string()
    }

    /// The lines are on disk before the checkpoint that counts them.
    pub fn save(&self, checkpoint: Checkpoint) -> io::Result<()> {
        self.file.sync_data()?;
        let json = serde_json::to_string(&Checkpoint { bytes: self.file.metadata()?.len(), ..checkpoint })?;
        let draft = beside(&self.target, "resume.new");
        let mut file = File::create(&draft)?;
        file.write_all(format!("{MAGIC} {} {json}\n", checksum(&json)).as_bytes())?;
        file.sync_data()?;
        fs::rename(draft, beside(&self.target, "resume"))
    }

    pub fn finish(&self) -> io::Result<()> {
        self.file.sync_data()?;
        fs::rename(beside(&self.target, "partial"), &self.target)?;
        remove_if_present(&beside(&self.target, "resume"))?;
        File::open(self.target.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")))?.sync_all()
    }

    fn lock(target: &Path, create: bool) -> Outcome<Self> {
        let path = beside(target, "partial");
        let in_file = |error| Failure::from(error).at(path.display());
        let file = File::options().append(true).create(create).open(&path).map_err(in_file)?;
        match file.try_lock() {
            Ok(()) => Ok(Self { target: target.into(), file }),
            Err(TryLockError::WouldBlock) => Err(format!("another export to {} is running", target.display()).into()),
            Err(TryLockError::Error(error)) => Err(in_file(error)),
        }
    }
}

fn decode(bytes: &[u8]) -> Result<Checkpoint, &'static str> {
    const DAMAGED: &str = "it is damaged";
    let (magic, rest) = str::from_utf8(bytes).ok().and_then(|text| text.trim_end().split_once(' ')).ok_or(DAMAGED)?;
    if magic != MAGIC {
        return Err("it is not from this version of howdah");
    }
    let (_, json) = rest.split_once(' ').filter(|(sum, json)| checksum(json) == *sum).ok_or(DAMAGED)?;
    serde_json::from_str(json).map_err(|_| DAMAGED)
}

/// The arguments that were given, by name.
fn set_fields(request: &Value) -> String {
    let shown = request.as_object().into_iter().flatten().map(|(name, value)| match value {
        Value::Object(_) => set_fields(value),
        Value::Null | Value::Bool(false) => String::new(),
        Value::Array(values) => values.iter().map(|value| format!("{value} ")).collect(),
        Value::Bool(true) => format!("--{name} "),
        value => format!("--{name} {value} "),
    });
    shown.collect()
}

fn checksum(text: &str) -> String {
    format!("{:08x}", crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, text.as_bytes()))
}

fn beside(target: &Path, suffix: &str) -> PathBuf {
    let mut name = target.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
