//! Has the linker put the code that runs at a start side by side.
//!
//! Linux maps at least 64 KiB of a binary around each page that is touched. A start runs a fifth of the code, from all
//! over the binary, so without this order most of it would be resident in an idle server.

use std::path::PathBuf;
use std::{env, fs, io};

/// The beginnings of symbols, some with the ends of hashes. `packaging/startup_symbols.py` writes it, and a stale one
/// costs only memory.
const SYMBOLS: &str = "packaging/startup-symbols.txt";

#[expect(clippy::disallowed_methods, reason = "a build script is never simulated")]
fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SYMBOLS}");
    let variable = |name| env::var(name).unwrap_or_default();
    // The linkers that Rust uses by default take such a script. One that the builder chose, such as mold, may not.
    let has_own_linker = env::var_os("RUSTC_LINKER").is_some() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || has_own_linker {
        return Ok(());
    }
    let sections = |symbol: &str| format!(".text.{symbol}* .text.unlikely.{symbol}*\n");
    // Hashes change with the compiler and the dependencies. The instances that ran are then still among the namesakes.
    let (mut used, mut namesakes) = (String::new(), String::new());
    for line in fs::read_to_string(SYMBOLS)?.lines() {
        let Some((name, hashes)) = line.split_once(' ') else {
            used += &sections(line);
            continue;
        };
        used.extend(hashes.split(' ').map(|hash| sections(&format!("{name}*{hash}E"))));
        namesakes += &sections(name);
    }
    // In two rules only, since lld passes over every section for each rule.
    let rules = format!("*(\n{used}) *(\n{namesakes})");
    let script = PathBuf::from(variable("OUT_DIR")).join("startup.ld");
    fs::write(&script, format!("SECTIONS {{ .text.startup : {{ {rules} }} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
