//! AuthenticationService, from which a job gets a token for its tasks.

use howdah_protocol::hbase::GetAuthenticationTokenResponse;
use howdah_protocol::hbase::exception::refusal;
use howdah_protocol::hbase::get_authentication_token_response::Token;
use howdah_protocol::hdfs::Claims;
use howdah_protocol::{CallContext, RemoteError};

use crate::service::Server;

/// As on Apache. It cannot be renewed.
const LIFETIME_MILLIS: u64 = 7 * 24 * 3600 * 1000;

impl Server {
    pub(super) fn issue_token(&self, context: &CallContext) -> Result<GetAuthenticationTokenResponse, RemoteError> {
        let env = &self.incarnation.shared.env;
        let (guard, proof) = env.guard().zip(context.proof.as_ref()).ok_or_else(|| refusal("there are no tokens"))?;
        self.check_token_request(context)?;
        // With the id of the caller's own credentials, it ends when those are revoked.
        let (id, user, issued) = (proof.token_id, context.user.to_string(), env.wall_millis());
        let claims = Claims { id, user, issued, max_date: issued + LIFETIME_MILLIS, ..Claims::default() };
        let (made, service) = (guard.secret().hbase_token(&claims), self.catalog.directory.cluster_id.clone().into());
        let token = Token { identifier: Some(made.identifier), password: Some(made.password), service: Some(service) };
        Ok(GetAuthenticationTokenResponse { token: Some(token) })
    }
}
