//! Fuzzes the reader that `FUSEWIRE_FUZZ` names.

#![no_main]

mod readers;

use std::sync::LazyLock;

static READER: LazyLock<fn(&[u8]) -> bool> =
    LazyLock::new(|| match std::env::var("FUSEWIRE_FUZZ").as_deref() {
        Ok("filter") => readers::filter,
        Ok("text") => readers::text,
        Ok("module") => readers::module,
        _ => panic!("FUSEWIRE_FUZZ must be filter, text or module"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    READER(bytes);
});
