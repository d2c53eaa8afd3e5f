use std::collections::BTreeSet;

use bytes::Bytes;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::messages::{self, OneBytes};
use super::*;

/// Drives a filter over rows that all have these cells. Gives what passes, and how many cells were judged.
fn read(filter: &hbase::Filter, rows: &[&[u8]], cells: &[(&str, i64)], reversed: bool) -> (Vec<String>, usize) {
    let mut filter = Filter::decode(filter, reversed, 7).unwrap();
    let (mut passed, mut judged, mut target) = (Vec::new(), 0, None::<Hint>);
    let mut rows = rows.to_vec();
    rows.sort_by(|left, right| rows::as_read(left.cmp(right), reversed));
    for row in rows {
        if target.as_ref().is_some_and(|target| rows::as_read(row.cmp(target.key().row), reversed).is_lt()) {
            continue;
        }
        filter.reset();
        if filter.rejects_row_key(row).unwrap() {
            continue;
        }
        let (mut gathered, mut finished) = (Vec::new(), None);
        for (qualifier, timestamp) in cells {
            let key =
                Key { row, family: b"f", qualifier: qualifier.as_bytes(), timestamp: *timestamp, kind: CellType::Put };
            if finished == Some(qualifier) || (!reversed && target.as_ref().is_some_and(|target| key < target.key())) {
                continue;
            }
            if filter.is_done() {
                break;
            }
            judged += 1;
            let value = format!("{qualifier}{timestamp}");
            let verdict = filter.judge(key, value.as_bytes()).unwrap();
            if verdict.includes() {
                gathered.push((key, filter.transform(value.as_bytes()).escape_ascii().to_string()));
            }
            match verdict {
                Verdict::IncludeAndNextColumn | Verdict::NextColumn => finished = Some(qualifier),
                Verdict::IncludeAndNextRow | Verdict::NextRow => break,
                Verdict::Seek => target = filter.hint(key),
                Verdict::Include | Verdict::Skip => {}
            }
        }
        gathered.retain(|(key, _)| filter.keeps_cell(*key));
        if !gathered.is_empty() && !filter.rejects_row() {
            passed.extend(gathered.into_iter().map(|(_, value)| format!("{}:{value}", row.escape_ascii())));
        }
    }
    (passed, judged)
}

/// Each value is its qualifier and its timestamp.
#[track_caller]
fn check(text: &str, expected: &str) {
    let cells = [("a", 3), ("a", 1), ("ab", 2), ("ac", 3), ("b", 2), ("b", 1)];
    let filter = parse(text.as_bytes()).unwrap();
    assert_eq!(read(&filter, &[b"p", b"q"], &cells, false).0.join(" "), expected, "{text}");
}

#[track_caller]
fn check_each_row(text: &str, values: &str) {
    let cells = ["p", "q"].map(|row| values.split_terminator(' ').map(move |value| format!("{row}:{value}")));
    check(text, &cells.into_iter().flatten().collect::<Vec<_>>().join(" "));
}

#[test]
fn columns_are_chosen_by_name_position_and_time() {
    check_each_row("ColumnPrefixFilter('ab')", "ab2");
    check_each_row("MultipleColumnPrefixFilter('b', 'a', 'ab')", "a3 a1 ab2 b2 b1");
    check_each_row("ColumnRangeFilter('a', false, 'b', false)", "ab2 ac3");
    check_each_row("ColumnRangeFilter('ac', TRUE, '', false)", "ac3 b2 b1");
    check_each_row("ColumnPaginationFilter(2, 1)", "ab2 ac3");
    check_each_row("TimestampsFilter(2, 3)", "a3 ab2 ac3 b2");
    check_each_row("FirstKeyOnlyFilter()", "a3");
    check_each_row("QualifierFilter(>, 'binaryprefix:a')", "b2 b1");
    check_each_row("FamilyFilter(!=, 'binary:f')", "");
}

