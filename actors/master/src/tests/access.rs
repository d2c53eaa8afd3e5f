//! Who may ask for what, and what becomes of grants.

use howdah_protocol::hbase::exception::{ACCESS_DENIED, DO_NOT_RETRY, PLEASE_HOLD};
use howdah_protocol::hbase::permission::Kind;
use howdah_protocol::hbase::*;
use howdah_protocol::{CallContext, Proof, Scope};
use howdah_table_model::{self as model, Grant, Resource};

use super::{Call, Handler, Master, RemoteError, Rig, Rpc, create};
use crate::permissions::About;

fn name(table: &str) -> TableName {
    table.parse::<model::TableName>().unwrap().to_wire()
}

fn on(table: &str, family: &str) -> Resource {
    Resource::column(&table.parse().unwrap(), family.as_bytes(), &[])
}

fn about<R>(request: R) -> About<R> {
    About { request, groups: Default::default() }
}

fn permission(user: &str, actions: &str, resource: Resource) -> UserPermission {
    Grant { user: user.into(), resource, actions: actions.parse().unwrap() }.to_wire()
}

fn grant(user: &str, actions: &str, resource: Resource) -> About<GrantRequest> {
    about(GrantRequest { grant: permission(user, actions, resource), merge: Some(true) })
}

impl Rig {
    /// Each user is in the group `staff`.
    async fn call_as<R: Rpc>(&self, user: &str, request: R) -> Result<R::Reply, RemoteError>
    where
        Master: Handler<Call<R>>,
    {
        let (scope, groups) = (Scope::Everything.into(), vec!["staff".into()]);
        let proof = Proof { scope, groups, is_superuser: user == "root", ..Proof::default() };
        let context = CallContext { proof: Some(proof.into()), ..CallContext::local(user) };
        self.master.send(Call { request, context }).await.unwrap()
    }

    /// Waits for what the call has begun.
    async fn allows<R: Rpc>(&self, user: &str, request: R) -> bool
    where
        Master: Handler<Call<R>>,
    {
        let refusal = self.call_as(user, request).await.err();
        assert!(refusal.as_ref().is_none_or(|it| it.is(ACCESS_DENIED)), "{refusal:?}");
        self.pass(1).await;
        refusal.is_none()
    }

    async fn grants_on(&self, table: &str) -> Vec<String> {
        let request = GetUserPermissionsRequest {
            kind: Some(Kind::Table.into()),
            table: Some(name(table)),
            ..Default::default()
        };
        let reply = self.call_as("root", about(request)).await.unwrap();
        let grants = reply.grants.iter().map(|it| Grant::from_wire(it).unwrap());
        grants.map(|it| format!("{} {} {}", it.user, it.actions, it.resource)).collect()
    }
}

/// With a server, and the table `t` that ada has made.
fn run_secured(story: impl AsyncFnOnce(&mut Rig)) {
    Rig::run(&[], async |rig| {
        rig.superusers = Some(vec!["root".into(), "@wheel".into()]);
        rig.restart(&[]).await;
        rig.join("a").await;
        assert!(!rig.allows("ada", create("t", &[])).await);
        assert!(rig.allows("root", grant("ada", "C", Resource::Namespace("default".into()))).await);
        assert!(rig.allows("ada", create("t", &[])).await);
        story(rig).await;
    });
}

#[test]
fn each_call_needs_its_own_action_at_its_own_level() {
    run_secured(async |rig| {
        let flush = || FlushTableRequest { table: name("t"), ..Default::default() };
        let describe = || GetTableDescriptorsRequest { tables: vec![name("t")], ..Default::default() };
        let counts = async |rig: &Rig| {
            let names = rig.call_as("bob", GetTableNamesRequest::default()).await.unwrap().names;
            (names.len(), rig.call_as("bob", GetTableDescriptorsRequest::default()).await.unwrap().schemas.len())
        };
        assert_eq!(counts(rig).await, (0, 0));
        assert!(rig.allows("ada", grant("bob", "RWXCA", on("t", "f"))).await);
        assert_eq!(counts(rig).await, (1, 0));
        assert!(!rig.allows("bob", flush()).await && !rig.allows("bob", describe()).await);
        assert!(rig.allows("bob", grant("eve", "R", on("t", "f"))).await);
        assert!(!rig.allows("bob", grant("bob", "R", on("t", ""))).await);

        assert!(rig.allows("ada", grant("@staff", "C", on("t", ""))).await);
        assert_eq!(counts(rig).await, (1, 1));
        assert!(rig.allows("bob", flush()).await && rig.allows("bob", describe()).await);
        let catalog = rig.heartbeat(&rig.register("b", 1).await).await.unwrap().catalog.unwrap();
        let region = model::RegionInfo::from_wire(&catalog.tables.last().unwrap().regions[0].info).unwrap().specifier();
        assert!(!rig.allows("bob", UnassignRegionRequest { region }).await);
        assert!(!rig.allows("ada", BalanceRequest::default()).await);
        assert!(!rig.allows("ada", GetNamespaceDescriptorRequest { name: "default".into() }).await);
        assert!(rig.call_as("ada", ListNamespaceDescriptorsRequest {}).await.unwrap().namespaces.is_empty());
    });
}

