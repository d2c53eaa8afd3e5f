//! `${other.key}`, `${env.NAME:-default}` and Java's `${user.name}`, in the values of settings.

use std::env;

use super::Settings;

/// Hadoop's limit on `${…}` in one value, which ends a circle of references.
const MAX_REFERENCES: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 20;

/// A reference to nothing stays as it is, and so does a value that leads in a circle. Real site files have both in keys
/// that only Java reads, so it is for the reader of a key to refuse them.
pub fn fill_in(value: &str, settings: &Settings) -> String {
    let first_known = |text: &str| {
        text.match_indices("${").find_map(|(start, _)| {
            // Of nested ones, the innermost comes first.
            let (name, _) = text[start + 2..].split_once('}').filter(|(name, _)| !name.contains("${"))?;
            Some((start..start + name.len() + 3, meaning(name, settings)?))
        })
    };
    let mut text = value.to_owned();
    for _ in 0..=MAX_REFERENCES {
        let Some((reference, meaning)) = first_known(&text) else { return text };
        text.replace_range(reference, &meaning);
        if text.len() > MAX_VALUE_BYTES {
            break;
        }
    }
    value.into()
}

fn meaning(name: &str, settings: &Settings) -> Option<String> {
    // An empty value counts as none, lest `${base}/name` come to mean `/name`.
    settings.get(name).filter(|value| !value.is_empty()).cloned().or_else(|| match name {
        "user.name" => uzers::get_current_username()?.into_string().ok(),
        "user.home" => env::home_dir()?.into_os_string().into_string().ok(),
        "user.dir" => env::current_dir().ok()?.into_os_string().into_string().ok(),
        "java.io.tmpdir" => env::temp_dir().into_os_string().into_string().ok(),
        _ => variable(name.strip_prefix("env.")?),
    })
}

/// As in a shell, `NAME-default` is for a variable that is unset, and `NAME:-default` for an empty one too.
fn variable(expression: &str) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else { return env::var(expression).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.into()))
}
