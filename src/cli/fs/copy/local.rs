//! This machine as an end of a copy. Links are followed.

use std::error::Error;
use std::fs::{self, File, FileTimes, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use howdah::Bytes;

use super::place::{Kept, Node, Pieces, Place};
use crate::Outcome;

pub const STANDARD_STREAM: &str = "-";
const PIECE_BYTES: usize = 1 << 20;

pub struct Local;

fn cannot<'a>(verb: &'a str, path: &'a str) -> impl Fn(io::Error) -> Box<dyn Error> + 'a {
    move |error| format!("cannot {verb} {path:?}: {error}").into()
}

fn text(path: PathBuf) -> Outcome<String> {
    Ok(path.into_os_string().into_string().map_err(|path| format!("the name {path:?} is not UTF-8"))?)
}

fn describe(path: &str, found: &Metadata) -> io::Result<Node> {
    // `.` and `..` are called what their directories are.
    let named = if Path::new(path).file_name().is_some() { path.into() } else { fs::canonicalize(path)? };
    Ok(Node {
        path: path.into(),
        name: named.file_name().and_then(|name| name.to_str()).unwrap_or_default().into(),
        is_dir: found.is_dir(),
        length: found.len(),
        mode: (found.mode() & 0o1777) as u16,
        modified: found.modified()?,
        accessed: found.accessed()?,
        identity: (found.dev(), found.ino()),
    })
}

impl Local {
    /// What an argument names. Unlike the entries of a tree, it may be a pipe or a device.
    pub fn source(argument: &str) -> Outcome<Node> {
        let path = if argument == STANDARD_STREAM { "/dev/stdin" } else { argument };
        let node = fs::metadata(path).and_then(|found| describe(path, &found)).map_err(cannot("read", argument))?;
        Ok(if argument == STANDARD_STREAM { Node { path: argument.into(), name: String::new(), ..node } } else { node })
    }

    fn entry(path: &str) -> Outcome<Node> {
        let found = fs::metadata(path).map_err(cannot("read", path))?;
        if !found.is_file() && !found.is_dir() {
            return Err(format!("{path:?} is neither a file nor a directory").into());
        }
        describe(path, &found).map_err(cannot("read", path))
    }
}

impl Place for Local {
    async fn node(&self, path: &str) -> Outcome<Option<Node>> {
        match fs::metadata(path).and_then(|found| describe(path, &found)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some).map_err(cannot("look at", path)),
        }
    }

    async fn list(&self, directory: &str) -> Outcome<Vec<Outcome<Node>>> {
        let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = paths.map_err(cannot("list", directory))?;
        paths.sort();
        Ok(paths.into_iter().map(|path| Self::entry(&text(path)?)).collect())
    }

    async fn read(&self, path: &str) -> Outcome<Pieces<'static>> {
        let path = path.to_owned();
        // Opening a pipe waits for its writer, so even that is done away from this thread.
        let start = (None::<Box<dyn Read + Send>>, path.clone(), vec![0; PIECE_BYTES]);
        let pieces = stream::try_unfold(start, async |(input, path, mut buffer)| {
            let reading = tokio::task::spawn_blocking(move || {
                let mut input = match input {
                    Some(input) => input,
                    None if path == STANDARD_STREAM => Box::new(io::stdin()),
                    None => Box::new(File::open(&path)?),
                };
                let length = input.read(&mut buffer)?;
                Ok((length > 0).then(|| (Bytes::copy_from_slice(&buffer[..length]), (Some(input), path, buffer))))
            });
            reading.await?
        });
        Ok(pieces.map_err(move |error| cannot("read", &path)(error)).boxed_local())
    }

    async fn make_directory(&self, path: &str) -> Outcome {
        fs::create_dir(path).map_err(cannot("make", path))
    }

    /// A rename would replace a device, a pipe or a link itself.
    fn replaceable(&self, path: &str) -> Outcome<Option<String>> {
        if !fs::metadata(path).map_err(cannot("look at", path))?.is_file() {
            return Ok(None);
        }
        text(fs::canonicalize(path).map_err(cannot("look at", path))?).map(Some)
    }

    async fn write(&self, path: &str, private: bool, mut pieces: Pieces<'_>) -> Outcome {
        let mode = if private { 0o600 } else { 0o666 };
        let opened = File::options().write(true).create(true).truncate(true).mode(mode).open(path);
        let mut file = opened.map_err(cannot("write", path))?;
        while let Some(piece) = pieces.try_next().await? {
            file.write_all(&piece).map_err(cannot("write", path))?;
        }
        Ok(())
    }

    async fn keep(&self, original: &Node, copy: &str, kept: Kept) -> Outcome {
        if kept.times {
            let times = FileTimes::new().set_modified(original.modified).set_accessed(original.accessed);
            File::open(copy).and_then(|file| file.set_times(times)).map_err(cannot("set the times of", copy))?;
        }
        if kept.mode {
            let mode = Permissions::from_mode(original.mode.into());
            fs::set_permissions(copy, mode).map_err(cannot("set the mode of", copy))?;
        }
        Ok(())
    }

    async fn rename(&self, from: &str, to: &str, replace: bool) -> Outcome {
        let draft = tempfile::TempPath::try_from_path(from).map_err(cannot("write", to))?;
        if replace { draft.persist(to) } else { draft.persist_noclobber(to) }
            .map_err(|failure| cannot("write", to)(failure.error))
    }

    async fn remove(&self, path: &str) -> Outcome {
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}
