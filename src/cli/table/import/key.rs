//! Which column holds the row key. A wrong one would fail nowhere, and merge rows, so it is never guessed.

use crate::table::transfer::WIDE_KEY;

/// An export's name and ImportTsv's, which mean nothing else.
const RESERVED_NAMES: [&str; 2] = [WIDE_KEY, "HBASE_ROW_KEY"];
const PLAIN_NAMES: [&str; 5] = ["row", "key", "id", "rowkey", "row_key"];

/// The place of the one column that is `chosen`, or else that is plainly called the key.
pub fn place(names: &[&str], chosen: Option<&str>) -> Result<usize, String> {
    let places = |is_it: &dyn Fn(&str) -> bool| Vec::from_iter((0..names.len()).filter(|place| is_it(names[*place])));
    let called = |wanted: &[&str]| places(&|name| wanted.iter().any(|it| name.eq_ignore_ascii_case(it)));
    let candidates = match chosen {
        Some(chosen) => places(&|name| name == chosen),
        None => Some(called(&RESERVED_NAMES)).filter(|found| !found.is_empty()).unwrap_or_else(|| called(&PLAIN_NAMES)),
    };
    if let [only] = candidates[..] {
        return Ok(only);
    }
    let all = Vec::from_iter(names.iter().filter(|name| !name.is_empty()));
    Err(match (chosen, &candidates[..]) {
        (Some(chosen), []) => format!("no column is named {chosen:?}; there are {all:?}"),
        (Some(chosen), _) => format!("two columns are named {chosen:?}"),
        (None, []) => format!("none of the columns {all:?} is called row, key or id: name the row key with --key"),
        (None, _) => format!("more than one of the columns {all:?} could be the row key: name it with --key"),
    })
}
