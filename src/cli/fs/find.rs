//! Asking about paths: `find`, `stat` and `test`.

use std::time::SystemTime;

use howdah::fs::FileStatus;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::glob::{NamePattern, alternatives};
use super::layout;
use super::paths::Entry;
use super::shell::{Fatal, Shell};
use crate::Outcome;

/// Print the paths in trees whose names match
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  howdah fs find /logs -name '*.gz'\n  howdah fs find / -iname 'readme*' -print0")]
pub struct Find {
    #[arg(default_value = ".")]
    paths: Vec<String>,
    /// A pattern that the name must match
    #[arg(long, value_name = "PATTERN", value_parser = NameTest::parse, allow_hyphen_values = true)]
    name: Vec<NameTest>,
    /// The same, in upper or lower case
    #[arg(long, value_name = "PATTERN", value_parser = NameTest::parse_lowered, allow_hyphen_values = true)]
    iname: Vec<NameTest>,
    /// End each path with a zero byte
    #[arg(long, conflicts_with = "json")]
    print0: bool,
    /// Both say only what holds anyway.
    #[arg(short = 'a', long, alias = "print", hide = true, action = clap::ArgAction::Count)]
    and: u8,
}

#[derive(Clone)]
struct NameTest(Vec<NamePattern>);

impl NameTest {
    fn parse(pattern: &str) -> Result<Self, String> {
        alternatives(pattern)?.iter().map(|pattern| NamePattern::parse(pattern)).collect::<Result<_, _>>().map(Self)
    }

    fn parse_lowered(pattern: &str) -> Result<Self, String> {
        Self::parse(&pattern.to_lowercase())
    }

    fn passes(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

impl Find {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let is_wanted = |name: &str| {
            self.name.iter().all(|test| test.passes(name))
                && self.iname.iter().all(|test| test.passes(&name.to_lowercase()))
        };
        let print = async |Entry { shown, status }: &Entry| match is_wanted(status.name()) {
            true if self.print0 => shell.write(format!("{shown}\0").as_bytes()),
            true => shell.print(shown, || layout::status_object(status)),
            false => Ok(()),
        };
        shell.visit(&self.paths, true, print).await
    }
}

/// Print facts about paths, in a format of your own
#[derive(clap::Args)]
#[command(after_help = "\
In the format: %n name, %F type, %b bytes, %o block size, %r replication, %u owner, %g group, %a and %A mode,
%y and %Y time of change, %x and %X time of access (in UTC, and in milliseconds). The default is %y.

Example:\n  howdah fs stat '%b %n' '/logs/*'")]
pub struct Stat {
    /// Everything below, too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The first is the format, if it has a %
    #[arg(required = true, value_name = "[FORMAT] PATHS")]
    words: Vec<String>,
}

impl Stat {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let (format, paths) = match self.words.as_slice() {
            [format] if format.contains('%') => {
                return Err(Fatal::Misuse(format!("{format:?} is taken for the format, so a path must follow")).into());
            }
            [format, paths @ ..] if format.contains('%') => (format.as_str(), paths),
            paths => ("%y", paths),
        };
        let print =
            async |entry: &Entry| shell.print(fill(format, &entry.status), || layout::status_object(&entry.status));
        shell.visit(paths, self.recursive, print).await
    }
}

fn fill(format: &str, status: &FileStatus) -> String {
    let date = |time| layout::time(time, &TimeZone::UTC, "%F %T");
    let millis = |time: SystemTime| Timestamp::try_from(time).unwrap_or(Timestamp::MAX).as_millisecond().to_string();
    let (mut text, mut letters) = (String::new(), format.chars());
    while let Some(letter) = letters.next() {
        text += &match if letter == '%' { letters.next().ok_or(String::new()) } else { Err(letter.into()) } {
            Ok('a') => format!("{:o}", status.permission),
            Ok('A') => layout::permission(status.permission),
            Ok('b') => status.length.to_string(),
            Ok('F') => if status.is_dir { "directory" } else { "regular file" }.into(),
            Ok('g') => status.group.clone(),
            Ok('n') => status.name().into(),
            Ok('o') => status.block_size.to_string(),
            Ok('r') => status.replication.to_string(),
            Ok('u') => status.owner.clone(),
            Ok('x') => date(status.accessed),
            Ok('X') => millis(status.accessed),
            Ok('y') => date(status.modified),
            Ok('Y') => millis(status.modified),
            Ok(other) => other.into(),
            Err(plain) => plain,
        };
    }
    text
}

/// Exit with 0 if something holds of a path, and with 1 if not
#[derive(clap::Args)]
#[command(after_help = "Example:\n  howdah fs test -e /out/_SUCCESS && echo done")]
pub struct Test {
    #[command(flatten)]
    question: Question,
    path: String,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Question {
    /// It exists
    #[arg(short)]
    exists: bool,
    /// It is a directory
    #[arg(short)]
    directory: bool,
    /// It is a file
    #[arg(short)]
    file: bool,
    /// Its length is above zero
    #[arg(short)]
    some_bytes: bool,
    /// Its length is zero
    #[arg(short)]
    zero_bytes: bool,
    /// You may read it
    #[arg(short)]
    readable: bool,
    /// You may write it
    #[arg(short)]
    writable: bool,
}

impl Test {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let items = shell.matches(&self.path).await?;
        let mut holds = !items.is_empty();
        for item in items {
            holds &= match (&item.status, &self.question) {
                (None, _) => false,
                (Some(status), Question { directory: true, .. }) => status.is_dir,
                (Some(status), Question { file: true, .. }) => !status.is_dir,
                (Some(status), Question { some_bytes: true, .. }) => status.length > 0,
                (Some(status), Question { zero_bytes: true, .. }) => status.length == 0,
                (Some(_), Question { readable: true, .. }) => shell.fs.has_access(&item.path, 4).await?,
                (Some(_), Question { writable: true, .. }) => shell.fs.has_access(&item.path, 2).await?,
                (Some(_), Question { exists, .. }) => *exists,
            };
        }
        if !holds {
            shell.fail_quietly();
        }
        Ok(())
    }
}
