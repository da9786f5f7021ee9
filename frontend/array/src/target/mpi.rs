//! The target `mpi`, and what a program needs to know of the ranks that run it.

use std::fmt;
use std::sync::Arc;

pub use fusewire_mpi::Traffic;
use fusewire_mpi::world::{self, World};
use fusewire_mpi::{Distributed, Job};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;

use super::{MulticoreTarget, Target, X64Target, auto, built_in};

/// The ranks that `mpirun` or `srun` started. Each runs the whole program, and holds a share of each large array.
///
/// All must evaluate, read and save the same arrays in the same order. One that does not is told so, as are the
/// others. MPI shuts down when the process exits.
///
/// ```no_run
/// # use fusewire::prelude::*;
/// let (job, target) = (MpiJob::join()?, Target::named("mpi")?);
/// let grid: Array<f32> = job.load_npy("grid.npy")?.typed();
/// let (halved, peak) = target.eval((&grid / 2.0, grid.max(..)))?;
/// job.save_npy(&[("halved.npy", &halved)])?;
/// if job.rank() == 0 {
///     println!("{peak}");
/// }
/// # fusewire::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy)]
pub struct MpiJob(pub(crate) &'static Job);

impl MpiJob {
    /// Starts MPI, unless that has been done. Opening an `mpi` target does so too. With no launcher there is one rank.
    pub fn join() -> Result<MpiJob> {
        Ok(MpiJob(&world::join()?.job))
    }

    /// Joins the job, does this rank's work, and [ends](MpiJob::end) the job with its outcome.
    pub fn run(work: impl FnOnce(MpiJob) -> Result<()>) -> Result<()> {
        let job = MpiJob::join()?;
        job.end(work(job))
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.0.ranks()
    }

    /// What this rank has sent so far.
    pub fn traffic(&self) -> Traffic {
        self.0.traffic()
    }

    /// Gives every rank a few bytes of the first rank's, such as a seed.
    pub fn broadcast(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.0.broadcast(bytes)
    }

    /// Ends the job with this rank's outcome, and gives the job's, which is the same on every rank.
    ///
    /// This is how an error of the program's own reaches the other ranks: whatever they next do together fails with
    /// it. Nothing can be evaluated afterwards.
    pub fn end(&self, outcome: Result<()>) -> Result<()> {
        self.0.end(outcome)
    }
}

impl fmt::Debug for MpiJob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "MpiJob(rank {} of {})", self.rank(), self.ranks())
    }
}

/// Opens `mpi:LOCAL`.
pub(super) fn open(local: &str) -> Result<Target> {
    let world = world::join()?;
    let evaluator = open_local(local, world)?.evaluator().clone();
    Ok(Target::new(Distributed::new(Arc::clone(&world.job), evaluator, &format!("mpi:{local}"))))
}

/// Gives a rank its own part of the host: its share of the cores, or one of the devices in turn.
fn open_local(name: &str, world: &World) -> Result<Target> {
    match name {
        _ if name.split(':').next() == Some("mpi") => {
            Err(Error::new(ErrorKind::Invalid, "a rank's own target cannot be `mpi` too"))
        }
        "cpu" => open_local(built_in::fastest_cpu(), world),
        "multicore" => MulticoreTarget::with_threads(world.threads).map(Target::from),
        "x64" => X64Target::with_threads(world.threads).map(Target::from),
        "x64:avx2" => built_in::open_x64(Some(fusewire_cpu::X64::Avx2), world.threads.try_into().ok()),
        "x64:avx512" => built_in::open_x64(Some(fusewire_cpu::X64::Avx512), world.threads.try_into().ok()),
        "auto" => auto::open(world.rank_on_host, &|name| open_local(name, world)),
        _ => {
            let devices = built_in::devices_of(name);
            let has_gpu = devices.iter().any(|device| device.hardware);
            let devices = devices.iter().filter(|device| device.hardware == has_gpu).collect_vec();
            let own = world.rank_on_host.checked_rem(devices.len()).map_or(name, |turn| &devices[turn].name);
            super::registry::open_quietly(own)
        }
    }
}
