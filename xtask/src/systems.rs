//! Clippy for the systems that cannot be run here.

use crate::{Result, cargo, checkout, cross, run};

const TRIPLES: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];

pub fn check() -> Result {
    let mut clippy = cargo(&["clippy", "--locked", "--workspace", "--all-targets"]);
    for triple in TRIPLES {
        cross::add_target(&mut clippy, triple, None)?;
    }
    // A few dependencies compile C, which needs each system's SDK. Nothing is linked, so that is left undone.
    clippy.env("TARGET_CC", "true").env("TARGET_AR", checkout().join("xtask/empty-archive.sh"));
    run(clippy.args(["--", "-D", "warnings"]))
}
