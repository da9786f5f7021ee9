use std::fs::File;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use image::ImageDecoder;
use image::codecs::webp::WebPDecoder;

use super::{ANIMATED, CUT_OFF, Decoded, decode_with, describe};

/// The decoder's own copy of the pixels, its planes of alpha, and its tables of transforms.
const SCRATCH_BYTES_PER_PIXEL: u64 = 8;

pub fn decode(mut bytes: Vec<u8>, file: File) -> Result<Decoded> {
    let length = chunk_length(&bytes).context(CUT_OFF)?;
    file.take(length as u64).read_to_end(&mut bytes)?;
    // The decoder makes up the end of a lossy image.
    ensure!(bytes.len() >= length, CUT_OFF);
    let mut frame_pixels = 0;
    let mut rest = &bytes[12..length.max(12)];
    while let Some(length) = chunk_length(rest) {
        ensure!(length <= rest.len(), CUT_OFF);
        // The decoder allocates for a lossy frame before it compares that with the picture's size.
        if let [b'V', b'P', b'8', b' ', _, _, _, _, _, _, _, _, _, _, w0, w1, h0, h1, ..] = *rest {
            let side = |bytes| u64::from(u16::from_le_bytes(bytes) & 0x3fff);
            frame_pixels = frame_pixels.max(side([w0, w1]) * side([h0, h1]));
        }
        rest = rest.get(length.next_multiple_of(2)..).unwrap_or_default();
    }
    let decoder = WebPDecoder::new(Cursor::new(&bytes)).map_err(describe)?;
    ensure!(!decoder.has_animation(), ANIMATED);
    let (width, height) = decoder.dimensions();
    let pixels = frame_pixels.max(u64::from(width) * u64::from(height));
    decode_with(decoder, pixels * SCRATCH_BYTES_PER_PIXEL + 2 * bytes.len() as u64)
}

/// A chunk, like the whole file, is a name, a length and that much data.
fn chunk_length(chunk: &[u8]) -> Option<usize> {
    Some((u32::from_le_bytes(*chunk.get(4..)?.first_chunk()?) as usize).saturating_add(8))
}
