//! From arguments to the paths that they mean, and on through the trees below those.

use futures::{Stream, TryStreamExt};
use howdah::fs::{ErrorKind, FileStatus};

use super::glob::{NamePattern, alternatives};
use super::shell::Shell;
use crate::Outcome;

/// A path that may not exist.
pub struct Item {
    /// As it is printed: a URL, absolute or relative, like the argument that it came from.
    pub shown: String,
    pub path: String,
    pub status: Option<FileStatus>,
}

/// A path that exists.
pub struct Entry {
    pub shown: String,
    pub status: FileStatus,
}

impl Item {
    pub fn existing(self) -> Outcome<Entry> {
        let status = self.status.ok_or_else(|| format!("{:?} does not exist", self.path))?;
        Ok(Entry { shown: self.shown, status })
    }
}

impl Entry {
    pub fn path(&self) -> &str {
        &self.status.path
    }

    /// The path, unless it is a directory's.
    pub fn file(&self) -> Outcome<&str> {
        if self.status.is_dir { Err(format!("{:?} is a directory", self.path()).into()) } else { Ok(self.path()) }
    }
}

pub fn join(directory: &str, name: &str) -> String {
    format!("{}/{name}", directory.strip_suffix('/').unwrap_or(directory))
}

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        None => ".",
        Some(("", _)) => "/",
        Some((parent, _)) => parent,
    }
}

/// Hadoop sorts paths as Java's URIs: partly percent-encoded, and in UTF-16.
pub fn order(path: &str) -> Vec<u16> {
    let is_kept = |letter: char| match letter.is_ascii() {
        true => letter.is_ascii_alphanumeric() || "_-!.~'()*:@&=+$,;/".contains(letter),
        false => !letter.is_control() && !letter.is_whitespace(),
    };
    let escaped = |letter: char| letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let uri: String =
        path.chars().map(|letter| if is_kept(letter) { letter.into() } else { escaped(letter) }).collect();
    uri.encode_utf16().collect()
}

/// Without `.`, `..` and repeated slashes.
fn names_in(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names
}

fn relative(path: &str, home: &str) -> String {
    let (path, home) = (names_in(path), names_in(home));
    let shared = path.iter().zip(&home).take_while(|(one, other)| one == other).count();
    let names = [&vec![".."; home.len() - shared], &path[shared..]].concat();
    if names.is_empty() { ".".into() } else { names.join("/") }
}

