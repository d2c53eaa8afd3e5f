//! What a grant allows.

use std::fmt;
use std::ops::{BitOr, Sub};
use std::str::FromStr;

use howdah_protocol::hbase::permission::Action;

use crate::Invalid;

/// In the order in which they are spelled.
const LETTERS: [(char, Action); 5] =
    [('R', Action::Read), ('W', Action::Write), ('X', Action::Exec), ('C', Action::Create), ('A', Action::Admin)];

/// A set of actions, spelled by some of the letters `RWXCA`. None of them implies another.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Actions(u8);

impl Actions {
    pub const NONE: Self = Self(0);
    pub const READ: Self = Self::only(Action::Read);
    pub const WRITE: Self = Self::only(Action::Write);
    pub const ADMIN: Self = Self::only(Action::Admin);
    /// Either of these lets a user look after a table.
    pub const ADMIN_OR_CREATE: Self = Self(Self::ADMIN.0 | Self::only(Action::Create).0);
    pub const ALL: Self = Self((1 << LETTERS.len()) - 1);

    const fn only(action: Action) -> Self {
        Self(1 << action as u8)
    }

    pub fn has_any(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    pub fn has_all(self, others: Self) -> bool {
        others - self == Self::NONE
    }

    pub(super) fn from_wire(numbers: &[i32]) -> Result<Self, Invalid> {
        numbers.iter().try_fold(Self::NONE, |all, &number| {
            Ok(all | Self::only(number.try_into().map_err(|_| Invalid(format!("{number} is not an action")))?))
        })
    }

    pub(super) fn to_wire(self) -> Vec<i32> {
        self.members().map(|(_, action)| action.into()).collect()
    }

    /// As a refusal names them.
    pub(super) fn names(self) -> String {
        Vec::from_iter(self.members().map(|(_, action)| action.as_str_name())).join(" or ")
    }

    fn members(self) -> impl Iterator<Item = (char, Action)> {
        LETTERS.into_iter().filter(move |(_, action)| self.has_any(Self::only(*action)))
    }
}

impl BitOr for Actions {
    type Output = Self;

    fn bitor(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }
}

impl Sub for Actions {
    type Output = Self;

    fn sub(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }
}

impl FromStr for Actions {
    type Err = Invalid;

    fn from_str(letters: &str) -> Result<Self, Invalid> {
        letters.chars().try_fold(Self::NONE, |all, letter| {
            let found = LETTERS.iter().find(|(own, _)| own.eq_ignore_ascii_case(&letter));
            let invalid = || Invalid(format!("{letters:?} is not a set of actions: use some of the letters RWXCA"));
            Ok(all | Self::only(found.ok_or_else(invalid)?.1))
        })
    }
}

impl fmt::Display for Actions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_iter(self.members().map(|(letter, _)| letter)))
    }
}

impl fmt::Debug for Actions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
