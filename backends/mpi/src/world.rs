//! The ranks that `mpirun` or `srun` started. This is the only module that calls MPI.

use std::sync::{Arc, OnceLock};

use fusewire_runtime::{Error, ErrorKind, Process, Result};
use mpi::collective::SystemOperation;
use mpi::environment::{self, Threading};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, CommunicatorCollectives, Destination, Source};
use parking_lot::Mutex;

use crate::keeper::Keeper;
use crate::{Communicator, Host, Job};

/// Under this, a step would cost more in latency than its ranks could save.
const SPLIT_BYTES: u64 = 64 << 10;
const SPLIT_BYTES_VARIABLE: &str = "FUSEWIRE_MPI_SPLIT_BYTES";

/// MPI counts in `i32`, so a longer message goes in parts.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

static WORLD: OnceLock<Result<World>> = OnceLock::new();

/// This is there if it was not the program itself that started MPI.
static KEEPER: Mutex<Option<(Keeper, Process)>> = Mutex::new(None);

/// This process's place among the ranks.
pub struct World {
    /// All the ranks.
    pub job: Arc<Job>,
    /// This rank's number among those on its host.
    pub rank_on_host: usize,
    /// Its share of the cores that it may run on.
    pub threads: usize,
}

/// Starts MPI, unless that has been done. Without a launcher, there is one rank.
pub fn join() -> Result<&'static World> {
    WORLD.get_or_init(start).as_ref().map_err(Error::clone)
}

fn start() -> Result<World> {
    let unavailable = |why: &str| Err(Error::new(ErrorKind::Unavailable, why));
    if environment::is_finalized() {
        return unavailable("this program has already shut MPI down");
    }
    if !environment::is_initialized() {
        match Keeper::start(|| mpi::initialize_with_threading(Threading::Serialized)) {
            Ok(keeper) => *KEEPER.lock() = Some((keeper, Process::current())),
            Err(error) => {
                return unavailable(&format!("MPI needs a thread, which cannot be started: {error}"));
            }
        }
        // SAFETY: `leave` takes no arguments, and does not unwind.
        unsafe { libc::atexit(leave) };
    }
    if environment::threading_support() < Threading::Serialized {
        return unavailable("MPI must be started with at least MPI_THREAD_SERIALIZED");
    }
    let all = SimpleCommunicator::world().duplicate();
    let on_host = all.split_shared(all.rank());
    let mut first_rank = 0;
    on_host.all_reduce_into(&all.rank(), &mut first_rank, SystemOperation::min());
    let host = Host { first_rank: first_rank as usize, memory: host_memory() };
    let (rank, ranks) = (all.rank() as usize, all.size() as usize);

    let split_bytes = std::env::var_os(SPLIT_BYTES_VARIABLE).filter(|text| !text.is_empty()).map(|text| {
        let invalid = format!("{SPLIT_BYTES_VARIABLE} must be a number of bytes, not {text:?}");
        text.to_string_lossy().trim().parse().map_err(|_| Error::new(ErrorKind::Invalid, invalid))
    });
    let split_bytes = split_bytes.unwrap_or(Ok(SPLIT_BYTES));
    let job = Job::new(
        Mpi { all: Mutex::new(Handle(all)), rank, ranks, host },
        *split_bytes.as_ref().unwrap_or(&0),
    );
    let world =
        World { rank_on_host: on_host.rank() as usize, threads: share_cores(&on_host), job: Arc::new(job) };
    world.job.agree("join", split_bytes).map(|_| world)
}

/// Tells any rank that is still waiting for this one, and shuts MPI down. If another thread is communicating, it
/// does neither, and the launcher then ends the job.
extern "C" fn leave() {
    // A forked child is no rank, and lacks the keeper's thread.
    let Some((keeper, _)) = KEEPER.lock().take().filter(|(_, process)| process.is_current()) else { return };
    if let Some(Ok(World { job, .. })) = WORLD.get() {
        if !job.is_idle() {
            return;
        }
        _ = job.end(Ok(()));
    }
    keeper.end();
}

fn host_memory() -> u64 {
    // SAFETY: `sysconf` only reads settings.
    let [pages, bytes] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages as u64).saturating_mul(bytes as u64)
}

/// A bit for each core that this process may run on.
fn allowed_cores() -> [u64; 64] {
    let mut cores = [u64::MAX; 64];
    // SAFETY: the kernel writes a mask of at most this size, which is as aligned as a `cpu_set_t`.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::sched_getaffinity(0, size_of_val(&cores), cores.as_mut_ptr().cast())
    };
    cores
}

/// A launcher may have bound each rank to cores of its own, or several to a socket, or none at all.
fn share_cores(on_host: &SimpleCommunicator) -> usize {
    let own = allowed_cores();
    let mut all = vec![0u64; own.len() * on_host.size() as usize];
    on_host.all_gather_into(&own[..], &mut all[..]);
    let is_rival = |cores: &&[u64]| cores.iter().zip(own).any(|(theirs, own)| theirs & own != 0);
    let rivals = all.chunks(own.len()).filter(is_rival).count();
    (std::thread::available_parallelism().map_or(1, usize::from) / rivals.max(1)).max(1)
}

struct Handle(SimpleCommunicator);

// SAFETY: MPI was started with at least `MPI_THREAD_SERIALIZED`, so any one thread at a time may use a handle.
unsafe impl Send for Handle {}

struct Mpi {
    all: Mutex<Handle>,
    rank: usize,
    ranks: usize,
    host: Host,
}

impl Communicator for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.ranks
    }

    fn host(&self) -> Host {
        self.host
    }

    fn max(&self, words: &mut [u64]) {
        self.all.lock().0.all_reduce_into(&words.to_vec()[..], words, SystemOperation::max());
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        self.all.lock().0.all_gather_into(own, all);
    }

    fn exchange(&self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) {
        let all = &self.all.lock().0;
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for (rank, buffer) in receives {
                let from = all.process_at_rank(*rank as i32);
                requests.extend(
                    buffer.chunks_mut(MAX_MESSAGE_BYTES).map(|part| from.immediate_receive_into(scope, part)),
                );
            }
            for (rank, bytes) in sends {
                let to = all.process_at_rank(*rank as i32);
                requests.extend(bytes.chunks(MAX_MESSAGE_BYTES).map(|part| to.immediate_send(scope, part)));
            }
            requests.into_iter().for_each(|request| request.wait_without_status());
        });
    }
}
