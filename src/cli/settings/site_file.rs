//! Hadoop's `*-site.xml` files, one over another.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::Settings;
use crate::Outcome;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Document {
    Configuration {
        #[serde(default, rename = "$value")]
        entries: Vec<Entry>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Property(Property),
}

#[derive(Deserialize)]
struct Property {
    #[serde(rename = "@name")]
    name: Option<String>,
    #[serde(rename = "@value")]
    value: Option<String>,
    #[serde(rename = "@final")]
    is_final: Option<String>,
    #[serde(default, rename = "$value")]
    parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Name(String),
    Value(String),
    Final(String),
    Description,
    Source,
    Tag,
    Property,
    #[serde(other)]
    Unknown,
}

#[derive(Default)]
pub struct SiteFiles {
    pub settings: Settings,
    /// The keys that no later property changes.
    finals: BTreeSet<String>,
}

impl SiteFiles {
    pub fn add(&mut self, xml: &str) -> Outcome {
        let Document::Configuration { entries } = quick_xml::de::from_str(xml).map_err(|error| match error {
            quick_xml::DeError::UnexpectedEof if !xml.contains("<configuration") => "it has no <configuration>".into(),
            other => other.to_string(),
        })?;
        // The parser reads no further than the first.
        if has_second_root(xml)? {
            return Err("there is more after </configuration>: move it inside".into());
        }
        for (number, Entry::Property(property)) in (1..).zip(entries) {
            self.take(property).map_err(|cause| format!("property {number} {cause}"))?;
        }
        Ok(())
    }

    fn take(&mut self, Property { mut name, mut value, mut is_final, parts }: Property) -> Result<(), &'static str> {
        let mut has_unknown_part = false;
        for part in parts {
            let earlier = match part {
                Part::Name(text) => name.replace(text),
                Part::Value(text) => value.replace(text),
                Part::Final(text) => is_final.replace(text),
                Part::Property => return Err("has another inside it"),
                Part::Description | Part::Source | Part::Tag => None,
                Part::Unknown => {
                    has_unknown_part = true;
                    None
                }
            };
            if earlier.is_some() {
                return Err("has <name>, <value> or <final> twice: each setting needs its own <property>");
            }
        }
        let name = name.as_deref().map(str::trim).filter(|name| !name.is_empty()).ok_or("has no <name>")?;
        // Management tools add elements of their own, which are harmless beside a value.
        if value.is_none() && has_unknown_part {
            return Err("has something else in place of <value>");
        }
        if let Some(value) = value.filter(|_| !self.finals.contains(name)) {
            self.settings.insert(name.into(), value.trim().into());
        }
        if is_final.is_some_and(|text| text.trim() == "true") {
            self.finals.insert(name.into());
        }
        Ok(())
    }
}

fn has_second_root(xml: &str) -> Outcome<bool> {
    use quick_xml::events::Event;

    let (mut reader, mut roots) = (quick_xml::Reader::from_str(xml), 0);
    loop {
        match reader.read_event()? {
            Event::Start(root) => _ = reader.read_to_end(root.name())?,
            Event::Empty(_) => {}
            Event::Eof => return Ok(roots > 1),
            _ => continue,
        }
        roots += 1;
    }
}
