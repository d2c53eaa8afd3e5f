//! Errors, and the exception that each becomes in the reply to a given method.

use howdah_protocol::hbase::exception;
use howdah_runtime::budget::Overload;
use howdah_table_client::{Error, ErrorKind};

use super::decoding::Fault;
use super::encoding::{EXCEPTION, Envelope, REPLY, Value};
use crate::tables::ReadError;

/// The fields of a method's result that hold its exceptions.
const IO_ERROR: i16 = 1;
const ILLEGAL_ARGUMENT: i16 = 2;
const ALREADY_EXISTS: i16 = 3;

/// The kinds of Thrift's own exception.
const UNKNOWN_METHOD: i32 = 1;
const INTERNAL_ERROR: i32 = 6;
const PROTOCOL_ERROR: i32 = 7;

/// A client takes an exception that its method does not declare for an empty result.
const DECLARE_ILLEGAL_ARGUMENT: [&str; 12] = [
    "createTable",
    "mutateRow",
    "mutateRowTs",
    "mutateRows",
    "mutateRowsTs",
    "atomicIncrement",
    "checkAndPut",
    "scannerGet",
    "scannerGetList",
    "scannerClose",
    "getScannerRows",
    "closeScanner",
];

const DECLARE_NOTHING: [&str; 2] = ["getClusterId", "getThriftServerType"];

pub enum Failure {
    Table(Error),
    Argument(String),
    /// The gateway has no room now.
    Busy(String),
    /// The connection has not shown whose it is.
    Denied(String),
    /// The only exception that most methods of Thrift 2 declare, and whether to try again.
    Io(String, bool),
    Protocol(String),
    UnknownMethod,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Table(error)
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Argument(cause)
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Table(error) => Self::Table(error),
            ReadError::TooLarge(cause) => Self::Argument(cause),
            ReadError::Overload(overload) => overload.into(),
        }
    }
}

impl From<Overload> for Failure {
    fn from(overload: Overload) -> Self {
        match overload {
            Overload::TooLarge { .. } => Self::Argument(overload.to_string()),
            Overload::Busy | Overload::Stalled => Self::Busy(overload.to_string()),
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Protocol(fault.to_string())
    }
}

impl Failure {
    pub fn into_io_error(self) -> Self {
        match self {
            Self::Table(error) => Self::Io(with_class(&error), error.kind() == ErrorKind::Unavailable),
            Self::Argument(cause) => Self::Io(cause, false),
            other => other,
        }
    }

    pub fn encode(self, call: Envelope) -> Vec<u8> {
        let method = call.method.as_str();
        let declared = |id, fields: Vec<Value>| (REPLY, Value::Struct(vec![(id, Value::record(fields))]));
        let io_error =
            |cause: String, can_retry| declared(IO_ERROR, vec![Value::binary(cause), Value::Bool(can_retry)]);
        let argument = |cause: String| match DECLARE_ILLEGAL_ARGUMENT.contains(&method) {
            true => declared(ILLEGAL_ARGUMENT, vec![Value::binary(cause)]),
            false => io_error(cause, false),
        };
        let general = |kind, cause: String| (EXCEPTION, Value::record([Value::binary(cause), Value::i32(kind)]));
        let (kind, body) = match self {
            Self::Table(error) if method == "getClusterId" => general(INTERNAL_ERROR, error.to_string()),
            Self::Table(error) if method == "createTable" && error.kind() == ErrorKind::TableExists => {
                declared(ALREADY_EXISTS, vec![Value::binary("table name already in use")])
            }
            Self::Table(error) if error.kind() == ErrorKind::InvalidInput && error.exception().is_none() => {
                argument(error.to_string())
            }
            Self::Table(error) => io_error(with_class(&error), error.kind() == ErrorKind::Unavailable),
            Self::Argument(cause) => argument(cause),
            Self::Busy(cause) => io_error(cause, true),
            Self::Io(cause, can_retry) => io_error(cause, can_retry),
            Self::Denied(cause) if DECLARE_NOTHING.contains(&method) => general(INTERNAL_ERROR, cause),
            Self::Denied(cause) => io_error(format!("{}: {cause}", exception::ACCESS_DENIED), false),
            Self::Protocol(cause) => general(PROTOCOL_ERROR, cause),
            Self::UnknownMethod => general(
                UNKNOWN_METHOD,
                format!("Invalid method name: '{method}'; this port serves HBase's Thrift 1 and 2"),
            ),
        };
        Envelope { kind, ..call }.encode(&body)
    }
}

/// Programs tell one `IOError` from another by the Java class that its message starts with.
fn with_class(error: &Error) -> String {
    match (error.exception().and_then(|class| class.rsplit_once('.')), error.kind()) {
        // The message of a server's error has the rest of the name.
        (Some((package, _)), _) => format!("{package}.{error}"),
        (None, ErrorKind::TableNotFound) => format!("{}: {error}", exception::TABLE_NOT_FOUND),
        (None, ErrorKind::TableNotEnabled) => format!("{}: {error}", exception::TABLE_NOT_ENABLED),
        (None, ErrorKind::TableExists) => format!("{}: {error}", exception::TABLE_EXISTS),
        (None, ErrorKind::PermissionDenied) => format!("{}: {error}", exception::ACCESS_DENIED),
        (None, _) => error.to_string(),
    }
}
