//! The rig's table `t`, whose row `r` has `f:q`, `f:secret` and `g:q`, as users with few grants see it.

use howdah_protocol::Proof;
use howdah_protocol::hbase::mutation::Kind;
use howdah_table_model::{Catalog, Grant, RegionInfo, filter};

use super::*;
use crate::service::Service;
use crate::tests::rig::{self, delete, put, row, shown};
use crate::tests::row_operations::{append, condition};

struct Users {
    service: Service,
    region: RegionSpecifier,
}

fn run(story: impl AsyncFnOnce(Users)) {
    rig::run(&[], async |rig, server| {
        let mut secret = put("r", "f", "secret");
        secret.families[0].values[0].qualifier = Some("secret".into());
        for mutation in [put("r", "f", "fq"), secret, put("r", "g", "gq"), put("s", "f", "next"), put("u", "f", "last")]
        {
            server.mutate(mutation).await.unwrap();
        }
        story(Users { service: server.handle.service.clone(), region: rig.region.specifier() }).await;
    });
}

fn context(user: &str, scope: Scope) -> CallContext {
    let proof = Proof { scope: scope.into(), is_superuser: user == "root", ..Proof::default() };
    CallContext { proof: Some(proof.into()), ..CallContext::local(user) }
}

/// `None` if it was denied.
fn unless_denied<T>(outcome: Verdict<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(error.is(ACCESS_DENIED), "{error:?}")).ok()
}

impl Users {
    /// Gives ada and bob just these: actions, a family and a qualifier.
    fn grant(&self, all: &[(&str, &str, &str)]) {
        let to = |user: &'static str| {
            all.iter().map(move |(actions, family, qualifier)| {
                let resource = Resource::column(&"t".parse().unwrap(), family.as_bytes(), qualifier.as_bytes());
                Grant { user: user.into(), resource, actions: actions.parse().unwrap() }.to_wire()
            })
        };
        let grants = to("ada").chain(to("bob")).collect();
        self.service.set_catalog(Catalog::from_wire(&cluster::Catalog { grants, ..Default::default() }, None).unwrap());
    }

    async fn call<R: Checked, F>(&self, user: &str, serve: fn(Server, Call<R>) -> F, request: R) -> Verdict<R::Reply>
    where
        F: Future<Output = Verdict<R::Reply>>,
    {
        let call = Call { request, context: context(user, Scope::Everything) };
        let server = self.service.server(&call.context)?;
        server.authorize(&call)?;
        serve(server, call).await
    }

    /// The values that ada gets.
    async fn get(&self, get: Get) -> Option<String> {
        let request = GetRequest { region: self.region.clone(), get }.into();
        let result = unless_denied(self.call("ada", Server::get, request).await)?.message.result?;
        Some(Vec::from_iter(result.cells.iter().map(|cell| cell.value().escape_ascii().to_string())).join(" "))
    }

    async fn may_write(&self, condition: Option<Condition>, mutation: Mutation) -> bool {
        let request = MutateRequest { region: self.region.clone(), mutation, condition, nonce_group: None };
        unless_denied(self.call("ada", Server::mutate, request.into()).await).is_some()
    }

    async fn scan(&self, user: &str, message: ScanRequest) -> Option<WithCells<ScanResponse>> {
        unless_denied(self.call(user, Server::scan, WithCells { codec: true, ..message.into() }).await)
    }
}

fn column(family: &'static str, qualifiers: &[&'static str]) -> Get {
    let qualifiers = qualifiers.iter().map(|it| (*it).into()).collect();
    Get { columns: vec![Column { family: family.into(), qualifiers }], ..row("r") }
}

#[test]
fn a_read_gets_what_it_asks_for_and_may_see_or_else_is_denied() {
    run(async |users| {
        users.grant(&[("WXCA", "", "")]);
        assert_eq!(users.get(row("r")).await, None);
        users.grant(&[("R", "f", "q"), ("W", "f", "secret")]);
        assert_eq!(users.get(row("r")).await.unwrap(), "fq");
        assert_eq!(users.get(column("f", &["q", "secret"])).await.unwrap(), "fq");
        for hidden in [column("f", &["secret"]), column("f", &[""]), column("g", &[])] {
            assert_eq!(users.get(hidden).await, None);
        }
        users.grant(&[("R", "f", "q"), ("R", "g", "")]);
        assert_eq!(users.get(row("r")).await.unwrap(), "fq gq");
        users.grant(&[("R", "", "")]);
        assert_eq!(users.get(row("r")).await.unwrap(), "fq secret gq");

        users.grant(&[]);
        let meta = GetRequest { region: RegionInfo::meta().specifier(), get: row("t") };
        users.call("ada", Server::get, meta.into()).await.unwrap();
    });
}

#[test]
fn a_filter_learns_nothing_of_a_hidden_column() {
    run(async |users| {
        let guess = async |value: &str| {
            let text = format!("SingleColumnValueFilter('f', 'secret', =, 'binary:{value}', true, true)");
            users.get(Get { filter: Some(filter::parse(text.as_bytes()).unwrap()), ..row("r") }).await.unwrap()
        };
        users.grant(&[("R", "f", "")]);
        assert_eq!([guess("secret").await, guess("wrong").await], ["fq secret", ""]);
        users.grant(&[("R", "f", "q")]);
        assert_eq!([guess("secret").await, guess("wrong").await], ["", ""]);
    });
}

