//! Tests as text files, so that a race costs one short file and a change of behaviour shows as a diff.
//!
//! ```text
//! # A comment, or a blank line, tells the story.
//! heartbeat dn0 room=0
//!   an indented line is part of the trace that the command above must give
//! ```
//!
//! The test that runs a script says what its commands mean. With `HOWDAH_REWRITE=1` in the environment, the traces that
//! they gave are written into the file. Keep such a change only if you can explain each line of it.

#![expect(clippy::disallowed_methods, reason = "scripts are source files, and no role reads them")]

use std::fmt::{self, Display, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

const REWRITE: &str = "HOWDAH_REWRITE";
const INDENT: &str = "  ";

pub struct Script {
    path: PathBuf,
    text: String,
}

/// One line: a name, then plain words and `key=value` options in any order.
pub struct Command {
    place: String,
    line: String,
}

impl Script {
    /// Every `.txt` file of a directory, by name.
    pub fn all_in(directory: impl AsRef<Path>) -> Vec<Self> {
        let entries = std::fs::read_dir(&directory).expect("the directory of the scripts");
        let mut paths: Vec<_> = entries.map(|entry| entry.expect("a script's name").path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
        paths.sort();
        assert!(!paths.is_empty(), "{} has no scripts", directory.as_ref().display());
        paths.into_iter().map(|path| Self { text: std::fs::read_to_string(&path).expect("a script"), path }).collect()
    }

    pub fn commands(&self) -> Vec<Command> {
        let lines = (1..).zip(self.text.lines()).filter(|(_, line)| is_command(line));
        let command = |(number, line): (u32, &str)| Command {
            place: format!("{}:{number}", self.path.display()),
            line: line.into(),
        };
        lines.map(command).collect()
    }

    /// Panics unless the script expects just these traces, one for each of its commands.
    pub fn check(&self, traces: &[String]) {
        let actual = self.with_traces(traces);
        if std::env::var_os(REWRITE).is_some_and(|value| value == "1") {
            std::fs::write(&self.path, actual).expect("a script that can be written");
        } else if let Some(difference) = self.first_difference(&actual) {
            panic!("{difference}\nThe whole run was:\n\n{actual}\nIf that is right, run the test with {REWRITE}=1.");
        }
    }

    fn with_traces(&self, traces: &[String]) -> String {
        assert_eq!(traces.len(), self.commands().len(), "one trace for each command of {}", self.path.display());
        let (mut text, mut traces) = (String::new(), traces.iter());
        for line in self.text.lines().filter(|line| !line.starts_with(' ')) {
            _ = writeln!(text, "{line}");
            let trace = is_command(line).then(|| traces.next()).flatten();
            trace.into_iter().flat_map(|trace| trace.lines()).for_each(|line| _ = writeln!(text, "{INDENT}{line}"));
        }
        text
    }

    fn first_difference(&self, actual: &str) -> Option<String> {
        let (expected, actual): (Vec<_>, Vec<_>) = (self.text.lines().collect(), actual.lines().collect());
        let at = (0..expected.len().max(actual.len())).find(|at| expected.get(*at) != actual.get(*at))?;
        let [expected, actual] = [expected, actual].map(|lines| lines.get(at).copied().unwrap_or("the end"));
        Some(format!("{}:{}: expected {expected:?}, and got {actual:?}", self.path.display(), at + 1))
    }
}

fn is_command(line: &str) -> bool {
    !line.is_empty() && !line.starts_with([' ', '#'])
}

impl Command {
    pub fn name(&self) -> &str {
        self.line.split_whitespace().next().unwrap_or_default()
    }

    /// Those after the name that are not options.
    pub fn words(&self) -> Vec<&str> {
        self.line.split_whitespace().skip(1).filter(|word| !word.contains('=')).collect()
    }

    pub fn option<T: FromStr>(&self, key: &str) -> Option<T> {
        let (_, value) = self.options().find(|(name, _)| *name == key)?;
        Some(self.parse(value))
    }

    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.line.split_whitespace().filter_map(|word| word.split_once('='))
    }

    pub fn parse<T: FromStr>(&self, word: &str) -> T {
        word.parse().unwrap_or_else(|_| panic!("{self}: {word:?} is no {}", std::any::type_name::<T>()))
    }
}

/// With its file and line, for a panic's message.
impl Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script() -> Script {
        Script { path: "sums.txt".into(), text: "# Sums.\nadd 1 to=2\n  3\n\nreset\n".into() }
    }

    #[test]
    fn a_command_has_a_name_words_and_options() {
        let commands = script().commands();
        assert_eq!(commands.iter().map(Command::name).collect::<Vec<_>>(), ["add", "reset"]);
        assert_eq!(commands[0].words(), ["1"]);
        assert_eq!((commands[0].option("to"), commands[0].option::<u8>("from")), (Some(2), None));
    }

    #[test]
    fn a_trace_that_differs_lacks_a_line_or_has_one_more_is_found() {
        let difference = |traces: [&str; 2]| script().first_difference(&script().with_traces(&traces.map(Into::into)));
        assert_eq!(difference(["3", ""]), None);
        assert_eq!(difference(["4", ""]).unwrap(), r#"sums.txt:3: expected "  3", and got "  4""#);
        assert_eq!(difference(["", ""]).unwrap(), r#"sums.txt:3: expected "  3", and got """#);
        assert_eq!(difference(["3", "0"]).unwrap(), r#"sums.txt:6: expected "the end", and got "  0""#);
    }
}
