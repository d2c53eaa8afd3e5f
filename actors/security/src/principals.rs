//! Kerberos principals, and Hadoop's `auth_to_local` rules, which make users' names of them.

use regex_lite::{Captures, Regex};

use crate::Denied;

/// `name@REALM` or `name/host@REALM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Principal<'a> {
    pub name: &'a str,
    pub host: Option<&'a str>,
    pub realm: &'a str,
}

impl<'a> Principal<'a> {
    /// A backslash would escape a slash or an `@`, and the parts would then be cut in the wrong places.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (parts, realm) = text.split_once('@').filter(|_| !text.contains('\\'))?;
        let (name, host) = parts.split_once('/').map_or((parts, None), |(name, host)| (name, Some(host)));
        let is_plain = |part: &str| !part.is_empty() && !part.contains(['/', '@']);
        [name, realm].into_iter().chain(host).all(is_plain).then_some(Self { name, host, realm })
    }
}

#[derive(Clone, Debug)]
pub struct NameRules {
    rules: Vec<Rule>,
    own_realm: String,
}

#[derive(Clone, Debug)]
struct Rule {
    /// `DEFAULT` has none.
    rewrite: Option<Rewrite>,
    lowers: bool,
}

/// `RULE:[parts:format](filter)s/from/to/g`.
#[derive(Clone, Debug)]
struct Rewrite {
    parts: usize,
    format: String,
    filter: Option<Regex>,
    /// With how many matches are replaced, of which 0 is all.
    substitution: Option<(Regex, String, usize)>,
}

impl NameRules {
    /// The error is the text from the rule on that cannot be read.
    pub fn parse<'a>(text: &'a str, own_realm: &str) -> Result<Self, &'a str> {
        let (mut rest, mut rules) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let from_here = rest;
            rules.push(take_rule(&mut rest).ok_or(from_here)?);
            rest = rest.trim_start();
        }
        Ok(Self { rules, own_realm: own_realm.into() })
    }

    /// By the first rule that fits.
    pub fn user_of(&self, principal: &str) -> Result<String, Denied> {
        let apply = |rule: &Rule| {
            let principal = Principal::parse(principal)?;
            let user = match &rule.rewrite {
                Some(rewrite) => rewrite.apply(principal)?,
                None => (principal.realm == self.own_realm).then(|| principal.name.to_owned())?,
            };
            Some(if rule.lowers { user.to_lowercase() } else { user })
        };
        let user = self.rules.iter().find_map(apply).filter(|user| !user.is_empty() && !user.contains(['/', '@']));
        user.ok_or_else(|| Denied(format!("no rule of hadoop.security.auth_to_local makes a user of {principal:?}")))
    }
}

impl Rewrite {
    fn apply(&self, principal: Principal<'_>) -> Option<String> {
        let parts = Vec::from_iter([principal.realm, principal.name].into_iter().chain(principal.host));
        if parts.len() - 1 != self.parts {
            return None;
        }
        let text = fill_in(&self.format, |number| parts.get(number).copied());
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&text)) {
            return None;
        }
        let Some((from, to, count)) = &self.substitution else { return Some(text) };
        let replacement = |found: &Captures<'_>| fill_in(to, |number| Some(found.get(number)?.as_str()));
        Some(from.replacen(&text, *count, replacement).into())
    }
}

/// Replaces each `$0` to `$9`.
fn fill_in<'a>(template: &str, part: impl Fn(usize) -> Option<&'a str>) -> String {
    let mut pieces = template.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.chars().next().and_then(|first| first.to_digit(10)) {
        Some(number) => text + part(number as usize).unwrap_or_default() + &piece[1..],
        None => text + "$" + piece,
    })
}

fn take_rule(rest: &mut &str) -> Option<Rule> {
    let mut rewrite = None;
    if !take(rest, "DEFAULT") {
        take(rest, "RULE:[").then_some(())?;
        let (parts, format) = (take_until(rest, ':')?.parse().ok()?, take_until(rest, ']')?.into());
        let (mut filter, mut substitution) = (None, None);
        if take(rest, "(") {
            filter = Some(Regex::new(&format!("^(?:{})$", take_until(rest, ')')?)).ok()?);
        }
        if take(rest, "s/") {
            let (from, to) = (Regex::new(take_until(rest, '/')?).ok()?, take_until(rest, '/')?.into());
            substitution = Some((from, to, usize::from(!take(rest, "g"))));
        }
        rewrite = Some(Rewrite { parts, format, filter, substitution });
    }
    take(rest, "/");
    Some(Rule { rewrite, lowers: take(rest, "L") })
}

fn take(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start).map(|after| *rest = after).is_some()
}

fn take_until<'a>(rest: &mut &'a str, end: char) -> Option<&'a str> {
    let taken;
    (taken, *rest) = rest.split_once(end)?;
    Some(taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_fits_names_the_user() {
        let text = r"RULE:[2:$1@$0]([nd]n@OWN)s/.*/hdfs/ RULE:[1:$1@$0](.*@CORP\.COM)s/@.*///L
            RULE:[2:$2-$1](x-.*)s/-/_/g RULE:[1:$1@$0](.*@RAW) RULE:[1:$1](a\d)s/(\d)/$1b/ DEFAULT";
        let rules = NameRules::parse(text, "OWN").unwrap();
        let user = |principal| rules.user_of(principal).unwrap_or_default();
        let principals = ["nn/h@OWN", "Ada@CORP.COM", "b-c/x@ANY", "a1@ANY", "bob/admin@OWN"];
        assert_eq!(principals.map(user), ["hdfs", "ada", "x_b_c", "a1b", "bob"]);
        for stranger in ["nn/h@OTHER", "ada@CORPxCOM", "ada@RAW", "ada", "a/b/c@OWN", r"hdfs\/x@OWN", "x@y@OWN"] {
            let cause = format!("no rule of hadoop.security.auth_to_local makes a user of {stranger:?}");
            assert_eq!(rules.user_of(stranger), Err(Denied(cause)));
        }
        assert_eq!(NameRules::parse("DEFAULT RULE:[x:$1] DEFAULT", "OWN").unwrap_err(), "RULE:[x:$1] DEFAULT");
    }
}
