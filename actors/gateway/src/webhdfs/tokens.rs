//! Delegation tokens: those that clients ask for, and those that take a Kerberos user through a redirect.

use howdah_protocol::Scope;
use howdah_protocol::hdfs::{self, Claims, Token, exception};
use howdah_runtime::http::header;
use howdah_security::token::{self, SWEBHDFS_KIND, WEBHDFS_KIND};
use serde_json::json;

use super::{Call, Failure, Outcome, done, json};

/// The parameter by which a request shows a token.
pub(super) const DELEGATION: &str = "delegation";
/// A transfer ends with its token. It is as long as the cookie lasts that the same ticket has got.
const REDIRECT_TOKEN_MILLIS: u64 = 10 * 3600 * 1000;

impl Call<'_> {
    /// Without authentication there is none, which tells Java's client to go on without.
    pub async fn get_token(self) -> Outcome {
        let Some(caller) = &self.request.caller else { return Ok(json::reply("Token", ())) };
        // Another site may link to any GET, and this is the one that changes something.
        if self.request.header("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site)) {
            return Err(Failure::new(exception::ACCESS_CONTROL, "a link from another site cannot obtain a token"));
        }
        let renewer = self.query.text("renewer").unwrap_or(&caller.user).into();
        let text = self.client.call(hdfs::GetDelegationToken { renewer }).await?.token.map(|token| {
            let kind = self.query.text("kind").unwrap_or(self.token_kind()).into();
            let service = self.query.text("service").unwrap_or(self.namenode).into();
            json!({"urlString": token::to_text(&Token { kind, service, ..token })})
        });
        Ok(json::reply("Token", text).header(header::CACHE_CONTROL, "no-store"))
    }

    pub async fn renew_token(self) -> Outcome {
        let renewed = self.client.call(hdfs::RenewDelegationToken { token: self.named_token()? }).await?;
        Ok(json::reply("long", renewed.expiry))
    }

    pub async fn cancel_token(self) -> Outcome {
        Ok(done(self.client.call(hdfs::CancelDelegationToken { token: self.named_token()? }).await?))
    }

    /// Clients show a ticket, or its cookie, with the first request alone. Other credentials come again by themselves,
    /// since the redirect leads to the same origin.
    ///
    /// The NameNodes keep no record of this token, or each read would be an edit, and count towards a user's limit.
    pub(super) fn token_for_redirect(&self) -> Option<String> {
        let caller = self.request.caller.as_ref()?;
        let has_ticket = caller.proof.token_id == 0 && caller.proof.scope() == Scope::Everything;
        if !has_ticket || self.query.text(DELEGATION).is_some() {
            return None;
        }
        let issued = self.env.wall_millis();
        let token = self.env.guard()?.secret().token(&Claims {
            user: caller.user.to_string(),
            real_user: caller.proof.real_user().into(),
            scope: Scope::Files.into(),
            issued,
            max_date: issued + REDIRECT_TOKEN_MILLIS,
            ..Claims::default()
        });
        Some(token::to_text(&Token { kind: self.token_kind().into(), ..token }))
    }

    fn token_kind(&self) -> &'static str {
        if self.request.is_tls { SWEBHDFS_KIND } else { WEBHDFS_KIND }
    }

    /// The refusal does not repeat the text.
    fn named_token(&self) -> Outcome<Token> {
        token::from_text(self.query.required("token")?).map_err(|cause| Failure::parameter("token", cause))
    }
}
