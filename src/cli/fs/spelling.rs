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
    let last = words.len() - 1;
    for (place, word) in words.iter_mut().enumerate().take_while(|(_, word)| *word != "--") {
        *word = match (command.as_str(), word.to_str().unwrap_or_default()) {
            (_, "-fs") if place < name => "--fs".into(),
            ("rm", "-skipTrash") => "--skip-trash".into(),
            ("getmerge", "-nl") => "--newline".into(),
            ("getmerge", flag @ "-skip-empty-file") | ("find", flag @ ("-name" | "-iname" | "-and")) => {
                format!("-{flag}").into()
            }
            // Anywhere else it would print what a later test rejects.
            ("find", flag @ ("-print" | "-print0")) if place == last => format!("-{flag}").into(),
            ("cp", flag) => match flag.strip_prefix("-p") {
                Some(letters) if letters.starts_with(['t', 'o', 'p', 'a', 'x']) => format!("-p={letters}").into(),
                _ => continue,
            },
            _ => continue,
        };
    }
}
