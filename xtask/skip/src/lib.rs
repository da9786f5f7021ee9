//! What Fusewire's tests do about a device that is absent.

use std::io::Write;

use fusewire_runtime::{ErrorKind, Result};

/// What was opened, or `None` and a reported skip if it is absent.
///
/// # Panics
/// If it is absent and `CI` is set, or if it failed in another way.
#[track_caller]
pub fn unless_absent<T>(opened: Result<T>) -> Option<T> {
    let error = match opened {
        Ok(present) => return Some(present),
        Err(error) => error,
    };
    assert!(error.kind() == ErrorKind::Unavailable && std::env::var_os("CI").is_none(), "{error}");
    // The test harness would hide what `eprintln!` prints.
    _ = std::io::stderr().write_all(format!("skipped: {error}\n").as_bytes());
    None
}
