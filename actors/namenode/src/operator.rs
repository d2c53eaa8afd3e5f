//! The operator's calls that take several turns of the NameNode actor, so that other calls go on in between.

use std::sync::Arc;

use howdah_protocol::hdfs::{
    CorruptFileBlocks, Credentials, Empty, IssueCredentials, ListCorruptFileBlocks, RefreshNodes, SetExcluded,
};
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::ipc::Router;

use crate::group::Group;

type Result<T> = std::result::Result<T, RemoteError>;

struct Service {
    group: Arc<Group>,
}

/// These take the place of the actor's own routes, which answer for one turn.
pub fn route(router: Router, group: &Arc<Group>) -> Router {
    let service = Arc::new(Service { group: group.clone() });
    let (lister, issuer) = (service.clone(), service.clone());
    let router = router.route(move |call| issuer.clone().issue_credentials(call));
    let router = router.route(move |call| lister.clone().list_corrupt_file_blocks(call));
    router.route(move |call| service.clone().set_excluded(call))
}

impl Service {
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
