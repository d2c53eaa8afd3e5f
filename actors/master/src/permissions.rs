//! Requests about grants, and the grants that come with a table.

use actix::{Addr, Handler};
use howdah_protocol::hbase::permission::Kind;
use howdah_protocol::hbase::security_capabilities_response::Capability;
use howdah_protocol::hbase::*;
use howdah_protocol::{Call, RemoteError, Rpc, Rule};
use howdah_runtime::Env;
use howdah_runtime::hbase_rpc::Router;
use howdah_runtime::security::{Groups, MAX_USER_BYTES, is_user_name};
use howdah_table_model::{self as model, Actions, Grant, Resource, Subject};
use prost::Message;

use crate::actor::Master;
use crate::procedures::Task;
use crate::state::State;
use crate::tables::Change;

/// All grants are stored, and sent with the catalog, at each change. This is room for some 100,000.
const MAX_GRANT_BYTES: usize = 4 << 20;
/// The attribute of a table that names its owner.
const OWNER: &str = "OWNER";

/// A request that names a user, with that user's groups. The actor could not wait for those.
pub struct About<R> {
    pub request: R,
    pub groups: Groups,
}

impl<R: Rpc> Rpc for About<R> {
    type Reply = R::Reply;
    const SERVICE: &'static str = R::SERVICE;
    const METHOD: &'static str = R::METHOD;
    const RULE: Rule = R::RULE;
}

pub trait NamesUser {
    fn named_user(&self) -> Option<&str>;
}

impl NamesUser for GrantRequest {
    fn named_user(&self) -> Option<&str> {
        Some(&self.grant.user)
    }
}

impl NamesUser for RevokeRequest {
    fn named_user(&self) -> Option<&str> {
        Some(&self.grant.user)
    }
}

impl NamesUser for GetUserPermissionsRequest {
    fn named_user(&self) -> Option<&str> {
        self.user.as_deref().filter(|user| !user.is_empty())
    }
}

impl NamesUser for HasUserPermissionsRequest {
    fn named_user(&self) -> Option<&str> {
        self.user.as_deref()
    }
}

impl<R: NamesUser> About<R> {
    pub fn subject(&self, state: &State) -> Option<Subject<'_>> {
        let subject = Subject { user: self.request.named_user()?, groups: &self.groups, is_superuser: false };
        Some(Subject { is_superuser: state.superusers.iter().flatten().any(|it| subject.answers_to(it)), ..subject })
    }
}

/// Takes the calls that [`About`] wraps.
pub fn route(router: Router, env: &Env, master: &Addr<Master>) -> Router {
    let routes = [
        route_with_groups::<GrantRequest>,
        route_with_groups::<RevokeRequest>,
        route_with_groups::<GetUserPermissionsRequest>,
        route_with_groups::<HasUserPermissionsRequest>,
    ];
    routes.iter().fold(router, |router, route| route(router, env, master))
}

fn route_with_groups<R>(router: Router, env: &Env, master: &Addr<Master>) -> Router
where
    R: Rpc<Reply: Body> + Body + NamesUser + Sync,
    Master: Handler<Call<About<R>>>,
{
    let (guard, master) = (env.guard().cloned(), master.clone());
    router.route(move |Call { request, context }: Call<R>| {
        let (guard, master) = (guard.clone(), master.clone());
        async move {
            let groups = match guard.zip(request.named_user().filter(|user| is_user_name(user))) {
                Some((guard, user)) => guard.groups_of(user).await,
                None => Groups::default(),
            };
            master.send(Call { request: About { request, groups }, context }).await?
        }
    })
}

impl State {
    /// As on Apache, the table or namespace need not exist yet.
    pub fn grant(&mut self, request: &GrantRequest) -> Result<Task, RemoteError> {
        self.superusers()?;
        let grant = Grant::from_wire(&request.grant)?;
        check_grantee(&grant.user)?;
        if grant.actions == Actions::NONE {
            return Err(exception::refusal(format!("the grant to {:?} names no action", grant.user)));
        }
        let all = self.record.permissions.to_wire();
        if all.iter().chain([&request.grant]).map(Message::encoded_len).sum::<usize>() > MAX_GRANT_BYTES {
            let cause = format!("a cluster's grants can have at most {MAX_GRANT_BYTES} bytes: grant to groups instead");
            return Err(exception::refusal(cause));
        }
        let permissions = &mut self.record.edit().permissions;
        if request.merge() {
            permissions.merge(grant)
        } else {
            permissions.replace(grant)
        }
        Ok(None)
    }

    pub fn revoke(&mut self, request: &RevokeRequest) -> Result<Task, RemoteError> {
        self.superusers()?;
        let grant = Grant::from_wire(&request.grant)?;
        self.record.edit().permissions.revoke(grant);
        Ok(None)
    }

