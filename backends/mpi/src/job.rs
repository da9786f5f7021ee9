//! Keeps the ranks in step. Everything that they do together starts and ends with an agreement of one form, so a
//! rank that has failed, ended or strayed is noticed by all, and none is left waiting.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use fusewire_runtime::{Error, ErrorKind, Process, Result};
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};

use crate::Communicator;
use crate::split::Splitter;

/// The kinds of error, by their numbers between ranks.
const KINDS: [ErrorKind; 10] = {
    use ErrorKind::*;
    [
        Internal,
        Invalid,
        Check,
        Unavailable,
        Unsupported,
        OutOfMemory,
        Device,
        File,
        Interrupted,
        LinearAlgebra,
    ]
};

/// The ranks that run one program.
pub struct Job {
    pub(crate) communicator: Box<dyn Communicator>,
    pub(crate) splitter: Splitter,
    process: Process,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Once a rank has ended, what every later call gives.
    ended: Option<Result<()>>,
    traffic: Traffic,
}

/// What one rank has sent so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes of arrays, counted for each rank that they went to.
    pub bytes: u64,
    /// The messages that those were in.
    pub messages: u64,
    /// How often the ranks have compared a few words, to see that all are well and in step.
    pub agreements: u64,
}

/// The right to communicate, which one thread has at a time.
pub(crate) struct Turn<'a> {
    pub job: &'a Job,
    state: MutexGuard<'a, State>,
}

/// The same on every rank, since they run the same build.
pub(crate) fn fingerprint(what: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    hasher.finish()
}

/// Makes an error of a panic, which the other ranks can be told of.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::new(ErrorKind::Internal, format!("it panicked: {}", message.unwrap_or("with no message"))))
    })
}

impl Job {
    /// An array of at least `split_bytes` is split between the ranks, and a smaller one is whole on each.
    pub fn new(communicator: impl Communicator, split_bytes: u64) -> Job {
        let splitter = Splitter { rank: communicator.rank(), ranks: communicator.ranks(), split_bytes };
        Job {
            communicator: Box::new(communicator),
            splitter,
            process: Process::current(),
            state: Mutex::default(),
        }
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.splitter.rank
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.splitter.ranks
    }

    /// What this rank has sent so far.
    pub fn traffic(&self) -> Traffic {
        self.state.lock().traffic
    }

    /// Waits for every rank to come with the same purpose. If any comes with an error, all get that error.
    pub fn agree<T>(&self, purpose: impl Hash, outcome: Result<T>) -> Result<T> {
        self.turn()?.agree(purpose, outcome)
    }

    /// Gives every rank the first rank's bytes.
    pub fn broadcast(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut turn = self.turn()?;
        turn.agree("broadcast", Ok(()))?;
        Ok(turn.all_gather_any(if self.rank() == 0 { bytes } else { &[] }).swap_remove(0))
    }

    /// Ends the job with this rank's outcome, and gives the job's, which is the same on every rank. If other ranks
    /// have more to do, that fails. Once any rank has ended the job, this only gives the outcome again.
    pub fn end(&self, outcome: Result<()>) -> Result<()> {
        self.process.check_driver("mpi")?;
        let mut turn = Turn { job: self, state: self.state.lock() };
        turn.state.ended.clone().unwrap_or_else(|| turn.vote(0, outcome.err(), true, 0).map(drop))
    }

    /// Whether this process could end the job now: it is not a forked child, and no thread is communicating.
    #[cfg(feature = "mpi")]
    pub(crate) fn is_idle(&self) -> bool {
        self.process.is_current() && !self.state.is_locked()
    }

