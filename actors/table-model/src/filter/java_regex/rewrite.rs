//! Rewrites the structure of a pattern: groups, repeats, anchors, classes and flags.

use std::fmt::Write;

use super::escapes::Escape;
use super::flag::*;

const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";
const MAX_CLASS_NESTING: usize = 32;

pub fn rewrite(pattern: &str, flags: i32) -> Result<String, String> {
    let mut rewriter = Rewriter {
        rest: pattern,
        out: String::new(),
        flags,
        open: Vec::new(),
        groups: 0,
        names: Vec::new(),
        quoting: false,
    };
    if flags & LITERAL != 0 {
        pattern.chars().for_each(|letter| rewriter.literal(letter));
    } else {
        rewriter.pattern()?;
    }
    Ok(rewriter.out)
}

pub struct Rewriter<'a> {
    pub rest: &'a str,
    out: String,
    flags: i32,
    /// For each open group, where it starts in `out`, and the flags to go back to.
    open: Vec<(usize, i32)>,
    /// How many capturing groups have opened.
    pub groups: u32,
    /// The named groups, with their numbers.
    pub names: Vec<(&'a str, u32)>,
    /// Between `\Q` and `\E`.
    quoting: bool,
}

enum Token {
    Quoted(char),
    Plain(char),
}

impl<'a> Rewriter<'a> {
    pub fn has(&self, flags: i32) -> bool {
        self.flags & flags != 0
    }

    pub fn take(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    pub fn take_if(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    pub fn take_until(&mut self, end: char) -> Result<&'a str, String> {
        let (text, rest) = self.rest.split_once(end).ok_or_else(|| format!("a {end} is missing"))?;
        self.rest = rest;
        Ok(text)
    }

    /// The next character that means something: not a quotation mark, a comment or a space to ignore.
    fn token(&mut self) -> Option<Token> {
        loop {
            if self.take_if(if self.quoting { r"\E" } else { r"\Q" }) {
                self.quoting = !self.quoting;
                continue;
            }
            match self.take()? {
                letter if self.quoting => return Some(Token::Quoted(letter)),
                ' ' | '\t'..='\r' if self.has(COMMENTS) => {}
                '#' if self.has(COMMENTS) => self.rest = self.rest.trim_start_matches(|it| !matches!(it, '\n' | '\r')),
                letter => return Some(Token::Plain(letter)),
            }
        }
    }

    fn pattern(&mut self) -> Result<(), String> {
        // Where the last thing starts in `out`, if it can be repeated.
        let mut atom = None;
        while let Some(token) = self.token() {
            let last_atom = atom.replace(self.out.len());
            match token {
                Token::Plain(mark @ ('*' | '+' | '?')) if last_atom.is_none() => {
                    return Err(format!("{mark} repeats nothing"));
                }
                Token::Plain(mark @ ('*' | '+' | '?' | '{')) => {
                    self.repeat(mark, last_atom)?;
                    atom = None;
                }
                Token::Plain('|') => {
                    self.out.push('|');
                    atom = None;
                }
                Token::Plain('(') => {
                    self.open_group()?;
                    atom = None;
                }
                Token::Plain(')') => {
                    let (start, flags) = self.open.pop().ok_or("a ) closes no group")?;
                    (atom, self.flags) = (Some(start), flags);
                    self.out.push(')');
                }
                Token::Plain('[') => self.cased(|this| this.class(1))?,
                Token::Plain('.') if self.has(DOTALL) => self.out.push_str("(?s:.)"),
                Token::Plain('.') if self.has(UNIX_LINES) => self.out.push_str(r"[^\n]"),
                Token::Plain('.') => self.write(format_args!("[^{LINE_ENDS}]")),
                Token::Plain('^') => self.line_start(),
                Token::Plain('$') => self.line_end(self.has(MULTILINE)),
                Token::Plain('\\') => match self.escape()? {
                    Escape::Letter(letter) => self.literal(letter),
                    Escape::Class(text) | Escape::Other(text) => self.out.push_str(&text),
                    Escape::LastLineEnd => self.line_end(false),
                },
                Token::Plain(letter) | Token::Quoted(letter) => self.literal(letter),
            }
        }
        if self.open.is_empty() { Ok(()) } else { Err("a group is not closed".into()) }
    }

    fn write(&mut self, text: std::fmt::Arguments<'_>) {
        self.out.write_fmt(text).expect("a string takes any text");
    }

    fn repeat(&mut self, mark: char, atom: Option<usize>) -> Result<(), String> {
        // `fancy-regex` repeats no look-around and no empty group, but it does repeat a choice of one or nothing.
        if let Some(start) = atom.filter(|_| self.out.ends_with(')')) {
            self.out.insert_str(start, "(?:");
            self.out.push_str(r"|[^\x00-\x{10ffff}])");
        }
        let start = self.out.len();
        self.out.push(mark);
        if mark == '{' {
            let counts = self.take_until('}')?;
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            match (least.parse::<u32>(), if most.is_empty() { Ok(u32::MAX) } else { most.parse() }) {
                (Ok(least), Ok(most)) if least <= most => self.write(format_args!("{counts}}}")),
                _ => return Err(format!("{{{counts}}} is no count")),
            }
        }
        let manner = ["?", "+"].into_iter().find(|manner| self.take_if(manner));
        self.out.extend(manner);
        // Java lets a count that follows nothing repeat the empty string.
        if atom.is_none() {
            self.out.truncate(start);
        }
        Ok(())
    }

    fn open_group(&mut self) -> Result<(), String> {
        let outer = (self.out.len(), self.flags);
        if let Some(kind) = ["?:", "?=", "?!", "?>", "?<=", "?<!"].into_iter().find(|kind| self.take_if(kind)) {
            self.write(format_args!("({kind}"));
        } else if self.take_if("?<") {
            let name = self.take_until('>')?;
            self.names.push((name, self.groups + 1));
            self.capture();
        } else if self.take_if("?") {
            if !self.inline_flags()? {
                return Ok(());
            }
            self.out.push_str("(?:");
        } else {
            self.capture();
        }
        self.open.push(outer);
        Ok(())
    }

    fn capture(&mut self) {
        self.groups += 1;
        self.out.push('(');
    }

    /// Reads `i-s)` or `i-s:`, and tells whether a group opens.
    fn inline_flags(&mut self) -> Result<bool, String> {
        let mut sets = true;
        loop {
            let flag = match self.take().ok_or("a group is not closed")? {
                end @ (')' | ':') => return Ok(end == ':'),
                '-' if sets => {
                    sets = false;
                    continue;
                }
                'i' => CASE_INSENSITIVE,
                'd' => UNIX_LINES,
                'm' => MULTILINE,
                's' => DOTALL,
                'u' => UNICODE_CASE,
                'x' => COMMENTS,
                'U' => UNICODE_CHARACTER_CLASS | UNICODE_CASE,
                other => return Err(format!("{other} is no flag")),
            };
            self.flags = if sets { self.flags | flag } else { self.flags & !flag };
        }
    }

    fn line_start(&mut self) {
        self.out.push_str(match (self.has(MULTILINE), self.has(UNIX_LINES)) {
            (false, _) => r"\A",
            (true, true) => r"(?:(?m:^)(?!\z))",
            (true, false) => r"(?:(?:(?mR:^)|(?<=[\x{85}\x{2028}\x{2029}]))(?!\z))",
        });
    }

    fn line_end(&mut self, of_any_line: bool) {
        let ahead = match (of_any_line, self.has(UNIX_LINES)) {
            (true, true) => r"(?m:$)",
            (true, false) => r"(?mR:$)|[\x{85}\x{2028}\x{2029}]",
            (false, true) => r"\n?\z",
            (false, false) => r"(?:(?mR:$)(?:\r\n|[\r\n])|[\x{85}\x{2028}\x{2029}])?\z",
        };
        // Where nothing follows, the line's end may as well be consumed, which spares the pattern from backtracking.
        let is_last = self.open.is_empty() && matches!(self.rest.chars().next(), None | Some('|'));
        self.write(format_args!("(?{}{ahead})", if is_last { ':' } else { '=' }));
    }

    fn folds_unicode(&self) -> bool {
        self.has(CASE_INSENSITIVE) && self.has(UNICODE_CASE | UNICODE_CHARACTER_CLASS)
    }

    fn cased<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let (open, close) = if self.folds_unicode() { ("(?i:", ")") } else { ("", "") };
        self.out.push_str(open);
        let outcome = write(self);
        self.out.push_str(close);
        outcome
    }

