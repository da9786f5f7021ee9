//! The `image` crate runs this same decoder leniently, so that a file's missing end comes out grey.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use image::ColorType;
use image::metadata::Orientation;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{ImageInfo, JpegDecoder};

use super::{CUT_OFF, Colours, Decoded, check_memory, check_size, new_image};

/// How much of a file is read, so that an endless one ends.
const MAX_BYTES: u64 = 1 << 30;

pub fn decode(mut bytes: Vec<u8>, file: File) -> Result<Decoded> {
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "the JPEG is past the limit of {} GiB", MAX_BYTES >> 30);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(&bytes[..]), lenient());
    decoder.decode_headers().map_err(describe)?;
    let info = decoder.info().context("the JPEG has no size")?;
    let pixels = check_size(info.width.into(), info.height.into())?;
    ensure!(
        !has_more_views(&info, &bytes),
        "it holds several pictures, and a result holds one; save them as separate files"
    );
    check_memory(3 * pixels + scratch_bytes(&info))?;
    decoder.set_options(lenient().set_strict_mode(true));
    let fill = |samples: &mut [u8]| decoder.decode_into(samples).map_err(describe);
    Ok(Decoded {
        image: new_image(info.width.into(), info.height.into(), ColorType::Rgb8, fill)?,
        orientation: decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif)),
        colours: Colours { profile: decoder.icc_profile(), ..Colours::default() },
    })
}

/// Cameras leave stray bytes between headers, which harm nothing.
fn lenient() -> DecoderOptions {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    options.jpeg_set_out_colorspace(ColorSpace::RGB).set_strict_mode(false)
}

/// The headers of the JPEG that starts these bytes.
pub fn headers(bytes: &[u8]) -> Option<ImageInfo> {
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient());
    decoder.decode_headers().ok()?;
    decoder.info()
}

/// An image in several scans keeps two bytes for each sample, in whole blocks. Only its end tells that it has just one.
pub fn scratch_bytes(info: &ImageInfo) -> u64 {
    let [width, height] = [info.width, info.height].map(|side| u64::from(side).next_multiple_of(32));
    2 * u64::from(info.components) * width * (height + 128)
}

/// Whether it is an MPO file of a stereo pair or a burst. Ordinary photos have further pictures too: previews, which
/// are smaller, and maps of gain or depth, which say what they are.
fn has_more_views(first: &ImageInfo, bytes: &[u8]) -> bool {
    const MAX_PICTURES: usize = 16;
    let starts = (1..bytes.len()).filter(|&at| bytes[at..].starts_with(&[0xff, 0xd8, 0xff]));
    first.multi_picture_information.is_some()
        && starts.take(MAX_PICTURES).filter_map(|at| headers(&bytes[at..])).any(|other| {
            (other.width, other.height, other.components) == (first.width, first.height, first.components)
                && other.xmp_data.is_none()
                && other.gain_map_info.is_empty()
        })
}

fn describe(error: DecodeErrors) -> anyhow::Error {
    match error {
        _ if error.is_recoverable_eof() => anyhow!(CUT_OFF),
        _ => anyhow!("the JPEG is damaged, cut off or of an unsupported kind: {}", error.to_string().trim()),
    }
}
