//! The one coprocessor that is served: AuthenticationService, from which a job gets a token for its tasks.

use howdah_protocol::hbase::exception::UNKNOWN_PROTOCOL;
use howdah_protocol::hbase::get_authentication_token_response::Token;
use howdah_protocol::hbase::{
    CoprocessorCall, CoprocessorRequest, CoprocessorResponse, GetAuthenticationTokenResponse, NamedBytes,
};
use howdah_protocol::hdfs::Claims;
use howdah_protocol::{Call, RemoteError};
use prost::Message;

use super::{Server, Target};

/// Some clients leave out the package.
const SERVICES: [&str; 2] = ["AuthenticationService", "hbase.pb.AuthenticationService"];
const METHOD: &str = "GetAuthenticationToken";
const REPLY_CLASS: &str =
    "org.apache.hadoop.hbase.protobuf.generated.AuthenticationProtos$GetAuthenticationTokenResponse";
/// As on Apache. It cannot be renewed.
const LIFETIME_MILLIS: u64 = 7 * 24 * 3600 * 1000;

impl Server {
    pub async fn run_coprocessor(self, call: Call<CoprocessorRequest>) -> Result<CoprocessorResponse, RemoteError> {
        let (Call { request: CoprocessorRequest { region, call }, context }, env) =
            (call, &self.incarnation.shared.env);
        let is_served = SERVICES.contains(&&*call.service) && call.method == METHOD;
        let (Some(guard), Some(proof), true, Ok(Target::Meta)) =
            (env.guard(), &context.proof, is_served, self.target(&region))
        else {
            return Err(no_coprocessor(&call));
        };
        self.check_token_request(&context)?;
        // With the id of the caller's own credentials, it ends when those are revoked.
        let (id, user, issued) = (proof.token_id, context.user.to_string(), env.wall_millis());
        let claims = Claims { id, user, issued, max_date: issued + LIFETIME_MILLIS, ..Claims::default() };
        let (made, service) = (guard.secret().hbase_token(&claims), self.catalog.directory.cluster_id.clone().into());
        let token = Token { identifier: Some(made.identifier), password: Some(made.password), service: Some(service) };
        let reply = GetAuthenticationTokenResponse { token: Some(token) }.encode_to_vec();
        Ok(CoprocessorResponse { region, value: NamedBytes { name: REPLY_CLASS.into(), value: Some(reply.into()) } })
    }
}

pub fn no_coprocessor(call: &CoprocessorCall) -> RemoteError {
    RemoteError::new(UNKNOWN_PROTOCOL, format!("the coprocessor {:?} is not served: Howdah runs none", call.service))
}
