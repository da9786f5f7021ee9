use anyhow::{Context, Result, anyhow, ensure};
use gif::{DecodeOptions, DecodingError};
use image::codecs::gif::GifDecoder;

use super::{ANIMATED, CUT_OFF, Decoded, Seekable, check_memory, check_size, decode_with, describe};

pub fn decode(mut file: impl Seekable) -> Result<Decoded> {
    let frame_pixels = check_frames(&mut file)?;
    file.rewind()?;
    // The frame may have another size than the picture, and is then decoded apart from it.
    let mut decoded = decode_with(GifDecoder::new(file).map_err(describe)?, 4 * frame_pixels)?;
    // The decoder gives every GIF an alpha channel.
    if decoded.image.as_bytes().chunks_exact(4).all(|pixel| pixel[3] == u8::MAX) {
        check_memory(decoded.image.as_bytes().len() as u64)?;
        decoded.image = decoded.image.into_rgb8().into();
    }
    Ok(decoded)
}

/// The number of pixels in the only frame. Nothing is decompressed.
fn check_frames(file: impl Seekable) -> Result<u64> {
    let describe = |error| match error {
        DecodingError::UnexpectedEof => anyhow!(CUT_OFF),
        _ => anyhow!("the GIF is damaged or cut off: {error}"),
    };
    let mut options = DecodeOptions::new();
    options.skip_frame_decoding(true);
    let mut frames = options.read_info(file).map_err(describe)?;
    let first = frames.next_frame_info().map_err(describe)?.context("the GIF has no frame")?;
    let pixels = check_size(first.width.into(), first.height.into())?;
    // Some programs leave out the last byte, so an error after the frame is no fault.
    ensure!(!matches!(frames.next_frame_info(), Ok(Some(_))), ANIMATED);
    Ok(pixels)
}