    pub fn list_grants(&self, about: &About<GetUserPermissionsRequest>) -> Result<Vec<UserPermission>, RemoteError> {
        let (resource, subject) = (listed_resource(&about.request)?, about.subject(self));
        let superusers = self.superusers()?.iter().filter(|_| resource == Resource::Global && subject.is_none());
        let implied = superusers.map(|user| everything(user, Resource::Global));
        let stored = self.record.permissions.list(&resource);
        let grants = stored.filter(|grant| subject.is_none_or(|it| it.answers_to(&grant.user))).chain(implied);
        Ok(grants.map(|grant| grant.to_wire()).collect())
    }

    pub fn has_permissions(&self, subject: Subject<'_>, asked: &[Permission]) -> Result<Vec<bool>, RemoteError> {
        self.superusers()?;
        let has = |permission| {
            let (resource, actions) = Resource::from_wire(permission)?;
            Ok(self.record.permissions.actions(subject, &resource).has_all(actions))
        };
        asked.iter().map(has).collect()
    }

    pub fn capabilities(&self) -> Vec<i32> {
        match self.superusers {
            Some(_) => vec![Capability::SecureAuthentication.into(), Capability::Authorization.into()],
            None => vec![Capability::SimpleAuthentication.into()],
        }
    }

    /// Creates a table, and grants everything on it to the owner that it names, or else to its creator.
    pub fn create_owned(&mut self, request: CreateTableRequest, creator: &str, id: u64) -> Result<Task, RemoteError> {
        let owner = stated_owner(&request.schema).unwrap_or_else(|| creator.into());
        self.with_owner(Some(owner), |state| state.create(request.schema, request.split_keys, id))
    }

    /// Replaces a table's schema. A former owner keeps its grants, as on Apache.
    pub fn modify_owned(&mut self, request: ModifyTableRequest) -> Result<Task, RemoteError> {
        let owner = self.new_owner(&model::TableName::from_wire(&request.table)?, &request.schema);
        self.with_owner(owner, |state| state.modify(&request.table, Change::Schema(request.schema)))
    }

    /// The owner that `schema` names, unless the table names that one already.
    pub fn new_owner(&self, table: &model::TableName, schema: &TableSchema) -> Option<String> {
        let present = self.record.tables.get(table).and_then(|table| stated_owner(table.schema.wire()));
        stated_owner(schema).filter(|owner| Some(owner) != present.as_ref())
    }

    pub fn with_owner(
        &mut self,
        owner: Option<String>,
        change: impl FnOnce(&mut Self) -> Result<Task, RemoteError>,
    ) -> Result<Task, RemoteError> {
        let owner = owner.filter(|_| self.superusers.is_some());
        owner.as_deref().map(check_grantee).transpose()?;
        let task = change(self)?;
        if let Some((owner, (_, table))) = owner.zip(task.as_ref()) {
            self.record.edit().permissions.merge(everything(&owner, Resource::table(table)));
        }
        Ok(task)
    }

    /// Without authentication a grant would have no effect, so none is accepted.
    fn superusers(&self) -> Result<&[String], RemoteError> {
        let cause = "grants need authentication, which this cluster has not: start it with `--auth token`";
        self.superusers.as_deref().ok_or_else(|| exception::refusal(cause))
    }
}

pub fn listed_resource(request: &GetUserPermissionsRequest) -> Result<Resource, RemoteError> {
    Ok(match (request.kind(), &request.table) {
        (Kind::Global, _) => Resource::Global,
        (Kind::Namespace, _) => Resource::namespace(request.namespace())?,
        (Kind::Table, Some(table)) => {
            let qualifier = if request.family().is_empty() { &[] } else { request.qualifier() };
            Resource::column(&model::TableName::from_wire(table)?, request.family(), qualifier)
        }
        (Kind::Table, None) => return Err(exception::refusal("a request for a table's grants names no table")),
    })
}

fn everything(user: &str, resource: Resource) -> Grant {
    Grant { user: user.into(), resource, actions: Actions::ALL }
}

fn stated_owner(schema: &TableSchema) -> Option<String> {
    let pair = schema.attributes.iter().rfind(|pair| pair.key == OWNER)?;
    Some(String::from_utf8_lossy(&pair.value).into_owned())
}

fn check_grantee(name: &str) -> Result<(), RemoteError> {
    let cause = || format!("\"{name:.MAX_USER_BYTES$}\" is neither a user's short name nor `@group`");
    is_user_name(name.strip_prefix('@').unwrap_or(name)).then_some(()).ok_or_else(|| exception::refusal(cause()))
}
