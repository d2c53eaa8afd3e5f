//! What every command has at hand: the file system, the output, and whether anything has failed so far.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::process::ExitCode;

use howdah::fs::{ErrorKind, FileSystem};
use indicatif::ProgressBar;
use serde_json::Value;

use crate::Outcome;
use crate::settings::Settings;

pub const HOW_TO_START: &str = "Start a cluster with `howdah up`, or name a running one with --fs hdfs://HOST:PORT.";
/// The exit status for a wrong command line: Java's -1.
pub const MISUSE: u8 = 255;

/// What ends a command at once. After any other error it goes on with its next path.
#[derive(Debug, thiserror::Error)]
pub enum Fatal {
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("{0}")]
    Misuse(String),
}

pub struct Shell {
    pub fs: FileSystem,
    pub url: String,
    pub home: String,
    pub settings: Settings,
    pub json: bool,
    /// Hidden until a copy shows it.
    pub progress: ProgressBar,
    out: RefCell<BufWriter<StdoutLock<'static>>>,
    on_terminal: bool,
    has_failed: Cell<bool>,
}

pub async fn connect(url: &str, settings: &Settings) -> Result<FileSystem, howdah::fs::Error> {
    builder(url, settings).connect().await
}

pub fn builder(url: &str, settings: &Settings) -> howdah::fs::FileSystemBuilder {
    settings.iter().fold(FileSystem::builder(url), |builder, (key, value)| builder.setting(key, value))
}

impl Shell {
    pub async fn connect(flag: Option<String>, json: bool, settings: Settings) -> Outcome<Self> {
        let url = crate::locate::file_system(flag, &settings)?;
        let fs = connect(&url, &settings).await.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => format!("{error}\n{HOW_TO_START}"),
            _ => error.to_string(),
        })?;
        Ok(Self {
            home: format!("/user/{}", fs.user()),
            url: url.trim_end_matches('/').into(),
            progress: ProgressBar::hidden(),
            out: RefCell::new(BufWriter::new(io::stdout().lock())),
            on_terminal: io::stdout().is_terminal(),
            has_failed: Cell::new(false),
            fs,
            settings,
            json,
        })
    }

    /// One result: the line that Hadoop prints, or with `--json` the object.
    pub fn print(&self, line: impl Display, object: impl FnOnce() -> Value) -> Outcome {
        if self.json { self.line(object()) } else { self.line(line) }
    }

    /// A line that is there for people, and is left out with `--json`.
    pub fn remark(&self, line: impl Display) -> Outcome {
        if self.json { Ok(()) } else { self.line(line) }
    }

    pub fn line(&self, line: impl Display) -> Outcome {
        self.write((self.for_screen(line.to_string()) + "\n").as_bytes())?;
        if self.on_terminal { self.flush() } else { Ok(()) }
    }

    /// A part of a remark, which is seen at once.
    pub fn show(&self, text: &str) -> Outcome {
        if self.json { Ok(()) } else { self.write(text.as_bytes()).and_then(|()| self.flush()) }
    }

    pub fn for_screen(&self, text: String) -> String {
        if self.on_terminal { printable(&text) } else { text }
    }

    pub fn write(&self, bytes: &[u8]) -> Outcome {
        Ok(self.out.borrow_mut().write_all(bytes).map_err(Fatal::Output)?)
    }

    pub fn flush(&self) -> Outcome {
        Ok(self.out.borrow_mut().flush().map_err(Fatal::Output)?)
    }

    /// A line on standard error.
    pub fn note(&self, line: impl Display) {
        let line = printable(&line.to_string());
        self.progress.suspend(|| drop(writeln!(io::stderr(), "howdah: {line}")));
    }

    pub fn fail_quietly(&self) {
        self.has_failed.set(true);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    /// Reports the failure of one path, so that the command can go on. Only a [`Fatal`] error is passed on.
    pub fn tolerate<T>(&self, outcome: Outcome<T>) -> Outcome<Option<T>> {
        match outcome {
            Err(error) if !error.is::<Fatal>() => {
                self.note(format_args!("{error}{}", error.downcast_ref().map_or("", advice)));
                self.fail_quietly();
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub fn finish(&self, outcome: Outcome) -> Outcome<ExitCode> {
        if let Err(error) = self.tolerate(outcome).and(self.flush()) {
            match error.downcast_ref() {
                // Whoever reads the output has seen enough, as with `| head`.
                Some(Fatal::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Some(Fatal::Misuse(cause)) => {
                    self.note(cause);
                    return Ok(MISUSE.into());
                }
                _ => return Err(error),
            }
        }
        Ok(u8::from(self.has_failed()).into())
    }
}

fn advice(error: &howdah::fs::Error) -> &'static str {
    match error.kind() {
        ErrorKind::PermissionDenied => " (HADOOP_USER_NAME names the user to act as)",
        ErrorKind::Busy => " (try again when its writer has closed it, or has been gone for a minute)",
        _ => "",
    }
}

/// On a terminal, a name could otherwise move the cursor or forge a line.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\t', "?")
}
