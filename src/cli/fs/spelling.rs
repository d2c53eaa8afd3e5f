//! Hadoop's spellings, such as `-rm -skipTrash`, turned into those that clap can read.

use std::ffi::OsString;

use super::shell::MISUSE;

/// The flags that can come before a command's name, and take the next word.
const FLAGS_WITH_VALUES: [&str; 4] = ["-D", "--conf", "--fs", "-fs"];

/// Reads the process's arguments, or exits with a message.
pub fn parse_arguments<P: clap::Parser>() -> P {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let Some(fs) = next_name(&words, 1).filter(|place| words[*place] == "fs") else { return P::parse_from(words) };
    respell(&mut words[fs + 1..]);
    P::try_parse_from(words).unwrap_or_else(|error| {
        let _ = error.print();
        std::process::exit(if error.use_stderr() { MISUSE.into() } else { 0 })
    })
}

/// The place of the first word that is neither a general flag nor its value.
fn next_name(words: &[OsString], mut place: usize) -> Option<usize> {
    loop {
        match words.get(place)?.to_str()? {
            flag if FLAGS_WITH_VALUES.contains(&flag) => place += 2,
            flag if flag.starts_with("--") || flag.starts_with("-D") || flag == "-h" => place += 1,
            _ => return Some(place),
        }
    }
}

fn respell(words: &mut [OsString]) {
    let Some(name) = next_name(words, 0) else { return };
    let command = words[name].to_string_lossy().trim_start_matches('-').to_owned();
    words[name] = command.clone().into();
    if command == "find" {
        mark_expression(&mut words[name + 1..]);
    }
    for (place, word) in words.iter_mut().enumerate().take_while(|(_, word)| *word != "--") {
        *word = match (command.as_str(), word.to_str().unwrap_or_default()) {
            (_, "-fs") if place < name => "--fs".into(),
            ("rm", "-skipTrash") => "--skip-trash".into(),
            ("getmerge", "-nl") => "--newline".into(),
            ("getmerge", "-skip-empty-file") => "--skip-empty-file".into(),
            ("cat" | "get" | "copyToLocal", "-ignoreCrc") => "--ignore-crc".into(),
            ("cp", flag) => match flag.strip_prefix("-p") {
                Some(letters) if letters.starts_with(['t', 'o', 'p', 'a', 'x']) => format!("-p={letters}").into(),
                _ => continue,
            },
            _ => continue,
        };
    }
}

/// Makes each word after the paths of `find` a value of `--expression`, except for the general flags.
fn mark_expression(words: &mut [OsString]) {
    let (mut has_begun, mut previous) = (false, String::new());
    for word in words {
        let text = word.to_string_lossy().into_owned();
        let is_pattern = matches!(previous.trim_start_matches('-'), "name" | "iname") && has_begun;
        let is_general = FLAGS_WITH_VALUES.contains(&previous.as_str())
            || ["--json", "--fs", "--conf", "--help", "-D"].iter().any(|flag| text.starts_with(flag))
            || text == "-h";
        if is_pattern || !is_general && (has_begun || text.starts_with('-')) {
            // These two come before the paths.
            has_begun |= text != "-L" && text != "-H";
            *word = format!("--expression={text}").into();
        }
        previous = if is_pattern { String::new() } else { text };
    }
}
