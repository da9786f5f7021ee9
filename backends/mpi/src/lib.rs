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
mod schedule;
mod split;
mod storage;
#[cfg(feature = "mpi")]
pub mod world;

pub use communicator::{Communicator, Host};
pub use evaluator::Distributed;
pub use job::{Job, Traffic};
pub use storage::{Unread, sample_ranges};
