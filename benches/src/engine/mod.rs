//! What is timed: one of Fusewire's targets, or another library.

mod compiled;
mod peer;

use anyhow::Result;
pub use compiled::Compiled;
pub use peer::Peer;
use serde::Deserialize;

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
}

pub trait Loaded {
    /// Makes `warm_ups` calls and waits for them, and then times `calls` calls and one wait.
    fn sample(&mut self, warm_ups: u32, calls: u32) -> Result<Sample>;
}

#[derive(Deserialize)]
pub struct Sample {
    pub seconds: f64,
    /// From the last call.
    pub outputs: Vec<Observed>,
}
