use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use image::ImageDecoder;
use image::codecs::pnm::PnmDecoder;

use super::{Decoded, decode_with, describe};

pub fn decode(start: &[u8], file: File) -> Result<Decoded> {
    let whole = start.chain(file);
    match start[1] {
        b'1'..=b'3' => decode_only_image(BufReader::new(WithoutComments { text: whole, in_comment: false })),
        _ => decode_only_image(BufReader::new(whole)),
    }
}

/// A file may hold any number of images, one after another.
fn decode_only_image(mut file: impl BufRead) -> Result<Decoded> {
    let decoder = PnmDecoder::new(&mut file).map_err(describe)?;
    // A bitmap's packed rows are all read before they are spread out.
    let scratch = if decoder.original_color_type().bits_per_pixel() < 8 { decoder.total_bytes() } else { 0 };
    let (decoded, mut rest) = (decode_with(decoder, scratch)?, Vec::new());
    file.take(64).read_to_end(&mut rest)?;
    ensure!(
        !matches!(rest.trim_ascii_start(), [b'P', b'1'..=b'7', ..]),
        "it holds several images, and a result holds one; save them as separate files"
    );
    Ok(decoded)
}

/// The text of a plain PNM without its comments, which the `image` crate takes only in the header.
struct WithoutComments<R> {
    text: R,
    in_comment: bool,
}

impl<R: Read> Read for WithoutComments<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        for byte in &mut buffer[..length] {
            self.in_comment = *byte == b'#' || (self.in_comment && !matches!(byte, b'\n' | b'\r'));
            if self.in_comment {
                *byte = b' ';
            }
        }
        Ok(length)
    }
}
