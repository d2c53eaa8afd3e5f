//! How a table command ends badly: a message that says what to do, and a status that scripts can tell apart.

use std::fmt;
use std::io;

use howdah::table::{Error, ErrorKind};

pub type Outcome<T = ()> = Result<T, Failure>;

/// Status 2 is the argument parser's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// Whoever read the output has seen enough, as with `| head`.
    Unread = 0,
    Failed = 1,
    NoSuchRow = 3,
    LinesSkipped = 4,
    Unavailable = 5,
    Interrupted = 130,
}

#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

impl Failure {
    pub fn new(status: Status, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn interrupted() -> Self {
        Self::new(Status::Interrupted, "interrupted")
    }

    /// Says where it happened.
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn and(self, line: impl fmt::Display) -> Self {
        Self { message: format!("{}\n{line}", self.message), ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let failure = Self::new(Status::Failed, &error);
        let is_unknown_family = error.exception().is_some_and(|class| class.ends_with("NoSuchColumnFamilyException"));
        let lacks_grant = failure.message.contains("Insufficient permissions for");
        match error.kind() {
            ErrorKind::TableNotFound => failure.and("See `howdah table list`, or make it with `howdah table create`."),
            ErrorKind::TableExists => failure.and("Change it with `howdah table alter`, or drop it first."),
            ErrorKind::TableNotEnabled => failure.and("Enable it with `howdah table enable`."),
            ErrorKind::NamespaceNotFound => failure.and("Make it with `howdah table namespace create`."),
            ErrorKind::PermissionDenied if lacks_grant => {
                failure.and("An owner or a superuser can allow it with `howdah table grant`.")
            }
            ErrorKind::Unavailable => Self { status: Status::Unavailable, ..failure },
            _ if is_unknown_family => failure.and("See `howdah table describe`, or add it with `howdah table alter`."),
            _ => failure,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(if error.kind() == io::ErrorKind::BrokenPipe { Status::Unread } else { Status::Failed }, error)
    }
}

impl From<howdah_runtime::SettingError> for Failure {
    fn from(error: howdah_runtime::SettingError) -> Self {
        Self::new(Status::Failed, error)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { status: Status::Failed, message }
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        Self::new(Status::Failed, message)
    }
}
