//! Notices `fork`, whose child has the parent's memory but none of its other threads.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::{Error, ErrorKind, Result};

static FORKS: AtomicU32 = AtomicU32::new(0);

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
