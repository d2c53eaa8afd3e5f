//! Hadoop's `*-site.xml` files, one over another.

use std::collections::BTreeSet;
use std::path::Path;

use roxmltree::{Document, Node, ParsingOptions};

use super::{Settings, current_name};
use crate::Outcome;

/// It ends a circle of includes.
const MAX_INCLUDE_DEPTH: usize = 10;

pub struct SiteFiles<'a> {
    /// Hadoop looks for every included file from here, however deep the include.
    directory: &'a Path,
    pub settings: Settings,
    /// The keys that no later property changes.
    finals: BTreeSet<String>,
}

impl<'a> SiteFiles<'a> {
    pub fn new(directory: &'a Path) -> Self {
        Self { directory, settings: Settings::new(), finals: BTreeSet::new() }
    }

    pub fn add(&mut self, path: &Path) -> Outcome {
        self.add_at_depth(path, 0)
    }

    fn add_at_depth(&mut self, path: &Path, depth: usize) -> Outcome {
        let mut add = || -> Outcome {
            let xml = std::fs::read_to_string(path)?;
            let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
            let document = Document::parse_with_options(&xml, options).map_err(|error| match error {
                roxmltree::Error::NoRootNode => "it has no <configuration>".into(),
                other => format!("it is not well-formed XML: {other}"),
            })?;
            let root = document.root_element();
            if depth == 0 && name_of(root) != "configuration" {
                return Err(format!("it has <{}> in place of <configuration>", name_of(root)).into());
            }
            self.visit(root, depth)
        };
        add().map_err(|error| format!("{}: {error}", path.display()).into())
    }

    /// As to Hadoop, a property counts whatever is around it.
    fn visit(&mut self, element: Node<'_, '_>, depth: usize) -> Outcome {
        let outcome = match name_of(element) {
            "property" => self.take(element).map_err(Into::into),
            "include" => self.include(element, depth),
            // Hadoop would pass over it, and a misspelt <property> would be lost without a word.
            "name" | "value" => Err(format!("<{}> is in no <property>", name_of(element)).into()),
            _ => return element.children().filter(Node::is_element).try_for_each(|child| self.visit(child, depth)),
        };
        let line = || element.document().text_pos_at(element.range().start).row;
        outcome.map_err(|cause| format!("line {}: {cause}", line()).into())
    }

    fn include(&mut self, include: Node<'_, '_>, depth: usize) -> Outcome {
        let href = include.attribute("href").ok_or("an include has no href")?;
        let path = href.strip_prefix("file://").or(href.strip_prefix("file:")).unwrap_or(href);
        if path.contains("://") {
            return Err(format!("{href:?} is not included, since it is no local file").into());
        }
        let path = self.directory.join(path);
        match include.children().find(|child| name_of(*child) == "fallback") {
            Some(fallback) if !path.try_exists()? => self.visit(fallback, depth),
            _ if depth == MAX_INCLUDE_DEPTH => Err("the includes lead in a circle".into()),
            _ => self.add_at_depth(&path, depth + 1),
        }
    }

    fn take(&mut self, property: Node<'_, '_>) -> Result<(), &'static str> {
        let parts = || property.children().filter(Node::is_element);
        if parts().any(|part| name_of(part) == "property") {
            return Err("a property has another inside it");
        }
        // An empty element says nothing, so an earlier value stands.
        let part = |wanted| match &Vec::from_iter(parts().filter(|part| name_of(*part) == wanted))[..] {
            [] => Ok(property.attribute(wanted).map(String::from)),
            [only] => Ok(Some(text_of(*only)).filter(|text| !text.is_empty())),
            _ => Err("a property has <name>, <value> or <final> twice: each setting needs its own <property>"),
        };
        let (name, value, is_final) = (part("name")?, part("value")?, part("final")?);
        let Some(name) = name.as_deref().map(current_name).filter(|name| !name.is_empty()) else {
            return if value.is_none() { Ok(()) } else { Err("a property has no <name>") };
        };
        // Other elements are harmless: management tools add their own, and Apache's files misspell <description>.
        let is_misspelt_value = |part| name_of(part) != "value" && name_of(part).starts_with(['v', 'V']);
        if value.is_none() && parts().any(is_misspelt_value) {
            return Err("a property has something else in place of <value>");
        }
        if let Some(value) = value.filter(|_| !self.finals.contains(name)) {
            self.settings.insert(name.into(), value.trim().into());
        }
        if is_final.as_deref() == Some("true") {
            self.finals.insert(name.into());
        }
        Ok(())
    }
}

fn name_of<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

/// A comment may cut it in two.
fn text_of(element: Node<'_, '_>) -> String {
    element.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}
