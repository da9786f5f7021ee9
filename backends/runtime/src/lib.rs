//! The two seams of Fusewire, and what joins them.
//!
//! An [`Evaluator`] takes a graph and gives results. A [`Backend`] only compiles and launches kernels,
//! and [`Pipeline`] makes an evaluator of it.

mod backend;
mod binary;
mod block;
#[doc(hidden)]
pub mod cache;
mod candidate;
mod compiler;
mod data;
mod disk;
#[doc(hidden)]
pub mod draft;
mod emulation;
mod error;
mod evaluator;
mod execute;
mod flaws;
mod interrupt;
mod pace;
mod pipeline;
mod pool;
mod process;
pub mod source;
mod spare;
mod summary;
mod threads;
mod transfer;
mod workarounds;

pub use backend::{Backend, Batch, Device};
pub use binary::Binary;
#[doc(hidden)]
pub use block::HostBlock;
#[doc(hidden)]
pub use candidate::{Candidate, Support};
#[doc(hidden)]
pub use data::zeroed;
pub use data::{Data, HostData, Storage};
pub use emulation::emulate_missing_types;
pub use error::{Error, ErrorKind, Result};
pub use evaluator::{Arguments, Evaluator, Explanation, Stats, Timing};
pub use interrupt::{check_interrupt, interruptible, is_interruptible};
pub use pipeline::Pipeline;
#[doc(hidden)]
pub use process::Process;
#[doc(hidden)]
pub use transfer::Staging;
pub use workarounds::{Floats, Quirks};
