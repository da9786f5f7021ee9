//! What is timed: one of Fusewire's targets, or another library.

mod compiled;
mod hand;
mod peer;
pub mod process;

use anyhow::Result;
pub use compiled::Compiled;
pub use hand::Hand;
pub use peer::Peer;
use serde::{Deserialize, Serialize};

use crate::case::{Case, Observed};

pub trait Engine {
    fn name(&self) -> &str;

    /// The device, or the library's version.
    fn description(&self) -> &str;

    /// Whether it runs on a hardware GPU.
    fn on_gpu(&self) -> bool;

    fn is_peer(&self) -> bool;

    /// Starts afresh, with the inputs resident and nothing compiled. `None` if it has no form of the workload.
    fn load<'a>(&'a self, workload: &str, case: &'a Case) -> Result<Option<Box<dyn Loaded + 'a>>>;

    /// Times a new process from its start to its first result. `None` if it has no form of the workload.
    fn first_result(
        &self,
        _workload: &str,
        _case: &Case,
        _caches: &process::Caches,
    ) -> Result<Option<Sample>> {
        Ok(None)
    }
}

pub trait Loaded {
    /// Makes `warm_ups` calls and waits for them, and then times `calls` calls and one wait.
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample>;

    /// After a warm-up, times one call that uploads its inputs and downloads its results.
    fn sample_with_transfers(&mut self) -> Result<Option<Sample>> {
        Ok(None)
    }
}

#[derive(Deserialize, Serialize)]
pub struct Sample {
    pub seconds: f64,
    /// From the last call.
    pub outputs: Vec<Observed>,
    /// The most of the device's memory that a target's arrays have held.
    pub peak_bytes: Option<u64>,
}
