//! The operator's calls that take several turns of the NameNode actor, so that other calls go on in between.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use howdah_protocol::hdfs::{
    CorruptFileBlocks, Credentials, Empty, GenericRefresh, GetGroupsForUser, IssueCredentials, ListCorruptFileBlocks,
    RefreshNodes, RefreshResponses, RegisterDatanode, RegisterDatanodeReply, SetExcluded, UserGroups,
    refresh_responses,
};
use howdah_protocol::{Call, RemoteError, unserved};
use howdah_runtime::ipc::Router;

use crate::actor::SetRack;
use crate::group::Group;

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(10);

type Result<T> = std::result::Result<T, RemoteError>;

struct Service {
    group: Arc<Group>,
}

/// These take the place of the actor's own routes, which answer for one turn.
pub fn route(router: Router, group: &Arc<Group>) -> Router {
    let service = Arc::new(Service { group: group.clone() });
    let [lister, issuer, finder, registrar] = [(); 4].map(|()| service.clone());
    let router = router.route(refuse_refresh).route(move |call| finder.clone().groups_of(call));
    let router = match group.config.replicas.rack_script.clone() {
        Some(script) => router.route(move |call| registrar.clone().register(script.clone(), call)),
        None => router,
    };
    let router = router.route(move |call| issuer.clone().issue_credentials(call));
    let router = router.route(move |call| lister.clone().list_corrupt_file_blocks(call));
    router.route(move |call| service.clone().set_excluded(call))
}

/// As a reply, because `dfsadmin -refresh` prints nothing of an exception.
async fn refuse_refresh(_: Call<GenericRefresh>) -> Result<RefreshResponses> {
    let message = Some(unserved::refusal("refresh", "GenericRefreshProtocol"));
    let response = refresh_responses::Response { exit_status: Some(-1), message, sender: Some("NameNode".into()) };
    Ok(RefreshResponses { responses: vec![response] })
}

impl Service {
    /// A node whose rack is unknown is sent away, and tries again. In the wrong rack it could hold a block's only copies.
    async fn register(self: Arc<Self>, script: String, call: Call<RegisterDatanode>) -> Result<RegisterDatanodeReply> {
        let (env, id) = (&self.group.env, &call.request.registration.id);
        let ip = id.ip.parse().ok().filter(|ip: &IpAddr| !ip.is_unspecified()).unwrap_or(call.context.peer.ip());
        let failure = |cause: &dyn std::fmt::Display| {
            RemoteError::io(format!("the topology script {script} gives no rack for {ip}: {cause}"))
        };
        let output = env.timeout(SCRIPT_TIMEOUT, env.run(&script, &ip.to_string())).await;
        let output = output.map_err(|late| failure(&late))?.map_err(|error| failure(&error))?;
        match Vec::from_iter(String::from_utf8_lossy(&output).split_whitespace())[..] {
            [rack] if rack.starts_with('/') => self.group.namenode.send(SetRack(id.uuid.clone(), rack.into())).await?,
            _ => return Err(failure(&"it has to print one, such as /rack1")),
        }
        self.group.report(call).await
    }

    async fn groups_of(self: Arc<Self>, call: Call<GetGroupsForUser>) -> Result<UserGroups> {
        let (Group { env, config, .. }, user) = (&*self.group, &call.request.user);
        let fixed = config.groups.get(user, env.now()).filter(|_| *user != config.superuser);
        Ok(UserGroups { groups: if let Some(fixed) = fixed { fixed.to_vec() } else { env.groups_of(user).await? } })
    }

    /// Clients take an empty page for the last, so this goes on until a slice has a file or the map has ended.
    async fn list_corrupt_file_blocks(
        self: Arc<Self>,
        Call { context, mut request }: Call<ListCorruptFileBlocks>,
    ) -> Result<CorruptFileBlocks> {
        loop {
            let reply = self.group.ask_leader(Call { context: context.clone(), request: request.clone() }).await?;
            if !reply.page.files.is_empty() || request.cookie.as_ref() == Some(&reply.page.cookie) {
                return Ok(reply);
            }
            request.cookie = Some(reply.page.cookie);
        }
    }

    /// Clients are to trust the operator's certificate, if there is one, and that is in a file.
    async fn issue_credentials(self: Arc<Self>, call: Call<IssueCredentials>) -> Result<Credentials> {
        let mut credentials = self.group.ask_leader(call).await?;
        if let Some(guard) = &self.group.config.guard {
            credentials.authority = guard.authority().await?.into();
        }
        Ok(credentials)
    }

    /// If one of the operator's files cannot be read, nothing is changed.
    async fn set_excluded(self: Arc<Self>, Call { context, request }: Call<SetExcluded>) -> Result<Empty> {
        self.group.namenode.send(Call { context: context.clone(), request: RefreshNodes {} }).await??;
        self.group.ask_leader(Call { context, request }).await
    }
}
