//! What follows a backslash.

use super::flag::*;
use super::rewrite::Rewriter;

const VERTICAL_SPACE: &str = r"\n\x0b\x0c\r\x{85}\x{2028}\x{2029}";
const HORIZONTAL_SPACE: &str = r"\x20\t\x{a0}\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}";

/// Each of POSIX's classes, with its members under `UNICODE_CHARACTER_CLASS`.
const POSIX_CLASSES: &[(&str, &str)] = &[
    ("Lower", r"\p{Lowercase}"),
    ("Upper", r"\p{Uppercase}"),
    ("ASCII", r"\x00-\x7f"),
    ("Alpha", r"\p{Alphabetic}"),
    ("Digit", r"\d"),
    ("Alnum", r"\p{Alphabetic}\d"),
    ("Punct", r"\p{P}"),
    ("Graph", r"[^\s\p{Cc}\p{Cn}]"),
    ("Print", r"[^\p{Cc}\p{Cn}\p{Zl}\p{Zp}]"),
    ("Blank", r"\p{Zs}\t"),
    ("Cntrl", r"\p{Cc}"),
    ("XDigit", r"\d\p{Hex_Digit}"),
    ("Space", r"\s"),
];

/// The properties that only Java names so.
const JAVA_CLASSES: &[(&str, &str)] = &[
    ("javaLowerCase", r"\p{Lowercase}"),
    ("javaUpperCase", r"\p{Uppercase}"),
    ("javaAlphabetic", r"\p{Alphabetic}"),
    ("javaLetter", r"\p{L}"),
    ("javaDigit", r"\d"),
    ("javaLetterOrDigit", r"\p{L}\d"),
    ("javaSpaceChar", r"\p{Z}"),
    ("javaWhitespace", r"\t-\r\x1c-\x1f[\p{Z}&&[^\x{a0}\x{2007}\x{202f}]]"),
];

pub enum Escape {
    Letter(char),
    /// In brackets, so it can stand inside a class too.
    Class(String),
    LastLineEnd,
    Other(String),
}

impl Rewriter<'_> {
    pub fn escape(&mut self) -> Result<Escape, String> {
        let name = self.take().ok_or("the pattern ends with a backslash")?;
        let class = |members: &str| Escape::Class(format!("[{}{members}]", if name.is_uppercase() { "^" } else { "" }));
        let unicode = self.has(UNICODE_CHARACTER_CLASS);
        Ok(match name {
            'd' | 'D' => class(if unicode { r"\d" } else { "0-9" }),
            's' | 'S' => class(if unicode { r"\s" } else { r"\x20\t-\r" }),
            'w' | 'W' => class(if unicode { r"\w" } else { "0-9A-Za-z_" }),
            'h' | 'H' => class(HORIZONTAL_SPACE),
            'v' | 'V' => class(VERTICAL_SPACE),
            'p' | 'P' => class(&self.property()?),
            'A' | 'G' => Escape::Other(r"\A".into()),
            'z' | 'b' | 'B' if !self.rest.starts_with("{g}") => Escape::Other(format!(r"\{name}")),
            'Z' => Escape::LastLineEnd,
            'R' => Escape::Other(format!(r"(?:\r\n|[{VERTICAL_SPACE}])")),
            '1'..='9' => {
                let number = self.group_number(name as u32 - '0' as u32);
                self.back_reference(number)
            }
            'k' if self.take_if("<") => {
                let wanted = self.take_until('>')?;
                let group = self.names.iter().find(|(name, _)| *name == wanted);
                self.back_reference(group.ok_or_else(|| format!("no group is named {wanted}"))?.1)
            }
            _ => Escape::Letter(self.letter(name)?),
        })
    }

    fn letter(&mut self, name: char) -> Result<char, String> {
        let code = match name {
            'a' => Some(7),
            'e' => Some(0x1b),
            'f' => Some(0xc),
            'n' => Some(0xa),
            'r' => Some(0xd),
            't' => Some(9),
            'c' => self.take().map(|letter| u32::from(letter) ^ 0x40),
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                self.digits(self.rest.chars().take(most).take_while(|digit| digit.is_digit(8)).count(), 8)
            }
            'x' if self.take_if("{") => u32::from_str_radix(self.take_until('}')?, 16).ok(),
            'x' => self.digits(2, 16),
            'u' => self.digits(4, 16).and_then(|unit| self.with_low_surrogate(unit)),
            _ if name.is_ascii_alphabetic() => return Err(format!(r"the escape \{name} is not served")),
            _ => Some(name.into()),
        };
        code.and_then(char::from_u32).ok_or_else(|| format!(r"the escape \{name} is followed by no character's code"))
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        let (digits, rest) = self.rest.split_at_checked(count)?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).ok()
    }

    fn with_low_surrogate(&mut self, unit: u32) -> Option<u32> {
        if !(0xd800..0xdc00).contains(&unit) || !self.take_if(r"\u") {
            return Some(unit);
        }
        char::decode_utf16([unit as u16, self.digits(4, 16)? as u16]).next()?.ok().map(u32::from)
    }

    /// Further digits belong to the number as long as there is such a group.
    fn group_number(&mut self, mut number: u32) -> u32 {
        while let Some(digit) = self.rest.chars().next().and_then(|digit| digit.to_digit(10))
            && number * 10 + digit <= self.groups
        {
            number = number * 10 + digit;
            self.take();
        }
        number
    }

    fn back_reference(&self, number: u32) -> Escape {
        Escape::Other(format!(r"(?{}:\{number})", if self.has(CASE_INSENSITIVE) { "i" } else { "" }))
    }

    /// The members of the class that `\p` names.
    fn property(&mut self) -> Result<String, String> {
        let name = if self.take_if("{") { self.take_until('}')?.into() } else { String::from_iter(self.take()) };
        let find = |table: &[(&str, &'static str)], name: &str| table.iter().find(|it| it.0 == name).map(|it| it.1);
        let name = match name.as_str() {
            "Lower" | "Upper" if self.has(CASE_INSENSITIVE) => "Alpha",
            other => other,
        };
        if find(POSIX_CLASSES, name).is_some() && !self.has(UNICODE_CHARACTER_CLASS) {
            return Ok(format!("[:{}:]", name.to_ascii_lowercase()));
        }
        let bare = name.strip_prefix("Is").unwrap_or(name);
        if let Some(members) = find(POSIX_CLASSES, bare).or_else(|| find(JAVA_CLASSES, name)) {
            return Ok(members.into());
        }
        let is_block = ["In", "blk=", "block="].iter().any(|prefix| name.starts_with(prefix));
        if is_block || !bare.chars().all(|letter| letter.is_ascii_alphanumeric() || "_= ".contains(letter)) {
            return Err(format!("the property {name} is not served"));
        }
        Ok(format!(r"\p{{{bare}}}"))
    }
}
