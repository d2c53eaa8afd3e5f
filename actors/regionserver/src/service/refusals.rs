//! The checks that reads and writes share.

use std::fmt::Display;

use howdah_protocol::RemoteError;
use howdah_protocol::hbase::NamedBytes;
use howdah_protocol::hbase::exception::{NO_SUCH_FAMILY, WRONG_REGION, refusal};
use howdah_table_model::{MAX_ROW_BYTES, RegionInfo, Schema};

pub fn not_served(what: impl Display) -> RemoteError {
    refusal(format!("{what} is not served"))
}

/// Refuses the attributes that would change a result or a promise. The others are the client's own notes.
pub fn refuse_attributes(attributes: &[NamedBytes]) -> Result<(), RemoteError> {
    attributes.iter().try_for_each(|attribute| match attribute.name.as_str() {
        "VISIBILITY" => Err(not_served("cell visibility")),
        "hbase.mob.scan.ref.only" if attribute.value() != [0] => Err(not_served("a scan of MOB references")),
        "acl" => Err(not_served("a cell's ACL")),
        _ => Ok(()),
    })
}

pub fn family_index(schema: &Schema, name: &[u8]) -> Result<usize, RemoteError> {
    schema.family_index(name).ok_or_else(|| {
        let message = format!("table {} has no column family \"{}\"", schema.name, name.escape_ascii());
        RemoteError::new(NO_SUCH_FAMILY, message)
    })
}

pub fn check_row(region: &RegionInfo, row: &[u8]) -> Result<(), RemoteError> {
    if !(1..=MAX_ROW_BYTES).contains(&row.len()) {
        return Err(refusal(format!("a row key has 1 to {MAX_ROW_BYTES} bytes, not {}", row.len())));
    }
    if !region.contains(row) {
        let message = format!("the row \"{}\" is outside region {}", row.escape_ascii(), region.name().escape_ascii());
        return Err(RemoteError::new(WRONG_REGION, message));
    }
    Ok(())
}
