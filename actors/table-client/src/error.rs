//! Errors, sorted by what the caller should do next.

use std::io;

use howdah_protocol::hbase::exception;
use howdah_protocol::{RemoteError, hdfs, ipc};
use howdah_runtime::wire::CallError;

/// A server says these before it does anything.
const NOT_STARTED: [&str; 8] = [
    exception::NOT_SERVING_REGION,
    exception::REGION_MOVED,
    exception::REGION_OPENING,
    exception::REGION_TOO_BUSY,
    exception::WRONG_REGION,
    exception::SERVER_NOT_RUNNING_YET,
    exception::CALL_QUEUE_TOO_BIG,
    exception::MULTI_RESULT_TOO_LARGE,
];

/// How Apache's servers refuse a ticket or a token.
const SASL_FAILURE: &str = "javax.security.sasl.SaslException";

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    TableNotFound,
    TableExists,
    /// The table has to be enabled first.
    TableNotEnabled,
    /// The table has to be disabled first.
    TableNotDisabled,
    NamespaceNotFound,
    NamespaceExists,
    /// The history that a scan or its token needs is gone: start the scan again.
    SnapshotExpired,
    /// The credentials are missing or refused, or their user has not been granted what the request needs.
    PermissionDenied,
    /// The request is wrong, or asks for what the server does not serve: correct it.
    InvalidInput,
    /// The cluster is out of reach or not ready: try again later. A change that ends so may have been made.
    Unavailable,
    Other,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    class: Option<String>,
    never_sent: bool,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The Java class of the server's exception, if the error is one.
    pub fn exception(&self) -> Option<&str> {
        self.class.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), class: None, never_sent: false }
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::new(ErrorKind::InvalidInput, cause)
    }

    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::new(ErrorKind::Unavailable, cause)
    }

    pub(crate) fn bad_reply(cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Other, format!("the server's reply makes no sense: {cause}"))
    }

    pub(crate) fn no_table(table: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::TableNotFound, format!("table {table} does not exist"))
    }

    pub(crate) fn remote(RemoteError { class, message }: RemoteError) -> Self {
        let kind = match &*class {
            exception::TABLE_NOT_FOUND => ErrorKind::TableNotFound,
            exception::TABLE_EXISTS => ErrorKind::TableExists,
            exception::TABLE_NOT_ENABLED => ErrorKind::TableNotEnabled,
            exception::TABLE_NOT_DISABLED => ErrorKind::TableNotDisabled,
            exception::NAMESPACE_NOT_FOUND => ErrorKind::NamespaceNotFound,
            exception::NAMESPACE_EXISTS => ErrorKind::NamespaceExists,
            exception::SNAPSHOT_EXPIRED => ErrorKind::SnapshotExpired,
            exception::ACCESS_DENIED
            | exception::BAD_AUTH
            | hdfs::exception::ACCESS_CONTROL
            | hdfs::exception::INVALID_TOKEN
            | ipc::UNAUTHORIZED
            | SASL_FAILURE => ErrorKind::PermissionDenied,
            class if exception::is_final(class) => ErrorKind::InvalidInput,
            class if exception::is_transient(class) => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        };
        // Apache sends a whole stack trace, whose first line repeats the class.
        let line = message.lines().next().unwrap_or_default();
        let cause = line.strip_prefix(&*class).map_or(line, |rest| rest.trim_start_matches([':', ' ']));
        let message = format!("{}: {cause}", class.rsplit('.').next().unwrap_or_default());
        Self { kind, message, class: Some(class.into_owned()), never_sent: false }
    }

    pub(crate) fn call(error: CallError) -> Self {
        match error {
            CallError::Remote(error) => Self::remote(error),
            CallError::Io(error) if error.kind() == io::ErrorKind::InvalidInput => Self::invalid(error),
            CallError::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Self::new(ErrorKind::PermissionDenied, error)
            }
            // A gateway has waited for memory already, so it is for its client to try again.
            CallError::Io(error) if error.kind() == io::ErrorKind::OutOfMemory => Self::new(ErrorKind::Other, error),
            CallError::Io(error) if error.kind() == io::ErrorKind::InvalidData => Self::bad_reply(error),
            CallError::Io(error) => {
                Self { never_sent: error.kind() == io::ErrorKind::ConnectionRefused, ..Self::unavailable(error) }
            }
        }
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }

    pub(crate) fn into_transient(self) -> Self {
        Self { kind: ErrorKind::Unavailable, ..self }
    }

    pub(crate) fn was_never_sent(&self) -> bool {
        self.never_sent
    }

    /// Whether a write that failed so may have been made all the same.
    pub(crate) fn may_have_run(&self) -> bool {
        self.is_transient() && !self.never_sent && !self.exception().is_some_and(|class| NOT_STARTED.contains(&class))
    }

    /// How a write ends after a try that [may have run](Self::may_have_run). A refusal would say that it was not made.
    pub(crate) fn after(&self, unknown_outcome: &Self) -> Self {
        match self.is_transient() {
            true => self.clone(),
            false => Self::unavailable(format!("{self}; an earlier try may have made the change: {unknown_outcome}")),
        }
    }
}
