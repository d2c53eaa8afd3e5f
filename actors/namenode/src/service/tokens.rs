//! Calls about tokens. No reply to these is kept for a repeat, so that no password reaches the journal.

use howdah_protocol::hdfs::*;

super::operations! {
    Control {
        GetDelegationToken => get_delegation_token,
        RenewDelegationToken => renew_delegation_token,
        CancelDelegationToken => cancel_delegation_token,
        IssueCredentials => issue_credentials,
        RevokeToken => revoke_token,
        GetDataEncryptionKey => get_data_encryption_key,
    }
    Query {
        ListTokens => list_tokens,
        CheckTokens => check_tokens,
    }
}
