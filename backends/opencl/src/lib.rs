//! Fusewire's OpenCL back end. It loads the driver at run time, and needs OpenCL 1.2 or later.

mod backend;
mod code;
mod cut_loops;
mod devices;
mod dialect;
mod health;
mod pinned;

pub use backend::OpenCl;
#[doc(hidden)]
pub use devices::candidates;
pub use devices::devices;