#[test]
fn one_column_decides_on_its_row() {
    let all = "a3 a1 ab2 ac3 b2 b1";
    check_each_row("SingleColumnValueFilter('f', 'b', =, 'binary:b2')", all);
    check_each_row("SingleColumnValueFilter('f', 'b', =, 'binary:b1')", "");
    check_each_row("SingleColumnValueFilter('f', 'b', =, 'binary:b1', true, false)", all);
    check_each_row("SingleColumnValueFilter('f', 'z', =, 'binary:')", all);
    check_each_row("SingleColumnValueFilter('f', 'z', =, 'binary:', true, true)", "");
    check_each_row("SingleColumnValueExcludeFilter('f', 'a', =, 'substring:A')", "ab2 ac3 b2 b1");
    check_each_row("ColumnValueFilter('f', 'b', <, 'binary:b2')", "b1");
    check_each_row("DependentColumnFilter('f', 'b')", "a1 ab2 b2 b1");
    check_each_row("DependentColumnFilter('f', 'b', true, =, 'regexstring:2$')", "ab2");
}

#[test]
fn lists_take_the_longest_or_the_shortest_step() {
    check_each_row("ColumnPrefixFilter('b') OR ColumnPrefixFilter('ab')", "ab2 b2 b1");
    check_each_row("ColumnPrefixFilter('a') AND ColumnPaginationFilter(1, 1)", "ab2");
    check_each_row("ColumnPaginationFilter(2, 0) OR TimestampsFilter(1)", "a3 a1 ab2 b1");
    check_each_row(
        "KeyOnlyFilter(true) AND ColumnPrefixFilter('ab') OR ColumnPrefixFilter('ac')",
        r"\x00\x00\x00\x03 ac3",
    );
    check_each_row("FirstKeyOnlyFilter() AND ValueFilter(=, 'binary:b1')", "");
    check_each_row("ValueFilter(=, 'binary:b1') AND FirstKeyOnlyFilter()", "b1");
    check("FirstKeyOnlyFilter() AND (PrefixFilter('q') OR InclusiveStopFilter('a'))", "q:a3");
}

#[test]
fn some_filters_end_a_row_or_the_read() {
    check("SKIP ValueFilter(!=, 'binary:b1')", "");
    check("WHILE ValueFilter(!=, 'binary:ab2')", "p:a3 p:a1");
    check("PageFilter(1) AND TimestampsFilter(2)", "p:ab2 p:b2");
    check("InclusiveStopFilter('p') AND RowFilter(<=, 'binary:q') AND FirstKeyOnlyFilter()", "p:a3");
}

#[test]
fn row_filters_seek_instead_of_reading() {
    let keys: Vec<_> = (0..10_000).map(|number| format!("{number:04}")).collect();
    let rows: Vec<&[u8]> = keys.iter().map(String::as_bytes).collect();
    for reversed in [false, true] {
        let (passed, judged) = read(&parse(b"PrefixFilter('512')").unwrap(), &rows, &[("q", 1)], reversed);
        assert!(passed.len() == 10 && judged <= 12, "{judged}");
        let (passed, judged) = read(&fuzzy(&[vec![None, Some(b'7'), Some(b'7')]]), &rows, &[("q", 1)], reversed);
        assert!(passed.len() == 100 && judged <= 131, "{judged}");
    }
}

#[test]
fn random_rows_follow_the_seed() {
    let choose = |seed| {
        let filter = messages::filter("RandomRowFilter", messages::RandomRow { chance: 0.25 });
        let mut filter = Filter::decode(&filter, false, seed).unwrap();
        let mut is_chosen = |_: &u32| {
            filter.reset();
            !filter.rejects_row_key(b"r").unwrap()
        };
        (0..1000).filter(&mut is_chosen).collect::<Vec<_>>()
    };
    assert!((200..300).contains(&choose(1).len()));
    assert!(choose(1) == choose(1) && choose(1) != choose(2));
}

fn fuzzy(patterns: &[Vec<Option<u8>>]) -> hbase::Filter {
    let keys = patterns.iter().map(|pattern| messages::FuzzyKey {
        key: pattern.iter().map(|byte| byte.unwrap_or(b'?')).collect(),
        mask: pattern.iter().map(|byte| byte.map_or(2, |_| 255)).collect(),
    });
    messages::filter("FuzzyRowFilter", messages::Fuzzy { keys: keys.collect(), is_mask_v2: Some(true) })
}

fn edge_byte() -> impl Strategy<Value = u8> {
    select(&[0, 1, 0x7f, 0xfe, 0xff][..])
}

