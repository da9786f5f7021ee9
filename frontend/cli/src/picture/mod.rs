//! Image files.

mod plain_pnm;
mod read;
mod write;

use fusewire::DynArray;
pub use read::check_size;
pub use write::Format;

/// An upright image.
pub struct Picture {
    /// `[height, width, 3 or 4]` of `u8` or `u16`.
    pub samples: DynArray,
    pub colours: Colours,
}

/// What a file says of the colours that its samples stand for.
#[derive(Default)]
pub struct Colours {
    /// An ICC profile for RGB.
    profile: Option<Vec<u8>>,
    /// A PNG's gAMA, cHRM, sRGB and cICP chunks, whole.
    png_chunks: Vec<u8>,
}
