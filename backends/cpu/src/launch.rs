//! Runs a kernel's groups on the calling thread and on a pool of workers.
//!
//! The caller times its groups, and keeps a launch to itself if that is over sooner than a worker could help.
//! Otherwise each thread starts on a share of its own, so that it reads memory in order and finds in its cache
//! what it wrote in the last launch. It then helps with the others' shares.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use fusewire_runtime::{Error, ErrorKind, Process, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::code::{Code, Entry};

/// A share is claimed in about this many batches: enough to even out the groups' costs.
const BATCHES_PER_SHARE: u64 = 64;

/// The least work that is worth sharing with workers that are awake, asleep, and not yet started.
const WORTH_SHARING: Duration = Duration::from_micros(5);
const WORTH_WAKING: Duration = Duration::from_micros(30);
const WORTH_STARTING: Duration = Duration::from_micros(500);

/// How long a thread polls before it sleeps: the caller for the last groups, and a worker for another launch.
const PATIENCE: Duration = Duration::from_micros(150);

/// How long the caller sleeps before it asks again whether to stop.
const POLL: Duration = Duration::from_millis(20);

pub struct Launcher {
    threads: NonZeroUsize,
    /// One thread fewer, since the caller works too.
    workers: Mutex<Option<Workers>>,
}

#[derive(Clone)]
struct Workers {
    pool: Arc<ThreadPool>,
    board: Arc<Board>,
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

/// Where workers look for work.
#[derive(Default)]
struct Board {
    latest: RwLock<Option<Arc<Job>>>,
    posted: AtomicU64,
    /// The workers that are watching, or have been called to.
    awake: AtomicUsize,
}

/// One launch. The caller waits for its groups, not its workers, so a worker that is slow to wake or busy
/// with another launch delays nothing: it finds no group left.
struct Job {
    entry: Entry,
    /// The address of the arguments, which is valid while a group is unfinished.
    arguments: usize,
    shares: Vec<Share>,
    batch: u64,
    unfinished: AtomicU64,
    /// Once this is set, groups are counted as finished without being run.
    abandoned: AtomicBool,
    caller: Thread,
}

/// Some consecutive groups. Each share has cache lines to itself.
#[repr(align(128))]
struct Share {
    next: AtomicU64,
    end: u64,
}

impl Launcher {
    pub fn new(threads: NonZeroUsize) -> Launcher {
        Launcher { threads, workers: Mutex::new(None) }
    }

    /// How many workers are awake, if they have been started.
    fn awake(&self) -> Option<usize> {
        let workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        workers.as_ref().map(|workers| workers.board.awake.load(Relaxed))
    }

    fn workers(&self) -> Result<Workers> {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) = workers.as_ref().filter(|workers| workers.starter.is_current()) {
            return Ok(running.clone());
        }
        let count = self.threads.get() - 1;
        let pool =
            ThreadPoolBuilder::new().num_threads(count).thread_name(|k| format!("fusewire-{k}")).build();
        let pool = pool.map_err(|error| {
            Error::new(ErrorKind::Device, format!("cannot start {count} worker threads: {error}"))
        })?;
        Ok(workers
            .insert(Workers { pool: Arc::new(pool), board: Arc::default(), starter: Process::current() })
            .clone())
    }

    /// `check` is asked between groups, and its error ends the launch.
    ///
    /// # Safety
    /// The code must be safe to call with these arguments for every group, from several threads at once.
    pub unsafe fn run(
        &self,
        code: &Code,
        arguments: &[u64],
        groups: u64,
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let run_group = |group| unsafe { code.entry.call(arguments.as_ptr(), group) };
        let call = |group| if group == 0 { Ok(()) } else { check() }.map(|()| run_group(group));
        if groups == 1 || self.threads.get() == 1 {
            return (0..groups).try_for_each(call);
        }
        let (start, mut pace) = (Instant::now(), code.nanoseconds_per_group.load(Relaxed));
        let worthwhile = match self.awake() {
            // Code that runs again will probably go on doing so, and repay the threads' start.
            None if pace == 0 => WORTH_STARTING,
            None | Some(0) => WORTH_WAKING,
            Some(_) => WORTH_SHARING,
        };
        let mut done = 0;
        while done < groups
            && (done + 1 == groups || Duration::from_nanos(pace.saturating_mul(groups - done)) < worthwhile)
        {
            call(done)?;
            done += 1;
            pace = start.elapsed().as_nanos() as u64 / done;
        }
        if done < groups {
            let job = self.post(code.entry, arguments, done..groups)?;
            let start = Instant::now();
            let (own, idle) = job.lead(check)?;
            pace = ((idle - start).as_nanos() as u64).checked_div(own).unwrap_or(pace);
        }
        code.nanoseconds_per_group.store(pace.max(1), Relaxed);
        Ok(())
    }

