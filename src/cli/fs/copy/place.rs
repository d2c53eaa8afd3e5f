//! What a copy needs of the file system at either of its ends.

use std::str::FromStr;
use std::time::SystemTime;

use futures::stream::LocalBoxStream;
use howdah::Bytes;

use crate::Outcome;
use crate::fs::paths::{join, parent};

pub type Pieces<'a> = LocalBoxStream<'a, Outcome<Bytes>>;

/// A file or a directory to be copied.
pub struct Node {
    pub path: String,
    /// What its copy is called in a directory. Empty if it has no name.
    pub name: String,
    pub is_dir: bool,
    pub length: u64,
    pub mode: u16,
    pub modified: SystemTime,
    pub accessed: SystemTime,
    /// The same for two paths of one directory.
    pub identity: (u64, u64),
}

/// What a copy takes over besides the bytes. The last three are only for a copy within the cluster.
#[derive(Clone, Copy, Default)]
pub struct Kept {
    pub times: bool,
    pub mode: bool,
    pub owners: bool,
    pub acl: bool,
    pub xattrs: bool,
}

impl FromStr for Kept {
    type Err = &'static str;

    fn from_str(letters: &str) -> Result<Self, Self::Err> {
        if letters.contains(|letter| !"topax".contains(letter)) {
            return Err("expected some of the letters t, o, p, a and x");
        }
        let [times, owners, mode, acl, xattrs] = ['t', 'o', 'p', 'a', 'x'].map(|letter| letters.contains(letter));
        Ok(Self { times, mode: mode || acl, owners, acl, xattrs })
    }
}

pub trait Place {
    async fn node(&self, path: &str) -> Outcome<Option<Node>>;
    /// Each entry of a directory, or why it cannot be copied.
    async fn list(&self, directory: &str) -> Outcome<Vec<Outcome<Node>>>;
    async fn read(&self, path: &str) -> Outcome<Pieces<'static>>;
    async fn make_directory(&self, path: &str) -> Outcome;
    /// The path that a whole copy is renamed to, to replace `path`. `None` if it has to be written where it is.
    fn replaceable(&self, path: &str) -> Outcome<Option<String>>;
    /// A `private` file is only its owner's to read.
    async fn write(&self, path: &str, private: bool, pieces: Pieces<'_>) -> Outcome;
    async fn keep(&self, original: &Node, copy: &str, kept: Kept) -> Outcome;
    async fn rename(&self, from: &str, to: &str, replace: bool) -> Outcome;
    /// A file that is not there is no error.
    async fn remove(&self, path: &str) -> Outcome;
}

/// Where copies or moved paths go.
pub enum Destination {
    Into(String),
    Onto(String),
}

fn is_spelled_as_directory(argument: &str) -> bool {
    matches!(argument.rsplit('/').next(), Some("" | "." | ".."))
}

impl Destination {
    /// `path` is what the argument `spelled` means.
    pub async fn find(place: &impl Place, path: &str, spelled: &str, sources: usize) -> Outcome<Self> {
        let needs_directory = sources > 1 || is_spelled_as_directory(spelled);
        let missing = |directory: &str| Err(format!("{directory:?} does not exist; `mkdir -p` makes it").into());
        match place.node(path).await? {
            Some(node) if node.is_dir => Ok(Self::Into(path.into())),
            Some(_) if needs_directory => Err(format!("{path:?} is not a directory").into()),
            None if needs_directory => missing(path),
            None if place.node(parent(path)).await?.is_none() => missing(parent(path)),
            _ => Ok(Self::Onto(path.into())),
        }
    }

    pub fn path_for(&self, name: &str) -> Outcome<String> {
        match self {
            Self::Onto(path) => Ok(path.clone()),
            Self::Into(directory) if name.is_empty() => {
                Err(format!("{directory:?} is a directory, and the source has no name to use in it").into())
            }
            Self::Into(directory) => Ok(join(directory, name)),
        }
    }
}
