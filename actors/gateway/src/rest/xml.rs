//! Apache's XML, which is its JSON spelt another way: plain members are attributes, and lists are repeated elements.

use std::fmt::Write;

use quick_xml::Reader;
use quick_xml::escape::escape;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Map, Value};

pub const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
/// `NamespaceProperties`, `properties`, `entry`, `key`.
const MAX_DEPTH: usize = 4;
/// Of elements, and of attributes beyond the two that a cell has. Each takes up to [`PART_BYTES`] while it is read.
pub const MAX_PARTS: usize = 100_000;
pub const PART_BYTES: usize = 800;
/// JSON's name for an element's text.
const TEXT: &str = "$";

struct Element {
    name: String,
    members: Map<String, Value>,
    text: String,
}

impl Element {
    fn open(tag: &BytesStart<'_>, parts: &mut usize) -> Result<Self, String> {
        let name = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut members = Map::new();
        *parts += 1;
        // The reader's own check for repeated names is quadratic.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| error.to_string())?;
            let value = attribute.unescape_value().map_err(|error| error.to_string())?;
            let key = name(attribute.key.as_ref());
            *parts += usize::from(members.len() > 1);
            if *parts > MAX_PARTS {
                break;
            }
            if attribute.key.as_namespace_binding().is_none() && members.insert(key, value.into()).is_some() {
                return Err(format!("the attribute {:?} is given twice", name(attribute.key.as_ref())));
            }
        }
        if *parts > MAX_PARTS {
            return Err(format!("it is over the limit of {MAX_PARTS} parts"));
        }
        Ok(Self { name: name(tag.local_name().as_ref()), members, text: String::new() })
    }

    fn adopt(&mut self, Self { name, mut members, text }: Self) -> Result<(), String> {
        let (key, value) = match &*name {
            "filter" | "key" | "value" | "column" | "labels" => (name, text.into()),
            "entry" => match (members.remove("key"), members.remove("value")) {
                (Some(Value::String(key)), value) => {
                    self.members.insert(key, value.unwrap_or_else(|| "".into()));
                    return Ok(());
                }
                _ => return Err("an entry has no key".into()),
            },
            _ => {
                members.extend((!text.trim().is_empty()).then(|| (TEXT.into(), text.into())));
                (name, members.into())
            }
        };
        let is_single = matches!(&*key, "filter" | "key" | "value" | "properties");
        match self.members.get_mut(&key) {
            Some(Value::Array(others)) => others.push(value),
            Some(_) => return Err(format!("{key:?} is given twice")),
            None => drop(self.members.insert(key, if is_single { value } else { vec![value].into() })),
        }
        Ok(())
    }
}

pub fn read(bytes: &[u8], root: &str) -> Result<Value, String> {
    let mut reader = Reader::from_str(str::from_utf8(bytes).map_err(|error| error.to_string())?);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut parts, mut whole) = (Vec::<Element>::new(), 0, None);
    loop {
        let text = match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(_) if open.len() == MAX_DEPTH => return Err("its elements are nested too deeply".into()),
            Event::Start(tag) => {
                open.push(Element::open(&tag, &mut parts)?);
                continue;
            }
            Event::End(_) => {
                match (open.pop(), open.last_mut()) {
                    (Some(child), Some(parent)) => parent.adopt(child)?,
                    (Some(top), None) if top.name == root && whole.is_none() => whole = Some(top.members),
                    _ => return Err(format!("it is not one <{root}>")),
                }
                continue;
            }
            Event::Text(text) => text.unescape().map_err(|error| error.to_string())?.into_owned(),
            Event::CData(text) => String::from_utf8_lossy(&text).into_owned(),
            Event::Eof if open.is_empty() => {
                return whole.map(Value::from).ok_or_else(|| format!("it has no <{root}>"));
            }
            Event::Eof => return Err("it ends inside an element".into()),
            _ => continue,
        };
        open.last_mut().into_iter().for_each(|element| element.text += &text);
    }
}

/// Fails if a user's option has a name that no attribute can have.
pub fn write(root: &str, model: &Value) -> Result<String, String> {
    let mut xml = DECLARATION.to_owned();
    write_element(&mut xml, root, model).map(|()| xml)
}

fn write_element(xml: &mut String, name: &str, value: &Value) -> Result<(), String> {
    _ = write!(xml, "<{name}");
    let members = || value.as_object().into_iter().flatten();
    for (key, text) in members().filter_map(|(key, value)| Some((key, text_of(value)?))) {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
        if !key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') || !key.chars().all(is_plain) {
            return Err(format!("XML cannot name the option {key:?}: ask for JSON"));
        }
        _ = write!(xml, " {key}=\"{text}\"");
    }
    _ = write!(xml, ">{}", text_of(value).unwrap_or_default());
    for (key, value) in members() {
        match value {
            Value::Array(nodes) if key.ends_with("Nodes") => {
                write_element(xml, key, &serde_json::json!({ "Node": nodes }))?;
            }
            Value::Array(items) => items.iter().try_for_each(|item| write_element(xml, key, item))?,
            Value::Object(map) => {
                _ = write!(xml, "<{key}>");
                for (name, value) in map {
                    let (name, value) = (escaped(name), text_of(value).unwrap_or_default());
                    _ = write!(xml, "<entry><key>{name}</key><value>{value}</value></entry>");
                }
                _ = write!(xml, "</{key}>");
            }
            _ => {}
        }
    }
    _ = write!(xml, "</{name}>");
    Ok(())
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(escaped(text)),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A reader would turn the tabs and line ends of an attribute into spaces.
fn escaped(text: &str) -> String {
    escape(text).replace('\t', "&#9;").replace('\n', "&#10;").replace('\r', "&#13;")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_the_same() {
        let schema = json!({"name": "t", "NOTE": "<\"a\"\n&>", "ColumnSchema": [{"name": "f"}, {"name": "g"}]});
        for model in [schema, json!({"properties": {"a<": "b&", "c": ""}})] {
            assert_eq!(read(write("Root", &model).unwrap().as_bytes(), "Root").unwrap(), model);
        }
        assert!(write("Root", &json!({"a=\"\" b": "c"})).unwrap_err().contains("cannot name the option"));
    }

    #[test]
    fn what_is_not_one_whole_model_is_refused() {
        for (xml, cause) in [
            ("<a>".repeat(100_000), "nested too deeply"),
            ("<Root><Row>".into(), "ends inside"),
            ("<Root/><Root/>".into(), "not one <Root>"),
            ("<Other/>".into(), "not one <Root>"),
            ("<Root a='1' a='2'/>".into(), "given twice"),
            ("<!DOCTYPE r [<!ENTITY e 'x'>]><Root a='&e;'/>".into(), "unrecognized"),
            (format!("<Root>{}</Root>", "<a/>".repeat(MAX_PARTS)), "over the limit"),
        ] {
            let error = read(xml.as_bytes(), "Root").unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