    /// Offers groups to the workers, and wakes as many more as there is work for.
    fn post(&self, entry: Entry, arguments: &[u64], groups: Range<u64>) -> Result<Arc<Job>> {
        let (workers, count) = (self.workers()?, groups.end - groups.start);
        let threads = count.min(self.threads.get() as u64);
        let boundary = |k: u64| groups.start + count / threads * k + k.min(count % threads);
        let job = Arc::new(Job {
            entry,
            arguments: arguments.as_ptr().expose_provenance(),
            shares: (0..threads).map(|k| Share { next: boundary(k).into(), end: boundary(k + 1) }).collect(),
            batch: (count / threads / BATCHES_PER_SHARE).max(1),
            unfinished: count.into(),
            abandoned: false.into(),
            caller: thread::current(),
        });
        *workers.board.latest.write().unwrap_or_else(PoisonError::into_inner) = Some(job.clone());
        workers.board.posted.fetch_add(1, SeqCst);
        let wanted = threads as usize - 1;
        if let more @ 1.. = wanted.saturating_sub(workers.board.awake.fetch_max(wanted, SeqCst)) {
            let board = workers.board.clone();
            workers.pool.spawn(move || board.serve(more - 1));
        }
        Ok(job)
    }
}

/// Tells whether the condition came true within [`PATIENCE`].
fn poll(start: Instant, condition: impl Fn() -> bool) -> bool {
    const SPINS: usize = 64;
    while start.elapsed() < PATIENCE {
        for _ in 0..SPINS {
            if condition() {
                return true;
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}

impl Board {
    /// Wakes some `others`, each of which wakes its part of the rest, and then works for as long as jobs come.
    fn serve(self: Arc<Board>, mut others: usize) {
        while others > 0 {
            let (board, part) = (self.clone(), others.div_ceil(2));
            rayon::spawn(move || board.serve(part - 1));
            others -= part;
        }
        let own = rayon::current_thread_index().map_or(0, |index| index + 1);
        loop {
            let seen = self.posted.load(SeqCst);
            let latest = self.latest.read().unwrap_or_else(PoisonError::into_inner).clone();
            if let Some(job) = latest.filter(|job| job.work(own, || {}).1) {
                job.caller.unpark();
            }
            if !poll(Instant::now(), || self.posted.load(Relaxed) != seen) {
                self.awake.fetch_sub(1, SeqCst);
                // A job that was posted just now has counted on this worker.
                if self.posted.load(SeqCst) == seen {
                    return;
                }
                self.awake.fetch_add(1, SeqCst);
            }
        }
    }
}

impl Job {
    /// The caller's part: it works, and then waits for the workers' groups, also if `check` fails or panics. Tells
    /// how many groups it ran, and when it found no more.
    fn lead(&self, check: impl Fn() -> Result<()>) -> Result<(u64, Instant)> {
        let mut outcome = Ok(Ok(()));
        let mut ask = || {
            if !self.abandoned.load(Relaxed) {
                outcome = catch_unwind(AssertUnwindSafe(&check));
                if !matches!(outcome, Ok(Ok(()))) {
                    self.abandoned.store(true, Relaxed);
                }
            }
        };
        let (own, _) = self.work(0, &mut ask);
        let (idle, is_done) = (Instant::now(), || self.unfinished.load(Acquire) == 0);
        if !poll(idle, is_done) {
            while !is_done() {
                thread::park_timeout(POLL);
                ask();
            }
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic)).map(|()| (own, idle))
    }

    /// Runs groups until none is left to claim. Tells how many, and whether this thread was the last to finish.
    fn work(&self, own: usize, mut after_group: impl FnMut()) -> (u64, bool) {
        let (mut done, (earlier, later)) = (0, self.shares.split_at(own % self.shares.len()));
        for share in later.iter().chain(earlier) {
            while share.next.load(Relaxed) < share.end {
                let first = share.next.fetch_add(self.batch, Relaxed);
                let end = share.end.min(first + self.batch);
                for group in (first..end).take_while(|_| !self.abandoned.load(Relaxed)) {
                    // SAFETY: `run` does not return before this group is counted as finished, so its promise holds.
                    unsafe { self.entry.call(std::ptr::with_exposed_provenance(self.arguments), group) };
                    after_group();
                }
                done += end.saturating_sub(first);
            }
        }
        (done, done > 0 && self.unfinished.fetch_sub(done, Release) == done)
    }
}
