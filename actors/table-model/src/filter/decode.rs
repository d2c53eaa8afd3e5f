//! From a class name and its arguments to the rule that does the work.

use howdah_protocol::{ClientVersion, hbase};

use super::messages::{self, Arguments};
use super::values::Part;
use super::{FilterError, MAX_NESTING, Rule, columns, fuzzy, lists, row_ranges, rows, values, wrappers};

pub type Decoded = Result<Box<dyn Rule>, FilterError>;
type Decode = fn(&Arguments, &mut Decoder) -> Decoded;

pub const CLASSES: &[(&str, Decode)] = &[
    ("ColumnCountGetFilter", |arguments, _| columns::count(arguments)),
    ("ColumnPaginationFilter", |arguments, _| columns::pagination(arguments)),
    ("ColumnPrefixFilter", |arguments, _| columns::prefix(arguments)),
    ("ColumnRangeFilter", |arguments, _| columns::range(arguments)),
    ("ColumnValueFilter", |arguments, _| values::column_value(arguments)),
    ("DependentColumnFilter", |arguments, _| values::dependent_column(arguments)),
    ("FamilyFilter", |arguments, _| values::compare(arguments, Part::Family)),
    ("FilterList", lists::list),
    ("FirstKeyOnlyFilter", |_, _| Ok(columns::first_key(None))),
    ("FirstKeyValueMatchingQualifiersFilter", |arguments, _| Ok(columns::first_key(Some(arguments.read()?)))),
    ("FuzzyRowFilter", |arguments, decoder| fuzzy::fuzzy(arguments, decoder.client, decoder.reversed)),
    ("InclusiveStopFilter", |arguments, decoder| rows::inclusive_stop(arguments, decoder.reversed)),
    ("KeyOnlyFilter", |arguments, _| values::key_only(arguments)),
    ("MultiRowRangeFilter", |arguments, decoder| row_ranges::row_ranges(arguments, decoder.reversed)),
    ("MultipleColumnPrefixFilter", |arguments, _| columns::prefixes(arguments)),
    ("PageFilter", |arguments, decoder| {
        decoder.counts_rows = true;
        rows::page(arguments)
    }),
    ("PrefixFilter", |arguments, decoder| rows::prefix(arguments, decoder.reversed)),
    ("QualifierFilter", |arguments, _| values::compare(arguments, Part::Qualifier)),
    ("RandomRowFilter", |arguments, decoder| rows::random(arguments, decoder.random.fork())),
    ("RowFilter", |arguments, _| rows::compare(arguments)),
    ("SingleColumnValueExcludeFilter", |arguments, _| values::single_column_value_exclude(arguments)),
    ("SingleColumnValueFilter", |arguments, _| values::single_column_value(arguments)),
    ("SkipFilter", wrappers::skip),
    ("TimestampsFilter", |arguments, _| columns::timestamps(arguments)),
    ("ValueFilter", |arguments, _| values::compare(arguments, Part::Value)),
    ("WhileMatchFilter", wrappers::while_match),
];

pub struct Decoder {
    client: Option<ClientVersion>,
    pub reversed: bool,
    /// Whether a `PageFilter` was among the filters.
    pub counts_rows: bool,
    random: fastrand::Rng,
    depth: usize,
}

impl Decoder {
    pub fn new(client: Option<ClientVersion>, reversed: bool, seed: u64) -> Self {
        Self { client, reversed, counts_rows: false, random: fastrand::Rng::with_seed(seed), depth: 0 }
    }

    pub fn rule(&mut self, filter: &hbase::Filter) -> Decoded {
        if self.depth == MAX_NESTING {
            return Err(FilterError::TooDeep);
        }
        let (class, decode) = messages::look_up(CLASSES, &filter.class)?;
        self.depth += 1;
        let rule = decode(&Arguments { class, bytes: filter.arguments.clone().unwrap_or_default() }, self);
        self.depth -= 1;
        rule
    }
}
