//! WebHDFS, served as a client of the file system that acts as each request's user.
//!
//! Apache's NameNode redirects the operations that carry data to a DataNode, and clients depend on that step. Here the
//! redirect leads back to this port, at the address by which the client came.

mod changes;
mod clients;
mod data;
mod failure;
mod json;
mod lookups;
mod query;
mod streams;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use howdah_dfs_client::DfsClient;
use howdah_runtime::http::{Request, Response, Router, StatusCode};
use howdah_runtime::{Env, SettingError, Settings};

use clients::Clients;
use failure::{Failure, Outcome};
use query::Query;

const PREFIX: &str = "/webhdfs/v1";

/// Apache's operations on what the file system does not have.
const NOT_SERVED: &str = "ALLOWSNAPSHOT CANCELDELEGATIONTOKEN CREATESNAPSHOT CREATESYMLINK DELETESNAPSHOT \
    DISABLEECPOLICY DISALLOWSNAPSHOT ENABLEECPOLICY GETALLSTORAGEPOLICY GETECCODECS GETECPOLICIES GETECPOLICY \
    GETLINKTARGET GETSNAPSHOTDIFF GETSNAPSHOTDIFFLISTING GETSNAPSHOTLIST GETSNAPSHOTTABLEDIRECTORYLIST \
    GETSTORAGEPOLICY GETTRASHROOTS RENAMESNAPSHOT RENEWDELEGATIONTOKEN SATISFYSTORAGEPOLICY SETECPOLICY \
    SETQUOTABYSTORAGETYPE SETSTORAGEPOLICY UNSETECPOLICY UNSETSTORAGEPOLICY";

#[derive(Clone, Debug)]
pub struct Config {
    /// `host:port`.
    pub namenode: String,
    /// What new files get unless a request says otherwise. Its user is that of requests that name none.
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

/// Adds WebHDFS to a port. The NameNode is first dialled when a request comes.
pub fn mount(router: Router, env: &Env, config: Config) -> Router {
    let clients = Arc::new(Clients::new(env.clone(), config));
    router.mount(PREFIX, move |request| {
        let clients = clients.clone();
        async move { serve(&clients, request).await.unwrap_or_else(Failure::into_response) }
    })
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

async fn serve(clients: &Clients, request: Request) -> Outcome {
    let (path, query) = (query::decode_path(request.path())?, Query::parse(request.query())?);
    let (method, op) = (request.method.clone(), query.required("op")?.to_ascii_uppercase());
    let call = Call {
        env: &clients.env,
        client: clients.of(query.user()?),
        namenode: clients.namenode().split(',').next().unwrap_or_default(),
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
        ("GET", "GETDELEGATIONTOKEN") => Ok(json::reply("Token", ())),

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