    fn literal(&mut self, letter: char) {
        if !self.has(CASE_INSENSITIVE) {
            return self.write(format_args!(r"\x{{{:x}}}", u32::from(letter)));
        }
        self.cased(|this| {
            this.out.push('[');
            this.range(letter, letter);
            this.out.push(']');
        });
    }

    /// Writes a range inside a class, and the ASCII letters that differ from it only in case.
    fn range(&mut self, first: char, last: char) {
        let (first, last) = (u32::from(first), u32::from(last));
        self.write(format_args!(r"\x{{{first:x}}}-\x{{{last:x}}}"));
        if self.has(CASE_INSENSITIVE) {
            for alphabet in [b'A', b'a'].map(u32::from) {
                let (from, to) = (first.max(alphabet), last.min(alphabet + 25));
                if from <= to {
                    self.write(format_args!(r"\x{{{:x}}}-\x{{{:x}}}", from ^ 0x20, to ^ 0x20));
                }
            }
        }
    }

    fn class(&mut self, depth: usize) -> Result<(), String> {
        if depth > MAX_CLASS_NESTING {
            return Err(format!("classes are nested more than {MAX_CLASS_NESTING} deep"));
        }
        let opening = if self.take_if("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        let start = self.out.len();
        loop {
            match self.token().ok_or("a class is not closed")? {
                Token::Plain(']') if self.out.len() > start => break,
                Token::Plain('[') => self.class(depth + 1)?,
                Token::Plain('&') if self.take_if("&") => self.out.push_str("&&"),
                token => match self.member(token)? {
                    Escape::Letter(first) => self.range_from(first)?,
                    Escape::Class(class) => self.out.push_str(&class),
                    _ => return Err("a class holds an escape that is no character".into()),
                },
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn member(&mut self, token: Token) -> Result<Escape, String> {
        match token {
            Token::Plain('\\') => self.escape(),
            Token::Plain(letter) | Token::Quoted(letter) => Ok(Escape::Letter(letter)),
        }
    }

    fn range_from(&mut self, first: char) -> Result<(), String> {
        let mut last = first;
        if !self.quoting && !self.rest.starts_with("-]") && !self.rest.starts_with("-[") && self.take_if("-") {
            let token = self.token().ok_or("a class is not closed")?;
            last = match self.member(token)? {
                Escape::Letter(last) if last >= first => last,
                _ => return Err(format!("the range from {first:?} has no end after its start")),
            };
        }
        self.range(first, last);
        Ok(())
    }
}
