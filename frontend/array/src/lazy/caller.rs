//! Names the line of the user's program in a check that is made later.

use std::panic::Location;
use std::path::Path;
use std::sync::OnceLock;

type Finder = Box<dyn Fn() -> Option<String> + Send + Sync>;

static FINDER: OnceLock<Finder> = OnceLock::new();

/// For bindings to another language, whose own Rust lines would tell a user nothing. `finder` gives the place that
/// the user's program has reached, such as `main.py:7`. Only the first call has an effect.
pub fn set_caller_finder(finder: impl Fn() -> Option<String> + Send + Sync + 'static) {
    FINDER.get_or_init(|| Box::new(finder));
}

/// A module may save it, so it names no folder of this machine.
pub(super) fn place(caller: &Location) -> String {
    FINDER.get().and_then(|finder| finder()).unwrap_or_else(|| {
        let file = Path::new(caller.file());
        let file = file.file_name().filter(|_| file.is_absolute()).map_or(file, Path::new).display();
        format!("{file}:{}:{}", caller.line(), caller.column())
    })
}
