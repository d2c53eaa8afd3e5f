//! WebHDFS, served as a client of the file system that acts as each request's user.
//!
//! Apache's NameNode redirects the operations that carry data to a DataNode, and clients depend on that step. Here the
//! redirect leads back to this port, at the address by which the client came.

mod changes;
mod data;
mod failure;
mod json;
mod lookups;
mod query;
mod snapshots;
mod streams;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::Arc;

use howdah_dfs_client::DfsClient;
use howdah_runtime::http::{Request, Response, Router, Rule, StatusCode};
use howdah_runtime::{Env, SettingError, Settings};

use crate::callers::Clients;
use crate::monitoring::parameter;
use failure::{Failure, Outcome};
use query::Query;

const PREFIX: &str = "/webhdfs/v1";

/// Apache's operations on what the file system does not have.
const NOT_SERVED: &str = "CREATESYMLINK DISABLEECPOLICY ENABLEECPOLICY GETALLSTORAGEPOLICY GETECCODECS GETECPOLICIES \
    GETECPOLICY GETLINKTARGET GETSNAPSHOTDIFFLISTING GETSTORAGEPOLICY GETTRASHROOTS SATISFYSTORAGEPOLICY SETECPOLICY \
    SETQUOTABYSTORAGETYPE SETSTORAGEPOLICY UNSETECPOLICY UNSETSTORAGEPOLICY";

#[derive(Clone, Debug)]
pub struct Config {
    /// `host:port`.
    pub namenode: String,
    /// What new files get unless a request says otherwise. Without authentication, its user is that of requests that
    /// name none.
    pub client: howdah_dfs_client::Config,
}

impl Config {
    pub fn from_settings(settings: &Settings, namenode: impl ToString) -> Result<Self, SettingError> {
        let client = howdah_dfs_client::Config::from_settings(settings, Self::anonymous_user(settings))?;
        Ok(Self { namenode: namenode.to_string(), client })
    }

    pub fn anonymous_user(settings: &Settings) -> &str {
        settings.text("hadoop.http.staticuser.user").unwrap_or("dr.who")
    }
}

/// Adds WebHDFS to a port, and the pages that Hadoop's tools ask for. The NameNode is first dialled when a request comes.
pub fn mount(router: Router, env: &Env, config: Config) -> Router {
    let service = Arc::new(Service { env: env.clone(), config, clients: Clients::new(env) });
    let checker = service.clone();
    let router = router.mount("/fsck", Rule::User, move |request| {
        let named = parameter(&request, "ugi").map(|ugi| ugi.split(',').next().unwrap_or_default().to_owned());
        crate::fsck::answer(checker.client_of(&request, named.as_deref()), request)
    });
    let no_image = "Howdah does not serve -fetchImage: howdah migrate export writes an image, and howdah backup a copy";
    let router = router.mount("/imagetransfer", Rule::User, move |_| async move {
        Response::text(StatusCode::NOT_IMPLEMENTED, no_image).reason(no_image)
    });
    router.mount(PREFIX, Rule::User, move |request| {
        let service = service.clone();
        async move { serve(&service, request).await.unwrap_or_else(Failure::into_response) }
    })
}

struct Service {
    env: Env,
    config: Config,
    clients: Clients<DfsClient>,
}

impl Service {
    fn client_for(&self, request: &Request, query: &Query) -> Outcome<DfsClient> {
        Ok(self.client_of(request, if request.caller.is_none() { query.user()? } else { None }))
    }

    /// Whom a request says it is from counts only without authentication.
    fn client_of(&self, request: &Request, named: Option<&str>) -> DfsClient {
        let (user, proof) = match &request.caller {
            Some(caller) => (&*caller.user, Some(&*caller.proof)),
            None => (named.unwrap_or(&self.config.client.user), None),
        };
        self.clients.of(user, proof, |env| {
            let config = howdah_dfs_client::Config { user: user.into(), ..self.config.client.clone() };
            DfsClient::start(env, &self.config.namenode, config)
        })
    }
}

/// One request, understood as far as all operations have it in common.
struct Call<'a> {
    env: &'a Env,
    client: DfsClient,
    namenode: &'a str,
    path: String,
    query: Query,
    request: Request,
}

