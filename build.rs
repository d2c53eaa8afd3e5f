//! Has the linker put the code that runs at a start side by side.
//!
//! Linux maps at least 64 KiB of a binary around each page that is touched. A start runs a fifth of the code, from all
//! over the binary, so without this order most of it would be resident in an idle server.

use std::path::PathBuf;
use std::{env, fs, io};

/// The beginnings of symbols. `packaging/startup_symbols.py` writes it, and a stale one costs only memory.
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
    // All in one rule, since lld passes over every section for each rule.
    let sections = |symbol| format!(".text.{symbol}* .text.unlikely.{symbol}*\n");
    let sections: String = fs::read_to_string(SYMBOLS)?.lines().map(sections).collect();
    let script = PathBuf::from(variable("OUT_DIR")).join("startup.ld");
    fs::write(&script, format!("SECTIONS {{ .text.startup : {{ *(\n{sections}) }} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
