use std::fmt::Display;

/// Why a cluster or one of its roles did not start, or did not go on. The text names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ClusterError(String);

impl ClusterError {
    pub(super) fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }
}
