//! The client's one error type, sorted by what the caller should do next.

use std::borrow::Cow;
use std::io;

use howdah_protocol::hdfs::exception;
use howdah_protocol::ipc;
use howdah_runtime::wire::CallError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as it bears on what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The path does not exist, or names a directory where a file is needed.
    NotFound,
    /// The path exists already.
    AlreadyExists,
    /// The user may not do this.
    PermissionDenied,
    /// The request cannot succeed as it stands: correct it.
    InvalidInput,
    /// Another writer has the file. Wait for it, or take the file with `FileSystem::recover`.
    Busy,
    /// A server is out of reach or not ready: try again later. A change that ends so may have been made.
    Unavailable,
    /// The stream cannot go on. What it acknowledged is safe; carry on with a new one.
    Broken,
    /// No replica of some bytes matches its checksums.
    Corrupt,
    /// Any other refusal. The message gives the cause.
    Other,
}

/// A failed file system operation.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    exception: Option<Cow<'static, str>>,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The Java class that the server named, if the error is a server's refusal.
    pub fn exception(&self) -> Option<&str> {
        self.exception.as_deref()
    }

    pub(crate) fn is_out_of_space(&self) -> bool {
        self.exception() == Some(exception::DISK_OUT_OF_SPACE)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), exception: None }
    }

    pub(crate) fn not_found(path: &str) -> Self {
        Self::new(ErrorKind::NotFound, format!("{path:?} does not exist"))
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Unavailable, "the file system client has stopped")
    }

    pub(crate) fn of_call(error: CallError) -> Self {
        let refusal = match error {
            CallError::Remote(refusal) => refusal,
            CallError::Io(error) => return Self::new(ErrorKind::Unavailable, error.to_string()),
        };
        // Apache's servers follow the message with a stack trace.
        let message = refusal.message.split("\n\tat ").next().unwrap_or_default().trim_end().to_owned();
        Self { kind: kind_of(&refusal.class), message, exception: Some(refusal.class) }
    }

    /// This error as the end of a stream, which no retry mends.
    pub(crate) fn breaking(self, path: &str) -> Self {
        Self { kind: ErrorKind::Broken, message: format!("writing {path:?} failed: {}", self.message), ..self }
    }
}

fn kind_of(class: &str) -> ErrorKind {
    match class {
        exception::FILE_NOT_FOUND => ErrorKind::NotFound,
        exception::FILE_ALREADY_EXISTS => ErrorKind::AlreadyExists,
        exception::ACCESS_CONTROL
        | exception::SNAPSHOT_ACCESS_CONTROL
        | exception::INVALID_TOKEN
        | ipc::UNAUTHORIZED => ErrorKind::PermissionDenied,
        exception::ILLEGAL_ARGUMENT
        | exception::JAVA_ILLEGAL_ARGUMENT
        | exception::ACL
        | exception::INVALID_PATH
        | exception::PARENT_NOT_DIRECTORY
        | exception::PATH_COMPONENT_TOO_LONG
        | exception::PATH_IS_NOT_EMPTY_DIRECTORY
        | exception::SNAPSHOT
        | exception::UNSUPPORTED_OPERATION => ErrorKind::InvalidInput,
        exception::ALREADY_BEING_CREATED | exception::RECOVERY_IN_PROGRESS => ErrorKind::Busy,
        exception::NOT_REPLICATED_YET | exception::RETRIABLE | exception::SAFE_MODE | exception::STANDBY => {
            ErrorKind::Unavailable
        }
        exception::LEASE_EXPIRED => ErrorKind::Broken,
        _ => ErrorKind::Other,
    }
}

/// The original stays within reach of `io::Error::downcast`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            _ if error.is_out_of_space() => io::ErrorKind::StorageFull,
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::AlreadyExists => io::ErrorKind::AlreadyExists,
            ErrorKind::PermissionDenied => io::ErrorKind::PermissionDenied,
            ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            ErrorKind::Busy => io::ErrorKind::ResourceBusy,
            ErrorKind::Unavailable => io::ErrorKind::NotConnected,
            ErrorKind::Corrupt => io::ErrorKind::InvalidData,
            // Not `BrokenPipe`, which many programs take for a reader that has seen enough.
            ErrorKind::Broken | ErrorKind::Other => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
