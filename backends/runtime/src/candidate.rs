//! What a back end tells of a device, so that `auto` can choose among those of every API.

use crate::Device;

/// A device that `auto` may take.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The device.
    pub device: Device,
    /// Whether a bus lies between its memory and the host's. Such a GPU is usually the faster.
    pub is_discrete: bool,
    /// How well its driver serves it.
    pub support: Support,
}

/// How well a driver serves a GPU, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// The driver that the GPU's maker offers for computing. It has exact arithmetic and the largest buffers.
    Compute,
    /// The driver for graphics, which every system has.
    Graphics,
    /// Another driver for computing, which often lacks types that the one for graphics has.
    Partial,
    /// One that is used only if it is asked for by name, for this reason.
    Avoided(&'static str),
}
