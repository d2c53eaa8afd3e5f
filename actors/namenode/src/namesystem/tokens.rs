//! Issuing, renewing and revoking tokens, and the tokens and keys that lead to blocks.

use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::exception::{ACCESS_CONTROL, ILLEGAL_ARGUMENT, INVALID_TOKEN};
use howdah_protocol::hdfs::*;
use howdah_protocol::{Proof, RemoteError, Scope};
use howdah_runtime::security::{Denied, Guard, MAX_USER_BYTES, Secret, is_user_name};
use howdah_security::BlockAccess;

use super::{Caller, Namesystem, Result};
use crate::datanodes::NodeIndex;
use crate::namespace::edit::Edit;

/// Every job may ask for one, and each counts for its whole lifetime.
const MAX_TOKENS_A_USER: usize = 1_000_000;
const MAX_LIFETIME_MILLIS: u64 = 100 * 365 * 24 * 3600 * 1000;
/// More than are issued meanwhile, so that the expired ones never pile up.
const REMOVALS_AN_ISSUE: usize = 16;
const TOKENS_A_PAGE: usize = 1000;
/// As their renewer, it marks the credentials that `howdah up` keeps.
const OWN_CREDENTIALS: &str = "howdah up";

fn denied(cause: impl Into<String>) -> RemoteError {
    RemoteError::new(ACCESS_CONTROL, cause)
}

impl Caller<'_> {
    fn token_id(&self) -> u32 {
        self.context.proof.as_ref().map_or(0, |proof| proof.token_id)
    }

    /// With a delegation token, its holder could otherwise outlast it.
    fn lasting_proof(&self) -> Result<&Proof> {
        let proof = self.context.proof.as_deref().filter(|it| matches!(it.scope(), Scope::Everything | Scope::Server));
        proof.ok_or_else(|| denied("a delegation token cannot obtain or renew one: that takes credentials or a ticket"))
    }
}

impl Namesystem {
    fn guard(&self) -> Result<&Guard> {
        let lack =
            || RemoteError::io("this cluster has no authentication, and so no tokens: start it with --auth token");
        self.config.guard.as_ref().ok_or_else(lack)
    }