async fn serve(service: &Service, request: Request) -> Outcome {
    let (path, query) = (query::decode_path(request.path())?, Query::parse(request.query())?);
    let (method, op) = (request.method.clone(), query.required("op")?.to_ascii_uppercase());
    let is_secured = request.caller.is_some();
    let call = Call {
        env: &service.env,
        client: service.client_for(&request, &query)?,
        namenode: service.config.namenode.split(',').next().unwrap_or_default(),
        path,
        query,
        request,
    };
    match (method.as_str(), op.as_str()) {
        ("GET", "OPEN") => call.open().await,
        ("GET", "GETFILECHECKSUM") => call.checksum().await,
        ("PUT", "CREATE") => call.create().await,
        ("POST", "APPEND") => call.append().await,

        ("GET", "GETFILESTATUS") => call.status().await,
        ("GET", "GETFILELINKSTATUS") => call.link_status().await,
        ("GET", "LISTSTATUS") => call.list().await,
        ("GET", "LISTSTATUS_BATCH") => call.list_batch().await,
        ("GET", "GETCONTENTSUMMARY") => call.content_summary().await,
        ("GET", "GETQUOTAUSAGE") => call.quota_usage().await,
        ("GET", "GETFILEBLOCKLOCATIONS") => call.block_locations().await,
        ("GET", "GET_BLOCK_LOCATIONS") => call.located_blocks().await,
        ("GET", "GETACLSTATUS") => call.acl_status().await,
        ("GET", "CHECKACCESS") => call.check_access().await,
        ("GET", "GETXATTRS") => call.xattrs().await,
        ("GET", "LISTXATTRS") => call.xattr_names().await,
        ("GET", "GETSERVERDEFAULTS") => call.server_defaults().await,
        ("GET", "GETSTATUS") => call.space().await,
        ("GET", "GETHOMEDIRECTORY") => Ok(json::reply("Path", call.home())),
        ("GET", "GETTRASHROOT") => call.trash_root().await,

        ("GET", "GETDELEGATIONTOKEN") => call.get_token().await,
        ("PUT", "RENEWDELEGATIONTOKEN") if is_secured => call.renew_token().await,
        ("PUT", "CANCELDELEGATIONTOKEN") if is_secured => call.cancel_token().await,

        ("PUT", "MKDIRS") => call.mkdirs().await,
        ("PUT", "RENAME") => call.rename().await,
        ("DELETE", "DELETE") => call.delete().await,
        ("POST", "CONCAT") => call.concat().await,
        ("POST", "TRUNCATE") => call.truncate().await,
        ("PUT", "SETREPLICATION") => call.set_replication().await,
        ("PUT", "SETOWNER") => call.set_owner().await,
        ("PUT", "SETPERMISSION") => call.set_permission().await,
        ("PUT", "SETTIMES") => call.set_times().await,
        ("PUT", "SETQUOTA") => call.set_quota().await,
        ("PUT", "SETACL") => call.set_acl().await,
        ("PUT", "MODIFYACLENTRIES") => call.modify_acl().await,
        ("PUT", "REMOVEACLENTRIES") => call.remove_acl_entries().await,
        ("PUT", "REMOVEDEFAULTACL") => call.remove_default_acl().await,
        ("PUT", "REMOVEACL") => call.remove_acl().await,
        ("PUT", "SETXATTR") => call.set_xattr().await,
        ("PUT", "REMOVEXATTR") => call.remove_xattr().await,

        ("PUT", "ALLOWSNAPSHOT") => call.allow_snapshots().await,
        ("PUT", "DISALLOWSNAPSHOT") => call.disallow_snapshots().await,
        ("PUT", "CREATESNAPSHOT") => call.create_snapshot().await,
        ("PUT", "RENAMESNAPSHOT") => call.rename_snapshot().await,
        ("DELETE", "DELETESNAPSHOT") => call.delete_snapshot().await,
        ("GET", "GETSNAPSHOTDIFF") => call.snapshot_diff().await,
        ("GET", "GETSNAPSHOTLIST") => call.snapshots().await,
        ("GET", "GETSNAPSHOTTABLEDIRECTORYLIST") => call.snapshottable_directories().await,

        (_, "RENEWDELEGATIONTOKEN" | "CANCELDELEGATIONTOKEN") if !is_secured => Err(Failure::unsupported(&op)),
        _ if NOT_SERVED.split(' ').any(|name| name == op) => Err(Failure::unsupported(&op)),
        _ => Err(Failure::parameter("op", format!("{op} is no operation of the method {method}"))),
    }
}

impl Call<'_> {
    fn home(&self) -> String {
        format!("/user/{}", self.client.file_system().user())
    }
}

/// The answer of an operation that has nothing to tell.
fn done<T>(_: T) -> Response {
    Response::new(StatusCode::OK)
}
