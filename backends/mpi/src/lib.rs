//! Fusewire's evaluator across MPI ranks.
//!
//! Every rank runs the same program. [`Distributed`] splits each graph into local graphs, which any other evaluator
//! runs, and exchanges. It knows MPI only as a [`Communicator`], so only `world` needs the library.
//!
//! Programs use it through the crate `fusewire`, as the target `mpi`. Its items are hidden since they are that
//! crate's alone, and may change in any release.

#![doc(hidden)]

mod communicator;
mod evaluator;
mod exchange;
mod execute;
mod job;
#[cfg(any(test, all(feature = "mpi", unix)))]
mod keeper;
mod schedule;
mod split;
mod storage;
#[cfg(all(feature = "mpi", unix))]
pub mod world;

#[cfg(all(feature = "mpi", not(unix)))]
compile_error!(
    "the feature `mpi` needs Linux or another Unix; on Windows, build without it, or build in WSL"
);

pub use communicator::{Communicator, Host};
pub use evaluator::Distributed;
pub use job::{Job, Traffic};
pub use storage::{Unread, sample_ranges};
