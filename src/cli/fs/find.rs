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
#[command(after_help = "\
After the paths come any of these, which are done in order until a name fails:
  -name PATTERN    The name must match
  -iname PATTERN   The same, in upper or lower case
  -print, -print0  Print the path, and a line break or a zero byte. Without either, -print comes last

Examples:\n  howdah fs find /logs -name '*.gz'\n  howdah fs find / -iname 'readme*' -print0")]
pub struct Find {
    /// [default: .]
    paths: Vec<String>,
    /// Each word after the paths, since their order matters.
    #[arg(long, hide = true)]
    expression: Vec<String>,
}

enum Primary {
    Name(NameTest),
    LoweredName(NameTest),
    Print,
    PrintWithZero,
}

struct NameTest(Vec<NamePattern>);

impl NameTest {
    fn parse(pattern: &str) -> Result<Self, String> {
        alternatives(pattern)?.iter().map(|pattern| NamePattern::parse(pattern)).collect::<Result<_, _>>().map(Self)
    }

    fn passes(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

fn steps(words: &[String]) -> Outcome<Vec<Primary>> {
    let (mut steps, mut words) = (Vec::new(), words.iter().map(String::as_str));
    while let Some(word) = words.next() {
        let word = word.strip_prefix('-').filter(|word| word.starts_with('-')).unwrap_or(word);
        let (word, attached) = word.split_once('=').map_or((word, None), |(word, pattern)| (word, Some(pattern)));
        let mut pattern =
            || attached.or_else(|| words.next()).ok_or_else(|| Fatal::Misuse(format!("{word} needs a pattern")));
        steps.push(match word {
            "-name" => Primary::Name(NameTest::parse(pattern()?).map_err(Fatal::Misuse)?),
            "-iname" => Primary::LoweredName(NameTest::parse(&pattern()?.to_lowercase()).map_err(Fatal::Misuse)?),
            "-print" => Primary::Print,
            "-print0" => Primary::PrintWithZero,
            // There is no operator but "and", and there are no links to follow.
            "-a" | "-and" | "(" | ")" | "-L" | "-H" => continue,
            _ => return Err(format!("find has no {word:?}, only -name, -iname, -print and -print0").into()),
        });
    }
    if !steps.iter().any(|step| matches!(step, Primary::Print | Primary::PrintWithZero)) {
        steps.push(Primary::Print);
    }
    Ok(steps)
}

impl Find {
    pub async fn run(self, shell: &Shell) -> Outcome {
        let paths = match (self.paths.is_empty(), self.expression.is_empty()) {
            (true, true) => return Err(Fatal::Misuse("find needs a path or an expression".into()).into()),
            (true, false) => vec![".".into()],
            (false, _) => self.paths,
        };
        let steps = steps(&self.expression)?;
        let judge = async |Entry { shown, status }: &Entry| {
            for step in &steps {
                match step {
                    Primary::Name(test) if test.passes(status.name()) => {}
                    Primary::LoweredName(test) if test.passes(&status.name().to_lowercase()) => {}
                    Primary::Name(_) | Primary::LoweredName(_) => break,
                    Primary::PrintWithZero if !shell.json => shell.write(format!("{shown}\0").as_bytes())?,
                    Primary::Print | Primary::PrintWithZero => shell.print(shown, || layout::status_object(status))?,
                }
            }
            Ok(())
        };
        shell.visit(&paths, true, judge).await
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
    question: TestFlags,
    path: String,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct TestFlags {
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
                (Some(status), TestFlags { directory: true, .. }) => status.is_dir,
                (Some(status), TestFlags { file: true, .. }) => !status.is_dir,
                (Some(status), TestFlags { some_bytes: true, .. }) => status.length > 0,
                (Some(status), TestFlags { zero_bytes: true, .. }) => status.length == 0,
                (Some(_), TestFlags { readable: true, .. }) => shell.fs.has_access(&item.path, 4).await?,
                (Some(_), TestFlags { writable: true, .. }) => shell.fs.has_access(&item.path, 2).await?,
                (Some(_), TestFlags { exists, .. }) => *exists,
            };
        }
        if !holds {
            shell.fail_quietly();
        }
        Ok(())
    }
}
