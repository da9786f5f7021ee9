//! Runs work without the GIL, in a way that signals can stop and that `fork` cannot catch holding a lock.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::convert::{exception, guarded};

/// Looking for signals takes the GIL, which a busy thread gives up only every 5 ms.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
const FORK_POLL: Duration = Duration::from_micros(200);

/// These are atomics because a child would inherit a lock in whatever state its waiters had it.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);

fn enter() {
    INSIDE.fetch_add(1, SeqCst);
    while FORKING.load(SeqCst) > 0 {
        leave();
        sleep(FORK_POLL);
        INSIDE.fetch_add(1, SeqCst);
    }
}

fn leave() {
    INSIDE.fetch_sub(1, SeqCst);
}

/// Waits until no other thread can hold one of Fusewire's locks, and keeps them out until [`after_fork`].
#[pyfunction]
pub fn before_fork(py: Python) {
    FORKING.fetch_add(1, SeqCst);
    py.detach(|| {
        while INSIDE.load(SeqCst) > 0 {
            sleep(FORK_POLL);
        }
    });
}

#[pyfunction]
pub fn after_fork(in_child: bool) {
    if in_child {
        INSIDE.store(0, SeqCst);
        FORKING.store(0, SeqCst);
    } else {
        FORKING.fetch_sub(1, SeqCst);
    }
}

/// Runs whatever may compile, compute or wait. If a signal's handler raises, that exception is the result.
pub fn evaluate<R: Send>(py: Python, work: impl FnOnce() -> fusewire::Result<R> + Send) -> PyResult<R> {
    py.detach(|| {
        let (raised, mut asked) = (Rc::new(Cell::new(None)), Instant::now());
        let slot = raised.clone();
        let should_stop = move || {
            if asked.elapsed() < SIGNAL_INTERVAL {
                return false;
            }
            leave();
            let handled = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            enter();
            asked = Instant::now();
            handled.map_err(|error| slot.set(Some(error))).is_err()
        };
        enter();
        let outcome = guarded(|| fusewire::interruptible(should_stop, work).map_err(exception));
        leave();
        raised.take().map_or(outcome, Err)
    })
}
