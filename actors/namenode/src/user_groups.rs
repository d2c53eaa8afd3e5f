//! Who is a superuser, for the calls that do not pass the NameNode actor, and its cache of groups.

use howdah_protocol::hdfs::exception::ACCESS_CONTROL;
use howdah_protocol::{CallContext, RemoteError};
use howdah_runtime::Env;

use crate::Config;

pub async fn check_superuser(
    env: &Env,
    config: &Config,
    CallContext { user, proof, .. }: &CallContext,
) -> Result<(), RemoteError> {
    if !config.permissions_enabled || **user == config.superuser || proof.as_ref().is_some_and(|it| it.is_superuser) {
        return Ok(());
    }
    let is_member = match config.groups.get(user, env.now()) {
        Some(fixed) => fixed.contains(&config.supergroup),
        None => env.groups_of(user).await?.contains(&config.supergroup),
    };
    let cause = || format!("Access denied for user {user}. Superuser privilege is required");
    is_member.then_some(()).ok_or_else(|| RemoteError::new(ACCESS_CONTROL, cause()))
}
