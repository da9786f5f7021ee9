use std::fs::File;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use image::Limits;
use image::codecs::png::PngDecoder;

use super::{ANIMATED, CUT_OFF, Decoded, check_memory, check_size, decode_with, describe};

/// How much of a file is read, so that an endless one ends. A pixel takes at most 8 bytes, and its row one more.
const BYTES_PER_PIXEL: u64 = 10;
const OTHER_BYTES: u64 = 256 << 20;

/// The most that a compressed profile may grow to.
const PROFILE_BYTES: u64 = 16 << 20;

pub fn decode(mut bytes: Vec<u8>, file: File) -> Result<Decoded> {
    ensure!(bytes.get(12..16).context(CUT_OFF)? == b"IHDR", "the PNG does not start with its header");
    let (width, height) = number(&bytes, 16).zip(number(&bytes, 20)).context(CUT_OFF)?;
    let pixels = check_size(width.into(), height.into())?;
    file.take(pixels * BYTES_PER_PIXEL + OTHER_BYTES).read_to_end(&mut bytes)?;

    // Every frame but the ordinary image is in chunks of this name.
    let is_later_frame = |chunk: &[u8]| name(chunk) == b"fdAT";
    ensure!(!chunks(&bytes).any(is_later_frame), ANIMATED);

    // The decoder counts a row against its limit, and each chunk that it keeps, in a buffer that doubles.
    let before_pixels = || chunks(&bytes).take_while(|chunk| name(chunk) != b"IDAT");
    let metadata_bytes = before_pixels().map(<[u8]>::len).sum::<usize>() as u64;
    let allowance = u64::from(width) * BYTES_PER_PIXEL + 4 * metadata_bytes + PROFILE_BYTES;
    check_memory(2 * allowance)?;
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(allowance);
    let mut decoded =
        decode_with(PngDecoder::with_limits(Cursor::new(&bytes), limits).map_err(describe)?, 0)?;

    let is_about_colour = |chunk: &&[u8]| matches!(name(chunk), b"gAMA" | b"cHRM" | b"sRGB" | b"cICP");
    let contents = |chunk: &[u8]| (*name(chunk), chunk[8..chunk.len() - 4].to_vec());
    decoded.colours.png_chunks = before_pixels().filter(is_about_colour).map(contents).collect();
    Ok(decoded)
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
}

/// After the signature, each chunk is a length, a name, that much data and a checksum.
fn chunks(png: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = &png[8..];
    let all = std::iter::from_fn(move || rest.split_off(..(number(rest, 0)? as usize).saturating_add(12)));
    all.take_while(|chunk| name(chunk) != b"IEND")
}

fn name(chunk: &[u8]) -> &[u8; 4] {
    chunk[4..].first_chunk().expect("a chunk has at least 12 bytes")
}
