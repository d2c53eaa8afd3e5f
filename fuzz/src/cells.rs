//! Cell blocks, the log and filters, each followed by reads of the rows that come of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::executor::block_on;
use howdah_protocol::hbase;
use howdah_regionserver::internals::*;
use howdah_table_model::filter::{self, Filter};
use howdah_table_model::{CellRef, CellRefs, CellType, Cells, Key, Schema, TableName, encode_cell};
use prost::Message;

pub const WRITTEN: Sequence = Sequence(1);

pub fn holding(store: Store) -> Arc<Stores> {
    Arc::new(Stores([("f".into(), store)].into()))
}

/// Says whether the read came to its end.
pub fn read(stores: &Arc<Stores>, range: RowRange, reversed: bool, filter: Option<Filter>) -> bool {
    let schema = Schema::plain(&TableName::new("default", "t").unwrap(), &["f"]).unwrap();
    let family = FamilyQuery::new(&schema.families[0], BTreeSet::new(), 0..i64::MAX, 2);
    let mut query = Query { filter, ..Query::new(range, vec![family]) };
    query.route.reversed = reversed;
    let mut rows = Rows::new(query, WRITTEN);
    loop {
        match block_on(rows.next(stores, &mut Vec::new(), Pace::default())) {
            Ok(ReadStep::End) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

pub fn read_every_way(stores: &Arc<Stores>) -> bool {
    let ways = [(RowRange::default(), false), (RowRange::default(), true), (RowRange::only(b"row1"), false)];
    ways.map(|(range, reversed)| read(stores, range, reversed, None)) == [true; 3]
}

pub fn sample_block(rows: u8) -> Bytes {
    let mut block = Vec::new();
    for row in (0..rows).map(|row| format!("row{row}")) {
        let versions = [(b"a", 9, CellType::Put), (b"a", 8, CellType::Delete), (b"a", 7, CellType::Put)];
        for (qualifier, timestamp, kind) in versions.into_iter().chain([(b"b", 1, CellType::Put)]) {
            let key = Key { row: row.as_bytes(), family: b"f", qualifier, timestamp, kind };
            encode_cell(CellRef { key, value: row.as_bytes() }, &mut block);
        }
    }
    block.into()
}

pub fn block(input: &[u8]) -> bool {
    let block = Bytes::copy_from_slice(input);
    let is_sound = Cells(block.clone()).all(|cell| cell.is_ok());
    if let Ok(cells) = CellRefs(input).collect::<Result<Vec<_>, _>>() {
        let mut again = Vec::new();
        cells.iter().for_each(|cell| encode_cell(*cell, &mut again));
        assert_eq!(CellRefs(&again).collect::<Result<Vec<_>, _>>(), Ok(cells));
    }
    let stores = holding(Store::default());
    stores.insert(&block, WRITTEN).is_ok() && read_every_way(&stores) && is_sound
}

/// A whole file if it begins as one does, or else the cells of a record, which gets sound checksums.
pub fn log(input: &[u8]) -> bool {
    let (mut records, stores) = (RecordReader::default(), holding(Store::default()));
    let file = if input.starts_with(b"HOWDAH") { input.into() } else { log_of(Bytes::copy_from_slice(input)) };
    for piece in file.chunks(100) {
        records.push(piece);
        while let Some(record) = records.next_record().transpose() {
            if !record.is_ok_and(|record| stores.insert(record.edit.cells(), WRITTEN).is_ok()) {
                return false;
            }
        }
    }
    read_every_way(&stores) && records.torn_at().is_none()
}

fn log_of(cells: Bytes) -> Vec<u8> {
    let mut file = Vec::new();
    put_file_header(&mut file);
    Record {
        region: [b'r'; 32],
        sequence: WRITTEN,
        edit: Edit::new(cells.clone(), "receipt".into()),
        route: "route".into(),
    }
    .put_head(&mut file);
    [file, cells.into()].concat()
}

pub fn sample_logs() -> Vec<Vec<u8>> {
    vec![log_of(sample_block(2)), sample_block(2).into()]
}

/// In the filter language, or else as the message that a client sends.
pub fn filter(input: &[u8]) -> bool {
    let Some(message) = filter::parse(input).ok().or_else(|| hbase::Filter::decode(input).ok()) else { return false };
    let stores = holding(Store::default());
    stores.insert(&sample_block(4), WRITTEN).unwrap();
    let passes = |reversed| {
        Filter::decode(&message, reversed, 0).is_ok_and(|it| read(&stores, RowRange::default(), reversed, Some(it)))
    };
    passes(false) | passes(true)
}

pub fn sample_filters() -> Vec<Vec<u8>> {
    let texts = [
        "KeyOnlyFilter() AND (FirstKeyOnlyFilter() OR PrefixFilter('row1'))",
        "SKIP ValueFilter(!=, 'substring:ow') OR WHILE RowFilter(<, 'binaryprefix:row2')",
        "ColumnPrefixFilter('a') AND MultipleColumnPrefixFilter('a', 'it''s') AND ColumnCountGetFilter(2)",
        "PageFilter(2) AND ColumnPaginationFilter(1, 1) AND InclusiveStopFilter('row2') AND TimestampsFilter(1, 9)",
        r"QualifierFilter(=, 'regexstring:^(?i)[a-c&&[^b]]\w*+(?<n>\p{Alpha}|\x41){0,2}\Q.\E?$')",
        "FamilyFilter(>=, 'binary:f') AND ColumnRangeFilter('a', true, 'b', false)",
        "SingleColumnValueFilter('f', 'a', >, 'binary:row1', true, false) AND DependentColumnFilter('f', 'a', true)",
        "SingleColumnValueExcludeFilter('f', 'b', =, 'binary:row1') OR ColumnValueFilter('f', 'a', =, 'binary:row3')",
    ];
    let both_forms = |text: &str| [text.into(), filter::parse(text.as_bytes()).unwrap().encode_to_vec()];
    let mut samples: Vec<_> = texts.into_iter().flat_map(both_forms).collect();
    // Those that the language cannot say.
    let messages: [(&str, &[u8]); 2] = [
        ("FuzzyRowFilter", b"\x0a\x0c\x0a\x04row1\x12\x04\xff\x02\xff\xff"),
        ("MultiRowRangeFilter", b"\x0a\x10\x0a\x04row1\x10\x01\x1a\x04row3\x20\x00"),
    ];
    samples.extend(messages.map(|(name, arguments)| {
        let class = format!("org.apache.hadoop.hbase.filter.{name}");
        hbase::Filter { class, arguments: Some(arguments.into()) }.encode_to_vec()
    }));
    samples
}
