//! The two seams of Fusewire, and what joins them.
//!
//! An [`Evaluator`] takes a graph and gives results. A [`Backend`] only compiles and launches kernels,
//! and [`Pipeline`] makes an evaluator of it.

mod backend;
mod binary;
mod block;
mod cache;
mod compiler;
mod data;
mod disk;
#[doc(hidden)]
pub mod draft;
mod error;
mod evaluator;
mod execute;
mod interrupt;
mod pace;
mod pipeline;
mod pool;
mod process;
pub mod source;
mod spare;
mod summary;
mod transfer;
mod workarounds;

pub use backend::{Backend, Device};
pub use binary::Binary;
pub use block::HostBlock;
pub use data::{Data, HostData, Storage, zeroed};
pub use error::{Error, ErrorKind, Result};
pub use evaluator::{Arguments, Evaluator, Explanation, Stats, Timing};
pub use interrupt::{check_interrupt, interruptible, is_interruptible};
pub use pipeline::Pipeline;
pub use process::Process;
#[doc(hidden)]
pub use transfer::Staging;
pub use workarounds::{Floats, Quirks};
