//! Names the line of the user's program that an operation came from, for later checks and for explanations.

use std::cell::Cell;
use std::panic::Location;
use std::path::Path;
use std::sync::OnceLock;

use fusewire_ir::graph::Origin;

type Finder = Box<dyn Fn() -> Option<String> + Send + Sync>;

static FINDER: OnceLock<Finder> = OnceLock::new();

thread_local! {
    static IN_ROUTINE: Cell<bool> = const { Cell::new(false) };
}

/// For bindings to another language, whose own Rust lines would tell a user nothing. `finder` gives the place that
/// the user's program has reached, such as `main.py:7`. Only the first call has an effect.
pub fn set_caller_finder(finder: impl Fn() -> Option<String> + Send + Sync + 'static) {
    FINDER.get_or_init(|| Box::new(finder));
}

/// Runs a routine's definition. That serves later callers too, so nothing of this caller's may get into it.
pub(crate) fn without_caller<R>(define: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IN_ROUTINE.set(self.0);
        }
    }

    let _restore = Restore(IN_ROUTINE.replace(true));
    define()
}

pub(super) fn has_caller() -> bool {
    !IN_ROUTINE.get()
}

/// A module may save it, so it names no folder of this machine.
pub(crate) fn place(caller: &Location) -> String {
    FINDER.get().filter(|_| has_caller()).and_then(|finder| finder()).unwrap_or_else(|| {
        let file = Path::new(caller.file());
        let file = file.file_name().filter(|_| file.is_absolute()).map_or(file, Path::new).display();
        format!("{file}:{}:{}", caller.line(), caller.column())
    })
}

/// Asking another language is slow, so that is done only in code that is traced.
pub(super) fn origin(caller: &'static Location<'static>, is_traced: bool) -> Option<Origin> {
    const OWN_FOLDER: &str = file!().split_at(file!().len() - "lazy/caller.rs".len()).0;
    match FINDER.get() {
        _ if !has_caller() => None,
        _ if let Some(given) = super::ambient::origin() => given,
        Some(finder) => is_traced.then(finder).flatten().map(|place| Origin::Other(place.into())),
        None => (!caller.file().starts_with(OWN_FOLDER)).then_some(Origin::Rust(caller)),
    }
}
