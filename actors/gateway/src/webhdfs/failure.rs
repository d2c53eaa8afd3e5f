//! Errors as Apache sends them: a Java exception in JSON, under the status of its class.

use std::fmt::Display;

use howdah_dfs_client::ErrorKind;
use howdah_protocol::hdfs::exception;
use howdah_runtime::budget::Overload;
use howdah_runtime::http::{BodyError, Response, StatusCode};
use serde_json::json;

pub(super) type Outcome<T = Response> = Result<T, Failure>;

#[derive(Debug)]
pub(super) struct Failure {
    class: String,
    message: String,
}

impl Failure {
    pub fn new(class: &str, message: impl Display) -> Self {
        Self { class: class.into(), message: message.to_string() }
    }

    /// Java's client looks for these words.
    pub fn parameter(name: &str, cause: impl Display) -> Self {
        Self::new(exception::JAVA_ILLEGAL_ARGUMENT, format!("Invalid value for webhdfs parameter \"{name}\": {cause}"))
    }

    /// PyPI's `hdfs` looks for these words.
    pub fn not_found(path: &str) -> Self {
        Self::new(exception::FILE_NOT_FOUND, format!("File does not exist: {path}"))
    }

    pub fn unsupported(what: &str) -> Self {
        Self::new(exception::UNSUPPORTED_OPERATION, format!("{what} is not served"))
    }

    fn status(&self) -> StatusCode {
        match self.class.as_str() {
            exception::FILE_NOT_FOUND => StatusCode::NOT_FOUND,
            exception::ILLEGAL_ARGUMENT
            | exception::JAVA_ILLEGAL_ARGUMENT
            | exception::INVALID_PATH
            | exception::UNSUPPORTED_OPERATION => StatusCode::BAD_REQUEST,
            class if class.starts_with("java.lang.") => StatusCode::INTERNAL_SERVER_ERROR,
            // Every other IOException.
            _ => StatusCode::FORBIDDEN,
        }
    }

    pub fn into_response(self) -> Response {
        let name = self.class.rsplit(['.', '$']).next();
        let exception = json!({"exception": name, "javaClassName": self.class, "message": self.message});
        super::json::reply_with(self.status(), "RemoteException", exception)
    }
}

impl From<howdah_dfs_client::Error> for Failure {
    fn from(error: howdah_dfs_client::Error) -> Self {
        let class = error.exception().unwrap_or(match error.kind() {
            ErrorKind::NotFound => exception::FILE_NOT_FOUND,
            ErrorKind::InvalidInput => exception::ILLEGAL_ARGUMENT,
            _ => exception::IO,
        });
        Self::new(class, &error)
    }
}

impl From<Overload> for Failure {
    fn from(overload: Overload) -> Self {
        Self::new(exception::RETRIABLE, overload)
    }
}

impl From<BodyError> for Failure {
    fn from(error: BodyError) -> Self {
        Self::new(exception::IO, error)
    }
}
