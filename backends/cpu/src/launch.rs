//! Runs a kernel's groups on the calling thread and on a pool of workers.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use fusewire_runtime::{Error, ErrorKind, Process, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::code::Entry;

/// Groups are claimed in about this many batches for each thread: enough to even out their costs.
const BATCHES_PER_THREAD: u64 = 64;

/// How long the caller polls for the last groups before it sleeps, since waking takes about as long.
const PATIENCE: Duration = Duration::from_micros(50);

pub struct Launcher {
    threads: NonZeroUsize,
    /// One thread fewer, since the caller works too.
    workers: Mutex<Option<Workers>>,
}

struct Workers {
    pool: Arc<ThreadPool>,
    starter: Process,
}

impl Drop for Workers {
    fn drop(&mut self) {
        // A forked child has none of the threads, and one of them may have held a lock.
        if !self.starter.is_current() {
            std::mem::forget(self.pool.clone());
        }
    }
}

/// One launch. The caller waits for its groups, not its workers, so a worker that is slow to wake or busy
/// with another launch delays nothing: it finds no group left.
struct Job {
    entry: Entry,
    /// The address of the arguments, which is valid while a group is unfinished.
    arguments: usize,
    groups: u64,
    batch: u64,
    claimed: AtomicU64,
    finished: AtomicU64,
    caller: Thread,
}

impl Launcher {
    pub fn new(threads: NonZeroUsize) -> Launcher {
        Launcher { threads, workers: Mutex::new(None) }
    }

    fn workers(&self) -> Result<Arc<ThreadPool>> {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) = workers.as_ref().filter(|workers| workers.starter.is_current()) {
            return Ok(running.pool.clone());
        }
        let count = self.threads.get() - 1;
        let pool =
            ThreadPoolBuilder::new().num_threads(count).thread_name(|k| format!("fusewire-{k}")).build();
        let pool = pool.map_err(|error| {
            Error::new(ErrorKind::Device, format!("cannot start {count} worker threads: {error}"))
        })?;
        Ok(workers.insert(Workers { pool: Arc::new(pool), starter: Process::current() }).pool.clone())
    }

    /// # Safety
    /// `entry` must be safe to call with these arguments for every group, from several threads at once.
    pub unsafe fn run(&self, entry: Entry, arguments: &[u64], groups: u64) -> Result<()> {
        let threads = groups.min(self.threads.get() as u64);
        if threads <= 1 {
            // SAFETY: the caller's promise.
            (0..groups).for_each(|group| unsafe { entry.call(arguments.as_ptr(), group) });
            return Ok(());
        }
        let workers = self.workers()?;
        let job = Arc::new(Job {
            entry,
            arguments: arguments.as_ptr().expose_provenance(),
            groups,
            batch: (groups / threads / BATCHES_PER_THREAD).max(1),
            claimed: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            caller: thread::current(),
        });
        for _ in 1..threads {
            let job = job.clone();
            workers.spawn(move || {
                if job.work() {
                    job.caller.unpark();
                }
            });
        }
        job.work();
        let idle = Instant::now();
        while job.finished.load(Acquire) < groups {
            if idle.elapsed() < PATIENCE { std::hint::spin_loop() } else { thread::park() }
        }
        Ok(())
    }
}

impl Job {
    /// Runs groups until none is left to claim. Tells whether this thread was the last to finish.
    fn work(&self) -> bool {
        let mut done = 0;
        while let first = self.claimed.fetch_add(self.batch, Relaxed)
            && first < self.groups
        {
            for group in first..self.groups.min(first + self.batch) {
                // SAFETY: `run` does not return before this group is counted as finished, so its promise holds.
                unsafe { self.entry.call(std::ptr::with_exposed_provenance(self.arguments), group) };
                done += 1;
            }
        }
        done > 0 && self.finished.fetch_add(done, Release) + done == self.groups
    }
}