impl Shell {
    /// What is printed before the absolute form of an argument, if it is absolute, and the argument as a path.
    fn split<'a>(&self, argument: &'a str) -> Outcome<(Option<&'a str>, &'a str)> {
        let is_root = |rest: &&str| rest.is_empty() || rest.starts_with('/');
        let in_url =
            [self.url.as_str(), "hdfs://"].into_iter().find_map(|url| argument.strip_prefix(url).filter(is_root));
        match in_url {
            Some(path) => Ok((Some(&argument[..argument.len() - path.len()]), path)),
            None if argument.is_empty() => Err("a path is empty".into()),
            None if argument.starts_with('/') => Ok((Some(""), argument)),
            None if argument.contains(":/") => {
                Err(format!("{argument:?} is not on {}; name its file system with --fs", self.url).into())
            }
            None => Ok((None, argument)),
        }
    }

    fn item(&self, prefix: Option<&str>, path: String, status: Option<FileStatus>) -> Item {
        let shown = prefix.map_or_else(|| relative(&path, &self.home), |prefix| format!("{prefix}{path}"));
        Item { shown, path, status }
    }

    fn absolute(&self, prefix: Option<&str>, path: &str) -> String {
        let start = if prefix.is_some() { "" } else { &self.home };
        format!("/{}", names_in(&format!("{start}/{path}")).join("/"))
    }

    pub async fn look(&self, path: &str) -> Outcome<Option<FileStatus>> {
        match self.fs.status(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    /// The path that an argument means when it is not taken for a pattern.
    pub async fn literal(&self, argument: &str) -> Outcome<Item> {
        let (prefix, path) = self.split(argument)?;
        let path = self.absolute(prefix, path);
        let status = self.look(&path).await?;
        Ok(self.item(prefix, path, status))
    }

    /// The paths that a pattern matches, in order; or the one path of an argument that is no pattern.
    pub async fn matches(&self, argument: &str) -> Outcome<Vec<Item>> {
        let (prefix, pattern) = self.split(argument)?;
        let gaps = |path: &str| path.split('/').filter(|name| name.is_empty()).count();
        let mut items = Vec::new();
        for alternative in alternatives(pattern)? {
            let leads_to_root = pattern.starts_with("{/") && alternative.starts_with('/');
            // `/logs/{old,}` must not come to mean `/logs`.
            if gaps(&alternative) > gaps(pattern) + usize::from(leads_to_root) {
                continue;
            }
            let path = self.absolute(if leads_to_root { Some("") } else { prefix }, &alternative);
            let names = names_in(&path).into_iter().map(NamePattern::parse).collect::<Result<Vec<_>, _>>()?;
            let is_plain = alternative == pattern && names.iter().all(|name| matches!(name, NamePattern::Exactly(_)));
            let found = self.search(&names).await?.into_iter().filter(|(_, status)| is_plain || status.is_some());
            items.extend(found.map(|(path, status)| self.item(prefix, path, status)));
        }
        items.sort_by_cached_key(|item| order(&item.path));
        items.dedup_by(|one, other| one.path == other.path);
        Ok(items)
    }

    /// Lists only the directories in which a name is not known exactly.
    async fn search(&self, names: &[NamePattern]) -> Outcome<Vec<(String, Option<FileStatus>)>> {
        let mut found = vec![("/".to_owned(), None)];
        for (depth, name) in names.iter().enumerate() {
            let is_wanted =
                |entry: &FileStatus| name.matches(entry.name()) && (entry.is_dir || depth + 1 == names.len());
            for (directory, _) in std::mem::take(&mut found) {
                if let NamePattern::Exactly(name) = name {
                    found.push((join(&directory, name), None));
                    continue;
                }
                let mut entries = self.fs.entries(&directory);
                while let Some(entry) = entries.try_next().await.or_else(absent_is_empty)? {
                    // A file lists itself.
                    if entry.path != directory && is_wanted(&entry) {
                        found.push((entry.path.clone(), Some(entry)));
                    }
                }
            }
        }
        for (path, status) in found.iter_mut().filter(|(_, status)| status.is_none()) {
            *status = self.look(path).await?;
        }
        Ok(found)
    }

    /// The one path that an argument means.
    pub async fn single(&self, argument: &str) -> Outcome<Item> {
        let wrong_count = |items: Vec<_>| format!("{argument:?} matches {} paths, and must match one", items.len());
        let [item] = self.matches(argument).await?.try_into().map_err(wrong_count)?;
        Ok(item)
    }

    /// The paths that arguments mean. A pattern that matches none is reported.
    pub async fn items(&self, arguments: &[String]) -> Outcome<Vec<Item>> {
        let mut items = Vec::new();
        for argument in arguments {
            let found = self.matches(argument).await.and_then(|found| match found.is_empty() {
                true => Err(format!("nothing matches {argument:?}").into()),
                false => Ok(found),
            });
            items.extend(self.tolerate(found)?.unwrap_or_default());
        }
        Ok(items)
    }

    /// The entries of a directory, in the NameNode's order.
    pub fn children(&self, directory: &Entry) -> impl Stream<Item = Outcome<Entry>> + Unpin + use<> {
        let shown = directory.shown.clone();
        let entry = move |status: FileStatus| Entry {
            shown: if shown == "." { status.name().into() } else { join(&shown, status.name()) },
            status,
        };
        self.fs.entries(directory.path()).map_ok(entry).err_into()
    }

    /// The entries of a directory, in Hadoop's order.
    pub async fn sorted_children(&self, directory: &Entry) -> Outcome<Vec<Entry>> {
        let mut entries: Vec<_> = self.children(directory).try_collect().await?;
        entries.sort_by_cached_key(|entry| order(entry.status.name()));
        Ok(entries)
    }

    /// Visits what the arguments mean, and if `recursive` all below, a directory before its entries. Each failure is
    /// reported; a directory that fails is not entered.
    pub async fn visit(
        &self,
        arguments: &[String],
        recursive: bool,
        mut visitor: impl AsyncFnMut(&Entry) -> Outcome,
    ) -> Outcome {
        for item in self.items(arguments).await? {
            let mut next = self.tolerate(item.existing())?;
            let mut listings = Vec::new();
            loop {
                if let Some(entry) = next
                    && self.tolerate(visitor(&entry).await)?.is_some()
                    && recursive
                    && entry.status.is_dir
                {
                    listings.push(self.children(&entry));
                }
                let Some(listing) = listings.last_mut() else { break };
                next = self.tolerate(listing.try_next().await)?.flatten();
                if next.is_none() {
                    listings.pop();
                }
            }
        }
        Ok(())
    }

    /// Fails unless the directory that `path` is to be made in exists.
    pub async fn require_parent(&self, path: &str) -> Outcome {
        match self.look(parent(path)).await? {
            Some(_) => Ok(()),
            None => Err(format!("{:?} does not exist; `mkdir -p` makes it", parent(path)).into()),
        }
    }
}

fn absent_is_empty<T>(error: howdah::fs::Error) -> Result<Option<T>, howdah::fs::Error> {
    if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) }
}
