//! `FilterList`: all of several filters must pass, or one of them.
//!
//! Members count and remember, so which of them are asked, and when, is part of the behaviour.

use super::decode::{Decoded, Decoder};
use super::messages::{self, Arguments, MUST_PASS_ALL, MUST_PASS_ONE};
use super::rows::as_read;
use super::{Capabilities, FilterError, Hint, Rule, Value, Verdict};
use crate::Key;

pub fn list(arguments: &Arguments, decoder: &mut Decoder) -> Decoded {
    let message: messages::List = arguments.read()?;
    let needs_all = match message.operator {
        MUST_PASS_ALL => true,
        // An empty list passes everything, whatever its operator.
        MUST_PASS_ONE => message.filters.is_empty(),
        other => return Err(arguments.invalid(format_args!("{other} is no operator"))),
    };
    let members = message.filters.iter().map(|filter| decoder.rule(filter).map(Member::new));
    Ok(Box::new(List { members: members.collect::<Result<_, _>>()?, needs_all, reversed: decoder.reversed }))
}

/// How much of the row a verdict passes over.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Cell,
    Column,
    Row,
}

impl Verdict {
    fn reach(self) -> Reach {
        match self {
            Self::Include | Self::Skip | Self::Seek => Reach::Cell,
            Self::IncludeAndNextColumn | Self::NextColumn => Reach::Column,
            Self::IncludeAndNextRow | Self::NextRow => Reach::Row,
        }
    }

    fn of(includes: bool, reach: Reach) -> Self {
        match (includes, reach) {
            (true, Reach::Cell) => Self::Include,
            (true, Reach::Column) => Self::IncludeAndNextColumn,
            (true, Reach::Row) => Self::IncludeAndNextRow,
            (false, Reach::Cell) => Self::Skip,
            (false, Reach::Column) => Self::NextColumn,
            (false, Reach::Row) => Self::NextRow,
        }
    }

    /// The longer step, since neither filter wants what either passes over.
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Seek, _) | (_, Self::Seek) => Self::Seek,
            _ => Self::of(self.includes() && other.includes(), self.reach().max(other.reach())),
        }
    }

    /// The shorter step, since one filter may want what the other passes over.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Seek, Self::Seek) => Self::Seek,
            _ => Self::of(self.includes() || other.includes(), self.reach().min(other.reach())),
        }
    }
}

struct Member {
    rule: Box<dyn Rule>,
    leads: bool,
    /// Its last verdict in this row.
    verdict: Verdict,
    /// The cell of that verdict, kept if the list may take a shorter step than the member asked for.
    judged: Hint,
}

impl Member {
    fn new(rule: Box<dyn Rule>) -> Self {
        Self { leads: rule.capabilities().leads, rule, verdict: Verdict::Skip, judged: Hint::row(&[]) }
    }

    /// Keeps from the rule the cells that it has asked to pass over.
    fn judge_unless_passed(&mut self, key: Key<'_>, value: &[u8], reversed: bool) -> Result<(), FilterError> {
        let last = self.judged.key();
        let standing = match (self.verdict, self.verdict.reach()) {
            (Verdict::Seek, _) => self
                .rule
                .hint(last)
                .filter(|hint| as_read(key.cmp(&hint.key()), reversed).is_lt())
                .map(|_| Verdict::Seek),
            (_, Reach::Column) if (last.qualifier, last.family) == (key.qualifier, key.family) => {
                Some(Verdict::NextColumn)
            }
            (_, Reach::Row) if last.family == key.family => Some(Verdict::NextRow),
            _ => None,
        };
        self.verdict = standing.map_or_else(|| self.rule.judge(key, value), Ok)?;
        if !matches!(self.verdict, Verdict::Include | Verdict::Skip) {
            self.judged.move_to(key);
        }
        Ok(())
    }
}

struct List {
    members: Vec<Member>,
    needs_all: bool,
    reversed: bool,
}

