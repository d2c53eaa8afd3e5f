//! `/jmx`: the beans that health scripts and dashboards poll, under Apache's names and types. An attribute for which
//! Howdah has no true figure is left out.

mod namenode;
mod servers;

use std::sync::Arc;

use howdah_runtime::http::{Request, Response, StatusCode};
use serde_json::{Map, Value, json};

use super::{Monitor, parameter};

const VERSION: &str = concat!("howdah-", env!("CARGO_PKG_VERSION"));

struct Bean {
    /// What follows `Hadoop:` in its name.
    properties: String,
    attributes: Map<String, Value>,
}

impl Bean {
    fn new<const PARTS: usize>(properties: String, parts: [&Value; PARTS]) -> Self {
        let attributes = parts.into_iter().filter_map(Value::as_object).flat_map(Map::clone);
        Self { properties, attributes: attributes.filter(|(_, value)| !value.is_null()).collect() }
    }
}

pub async fn answer(monitor: Arc<Monitor>, request: Request) -> Response {
    let get = parameter(&request, "get");
    let (name, attribute) = match get.as_deref().map(|get| get.split_once("::")) {
        None => (parameter(&request, "qry").unwrap_or_else(|| "*:*".into()), None),
        Some(Some((name, attribute))) => (name.into(), Some(attribute)),
        Some(None) => return failure(StatusCode::BAD_REQUEST, "get takes BEAN::ATTRIBUTE"),
    };
    let Some(pattern) = Pattern::parse(&name) else {
        return failure(StatusCode::BAD_REQUEST, "a bean is named as DOMAIN:KEY=VALUE,...");
    };
    let of_namenode =
        async { if monitor.config.has_namenode { namenode::beans(&monitor).await } else { Ok(Vec::new()) } };
    let mut beans = match tokio::join!(biased; of_namenode, servers::beans(&monitor)) {
        (Ok(of_namenode), others) => Vec::from_iter(of_namenode.into_iter().chain(others)),
        (Err(cause), _) => return failure(StatusCode::SERVICE_UNAVAILABLE, &cause),
    };
    beans.retain(|bean| pattern.matches(&bean.properties));
    if let Some(attribute) = attribute {
        beans.retain_mut(|Bean { attributes, .. }| {
            attributes.retain(|key, _| key == attribute);
            !attributes.is_empty()
        });
        if beans.is_empty() {
            return failure(StatusCode::NOT_FOUND, &format!("no bean of that name has the attribute {attribute}"));
        }
    }
    let named = |Bean { properties, mut attributes }| {
        attributes.insert("name".into(), format!("Hadoop:{properties}").into());
        attributes
    };
    reply(StatusCode::OK, &json!({ "beans": beans.into_iter().map(named).collect::<Vec<_>>() }))
}

fn failure(status: StatusCode, message: &str) -> Response {
    reply(status, &json!({ "result": "ERROR", "message": message }))
}

/// Scripts cut Apache's lines apart with grep and awk, so each attribute has a line, with a space before its colon.
fn reply(status: StatusCode, document: &Value) -> Response {
    let lines: Vec<_> = format!("{document:#}").lines().map(|line| line.replacen("\": ", "\" : ", 1) + "\n").collect();
    Response::new(status).body("application/json; charset=utf8", lines.concat())
}

/// A JMX object name, perhaps with wildcards.
struct Pattern<'a> {
    domain: &'a str,
    properties: Vec<(&'a str, &'a str)>,
    allows_more: bool,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (domain, list) = text.split_once(':')?;
        let properties = list.split(',').filter(|it| *it != "*").map(|it| it.split_once('=')).collect::<Option<_>>()?;
        Some(Self { domain, properties, allows_more: list.split(',').any(|it| it == "*") })
    }

    fn matches(&self, properties: &str) -> bool {
        let own = Vec::from_iter(properties.split(',').filter_map(|property| property.split_once('=')));
        let is_met = |(key, wanted): &(&str, &str)| own.iter().any(|own| own.0 == *key && fits(wanted, own.1));
        fits(self.domain, "Hadoop")
            && self.properties.iter().all(is_met)
            && (self.allows_more || self.properties.len() == own.len())
    }
}

/// With `*` for any text and `?` for one letter.
fn fits(pattern: &str, text: &str) -> bool {
    // Whether the pattern so far can end after each number of letters.
    let mut ends: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    for wanted in pattern.bytes() {
        let can_end = |length: usize| match wanted {
            b'*' => ends[..=length].contains(&true),
            _ => length > 0 && ends[length - 1] && (wanted == b'?' || wanted == text.as_bytes()[length - 1]),
        };
        ends = (0..=text.len()).map(can_end).collect();
    }
    ends[text.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_picks_beans_as_in_jmx() {
        for (pattern, expected) in [
            ("Hadoop:service=NameNode,name=FSNamesystem", [true, false]),
            ("Hadoop:name=FSNamesystemState,service=NameNode", [false, true]),
            ("Hadoop:service=NameNode,name=FS*tem*", [true, true]),
            ("H?doop:name=*State,*", [false, true]),
            ("*:*", [true, true]),
            ("Hadoop:service=NameNode", [false, false]),
            ("java.lang:type=Memory", [false, false]),
        ] {
            let parsed = Pattern::parse(pattern).unwrap();
            let matches = |name| parsed.matches(&format!("service=NameNode,name={name}"));
            assert_eq!(["FSNamesystem", "FSNamesystemState"].map(matches), expected, "{pattern}");
        }
        assert!(Pattern::parse("FSNamesystem").is_none() && Pattern::parse("Hadoop:name").is_none());
    }
}
