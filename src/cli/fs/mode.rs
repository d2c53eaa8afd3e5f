//! The modes that `chmod` takes: `640`, `1777`, `u+x,go-w`.

use std::str::FromStr;

const STICKY: u16 = 0o1000;
const EXECUTE: u16 = 0o111;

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
        let octal = u16::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o1777 && text.len() >= 3);
        let clauses = match octal {
            Some(bits) => Some(vec![Clause { classes: 0o1777, operator: '=', bits, executes_if_apt: false }]),
            None => text.split(',').map(|clause| Clause::parse(clause.trim())).collect(),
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
        let classes = if classes.is_empty() { "a" } else { classes };
        Some(Self {
            classes: union(classes, &[('u', 0o700), ('g', 0o070), ('o', 0o1007), ('a', 0o1777)])?,
            operator: rest.chars().next()?,
            bits: union(&rest[1..], &[('r', 0o444), ('w', 0o222), ('x', EXECUTE), ('X', 0), ('t', STICKY)])?,
            executes_if_apt: rest.contains('X'),
        })
    }
}

impl ModeChange {
    pub fn apply(&self, mode: u16, is_dir: bool) -> u16 {
        let is_apt = is_dir || mode & EXECUTE != 0;
        self.0.iter().fold(mode, |mode, clause| {
            let bits = clause.classes & (clause.bits | if clause.executes_if_apt && is_apt { EXECUTE } else { 0 });
            match clause.operator {
                '+' => mode | bits,
                '-' => mode & !bits,
                _ => mode & !clause.classes | bits,
            }
        })
    }
}
