//! Stops an evaluation that is under way.

use std::cell::Cell;

use crate::{Error, ErrorKind, Result};

type Question = Option<Box<dyn FnMut() -> bool>>;

thread_local! {
    static SHOULD_STOP: Cell<Question> = const { Cell::new(None) };
}

/// Runs `work`, in which each evaluation on this thread keeps asking `should_stop`: before each kernel and each trip
/// of a loop, during a CPU's kernel, and while it waits for a GPU.
///
/// If the answer is true, the evaluation fails with [`ErrorKind::Interrupted`]. No lock is held while it is asked.
pub fn interruptible<R>(should_stop: impl FnMut() -> bool + 'static, work: impl FnOnce() -> R) -> R {
    struct Restore(Question);

    impl Drop for Restore {
        fn drop(&mut self) {
            SHOULD_STOP.set(self.0.take());
        }
    }

    let _outer = Restore(SHOULD_STOP.replace(Some(Box::new(should_stop))));
    work()
}

/// Whether this thread is in [`interruptible`].
pub fn is_interruptible() -> bool {
    let question = SHOULD_STOP.take();
    let is_set = question.is_some();
    SHOULD_STOP.set(question);
    is_set
}

/// Fails if this thread's evaluation should stop. The caller must hold no lock.
pub fn check_interrupt() -> Result<()> {
    // It is taken out while it is asked, since it may evaluate something itself.
    let Some(mut should_stop) = SHOULD_STOP.take() else { return Ok(()) };
    let stop = should_stop();
    SHOULD_STOP.set(Some(should_stop));
    if stop { Err(Error::new(ErrorKind::Interrupted, "the evaluation was interrupted")) } else { Ok(()) }
}
