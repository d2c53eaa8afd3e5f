//! Gives libFuzzer the target that `FUZZ_TARGET` names, and puts its samples in `FUZZ_CORPUS`. Without one it lists all.

#![no_main]
#![allow(clippy::disallowed_methods, reason = "the fuzzer is no role")]

use std::path::Path;
use std::sync::LazyLock;

use howdah_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").ok();
    TARGETS.iter().find(|target| Some(target.name) == name.as_deref()).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(name.is_some().into())
    })
});

fn write_samples() {
    let samples = (CHOSEN.samples)();
    let Some(corpus) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (number, sample) in samples.into_iter().enumerate() {
        std::fs::write(Path::new(&corpus).join(format!("sample-{number}")), sample).expect("the corpus takes a file");
    }
}

libfuzzer_sys::fuzz_target!(init: write_samples(), |input: &[u8]| {
    (CHOSEN.run)(input);
});
