//! What a new or changed schema may not ask for. A table that has such an option already still opens, and keeps it.

use std::collections::BTreeSet;

use super::family::{self, MAX_REPLICATION, REPLICATION, SCOPE};
use super::{FLUSH_INTERVAL, HSYNC, MAX_CELL_BYTES, PURGE_DELAY, Schema, options};
use crate::Invalid;

/// Served only at the value beside them, which is their default.
const FIXED_OPTIONS: [(&str, &str); 11] = [
    ("ENCRYPTION", ""),
    ("ENCRYPTION_KEY", ""),
    ("ENCRYPTION_KEY_NAMESPACE", ""),
    ("ERASURE_CODING_POLICY", ""),
    ("hbase.acl.sync.to.hdfs.enable", "false"),
    ("hbase.data.umask.enable", "false"),
    ("hbase.hregion.keyvalue.timestamp.slop.millisecs", "9223372036854775807"),
    ("hbase.region.use.meta.cell.comparator", "false"),
    ("hbase.rsgroup.name", "default"),
    ("hbase.security.authorization", "false"),
    ("hbase.table.max.rowsize", "1073741824"),
];

impl Schema {
    /// Refuses an option that would change a result or a promise and is not served, unless `former` has it too.
    pub fn admit(&self, former: Option<&Self>) -> Result<(), Invalid> {
        let known: BTreeSet<_> = former.into_iter().flat_map(Self::objections).collect();
        self.objections().into_iter().find(|objection| !known.contains(objection)).map_or(Ok(()), |it| Err(Invalid(it)))
    }

    /// What the options ask for in vain.
    pub fn objections(&self) -> Vec<String> {
        let owners = self.wire.families.iter().map(family::options).chain([options(&self.name, &self.wire)]);
        let mut objections = Vec::new();
        for options in owners {
            let pairs = options.pairs();
            let found = pairs.iter().filter_map(|(key, value)| objection(key, value.trim()));
            objections.extend(found.map(|what| format!("{}: {what}", options.owner)));
        }
        objections
    }
}

fn objection(key: &str, value: &str) -> Option<String> {
    let expect = |holds: bool, what: &str| (!holds).then(|| format!("{key} cannot be {value:?}; use {what}"));
    if let Some((_, served)) = FIXED_OPTIONS.iter().find(|(fixed, _)| *fixed == key) {
        // Without the value, which may be a key.
        return (!value.eq_ignore_ascii_case(served)).then(|| format!("{key} is not served"));
    }
    match key {
        PURGE_DELAY | FLUSH_INTERVAL => expect(value.parse::<i64>().is_ok(), "a number of milliseconds"),
        MAX_CELL_BYTES => expect(value.parse::<i64>().is_ok(), "a number of bytes"),
        SCOPE => expect(["0", "1"].contains(&value), "0 or 1"),
        HSYNC => expect(value.to_lowercase().parse::<bool>().is_ok(), "true or false"),
        REPLICATION => expect(
            value.parse().is_ok_and(|it| (0..=MAX_REPLICATION).contains(&it)),
            &format!("0 to {MAX_REPLICATION}"),
        ),
        _ => names_code(key, value).then(|| format!("{key}={value:?} is not served: Howdah runs no Java class")),
    }
}

/// Whether a coprocessor, named alone or as `jar|class|priority|`, is one that every table has anyway.
pub(super) fn is_built_in(coprocessor: &str) -> bool {
    let class = coprocessor.split('|').nth(1).unwrap_or(coprocessor).trim();
    let name = class.strip_prefix("org.apache.hadoop.hbase.coprocessor.");
    matches!(name, Some("AggregateImplementation" | "MultiRowMutationEndpoint"))
}

/// Apache's own engines, policies and memstores all give the same results. Of other classes nothing is known.
fn names_code(key: &str, value: &str) -> bool {
    let is_coprocessor = key.to_lowercase().starts_with("coprocessor$")
        || (key.starts_with("hbase.coprocessor.") && key.ends_with(".classes"));
    let is_class = key.starts_with("hbase.") && (key.ends_with(".class") || key.ends_with(".impl"));
    (is_coprocessor && !value.is_empty() && !value.split(',').all(is_built_in))
        || (is_class && value.contains('.') && !value.starts_with("org.apache.hadoop.hbase."))
}

#[cfg(test)]
mod tests {
    use howdah_protocol::hbase::TextPair;

    use super::*;

    fn with(key: &str, value: &str, in_family: bool) -> Schema {
        let mut wire = Schema::plain(&"t".parse().unwrap(), &["f"]).unwrap().wire;
        let pairs = if in_family { &mut wire.families[0].configuration } else { &mut wire.configuration };
        pairs.push(TextPair { key: key.into(), value: value.into() });
        Schema::from_wire(wire).unwrap()
    }

    #[test]
    fn what_is_not_served_is_refused_by_name_but_a_table_that_has_it_can_be_read_and_changed() {
        for (key, value) in [
            ("ERASURE_CODING_POLICY", "RS-6-3-1024k"),
            ("ENCRYPTION_KEY", "secret"),
            ("hbase.rsgroup.name", "batch"),
            ("hbase.hregion.keyvalue.timestamp.slop.millisecs", "2000"),
            ("hbase.coprocessor.region.classes", "org.apache.hadoop.hbase.security.access.AccessController"),
            ("coprocessor$1", "|a.B|1|"),
            ("hbase.hstore.defaultengine.compactor.class", "my.Compactor"),
            ("DFS_REPLICATION", "513"),
            (PURGE_DELAY, "a day"),
        ] {
            for in_family in [false, true] {
                let schema = with(key, value, in_family);
                let refusal = schema.admit(None).unwrap_err().0;
                assert!(refusal.contains(key) && !refusal.contains("secret"), "{refusal}");
                assert!(schema.admit(Some(&schema)).is_ok());
            }
        }
    }

    #[test]
    fn tuning_defaults_and_a_clients_own_notes_are_admitted() {
        for (key, value) in [
            ("hbase.store.file-tracker.impl", "DEFAULT"),
            ("hbase.hstore.engine.class", "org.apache.hadoop.hbase.regionserver.StripeStoreEngine"),
            ("hbase.rsgroup.name", "default"),
            ("DFS_REPLICATION", "0"),
            ("IS_MOB", "true"),
            ("mapper.class", "my.Mapper"),
        ] {
            assert!(with(key, value, true).admit(None).is_ok(), "{key}");
        }
    }
}