    pub(crate) fn turn(&self) -> Result<Turn<'_>> {
        self.process.check_driver("mpi")?;
        let state = self.state.lock();
        match &state.ended {
            None => Ok(Turn { job: self, state }),
            Some(Err(error)) => Err(error.clone()),
            Some(Ok(())) => Err(Error::new(ErrorKind::Invalid, "the MPI job has ended")),
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // The others may be anywhere in an exchange, so only the launcher can stop them now.
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

impl Turn<'_> {
    pub fn agree<T>(&mut self, purpose: impl Hash, outcome: Result<T>) -> Result<T> {
        self.greatest(purpose, outcome.as_ref().map(|_| 0).map_err(Error::clone)).and(outcome)
    }

    /// An agreement that also gives the greatest of the ranks' numbers.
    pub fn greatest(&mut self, purpose: impl Hash, number: Result<u64>) -> Result<u64> {
        let purpose = fingerprint((purpose, self.job.splitter.split_bytes));
        self.vote(purpose, number.clone().err(), false, number.unwrap_or(0))
    }

    fn vote(&mut self, purpose: u64, failure: Option<Error>, ending: bool, number: u64) -> Result<u64> {
        let ended = if ending { (self.job.ranks() - self.job.rank()) as u64 } else { 0 };
        let mut words = [failure.is_some().into(), ended, purpose, !purpose, number];
        self.job.communicator.max(&mut words);
        self.state.traffic.agreements += 1;
        let [failed, ended, greatest, least, number] = words;
        let outcome = match (failed, ended) {
            (1.., _) => Err(self.first_failure(failure)),
            _ if greatest == !least => Ok(number),
            (_, 0) => {
                Err(different_programs("they asked for different work, or gave it different sizes or values"))
            }
            (_, ended) => {
                let rank = self.job.ranks() as u64 - ended;
                Err(different_programs(&format!("rank {rank} has ended, and others have more to do")))
            }
        };
        if ended > 0 {
            self.state.ended = Some(outcome.clone().map(drop));
        }
        outcome
    }

    /// A failed check comes last, since it may only follow from what a failed rank did not send.
    fn first_failure(&mut self, own: Option<Error>) -> Error {
        let encoded = own.map_or_else(Vec::new, |error| {
            let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
            [&[kind as u8], error.to_string().as_bytes()].concat()
        });
        let all = self.all_gather_any(&encoded);
        let failures = all.iter().enumerate().filter_map(|(rank, bytes)| {
            bytes
                .split_first()
                .map(|(&kind, text)| (rank, KINDS[usize::from(kind)], String::from_utf8_lossy(text)))
        });
        let (rank, kind, message) =
            failures.min_by_key(|&(_, kind, _)| kind.is_failed_check()).expect("a rank has failed");
        if all.iter().all_equal() {
            Error::new(kind, message)
        } else {
            Error::new(kind, format!("rank {rank}: {message}"))
        }
    }

    /// Each rank's bytes, which are few, and may differ in length.
    pub fn all_gather_any(&mut self, own: &[u8]) -> Vec<Vec<u8>> {
        let mut longest = [own.len() as u64];
        self.job.communicator.max(&mut longest);
        let mut padded = [&(own.len() as u64).to_ne_bytes(), own].concat();
        padded.resize(size_of::<u64>() + longest[0] as usize, 0);
        let mut all = vec![0; padded.len() * self.job.ranks()];
        self.job.communicator.all_gather(&padded, &mut all);
        let unpadded = |padded: &[u8]| {
            let (len, bytes) = padded.split_first_chunk().expect("it starts with its length");
            bytes[..u64::from_ne_bytes(*len) as usize].to_vec()
        };
        all.chunks(padded.len()).map(unpadded).collect()
    }

    pub fn all_gather(&mut self, own: &[u8], all: &mut [u8]) {
        self.count(std::iter::repeat_n(own.len(), self.job.ranks() - 1));
        self.job.communicator.all_gather(own, all);
    }

    pub fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) {
        self.count(sends.iter().map(|(_, bytes)| bytes.len()));
        self.job.communicator.exchange(sends, receives);
    }

    fn count(&mut self, messages: impl Iterator<Item = usize>) {
        for bytes in messages {
            self.state.traffic.messages += 1;
            self.state.traffic.bytes += bytes as u64;
        }
    }
}

fn different_programs(how: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("the ranks are running different programs: {how}"))
}
