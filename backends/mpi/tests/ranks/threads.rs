//! Ranks that are threads of one process.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fusewire::Target;
use fusewire_mpi::{Communicator, Distributed, Host, Job};

/// A rank that waits this long is taken to wait for ever.
const PATIENCE: Duration = Duration::from_secs(300);

/// The memory of the one host that all the ranks are on.
pub const MEMORY: u64 = 1 << 30;

/// A message says which call it belongs to, so that calls that would not match in MPI fail here too.
type Message = (&'static str, Vec<u8>);

struct Thread {
    rank: usize,
    to: Vec<Sender<Message>>,
    from: Vec<Mutex<Receiver<Message>>>,
}

impl Thread {
    fn send(&self, rank: usize, call: &'static str, bytes: &[u8]) {
        assert!(!bytes.is_empty());
        self.to[rank].send((call, bytes.to_vec())).expect("the other rank is alive");
    }

    fn receive(&self, rank: usize, call: &str, bytes: &mut [u8]) {
        let (sent_by, sent) =
            self.from[rank].lock().unwrap().recv_timeout(PATIENCE).expect("the other rank sends");
        assert_eq!((sent_by, sent.len()), (call, bytes.len()));
        bytes.copy_from_slice(&sent);
    }

    fn gather(&self, call: &'static str, own: &[u8], all: &mut [u8]) {
        (0..self.ranks()).for_each(|rank| self.send(rank, call, own));
        all.chunks_mut(own.len()).enumerate().for_each(|(rank, bytes)| self.receive(rank, call, bytes));
    }
}

impl Communicator for Thread {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.to.len()
    }

    fn host(&self) -> Host {
        Host { first_rank: 0, memory: MEMORY }
    }

    fn max(&self, words: &mut [u64]) {
        let mut all = words.repeat(self.ranks());
        self.gather("max", bytemuck::cast_slice(words), bytemuck::cast_slice_mut(&mut all));
        for theirs in all.chunks(words.len()) {
            words.iter_mut().zip(theirs).for_each(|(own, &theirs)| *own = theirs.max(*own));
        }
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        self.gather("all_gather", own, all);
    }

    fn exchange(&self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) {
        sends.iter().for_each(|(rank, bytes)| self.send(*rank, "exchange", bytes));
        receives.iter_mut().for_each(|(rank, bytes)| self.receive(*rank, "exchange", bytes));
    }
}

/// What each rank gives, when all run `program`.
pub fn on_ranks<T: Send>(ranks: usize, split_bytes: u64, program: impl Fn(&Arc<Job>) -> T + Sync) -> Vec<T> {
    let mut threads: Vec<Thread> =
        (0..ranks).map(|rank| Thread { rank, to: Vec::new(), from: Vec::new() }).collect();
    for (sender, receiver) in itertools::iproduct!(0..ranks, 0..ranks) {
        let (to, from) = channel();
        threads[sender].to.push(to);
        threads[receiver].from.push(Mutex::new(from));
    }
    std::thread::scope(|scope| {
        let program = &program;
        let start = |thread| scope.spawn(move || program(&Arc::new(Job::new(thread, split_bytes))));
        let running: Vec<_> = threads.into_iter().map(start).collect();
        running.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

/// The ranks' target, where each has `local`.
pub fn across(job: &Arc<Job>, local: &Target) -> Target {
    Target::new(Distributed::new(job.clone(), local.evaluator().clone(), "threads"))
}

/// The same on `cpu`. The ranks share it, and so its compiled code.
pub fn across_cpus(job: &Arc<Job>) -> Target {
    across(job, &Target::named("cpu").unwrap())
}