impl List {
    fn judge_by_all(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        let mut verdict = Verdict::Include;
        for member in &mut self.members {
            if verdict.includes() {
                member.verdict =
                    if member.rule.is_done() { Verdict::NextRow } else { member.rule.judge(key, value)? };
                verdict = verdict.and(member.verdict);
            } else if member.leads && member.rule.judge(key, value)? == Verdict::Seek {
                (member.verdict, verdict) = (Verdict::Seek, Verdict::Seek);
            } else {
                member.verdict = Verdict::Skip;
            }
        }
        Ok(verdict)
    }

    fn judge_by_any(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        let mut verdict: Option<Verdict> = None;
        for member in &mut self.members {
            if !member.rule.is_done() {
                member.judge_unless_passed(key, value, self.reversed)?;
                verdict = Some(verdict.map_or(member.verdict, |so_far| so_far.or(member.verdict)));
            } else if member.verdict.includes() {
                member.verdict = Verdict::of(false, member.verdict.reach());
            }
        }
        Ok(verdict.unwrap_or(Verdict::Skip))
    }
}

impl Rule for List {
    fn capabilities(&self) -> Capabilities {
        self.members.iter().map(|member| member.rule.capabilities()).fold(Capabilities::NONE, |list, member| {
            Capabilities {
                transforms: list.transforms || member.transforms,
                judges_rows: list.judges_rows || member.judges_rows,
                drops_cells: list.drops_cells || member.drops_cells,
                remembers_keys: list.remembers_keys || member.remembers_keys,
                leads: false,
            }
        })
    }

    fn rejects_row_key(&mut self, row: &[u8]) -> Result<bool, FilterError> {
        let (mut rejected, mut passed, mut leader_passed) = (false, false, false);
        for member in &mut self.members {
            if member.rule.is_done() {
                if self.needs_all {
                    return Ok(true);
                }
            } else if member.rule.rejects_row_key(row)? {
                rejected = true;
            } else {
                passed = true;
                leader_passed |= member.leads;
            }
        }
        // A leader must see a cell of a rejected row, to be able to seek from it.
        Ok(if self.needs_all { rejected && !leader_passed } else { !passed })
    }

    fn judge(&mut self, key: Key<'_>, value: &[u8]) -> Result<Verdict, FilterError> {
        if self.needs_all { self.judge_by_all(key, value) } else { self.judge_by_any(key, value) }
    }

    fn hint(&mut self, key: Key<'_>) -> Option<Hint> {
        let order = |left: &Hint, right: &Hint| as_read(left.key().cmp(&right.key()), self.reversed);
        let live = self.members.iter_mut().filter(|member| !member.rule.is_done());
        if self.needs_all {
            live.filter(|member| member.verdict == Verdict::Seek)
                .filter_map(|member| member.rule.hint(key))
                .max_by(order)
        } else {
            live.map(|member| member.rule.hint(key)).collect::<Option<Vec<_>>>()?.into_iter().min_by(order)
        }
    }

    fn transform<'a>(&self, value: Value<'a>) -> Value<'a> {
        let including = self.members.iter().filter(|member| member.verdict.includes());
        including.fold(value, |value, member| member.rule.transform(value))
    }

    fn keeps_cell(&self, key: Key<'_>) -> bool {
        self.members.iter().all(|member| member.rule.keeps_cell(key))
    }

    fn rejects_row(&mut self) -> bool {
        let mut rejections = self.members.iter_mut().map(|member| member.rule.rejects_row());
        if self.needs_all { rejections.any(|rejects| rejects) } else { rejections.all(|rejects| rejects) }
    }

    fn reset(&mut self) {
        for member in &mut self.members {
            member.rule.reset();
            member.verdict = Verdict::Skip;
        }
    }

    fn is_done(&self) -> bool {
        let mut done = self.members.iter().map(|member| member.rule.is_done());
        if self.needs_all { done.any(|done| done) } else { done.all(|done| done) }
    }

    fn needs_family(&self, family: &[u8]) -> bool {
        self.members.is_empty() || self.members.iter().any(|member| member.rule.needs_family(family))
    }
}
