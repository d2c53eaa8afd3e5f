//! Copies in and out. Each goes to a draft beside its target, which is renamed when whole and otherwise removed.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::fs::{File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use howdah::fs::{ErrorKind, FileSystem, InputStream, OutputStream};
use tokio::io::AsyncBufReadExt;
use tokio::signal::unix::{SignalKind, signal};

use super::Remote;
use crate::Outcome;

/// Hadoop's mark, which tools that watch a directory know to pass over.
const DRAFT_MARK: &str = "._COPYING_";
const PIECE_BYTES: usize = 1 << 20;

type Input = Box<dyn Read + Send>;

pub async fn put(remote: &Remote, source: &Path, target: &str, force: bool) -> Outcome {
    let (input, name) = open_local(source).map_err(|error| format!("cannot read {source:?}: {error}"))?;
    let (fs, target) = (&remote.fs, remote_target(remote, target, name).await?);
    if !force && fs.exists(&target).await? {
        return Err(exists(&target));
    }
    // A name of its own, so that two copies to one target cannot rename each other's half.
    let directory = target.rsplit_once('/').unwrap_or_default().0;
    let draft = format!("{directory}/.{:016x}{DRAFT_MARK}", RandomState::new().hash_one(&target));

    let interruption = interruption()?;
    let file = fs.create(&draft).await?;
    let copy = async {
        upload(input, file, source).await?;
        Ok(if force { fs.rename_overwriting(&draft, &target).await } else { fs.rename(&draft, &target).await }?)
    };
    let outcome: Outcome = tokio::select! {
        biased;
        status = interruption => {
            discard(fs, &draft).await;
            // A read of standard input cannot be called off, and returning would wait for it.
            std::process::exit(status);
        }
        outcome = copy => outcome,
    };
    if outcome.is_err() {
        discard(fs, &draft).await;
    }
    outcome
}

/// The source's bytes, and its name if it has one.
fn open_local(source: &Path) -> io::Result<(Input, Option<&str>)> {
    if source.as_os_str() == "-" {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(source)?;
    if file.metadata()?.is_dir() {
        return Err(io::Error::other("it is a directory, and put copies one file"));
    }
    Ok((Box::new(file), source.file_name().and_then(|name| name.to_str())))
}

/// The file's own path, where the argument may be that of its directory.
async fn remote_target(remote: &Remote, argument: &str, name: Option<&str>) -> Outcome<String> {
    let path = remote.resolve(argument)?;
    let is_directory = match remote.fs.status(&path).await {
        _ if matches!(argument.rsplit('/').next(), Some("" | "." | "..")) => true,
        Ok(status) => status.is_dir,
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(error.into()),
    };
    match name {
        _ if !is_directory => Ok(path),
        Some(name) => remote.resolve(&format!("{path}/{name}")),
        None => Err(format!("{path:?} is a directory, and the source has no name to use in it").into()),
    }
}

async fn upload(mut input: Input, mut file: OutputStream, source: &Path) -> Outcome {
    loop {
        let reading = tokio::task::spawn_blocking(move || {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            input.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece).map(|_| (input, piece))
        });
        let piece;
        (input, piece) = reading.await?.map_err(|error| format!("cannot read {source:?}: {error}"))?;
        let ended = piece.len() < PIECE_BYTES;
        file.write_bytes(piece.into()).await?;
        if ended {
            return Ok(file.close().await?);
        }
    }
}

async fn discard(fs: &FileSystem, draft: &str) {
    if let Err(error) = fs.delete(draft).await {
        eprintln!("howdah: the unfinished copy {draft:?} is left behind: {error}");
    }
}

pub async fn get(remote: &Remote, source: &str, mut target: PathBuf, force: bool) -> Outcome {
    let source = remote.resolve(source)?;
    let file = remote.fs.open(&source).await?;
    if target.is_dir() {
        target.push(source.rsplit('/').next().unwrap_or_default());
    }
    let cannot_write = |error: io::Error| format!("cannot write {target:?}: {error}");
    let destination = match target.metadata() {
        Ok(_) if !force => return Err(exists(&target)),
        // A rename would replace the device, pipe or link itself.
        Ok(found) if !found.is_file() => {
            return download(file, &mut File::create(&target).map_err(cannot_write)?).await;
        }
        Ok(_) => target.canonicalize().map_err(cannot_write)?,
        Err(_) => target.clone(),
    };

    let interruption = interruption()?;
    let mut draft = tempfile::Builder::new()
        .prefix(".")
        .suffix(DRAFT_MARK)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(destination.parent().unwrap_or(&destination))
        .map_err(cannot_write)?;
    tokio::select! {
        biased;
        status = interruption => {
            drop(draft);
            std::process::exit(status);
        }
        outcome = download(file, &mut draft) => outcome?,
    }
    let renamed = if force { draft.persist(destination) } else { draft.persist_noclobber(destination) };
    Ok(renamed.map(drop).map_err(|failure| cannot_write(failure.error))?)
}

pub async fn cat(remote: &Remote, path: &str, out: &mut impl Write) -> Outcome {
    download(remote.fs.open(&remote.resolve(path)?).await?, out).await
}

async fn download(mut file: InputStream, out: &mut impl Write) -> Outcome {
    loop {
        let piece = file.fill_buf().await?;
        let length = piece.len();
        if length == 0 {
            return Ok(());
        }
        out.write_all(piece)?;
        file.consume(length);
    }
}

fn exists(target: &impl std::fmt::Debug) -> Box<dyn std::error::Error> {
    format!("{target:?} exists; -f replaces it").into()
}

/// Catches SIGINT and SIGTERM from this call on. The future gives the exit status that shells expect after one.
fn interruption() -> io::Result<impl Future<Output = i32>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        let kind = tokio::select! {
            biased;
            _ = interrupt.recv() => SignalKind::interrupt(),
            _ = terminate.recv() => SignalKind::terminate(),
        };
        128 + kind.as_raw_value()
    })
}
