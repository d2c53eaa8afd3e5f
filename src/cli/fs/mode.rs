//! The modes that `chmod` takes: `640`, `1777`, `u+x,go-w`.

use std::str::FromStr;

const STICKY: u16 = 0o1000;
const EXECUTE: u16 = 0o111;
const EVERY_CLASS: u16 = 0o1777;

/// As in Hadoop, and unlike in Unix, only the last clause that names a class counts for it.
#[derive(Clone, Debug)]
pub struct ModeChange(Vec<Clause>);

#[derive(Clone, Debug)]
struct Clause {
    /// The bits of the classes that it names. The sticky bit counts among those of the others.
    classes: u16,
    operator: char,
    bits: u16,
    /// `X`: execute, for a directory or for a file that someone may execute already.
    executes_if_apt: bool,
}

impl FromStr for ModeChange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().strip_prefix('+').unwrap_or(text.trim());
        let octal = u16::from_str_radix(digits, 8).ok().filter(|mode| *mode <= 0o1777 && matches!(digits.len(), 3 | 4));
        let clauses = match octal {
            Some(bits) => Some(vec![Clause { classes: EVERY_CLASS, operator: '=', bits, executes_if_apt: false }]),
            None => text.trim_end_matches(',').split(',').map(|clause| Clause::parse(clause.trim())).collect(),
        };
        clauses.map(Self).ok_or("expected a mode such as 640, 1777 or u+x,go-w")
    }
}

impl Clause {
    fn parse(text: &str) -> Option<Self> {
        let (classes, rest) = text.split_at(text.find(['+', '-', '='])?);
        let union = |letters: &str, known: &[(char, u16)]| {
            letters.chars().try_fold(0, |bits, letter| Some(bits | known.iter().find(|known| known.0 == letter)?.1))
        };
        let classes = union(classes, &[('u', 0o700), ('g', 0o070), ('o', 0o1007), ('a', 0)])?;
        let letters = Some(&rest[1..]).filter(|letters| !letters.is_empty())?;
        let bits = union(letters, &[('r', 0o444), ('w', 0o222), ('x', EXECUTE), ('X', EXECUTE), ('t', STICKY)])?;
        Some(Self {
            classes: if classes == 0 { EVERY_CLASS } else { classes },
            operator: rest.chars().next()?,
            bits,
            executes_if_apt: letters.contains('X'),
        })
    }
}

impl ModeChange {
    /// Whether a later clause takes a class from an earlier one.
    pub fn names_a_class_twice(&self) -> bool {
        let union = self.0.iter().fold(0, |union, clause| union | clause.classes);
        union.count_ones() < self.0.iter().map(|clause| clause.classes.count_ones()).sum()
    }

    pub fn apply(&self, old: u16, is_dir: bool) -> u16 {
        let is_apt = is_dir || old & EXECUTE != 0;
        self.0.iter().fold(old, |mode, clause| {
            let bits = if clause.executes_if_apt && !is_apt { clause.bits & !EXECUTE } else { clause.bits };
            let changed = match clause.operator {
                '+' => old | bits,
                '-' => old & !bits,
                _ => bits,
            };
            mode & !clause.classes | changed & clause.classes
        })
    }
}
