//! Image files.

mod format;
mod palette;
mod read;
mod write;

use std::error::Error;
use std::hint::black_box;
use std::io::ErrorKind;

use anyhow::{Result, anyhow, ensure};
pub use format::Format;
use fusewire::DynArray;
use fusewire::runtime::zeroed;
use fusewire_filter::limits;
use image::ImageError;
pub use write::Encoding;

const CUT_OFF: &str = "the image is cut off";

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
    /// A PNG's gAMA, cHRM, sRGB and cICP chunks.
    png_chunks: Vec<PngChunk>,
}

/// A name and its data.
type PngChunk = ([u8; 4], Vec<u8>);

/// The number of pixels, if an image may have that many.
pub fn check_size(width: u64, height: u64) -> Result<u64> {
    let pixels = width.saturating_mul(height);
    ensure!(pixels > 0, "the image has no pixels");
    ensure!(pixels <= limits::PIXELS, "{width}x{height} is past the limit of {} pixels", limits::PIXELS);
    Ok(pixels)
}

/// The image libraries abort if they cannot allocate. So what one is about to need is first asked for here, and given
/// back untouched.
fn check_memory(bytes: u64) -> Result<()> {
    const SMALL_BUFFERS: u64 = 8 << 20;
    black_box(zeroed::<u8>(bytes.saturating_add(SMALL_BUFFERS).try_into()?)?);
    Ok(())
}

fn describe(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => anyhow!(CUT_OFF),
        ImageError::Decoding(error)
            if matches!(
                error.source().and_then(|cause| cause.downcast_ref()),
                Some(gif::DecodingError::UnexpectedEof)
            ) =>
        {
            anyhow!(CUT_OFF)
        }
        // Its message already includes its sources'.
        _ => anyhow!("{error}"),
    }
}