#[test]
fn no_grant_leads_to_more_than_it_says() {
    run_secured(async |rig| {
        assert!(rig.allows("ada", grant("bob", "C", on("t", ""))).await);
        let mut modify = ModifyTableRequest { table: name("t"), schema: create("t", &[]).schema, ..Default::default() };
        assert!(rig.allows("bob", modify.clone()).await);
        modify.schema.attributes.push(BytesPair { key: "OWNER".into(), value: "bob".into() });
        assert!(!rig.allows("bob", modify.clone()).await);
        assert_eq!(rig.grants_on("t").await, ["ada RWXCA table=t", "bob C table=t"]);

        let permissions = vec![on("t", "f").to_wire("C".parse().unwrap()), on("t", "").to_wire("CR".parse().unwrap())];
        let ask =
            |user: &str| about(HasUserPermissionsRequest { user: Some(user.into()), permissions: permissions.clone() });
        for asker in ["ada", "bob"] {
            assert_eq!(rig.call_as(asker, ask("bob")).await.unwrap().answers, [true, false]);
        }
        assert!(!rig.allows("bob", ask("ada")).await && !rig.allows("ada", grant("root", "R", on("t", ""))).await);
        assert!(
            !rig.allows("ada", About { groups: ["wheel".to_owned()].into(), ..grant("eve", "R", on("t", "")) }).await
        );

        assert!(rig.allows("ada", modify).await);
        assert_eq!(rig.grants_on("t").await, ["ada RWXCA table=t", "bob RWXCA table=t"]);
    });
}

#[test]
fn grants_outlast_a_restart_and_a_truncation_but_not_their_family_or_table() {
    run_secured(async |rig| {
        let family = FamilySchema { name: "extra".into(), ..Default::default() };
        assert!(rig.allows("ada", AddColumnRequest { table: name("t"), family, ..Default::default() }).await);
        assert!(rig.allows("ada", grant("bob", "R", on("t", "extra"))).await);
        let disable = || DisableTableRequest { table: name("t"), ..Default::default() };
        assert!(rig.allows("ada", disable()).await);
        assert!(rig.allows("ada", TruncateTableRequest { table: name("t"), ..Default::default() }).await);
        rig.restart(&[]).await;
        rig.pass(1).await;
        assert_eq!(rig.grants_on("t").await, ["ada RWXCA table=t", "bob R table=t, family=extra"]);

        let delete = DeleteColumnRequest { table: name("t"), family: "extra".into(), ..Default::default() };
        assert!(rig.allows("ada", delete).await);
        assert_eq!(rig.grants_on("t").await, ["ada RWXCA table=t"]);
        assert!(rig.allows("ada", disable()).await);
        assert!(rig.allows("ada", DeleteTableRequest { table: name("t"), ..Default::default() }).await);
        assert_eq!(rig.grants_on("t").await, [""; 0]);
    });
}

#[test]
fn a_revoke_does_not_succeed_while_a_server_lacks_it() {
    run_secured(async |rig| {
        let revoke = || about(RevokeRequest { grant: permission("ada", "R", on("t", "")) });
        // A server that has registered, and has been sent no catalog.
        rig.register("b", 1).await;
        let mut call = Call::local("root", revoke());
        call.context.deadline = Some(rig.root.now() + std::time::Duration::from_secs(1));
        assert!(rig.master.send(call).await.unwrap().unwrap_err().is(PLEASE_HOLD));
        assert!(rig.allows("root", revoke()).await);
        assert_eq!(rig.grants_on("t").await, ["ada WXCA table=t"]);
    });
}

#[test]
fn grants_and_their_table_are_there_only_with_authentication() {
    let state = || GetTableStateRequest { table: name("hbase:acl") };
    run_secured(async |rig| assert!(rig.allows("bob", state()).await));
    Rig::run(&[], async |rig| {
        assert!(rig.call(state()).await.is_err());
        assert!(rig.call(grant("ada", "R", Resource::Global)).await.unwrap_err().is(DO_NOT_RETRY));
    });
}