#[test]
fn a_write_needs_all_that_it_touches_and_a_condition_all_that_it_tests() {
    run(async |users| {
        let mut family = Mutation { kind: Some(Kind::Delete.into()), ..put("r", "f", "") };
        family.families[0].values[0].set_delete_kind(mutation::DeleteKind::Family);
        let by_column = condition("r", "fq", CompareOperator::Equal);
        let by_filter = Condition { filter: Some(filter::parse(b"KeyOnlyFilter()").unwrap()), ..by_column.clone() };
        let writes = [
            (None, put("r", "f", "v")),
            (None, append("r", "v")),
            (Some(by_column), put("r", "f", "v")),
            (None, family),
            (None, delete("r")),
            (Some(by_filter), put("r", "f", "v")),
        ];
        let cases: [(&[_], _); 6] = [
            (&[("RXCA", "", "")], 0),
            (&[("W", "f", "q")], 2),
            (&[("RW", "f", "q")], 3),
            (&[("RW", "f", "")], 4),
            (&[("RW", "f", ""), ("RW", "g", "")], 5),
            (&[("RW", "", "")], 6),
        ];
        for (grants, allowed) in cases {
            users.grant(grants);
            for (index, (condition, mutation)) in writes.iter().cloned().enumerate() {
                assert_eq!(users.may_write(condition, mutation).await, index < allowed, "{index} with {grants:?}");
            }
        }
    });
}

#[test]
fn each_action_of_a_batch_is_checked() {
    run(async |users| {
        users.grant(&[("R", "g", "")]);
        let get = |get| Action { get: Some(get), ..Default::default() };
        let write = Action { mutation: Some(put("r", "g", "v")), ..Default::default() };
        let actions = vec![get(row("r")), get(column("f", &[])), write];
        let regions = vec![RegionAction { region: users.region.clone(), actions, ..Default::default() }];
        let request = WithCells { codec: true, ..MultiRequest { regions, ..Default::default() }.into() };
        let call = Call { request, context: context("ada", Scope::Tables) };
        let reply = users.service.server(&call.context).unwrap().multi(call).await.unwrap();
        let classes = reply.message.regions[0].results.iter().map(|it| it.exception.as_ref().map(|it| &*it.name));
        assert_eq!(Vec::from_iter(classes), [None, Some(ACCESS_DENIED), Some(ACCESS_DENIED)]);
        assert_eq!(shown(&reply.cells), ["r=gq"]);
    });
}

#[test]
fn a_scanner_is_its_users_own_and_ends_with_its_grant() {
    run(async |users| {
        users.grant(&[("R", "f", "q")]);
        let (region, scan) = (Some(users.region.clone()), Some(Scan::default()));
        let open = ScanRequest { region, scan, number_of_rows: Some(1), ..Default::default() };
        let first = users.scan("ada", open).await.unwrap();
        assert_eq!(shown(&first.cells), ["r=fq"]);
        let next = ScanRequest { scanner_id: first.message.scanner_id, number_of_rows: Some(1), ..Default::default() };
        let close = ScanRequest { number_of_rows: Some(0), close_scanner: Some(true), ..next.clone() };
        assert!(users.scan("bob", next.clone()).await.is_none() && users.scan("bob", close.clone()).await.is_none());
        assert_eq!(shown(&users.scan("ada", next.clone()).await.unwrap().cells), ["s=next"]);
        users.grant(&[("R", "g", "")]);
        assert!(users.scan("ada", next).await.is_none() && users.scan("ada", close).await.is_some());
    });
}

#[test]
fn upkeep_needs_more_than_reading_and_writing() {
    run(async |users| {
        let region = || users.region.clone();
        let admits = |user: &str| {
            let context = context(user, Scope::Everything);
            let server = users.service.server(&context).unwrap();
            let files = vec![bulk_load_request::File { family: "f".into(), path: "/p".into() }];
            let Some(caller) = server.restricted(&context, "") else { return [true; 3] };
            let load = BulkLoadRequest { region: region(), files, ..Default::default() }.check(caller);
            let flush = FlushRegionRequest { region: region(), ..Default::default() }.check(caller);
            [load, flush, ListScannersRequest::default().check(caller)].map(|it| unless_denied(it).is_some())
        };
        for (grant, allowed) in [(("RW", "", ""), 0), (("C", "g", ""), 0), (("C", "f", ""), 1), (("A", "", ""), 2)] {
            users.grant(&[grant]);
            assert_eq!(admits("ada"), [0, 1, 2].map(|index| index < allowed), "{grant:?}");
        }
        assert_eq!(admits("root"), [true; 3]);

        let server = users.service.server(&CallContext::local("")).unwrap();
        let gets_token = |scope| server.check_token_request(&context("root", scope)).is_ok();
        assert_eq!([Scope::Everything, Scope::Tables, Scope::Server].map(gets_token), [true, false, false]);
    });
}
