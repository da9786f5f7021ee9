//! Notices `fork`, whose child has the parent's memory but none of its other threads.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::{Error, ErrorKind, Result};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A lock that a child can release, whatever threads were waiting for it in the parent.
static GATE: AtomicBool = AtomicBool::new(false);

extern "C" fn close_gate() {
    while GATE.swap(true, Acquire) {
        std::thread::yield_now();
    }
}

extern "C" fn open_gate() {
    GATE.store(false, Release);
}

/// For a thread that the program does not know of. A `fork` waits for its work, so that no child inherits a lock that
/// it holds. So does the process's exit, after which drivers must not be called.
pub(crate) fn between_forks<T>(work: impl FnOnce() -> T) -> T {
    struct Reopen;

    impl Drop for Reopen {
        fn drop(&mut self) {
            open_gate();
        }
    }

    #[cfg(unix)]
    {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.swap(true, Relaxed) {
            // SAFETY: the handlers only change an atomic and yield, which they may do during a fork or an exit.
            unsafe {
                libc::pthread_atfork(Some(close_gate), Some(open_gate), Some(open_gate));
                libc::atexit(close_gate);
            }
        }
    }
    close_gate();
    let _reopen = Reopen;
    work()
}

/// The process in which something was made. Asking about it takes no system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    forks: u32,
}

impl Process {
    /// This process.
    pub fn current() -> Process {
        #[cfg(unix)]
        {
            extern "C" fn count() {
                FORKS.fetch_add(1, Relaxed);
            }
            static WATCH: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only adds to an atomic, which a new child may do.
            WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
        }
        Process { forks: FORKS.load(Relaxed) }
    }

    /// False in a child that it forked.
    pub fn is_current(self) -> bool {
        self.forks == FORKS.load(Relaxed)
    }

    /// The process that first loaded a GPU's driver, which is this one if none has. Drivers share libraries
    /// such as LLVM, so a child that loaded even another would wait at exit for threads that it lacks.
    pub fn first_with_driver() -> Process {
        static FIRST: std::sync::LazyLock<Process> = std::sync::LazyLock::new(Process::current);
        *FIRST
    }

    /// Refuses a forked child a target with a driver, if this process loaded one. The child would wait for ever
    /// for the driver's threads, or disturb its parent's work.
    pub fn check_driver(self, target: &str) -> Result<()> {
        if self.is_current() {
            return Ok(());
        }
        let message = format!(
            "`{target}` cannot be used after `fork`, since the parent process had loaded a GPU driver: \
             use a CPU target, or start a new program"
        );
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}
