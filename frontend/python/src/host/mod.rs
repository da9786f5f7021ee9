//! Computes small arrays at once, in the host's memory, since building a graph would cost more than the work.
//!
//! Nothing here knows of Python. Element-wise results have the bits of [`Op::evaluate`](fusewire::ir::Op::evaluate),
//! as compiled kernels do.

pub mod compiled;
pub mod kernels;
pub mod loops;
mod memory;
pub mod pick;
pub mod product;
pub mod reduce;
pub mod sort;
pub mod tables;
pub mod totals;
mod walk;

pub use memory::{Elements, Memory, Packed, load};
pub use walk::{Line, walk};

/// An array of up to this many elements is small. Past it, fusion and threads repay the making of a graph.
pub const SMALL: usize = 1 << 16;

/// Gives a function that is compiled for the widest vectors that this processor has.
macro_rules! vectorised {
    (|$($name:ident: $type:ty),*| $body:expr) => {{
        unsafe fn plain($($name: $type),*) {
            // SAFETY: the caller vouches for the memory that the arguments describe.
            unsafe { $body }
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2")]
        unsafe fn wide($($name: $type),*) {
            // SAFETY: as above.
            unsafe { $body }
        }
        let chosen: unsafe fn($($type),*) = plain;
        #[cfg(target_arch = "x86_64")]
        let chosen = if is_x86_feature_detected!("avx2") { wide } else { chosen };
        chosen
    }};
}
pub(crate) use vectorised;