    /// Without authentication there is none, and that is no error.
    pub fn get_delegation_token(
        &mut self,
        caller: &Caller<'_>,
        request: &GetDelegationToken,
    ) -> Result<GetDelegationTokenReply> {
        let Some(guard) = self.config.guard.clone() else { return Ok(GetDelegationTokenReply { token: None }) };
        let (proof, now) = (caller.lasting_proof()?, caller.wall_millis);
        if request.renewer.len() > MAX_USER_BYTES {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, format!("a renewer has at most {MAX_USER_BYTES} bytes")));
        }
        let end_of_parent = self.namespace.tokens.valid(proof.token_id, now).map_or(u64::MAX, |it| it.claims.max_date);
        let claims = Claims {
            user: caller.context.user.to_string(),
            scope: Scope::Files.into(),
            max_date: end_of_parent.min(now + self.config.token_lifetime.as_millis() as u64),
            renewer: guard.user_of(&request.renewer),
            real_user: proof.real_user().into(),
            ..Claims::default()
        };
        let expiry = self.expiry_of(&claims, now);
        let claims = self.issue(TokenRecord { claims, expiry, parent: proof.token_id }, now)?;
        Ok(GetDelegationTokenReply { token: Some(guard.secret().token(&claims)) })
    }

    pub fn renew_delegation_token(
        &mut self,
        caller: &Caller<'_>,
        request: &RenewDelegationToken,
    ) -> Result<RenewDelegationTokenReply> {
        let (record, user) =
            (caller.lasting_proof().and(self.record_of(caller, &request.token))?, &caller.context.user);
        if record.claims.renewer != **user || record.claims.scope() != Scope::Files {
            return Err(denied(format!("{user} is not the renewer of the token {}", record.claims.id)));
        }
        let expiry = self.expiry_of(&record.claims, caller.wall_millis);
        self.commit(Edit::Token(TokenRecord { expiry, ..record }.into()));
        Ok(RenewDelegationTokenReply { expiry })
    }

    pub fn cancel_delegation_token(&mut self, caller: &Caller<'_>, request: &CancelDelegationToken) -> Result<Empty> {
        let (record, user) = (self.record_of(caller, &request.token)?, &caller.context.user);
        let Claims { id, user: owner, renewer, .. } = &record.claims;
        if **owner != **user && **renewer != **user {
            return Err(denied(format!("{user} is neither the owner nor the renewer of the token {id}")));
        }
        self.commit(Edit::Token(TokenRecord { expiry: 0, ..record }.into()));
        Ok(Empty {})
    }

    pub fn issue_credentials(&mut self, caller: &Caller<'_>, request: &IssueCredentials) -> Result<Credentials> {
        let (guard, now, IssueCredentials { user, lifetime_millis, .. }) =
            (self.guard()?.clone(), caller.wall_millis, request);
        caller.lasting_proof()?;
        if !is_user_name(user) {
            let cause = format!("a user's name has 1 to {MAX_USER_BYTES} bytes, and no slash, @ or control character");
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, cause));
        } else if !(1..=MAX_LIFETIME_MILLIS).contains(lifetime_millis) {
            return Err(RemoteError::new(ILLEGAL_ARGUMENT, "credentials last for up to 100 years"));
        }
        let (renewer, expiry) = (if request.are_own() { OWN_CREDENTIALS } else { "" }, now + lifetime_millis);
        let is_reusable = |it: &&Claims| {
            let is_same = it.scope() == Scope::Everything && it.renewer == OWN_CREDENTIALS && it.user == *user;
            is_same && it.max_date > expiry - lifetime_millis / 2
        };
        let former = request.are_own().then(|| {
            self.namespace.tokens.after(0).filter(|it| now < it.expiry).map(|it| &it.claims).find(is_reusable).cloned()
        });
        let claims = match former.flatten() {
            Some(claims) => claims,
            None => {
                let (user, scope, renewer) = (user.clone(), Scope::Everything.into(), renewer.into());
                let claims = Claims { user, scope, max_date: expiry, renewer, ..Claims::default() };
                let claims = self.issue(TokenRecord { claims, expiry, parent: 0 }, now)?;
                log::info!("{:?} has the credentials {} issued for {:?}", caller.context.user, claims.id, claims.user);
                claims
            }
        };
        guard.secret().credentials(&claims).map_err(|Denied(cause)| RemoteError::io(cause))
    }

    /// An empty page is the last.
    pub fn list_tokens(&self, caller: &Caller<'_>, request: &ListTokens) -> Result<TokenList> {
        let tokens = self.guard().map(|_| &self.namespace.tokens)?;
        let valid = tokens.after(request.after).filter_map(|it| tokens.valid(it.claims.id, caller.wall_millis));
        Ok(TokenList { tokens: valid.take(TOKENS_A_PAGE).cloned().collect() })
    }

    pub fn revoke_token(&mut self, caller: &Caller<'_>, &RevokeToken { id }: &RevokeToken) -> Result<Empty> {
        let record = self.guard().map(|_| self.namespace.tokens.get(id).cloned())?;
        let record = record.ok_or_else(|| RemoteError::new(ILLEGAL_ARGUMENT, format!("no token has the id {id}")))?;
        log::info!("{:?} revokes the token {id}", caller.context.user);
        self.commit(Edit::Token(TokenRecord { expiry: 0, ..record }.into()));
        Ok(Empty {})
    }

    pub fn check_tokens(&self, caller: &Caller<'_>, request: &CheckTokens) -> Result<CheckTokensReply> {
        let is_void = |id: &u32| self.namespace.tokens.valid(*id, caller.wall_millis).is_none();
        Ok(CheckTokensReply { void: request.ids.iter().copied().filter(is_void).collect() })
    }

    /// Ids are random, so that a token of another file system with the same secret names none here.
    fn issue(&mut self, mut record: TokenRecord, now: u64) -> Result<Claims> {
        let expired = Vec::from_iter(self.namespace.tokens.past_use(now).take(REMOVALS_AN_ISSUE));
        expired.into_iter().for_each(|id| self.commit(Edit::RemoveToken(id)));
        let (tokens, claims) = (&self.namespace.tokens, &mut record.claims);
        if tokens.count_of(&claims.user) >= MAX_TOKENS_A_USER {
            return Err(RemoteError::io(format!("{} has the limit of {MAX_TOKENS_A_USER} tokens", claims.user)));
        }
        while claims.id == 0 || tokens.get(claims.id).is_some() {
            (claims.id, claims.issued) = (self.random.u32(..1 << 31), now);
        }
        let claims = claims.clone();
        self.commit(Edit::Token(record.into()));
        Ok(claims)
    }

    fn expiry_of(&self, claims: &Claims, now: u64) -> u64 {
        claims.max_date.min(now + self.config.token_renewal.as_millis() as u64)
    }

    fn record_of(&self, caller: &Caller<'_>, token: &Token) -> Result<TokenRecord> {
        let invalid = |Denied(cause)| RemoteError::new(INVALID_TOKEN, cause);
        let claims = self.guard()?.secret().verify(token).map_err(invalid)?;
        let record = self.namespace.tokens.valid(claims.id, caller.wall_millis).filter(|it| it.claims == claims);
        record.cloned().ok_or_else(|| invalid("the token has expired, or has been revoked".into()))
    }

    pub fn get_data_encryption_key(
        &mut self,
        caller: &Caller<'_>,
        _: &GetDataEncryptionKey,
    ) -> Result<GetDataEncryptionKeyReply> {
        let (pool, guard) =
            (&self.namespace.identity().pool, self.config.guard.as_ref().filter(|it| it.encrypts_transfers()));
        let key = |it: &Guard| {
            it.secret().encryption_key(pool, caller.token_id(), self.random.u64(..).to_be_bytes(), caller.wall_millis)
        };
        Ok(GetDataEncryptionKeyReply { key: guard.map(key) })
    }

    /// With a token for it. The caller's right to that has been checked.
    pub(super) fn allowing(&self, caller: &Caller<'_>, mode: Mode, located: LocatedBlock) -> LocatedBlock {
        let Some(guard) = &self.config.guard else { return located };
        let access = BlockAccess { user: &caller.context.user, obtained_with: caller.token_id(), mode };
        // A caller may have named the pool, and a DataNode may serve other file systems with the same secret.
        let block = PoolBlock { pool: self.namespace.identity().pool.clone(), ..located.block };
        LocatedBlock { token: guard.secret().block_token(&block, access, caller.wall_millis), ..located }
    }

    /// For one of Apache's DataNodes that lacks the current ones. Howdah's own derive them from the secret.
    pub(super) fn block_keys_due(&mut self, caller: &Caller<'_>, node: NodeIndex) -> Option<BlockKeys> {
        let guard =
            self.config.guard.as_ref().filter(|_| caller.context.proof.as_ref().is_some_and(|it| it.is_datanode))?;
        let current = Some(Secret::block_key_id(caller.wall_millis));
        let known = std::mem::replace(&mut self.datanodes.at_mut(node).block_key_id, current);
        (known != current).then(|| guard.secret().block_keys(caller.wall_millis))
    }
}