fn passes_just(filter: &hbase::Filter, rows: &BTreeSet<Vec<u8>>, wanted: impl Fn(&[u8]) -> bool) {
    let rows: Vec<&[u8]> = rows.iter().map(Vec::as_slice).collect();
    let mut expected: Vec<_> =
        rows.iter().filter(|row| wanted(row)).map(|row| format!("{}:q1", row.escape_ascii())).collect();
    for reversed in [false, true] {
        assert_eq!(read(filter, &rows, &[("q", 1)], reversed).0, expected, "reversed: {reversed}");
        expected.reverse();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_seek_passes_a_row_with_the_prefix(rows in btree_set(vec(edge_byte(), 1..4), 0..40), prefix in vec(edge_byte(), 0..3)) {
        let filter = messages::filter("PrefixFilter", OneBytes { bytes: Some(prefix.clone().into()) });
        passes_just(&filter, &rows, |row| row.starts_with(&prefix));
    }

    #[test]
    fn no_seek_passes_a_fuzzy_match(
        rows in btree_set(vec(edge_byte(), 3..5), 0..60),
        patterns in vec(vec(prop::option::of(edge_byte()), 1..4), 1..4),
    ) {
        let matches = |row: &[u8], pattern: &[Option<u8>]| pattern.iter().zip(row).all(|(it, byte)| it.is_none_or(|it| it == *byte));
        passes_just(&fuzzy(&patterns), &rows, |row| patterns.iter().any(|pattern| matches(row, pattern)));
    }

    #[test]
    fn no_seek_passes_a_row_in_a_range(
        rows in btree_set(vec(edge_byte(), 1..3), 0..25),
        ends in vec((vec(edge_byte(), 0..3), any::<bool>(), vec(edge_byte(), 0..3), any::<bool>()), 1..5),
    ) {
        let ranges: Vec<_> = ends.into_iter().map(|(start, includes_start, stop, includes_stop)| messages::Range {
            includes_stop: Some(includes_stop || start == stop),
            stop: Some(if start > stop { Bytes::new() } else { stop.into() }),
            start: Some(start.into()),
            includes_start: Some(includes_start),
        }).collect();
        let holds = |range: &messages::Range, row: &[u8]| {
            (range.start() < row || (range.includes_start() && range.start() == row))
                && (range.stop().is_empty() || row < range.stop() || (range.includes_stop() && range.stop() == row))
        };
        let filter = messages::filter("MultiRowRangeFilter", messages::RowRanges { ranges: ranges.clone() });
        passes_just(&filter, &rows, |row| ranges.iter().any(|range| holds(range, row)));
    }

    #[test]
    fn no_text_makes_the_parser_panic(words in vec(select(&[
        "(", ")", "'", "''", ",", " ", "AND", " OR ", "SKIP ", "RowFilter(=,", "PageFilter(", "1", "'regexstring:", "\\", "[", "{", "é",
    ][..]), 0..12)) {
        let text = words.concat();
        prop_assert!(parse(text.as_bytes()).iter().all(|it| Filter::decode(it, false, 0).is_ok()));
    }
}

#[test]
fn a_syntax_error_names_its_cause_and_place() {
    let cases = [
        ("", "expected the name of a filter, at the end of the filter"),
        (
            "KeyOnlyFilter() and PageFilter(1)",
            "expected AND, OR or the end, at byte 17 of the filter: and PageFilter(1)",
        ),
        (
            "(Prefixfilter('a'))",
            "the language has no filter named Prefixfilter, at byte 2 of the filter: Prefixfilter('a'))",
        ),
        ("PrefixFilter('it''s)", "a quote is not closed, at byte 14 of the filter: 'it''s)"),
        ("PrefixFilter(a)", "expected a string in single quotes, at byte 14 of the filter: a)"),
        (
            "KeyOnlyFilter(1, 2)",
            "KeyOnlyFilter takes 0 or 1 arguments, not 2, at byte 1 of the filter: KeyOnlyFilter(1, 2)",
        ),
        ("PageFilter(-1)", "PageFilter: the page size -1 is negative, at byte 1 of the filter: PageFilter(-1)"),
        ("RowFilter(<, 'substring:a')", "a regular expression or a substring goes only with = and !=, at byte 11"),
        (
            "RowFilter(=, 'regexstring:(a')",
            "RegexStringComparator: a group is not closed, in the pattern \"(a\", at byte 14",
        ),
    ];
    for (text, expected) in cases {
        let error = parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn unknown_classes_and_deep_nesting_are_refused() {
    let refusal = |filter: &hbase::Filter| Filter::decode(filter, false, 0).err();
    let foreign = hbase::Filter { class: "com.example.PageFilter".into(), arguments: None };
    assert_eq!(refusal(&any_of(vec![foreign])), Some(FilterError::UnknownClass("com.example.PageFilter".into())));

    let nested = |depth| (1..depth).fold(all_of(Vec::new()), |inner, _| any_of(vec![inner]));
    assert_eq!(read(&nested(MAX_NESTING), &[b"r"], &[("q", 1)], false).0, ["r:q1"]);
    assert_eq!(refusal(&nested(MAX_NESTING + 1)), Some(FilterError::TooDeep));
    assert!(parse(&[b'('; 100_000]).unwrap_err().to_string().starts_with("the filter is nested more than 49 deep"));
}

#[test]
fn a_client_learns_what_a_filter_remembers() {
    let filter = |text: &str| parse(text.as_bytes()).unwrap();
    assert_eq!(memory(&filter("PrefixFilter('a') OR SKIP KeyOnlyFilter()")), Memory::Row);
    assert_eq!(memory(&filter("KeyOnlyFilter() AND WHILE PrefixFilter('a')")), Memory::Done);
    assert_eq!(memory(&filter("KeyOnlyFilter() OR WHILE PrefixFilter('a')")), Memory::Scan);
    let rest = all_of(vec![filter("KeyOnlyFilter() OR PageFilter(1)")]);
    let whole = filter("PageFilter(5) AND (KeyOnlyFilter() OR PageFilter(1)) AND (PageFilter(3) AND PageFilter(4))");
    assert_eq!(take_page_size(whole), (Some(rest), Some(3)));
}

#[test]
fn numbers_compare_by_value_and_other_bytes_are_refused() {
    let compare = |class, operand: &[u8], value: &[u8]| {
        let operand = OneBytes { bytes: Some(Bytes::copy_from_slice(operand)) };
        let wire = messages::comparator(class, messages::Operand { operand, bitwise_operator: None });
        Comparator::decode(&wire).unwrap().compare(value).map(|order| order as i8).map_err(|error| error.to_string())
    };
    let decimal = |unscaled: i16, scale: i32| [&scale.to_be_bytes()[..], &unscaled.to_be_bytes()].concat();
    assert_eq!(compare("LongComparator", &(-1i64).to_be_bytes(), &1i64.to_be_bytes()), Ok(-1));
    assert_eq!(
        compare("LongComparator", &[0; 8], b"1").unwrap_err(),
        "LongComparator: a value of 1 bytes is no long, which takes 8"
    );
    assert_eq!(compare("BigDecimalComparator", &decimal(15, 1), &decimal(1500, 3)), Ok(0));
    assert_eq!(compare("BigDecimalComparator", &decimal(-1, i32::MIN), &decimal(-999, i32::MAX)), Ok(-1));
}

#[test]
fn patterns_mean_what_they_do_in_java() {
    let find = |pattern: &str, value: &str| {
        let regex = messages::Regex { flags: 0, ..messages::Regex::new(pattern.into(), false) };
        java_regex::JavaRegex::new(&regex)?.is_found_in(value.as_bytes())
    };
    let cases = [
        (r"^\w+$", "abc\r\n", "é"),
        (r"^a.b", "a\tb", "a\rb"),
        (r"(?i)é[b-d]", "éC", "ÉC"),
        (r"^(?=a)+(?:)*.", "a", "b"),
        (r"(?iu)é", "É", "e"),
        (r"\Q.*\E+\<", ".**<", "a<"),
        (r"^[]a-c&&[^b]]+$", "]ac", "b"),
        (r"(?<twice>\p{Upper})\k<twice>", "AA", "ÉÉ"),
        (r"(?m)^b$", "a\u{85}b\r\nc", "ab"),
        (r"(?x) a \  b # note", "a b", "ab"),
        (r"^a++b|\uD83D\uDE00", "😀", "aa"),
    ];
    for (pattern, found, missed) in cases {
        assert_eq!([found, missed].map(|value| find(pattern, value)), [Ok(true), Ok(false)], "{pattern}");
    }
    assert_eq!(find(r"(a|aa)+$", &format!("{}!", "a".repeat(10_000))), Ok(false));
    assert!(find(r"^(a|aa)+(?=a)\1b", &"a".repeat(100)).unwrap_err().contains("backtracks too much"));
}
