//! What a client is told when its scanner is lost.
//!
//! After Apache's usual errors Java's clients open another scanner, without a word to the application. One that brings
//! its read point gets the same snapshot. Any other would go on in a new one, so it gets an error that ends its scan.

use howdah_protocol::hbase::exception::{
    DO_NOT_RETRY, LEASE, NOT_SERVING_REGION, SCANNER_RESET, SERVER_STOPPED, UNKNOWN_SCANNER,
};
use howdah_protocol::{ClientVersion, RemoteError};

const REOPENED_AFTER: [&str; 4] = [UNKNOWN_SCANNER, SCANNER_RESET, NOT_SERVING_REGION, SERVER_STOPPED];

/// From here until HBase 3 the sync client brings its read point. The async one never does.
const BRINGS_READ_POINT: ClientVersion = ClientVersion(1, 4, 0);
/// From here on the sync client reopens after `LeaseException` too, and the async one fails. Nothing in their calls
/// tells the two apart, so that class has to.
const REOPENS_AFTER_LEASE: ClientVersion = ClientVersion(2, 2, 0);
const ONLY_ASYNC: ClientVersion = ClientVersion(3, 0, 0);

/// Turns an error after which `client` might mix two snapshots into one after which it cannot.
pub fn without_mixing(error: RemoteError, client: Option<ClientVersion>) -> RemoteError {
    let class = match client {
        _ if !REOPENED_AFTER.contains(&&*error.class) => return error,
        Some(version) if (BRINGS_READ_POINT..REOPENS_AFTER_LEASE).contains(&version) => return error,
        Some(version) if (REOPENS_AFTER_LEASE..ONLY_ASYNC).contains(&version) => LEASE,
        _ => DO_NOT_RETRY,
    };
    RemoteError::new(class, format!("the scan has lost its snapshot, and must be started again: {}", error.message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clients_that_may_bring_their_read_point_are_left_to_reopen() {
        let class = |class, client| without_mixing(RemoteError::new(class, ""), ClientVersion::parse(client)).class;
        let clients = ["", "1.2.6", "1.4.13", "2.1.10", "2.2.0", "2.6.4", "3.0.0-beta-1"];
        let [lost, unknown] = [DO_NOT_RETRY, UNKNOWN_SCANNER];
        assert_eq!(clients.map(|it| class(unknown, it)), [lost, lost, unknown, unknown, LEASE, LEASE, lost]);
        assert_eq!(class("java.io.IOException", "3.0.0"), "java.io.IOException");
    }
}
