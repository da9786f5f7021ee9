use std::fs::File;
use std::io::{BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fusewire::{Array, DynArray};
use fusewire_filter::limits;
use image::codecs::pnm::PnmDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::plain_pnm::WithoutComments;
use super::{Colours, Picture};

const CUT_OFF: &str = "the image is cut off";

/// How much of a file is read, so that an endless one ends. A PNG's pixel takes at most 8 bytes, and its row one more.
const JPEG_BYTES: u64 = 1 << 30;
const PNG_BYTES_PER_PIXEL: u64 = 10;
const PNG_OTHER_BYTES: u64 = 256 << 20;

/// An image as its file holds it.
struct Decoded {
    image: DynamicImage,
    orientation: Orientation,
    colours: Colours,
}

impl Picture {
    /// Reads a file, whose bytes tell its format.
    pub fn read(path: &Path) -> Result<Picture> {
        let Decoded { mut image, orientation, mut colours } =
            decode(path).with_context(|| format!("cannot read {}", path.display()))?;
        image.apply_orientation(orientation);
        // A grey or CMYK profile does not describe the RGB samples that such an image is read as.
        colours.profile = colours.profile.filter(|profile| profile.get(16..20) == Some(b"RGB "));
        Ok(Picture { samples: samples(image)?, colours })
    }
}

/// It never seeks, so the file may be a pipe. What is no image is refused from its first bytes.
fn decode(path: &Path) -> Result<Decoded> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(24).read_to_end(&mut bytes)?;
    match image::guess_format(&bytes) {
        Ok(ImageFormat::Jpeg) => {
            file.take(JPEG_BYTES).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= JPEG_BYTES,
                "the JPEG is past the limit of {} GiB",
                JPEG_BYTES >> 30
            );
            decode_jpeg(&bytes)
        }
        Ok(ImageFormat::Png) => {
            ensure!(bytes.get(12..16).context(CUT_OFF)? == b"IHDR", "the PNG does not start with its header");
            let [width, height] = [16, 20].map(|at| png_number(&bytes, at).map(u64::from).context(CUT_OFF));
            let pixels = check_size(width?, height?)?;
            file.take(pixels * PNG_BYTES_PER_PIXEL + PNG_OTHER_BYTES).read_to_end(&mut bytes)?;
            let reader = ImageReader::with_format(Cursor::new(&bytes), ImageFormat::Png);
            let mut decoded = decode_with(reader.into_decoder())?;
            decoded.colours.png_chunks = colour_chunks(&bytes);
            Ok(decoded)
        }
        Ok(ImageFormat::Pnm) => {
            let whole = bytes.as_slice().chain(file);
            match bytes[1] {
                b'1'..=b'3' => decode_with(PnmDecoder::new(BufReader::new(WithoutComments::new(whole)))),
                _ => decode_with(PnmDecoder::new(BufReader::new(whole))),
            }
        }
        _ => bail!("it is not a PNG, JPEG or PNM image"),
    }
}

fn decode_with(decoder: ImageResult<impl ImageDecoder>) -> Result<Decoded> {
    let mut decoder = decoder.map_err(describe)?;
    let (width, height) = decoder.dimensions();
    check_size(width.into(), height.into())?;
    let (orientation, profile) = (decoder.orientation()?, decoder.icc_profile()?);
    let image = DynamicImage::from_decoder(decoder).map_err(describe)?;
    Ok(Decoded { image, orientation, colours: Colours { profile, ..Colours::default() } })
}

fn png_number(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
}

/// After the signature, each chunk is a length, a name, that much data and a checksum.
fn colour_chunks(png: &[u8]) -> Vec<u8> {
    let (mut rest, mut kept) = (&png[8..], Vec::new());
    while let Some((chunk, later)) =
        png_number(rest, 0).and_then(|length| rest.split_at_checked((length as usize).saturating_add(12)))
    {
        match &chunk[4..8] {
            b"gAMA" | b"cHRM" | b"sRGB" | b"cICP" => kept.extend_from_slice(chunk),
            b"IDAT" => break,
            _ => {}
        }
        rest = later;
    }
    kept
}

/// The `image` crate runs this same decoder leniently, so that a file's missing end comes out grey.
fn decode_jpeg(bytes: &[u8]) -> Result<Decoded> {
    let describe = |error: DecodeErrors| match error {
        _ if error.is_recoverable_eof() => anyhow!(CUT_OFF),
        _ => anyhow!("the JPEG is damaged, cut off or of an unsupported kind: {}", error.to_string().trim()),
    };
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let options = options.jpeg_set_out_colorspace(ColorSpace::RGB);
    // Cameras leave stray bytes between headers, which harm nothing.
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(describe)?;
    let (width, height) = decoder.dimensions().context("the JPEG has no size")?;
    check_size(width as u64, height as u64)?;
    let (width, height) = (width.try_into()?, height.try_into()?);
    decoder.set_options(options.set_strict_mode(true));
    let samples = decoder.decode().map_err(describe)?;
    let image = RgbImage::from_raw(width, height, samples).context(CUT_OFF)?.into();
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    Ok(Decoded {
        image,
        orientation: orientation.unwrap_or(Orientation::NoTransforms),
        colours: Colours { profile: decoder.icc_profile(), ..Colours::default() },
    })
}

pub(super) fn describe(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => anyhow!(CUT_OFF),
        // Its message already includes its sources'.
        _ => anyhow!("{error}"),
    }
}

/// The number of pixels, if an image may have that many.
pub fn check_size(width: u64, height: u64) -> Result<u64> {
    let pixels = width.saturating_mul(height);
    ensure!(pixels > 0, "the image has no pixels");
    ensure!(pixels <= limits::PIXELS, "{width}x{height} is past the limit of {} pixels", limits::PIXELS);
    Ok(pixels)
}

fn samples(image: DynamicImage) -> Result<DynArray> {
    let colour = image.color();
    let shape = [image.height() as usize, image.width() as usize, 3 + usize::from(colour.has_alpha())];
    Ok(match (colour.bytes_per_pixel() / colour.channel_count(), colour.has_alpha()) {
        (1, false) => Array::from_vec(image.into_rgb8().into_raw(), shape)?.to_dyn(),
        (1, true) => Array::from_vec(image.into_rgba8().into_raw(), shape)?.to_dyn(),
        (_, false) => Array::from_vec(image.into_rgb16().into_raw(), shape)?.to_dyn(),
        (_, true) => Array::from_vec(image.into_rgba16().into_raw(), shape)?.to_dyn(),
    })
}
