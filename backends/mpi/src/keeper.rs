//! A thread that makes a value and later drops it. MPI must be shut down by the thread that started it, and the
//! program's own thread may have ended by then, or not be the one that exits.

use std::io;
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};

/// As much as a main thread usually has, which is what MPI's libraries are tested on.
const STACK_BYTES: usize = 8 << 20;

pub(crate) struct Keeper {
    /// Both threads meet here twice: once the value is made, and before it is dropped.
    meeting: Arc<Barrier>,
    thread: JoinHandle<()>,
}

impl Keeper {
    /// Returns once the value is made.
    pub fn start<T>(make: impl FnOnce() -> T + Send + 'static) -> io::Result<Keeper> {
        let meeting = Arc::new(Barrier::new(2));
        let theirs = meeting.clone();
        let keep = move || {
            // Even after a panic, the other thread must not be left waiting.
            let value = std::panic::catch_unwind(std::panic::AssertUnwindSafe(make));
            theirs.wait();
            theirs.wait();
            drop(value);
        };
        let thread =
            thread::Builder::new().name("fusewire-mpi".into()).stack_size(STACK_BYTES).spawn(keep)?;
        meeting.wait();
        Ok(Keeper { meeting, thread })
    }

    /// Returns once the value is dropped. It needs no thread-local storage, so it may run as the process exits.
    pub fn end(self) {
        self.meeting.wait();
        _ = self.thread.join();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};
    use std::thread::ThreadId;

    use super::*;

    struct Telling(Sender<ThreadId>);

    impl Drop for Telling {
        fn drop(&mut self) {
            self.0.send(thread::current().id()).unwrap();
        }
    }

    #[test]
    fn a_value_is_dropped_where_it_was_made_after_the_thread_that_asked_has_ended() {
        let (sender, threads) = channel();
        let make = move || {
            sender.send(thread::current().id()).unwrap();
            Telling(sender)
        };
        let keeper = thread::spawn(|| Keeper::start(make)).join().unwrap().unwrap();
        let maker = threads.try_recv().unwrap();
        assert!(threads.try_recv().is_err());
        keeper.end();
        assert_eq!(threads.try_recv(), Ok(maker));
    }
}
