//! The help of every command, and its completion in a shell.

use std::process::Command;

const HOWDAH: &str = env!("CARGO_BIN_EXE_howdah");

fn output(command: &mut Command) -> String {
    let done = command.output().unwrap();
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn every_command_shows_an_example_of_itself() {
    let (mut unvisited, mut visited, mut lacking) = (vec![String::from("howdah")], Vec::new(), Vec::new());
    while let Some(command) = unvisited.pop() {
        let help = output(Command::new(HOWDAH).args(command.split(' ').skip(1)).arg("--help"));
        if !help.split_once("\nExample").is_some_and(|(_, examples)| examples.contains(&command)) {
            lacking.push(command.clone());
        }
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        unvisited.extend(names.map(|name| format!("{command} {name}")));
        visited.push(command);
    }
    assert!(visited.iter().any(|command| command == "howdah table namespace drop"));
    assert_eq!(lacking, [""; 0]);
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(howdah "$@") COMP_CWORD=$#
        _howdah howdah "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("ta", "table"),
        ("fs app", "appendToFile"),
        ("table export t --res", "--resume"),
        ("table import t --format j", "jsonl"),
    ] {
        assert_eq!(output(Command::new("bash").args(["-c", script, HOWDAH]).args(typed.split(' '))).trim(), offered);
    }
}
