use howdah_protocol::hbase::exception::*;
use howdah_protocol::hbase::{
    AddColumnRequest, CreateNamespaceRequest, DeleteColumnRequest, DeleteNamespaceRequest, FamilySchema,
    GetNamespaceDescriptorRequest, ListNamespacesRequest, ModifyColumnRequest, ModifyNamespaceRequest,
    ModifyTableRequest, Namespace, TextPair, TruncateTableRequest,
};

use super::*;

fn family(name: &'static str) -> FamilySchema {
    FamilySchema { name: name.into(), ..Default::default() }
}

fn add(name: &'static str) -> AddColumnRequest {
    AddColumnRequest { family: family(name), ..order!(AddColumnRequest, "t") }
}

fn delete(name: &'static str) -> DeleteColumnRequest {
    DeleteColumnRequest { family: name.into(), ..order!(DeleteColumnRequest, "t") }
}

#[test]
fn a_new_schema_reopens_each_region_in_place_and_a_disabled_tables_without_serving_them() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        rig.carry_out(create("t", &[])).await;
        assert_eq!(rig.carry_out(add("g")).await, ["flush a: @1", "close a: @1", "open a: @2"]);
        rig.carry_out(order!(DisableTableRequest, "t")).await;
        assert_eq!(rig.carry_out(delete("g")).await, ["refresh a: @3", "close a: @3"]);
    });
}

#[test]
fn a_change_that_does_not_fit_the_schema_is_refused() {
    Rig::run(&[], async |rig| {
        rig.two_servers().await;
        let modify = ModifyColumnRequest { family: family("g"), ..order!(ModifyColumnRequest, "t") };
        let outcomes = [
            rig.call(add("f")).await,
            rig.call(delete("f")).await,
            rig.call(delete("g")).await,
            rig.call(modify).await,
        ];
        assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().class), [INVALID_FAMILY_OPERATION; 4]);
        let renaming = ModifyTableRequest { schema: create("u", &[]).schema, ..order!(ModifyTableRequest, "t") };
        assert_eq!(rig.call(renaming).await, Err(refusal("the schema is that of u, not of t")));
    });
}

#[test]
fn truncation_makes_new_regions_at_the_same_keys_if_asked() {
    Rig::run(&[], async |rig| {
        rig.two_servers().await;
        assert_eq!(rig.call(order!(TruncateTableRequest, "t")).await.unwrap_err().class, TABLE_NOT_DISABLED);
        for (preserve_splits, layout) in [(Some(true), &["@a", "x@b"][..]), (None, &["@a"])] {
            let former = rig.region("");
            rig.carry_out(order!(DisableTableRequest, "t")).await;
            rig.carry_out(TruncateTableRequest { preserve_splits, ..order!(TruncateTableRequest, "t") }).await;
            assert!(rig.layout() == layout && rig.region("").id() > former.id());
        }
    });
}

#[test]
fn a_namespace_keeps_its_configuration_and_goes_only_when_it_is_empty() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        let mut namespace = Namespace { name: "n".into(), configuration: Vec::new() };
        let creation = CreateNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        let deletion = |name: &str| DeleteNamespaceRequest { name: name.into(), ..Default::default() };
        rig.carry_out(creation.clone()).await;
        namespace.configuration.push(TextPair { key: "k".into(), value: "v".into() });
        rig.carry_out(ModifyNamespaceRequest { namespace: namespace.clone(), ..Default::default() }).await;
        rig.carry_out(create("n:t", &[])).await;
        rig.restart(&[]).await;
        assert_eq!(rig.call(ListNamespacesRequest {}).await.unwrap().names, ["default", "hbase", "n"]);
        assert_eq!(rig.call(GetNamespaceDescriptorRequest { name: "n".into() }).await.unwrap().namespace, namespace);
        assert_eq!(rig.call(creation).await.unwrap_err().class, NAMESPACE_EXISTS);
        for (name, class) in [("n", CONSTRAINT), ("hbase", CONSTRAINT), ("other", NAMESPACE_NOT_FOUND)] {
            assert_eq!(rig.call(deletion(name)).await.unwrap_err().class, class);
        }
        rig.carry_out(order!(DisableTableRequest, "n:t")).await;
        rig.carry_out(order!(DeleteTableRequest, "n:t")).await;
        rig.carry_out(deletion("n")).await;
        assert_eq!(rig.call(create("n:t", &[])).await.unwrap_err().class, NAMESPACE_NOT_FOUND);
    });
}

#[test]
fn a_namespaces_quotas_hold_for_new_tables_and_splits() {
    Rig::run(&[], async |rig| {
        rig.join("a").await;
        let with_quotas = |tables: &str| {
            let quota =
                |kind, value: &str| TextPair { key: format!("hbase.namespace.quota.max{kind}"), value: value.into() };
            let configuration = vec![quota("tables", tables), quota("regions", "3")];
            CreateNamespaceRequest { namespace: Namespace { name: "n".into(), configuration }, ..Default::default() }
        };
        assert_eq!(rig.call(with_quotas("many")).await.unwrap_err().class, CONSTRAINT);
        rig.carry_out(with_quotas("2")).await;
        assert_eq!(rig.call(create("n:t", &["a", "b", "c"])).await.unwrap_err().class, QUOTA_EXCEEDED);
        rig.carry_out(create("n:t", &[])).await;
        rig.carry_out(create("n:u", &[])).await;
        assert!(rig.call(create("n:v", &[])).await.unwrap_err().message.contains("maxtables=2"));
        rig.carry_out(split(&rig.region(""), Some("m"))).await;
        assert!(rig.call(split(&rig.region("m"), Some("p"))).await.unwrap_err().message.contains("maxregions=3"));
        rig.world.lock().middle = Some("p".into());
        rig.world.lock().file_bytes = 20 << 30;
        rig.pass(5).await;
        assert_eq!(rig.world.lock().catalog.tables.iter().map(|table| table.regions.len()).sum::<usize>(), 3);
    });
}

#[test]
fn an_option_that_is_not_served_is_refused_in_a_new_table_and_in_a_change() {
    Rig::run(&[], async |rig| {
        rig.two_servers().await;
        let configuration = vec![TextPair { key: "ERASURE_CODING_POLICY".into(), value: "RS-3-2-1024k".into() }];
        let mut creation = create("u", &[]);
        creation.schema.configuration = configuration.clone();
        assert_eq!(rig.call(creation).await, Err(refusal("table u: ERASURE_CODING_POLICY is not served")));
        let addition = AddColumnRequest { family: FamilySchema { configuration, ..family("g") }, ..add("g") };
        assert_eq!(rig.call(addition).await, Err(refusal("column family \"g\": ERASURE_CODING_POLICY is not served")));
    });
}
