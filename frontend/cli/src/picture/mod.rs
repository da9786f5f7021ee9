//! Image files.

mod read;
mod write;

use fusewire::DynArray;
pub use write::Format;

/// An upright image.
pub struct Picture {
    /// `[height, width, 3 or 4]` of `u8` or `u16`.
    pub samples: DynArray,
    /// An ICC profile for RGB.
    pub profile: Option<Vec<u8>>,
}
