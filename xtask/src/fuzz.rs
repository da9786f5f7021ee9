//! Runs `cargo fuzz` on one of the readers.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::{Result, USAGE, cargo, run, target_folder};

/// A valid program may ask for any time or memory, so running out of either is no finding.
const LIBFUZZER: [&str; 6] =
    ["-max_total_time=300", "-fork=1", "-timeout=2", "-ignore_timeouts=1", "-ignore_ooms=1", "-max_len=8192"];

pub fn fuzz(arguments: &[OsString]) -> Result {
    let (reader, arguments) = arguments.split_first().ok_or(USAGE)?;
    let (seeds, extension) = match reader.to_str() {
        Some("filter") => ("frontend/filter/filters", "filter"),
        Some("text") => ("conformance/fuzz/seeds", "ir"),
        Some("module") => ("frontend/array/tests/api", "fwm"),
        _ => return Err(USAGE.into()),
    };
    let folder = target_folder()?.join("fuzz");
    let corpus = folder.join("corpus").join(reader);
    fs::create_dir_all(&corpus)?;
    for seed in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(seeds))? {
        let seed = seed?;
        if seed.path().extension().is_some_and(|own| own == extension) {
            fs::copy(seed.path(), corpus.join(seed.file_name()))?;
        }
    }
    // No unsafe code runs, so a sanitiser, which needs a nightly compiler, has nothing to find.
    let mut fuzz =
        cargo(&["fuzz", "run", "--fuzz-dir=conformance/fuzz", "--sanitizer=none", "--codegen-units=16"]);
    fuzz.arg("--target-dir").arg(folder).arg("readers").arg(corpus).arg("--").args(LIBFUZZER).args(arguments);
    run(fuzz.env("FUSEWIRE_FUZZ", reader))
}
