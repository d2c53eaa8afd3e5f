//! Hadoop's patterns: `*`, `?`, `[a-c]`, `[^a-c]` or `[!a-c]`, `{one,other}`, and `\` before a letter that is itself.

use regex_lite::Regex;

const MAX_ALTERNATIVES: usize = 10_000;

/// What one name must be.
#[derive(Clone, Debug)]
pub enum NamePattern {
    Exactly(String),
    Like(Regex),
}

impl NamePattern {
    /// `pattern` has no braces left.
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let (mut letters, mut exact, mut regex) = (pattern.chars().peekable(), String::new(), String::new());
        let (mut is_wild, mut in_set) = (false, false);
        while let Some(mut letter) = letters.next() {
            match (letter, in_set) {
                ('*', false) => regex += ".*",
                ('?', false) => regex += ".",
                ('[', false) => {
                    regex += if letters.next_if(|next| "!^".contains(*next)).is_some() { "[^" } else { "[" }
                }
                (']' | '-', true) => regex.push(letter),
                _ => {
                    if letter == '\\' {
                        letter = letters.next().ok_or_else(|| format!("{pattern:?} ends in a backslash"))?;
                    }
                    exact.push(letter);
                    regex += &format!("\\x{{{:x}}}", u32::from(letter));
                    continue;
                }
            }
            is_wild = true;
            in_set = letter == '[' || letter == '-';
        }
        if !is_wild {
            return Ok(Self::Exactly(exact));
        }
        let malformed = |_| format!("{pattern:?} has a malformed [set]; a bracket that is itself is written \\[");
        Regex::new(&format!("(?s)^{regex}$")).map(Self::Like).map_err(malformed)
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exactly(exact) => exact == name,
            Self::Like(regex) => regex.is_match(name),
        }
    }
}

/// The patterns without braces that `pattern` stands for. A group may have slashes and other groups in it.
pub fn alternatives(pattern: &str) -> Result<Vec<String>, String> {
    let (mut done, mut waiting) = (Vec::new(), vec![pattern.to_owned()]);
    while let Some(next) = waiting.pop() {
        let unclosed = || format!("{pattern:?} has an unclosed {{group}}; a brace that is itself is written \\{{");
        match first_group(&next).ok_or_else(unclosed)?.as_slice() {
            cuts @ [open, .., close] => waiting.extend(
                cuts.windows(2).map(|cut| [&next[..*open], &next[cut[0] + 1..cut[1]], &next[close + 1..]].concat()),
            ),
            _ => done.push(next),
        }
        if done.len() + waiting.len() > MAX_ALTERNATIVES {
            return Err(format!("{pattern:?} has more than {MAX_ALTERNATIVES} alternatives"));
        }
    }
    Ok(done)
}

/// The places of the first group's braces and commas; none if there is no group, and `None` if it is not closed.
fn first_group(pattern: &str) -> Option<Vec<usize>> {
    let (mut cuts, mut depth, mut letters) = (Vec::new(), 0, pattern.char_indices());
    while let Some((place, letter)) = letters.next() {
        match (letter, depth) {
            ('\\', _) => _ = letters.next(),
            ('{', 0) | (',', 1) => {
                cuts.push(place);
                depth = 1;
            }
            ('}', 1) => return Some([cuts, vec![place]].concat()),
            ('{', _) => depth += 1,
            ('}', 2..) => depth -= 1,
            _ => {}
        }
    }
    cuts.is_empty().then_some(cuts)
}
