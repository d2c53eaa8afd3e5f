//! `howdah completions`: the script with which a shell completes commands and flags.

use std::io::{self, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap_complete::Shell;

use crate::Outcome;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(howdah completions bash)    # in ~/.bashrc
  source <(howdah completions zsh)     # in ~/.zshrc, after compinit
  howdah completions fish > ~/.config/fish/completions/howdah.fish")]
pub struct Flags {
    #[arg(value_parser = PossibleValuesParser::new(["bash", "zsh", "fish"]).try_map(|name| name.parse::<Shell>()))]
    shell: Shell,
}

pub fn run(Flags { shell }: Flags, mut command: clap::Command) -> Outcome {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "howdah", &mut script);
    // With two colons, zsh offers no flags after the table in `scan TABLE [COLUMN]...`, or after a path.
    let script = String::from_utf8(script)?.replace("\n'*::", "\n'*:");
    Ok(io::stdout().write_all(script.as_bytes())?)
}
