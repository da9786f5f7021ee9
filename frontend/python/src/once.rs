//! Python objects that are made when first needed, in a way that `fork` cannot catch half done.
//!
//! PyO3's own initialisers mark their cell busy and then wait for the GIL. If another thread forks meanwhile, the child
//! waits on that cell for ever. Here a cell is only ever filled with a finished value, under the GIL.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// Threads that race may each call `make`. All get the value that was stored first.
#[inline]
pub fn kept<'a, T, E>(
    cell: &'a PyOnceLock<T>,
    py: Python,
    make: impl FnOnce() -> Result<T, E>,
) -> Result<&'a T, E> {
    if let Some(value) = cell.get(py) {
        return Ok(value);
    }
    _ = cell.set(py, make()?);
    Ok(cell.get(py).expect("this thread or another has just filled it"))
}

/// A type from a module, which is imported only the first time.
pub fn imported<'a>(
    cell: &'a PyOnceLock<Py<PyAny>>,
    py: Python,
    [module, name]: [&str; 2],
) -> PyResult<&'a Py<PyAny>> {
    kept(cell, py, || Ok(py.import(module)?.getattr(name)?.unbind()))
}

/// As PyO3's macro of this name.
macro_rules! intern {
    ($py:expr, $text:literal) => {{
        use pyo3::types::PyString;
        static CELL: pyo3::sync::PyOnceLock<Py<PyString>> = pyo3::sync::PyOnceLock::new();
        let py = $py;
        let make = || Ok::<_, std::convert::Infallible>(PyString::intern(py, $text).unbind());
        let Ok(text) = $crate::once::kept(&CELL, py, make);
        text.bind(py)
    }};
}
pub(crate) use intern;
