//! Reads any format into upright RGB or RGBA samples. A file of several images is refused, since a result has one.

mod gif;
mod jpeg;
mod png;
mod pnm;
mod tiff;
mod webp;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{Pod, cast_slice_mut};
use fusewire::runtime::zeroed;
use fusewire::{Array, DynArray};
use image::codecs::bmp::BmpDecoder;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, Pixel};

use super::{CUT_OFF, Colours, Picture, check_memory, check_size, describe};

const ANIMATED: &str = "it is animated, and a result holds one frame; save its frames as separate files";

/// How much of a pipe is kept for a decoder that seeks, so that an endless one ends.
const PIPE_BYTES: u64 = 4 << 30;

/// An image as its file holds it.
struct Decoded {
    image: DynamicImage,
    orientation: Option<Orientation>,
    colours: Colours,
}

impl Picture {
    /// Reads a file, whose bytes tell its format.
    pub fn read(path: &Path) -> Result<Picture> {
        decode(path)
            .and_then(Decoded::into_picture)
            .with_context(|| format!("cannot read {}", path.display()))
    }
}

/// The file may be a pipe. What is no image is refused from its first bytes.
fn decode(path: &Path) -> Result<Decoded> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    file.by_ref().take(24).read_to_end(&mut start)?;
    // The `image` crate does not know BigTIFF's signatures.
    let is_big_tiff = start.starts_with(b"II+\0") || start.starts_with(b"MM\0+");
    match if is_big_tiff { Ok(ImageFormat::Tiff) } else { image::guess_format(&start) } {
        Ok(ImageFormat::Bmp) => decode_with(BmpDecoder::new(seekable(start, file)?).map_err(describe)?, 0),
        Ok(ImageFormat::Gif) => gif::decode(seekable(start, file)?),
        Ok(ImageFormat::Jpeg) => jpeg::decode(start, file),
        Ok(ImageFormat::Png) => png::decode(start, file),
        Ok(ImageFormat::Pnm) => pnm::decode(&start, file),
        Ok(ImageFormat::Tiff) => tiff::decode(seekable(start, file)?),
        Ok(ImageFormat::WebP) => webp::decode(start, file),
        _ => bail!("it is not a PNG, JPEG, TIFF, WebP, BMP, GIF or PNM image"),
    }
}

trait Seekable: BufRead + Seek {}

impl<T: BufRead + Seek> Seekable for T {}

/// The whole of a file whose `start` has been read.
fn seekable(mut start: Vec<u8>, mut file: File) -> Result<Box<dyn Seekable>> {
    if file.metadata()?.is_file() {
        file.rewind()?;
        return Ok(Box::new(BufReader::new(file)));
    }
    file.take(PIPE_BYTES).read_to_end(&mut start)?;
    ensure!(start.len() as u64 <= PIPE_BYTES, "the pipe is past the limit of {} GiB", PIPE_BYTES >> 30);
    Ok(Box::new(Cursor::new(start)))
}

/// `scratch` is the most bytes that the decoder allocates for itself, besides a few rows.
fn decode_with(mut decoder: impl ImageDecoder, scratch: u64) -> Result<Decoded> {
    const ROWS: u64 = 8;
    let (width, height) = decoder.dimensions();
    check_size(width.into(), height.into())?;
    let rows = decoder.total_bytes() / u64::from(height) * ROWS;
    check_memory(decoder.total_bytes() + rows + scratch)?;
    let orientation = Some(decoder.orientation().map_err(describe)?);
    let profile = decoder.icc_profile().map_err(describe)?;
    let image =
        new_image(width, height, decoder.color_type(), |bytes| decoder.read_image(bytes).map_err(describe))?;
    Ok(Decoded { image, orientation, colours: Colours { profile, ..Colours::default() } })
}

/// An image whose bytes `fill` writes. Memory is touched only as far as it gets.
fn new_image(
    width: u32,
    height: u32,
    colour: ColorType,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<DynamicImage> {
    fn filled<P: Pixel<Subpixel: Pod>>(
        width: u32,
        height: u32,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<ImageBuffer<P, Vec<P::Subpixel>>> {
        let mut samples = zeroed(width as usize * height as usize * usize::from(P::CHANNEL_COUNT))?;
        fill(cast_slice_mut(&mut samples))?;
        ImageBuffer::from_raw(width, height, samples).context(CUT_OFF)
    }
    Ok(match colour {
        ColorType::L8 => DynamicImage::ImageLuma8(filled(width, height, fill)?),
        ColorType::La8 => DynamicImage::ImageLumaA8(filled(width, height, fill)?),
        ColorType::Rgb8 => DynamicImage::ImageRgb8(filled(width, height, fill)?),
        ColorType::Rgba8 => DynamicImage::ImageRgba8(filled(width, height, fill)?),
        ColorType::L16 => DynamicImage::ImageLuma16(filled(width, height, fill)?),
        ColorType::La16 => DynamicImage::ImageLumaA16(filled(width, height, fill)?),
        ColorType::Rgb16 => DynamicImage::ImageRgb16(filled(width, height, fill)?),
        ColorType::Rgba16 => DynamicImage::ImageRgba16(filled(width, height, fill)?),
        _ => bail!("its pixels are {colour:?}, not of 8 or 16 bits"),
    })
}

impl Decoded {
    fn into_picture(self) -> Result<Picture> {
        let Decoded { mut image, orientation, mut colours } = self;
        if let Some(orientation) = orientation.filter(|&turn| turn != Orientation::NoTransforms) {
            check_memory(image.as_bytes().len() as u64)?;
            image.apply_orientation(orientation);
        }
        // A grey or CMYK profile does not describe the RGB samples that such an image is read as.
        colours.profile = colours.profile.filter(|profile| profile.get(16..20) == Some(b"RGB "));
        Ok(Picture { samples: samples(image)?, colours })
    }
}

fn samples(image: DynamicImage) -> Result<DynArray> {
    let colour = image.color();
    let shape = [image.height() as usize, image.width() as usize, 3 + usize::from(colour.has_alpha())];
    let sample_bytes = colour.bytes_per_pixel() / colour.channel_count();
    if !colour.has_color() {
        check_memory(shape.iter().product::<usize>() as u64 * u64::from(sample_bytes))?;
    }
    Ok(match (sample_bytes, colour.has_alpha()) {
        (1, false) => Array::from_vec(image.into_rgb8().into_raw(), shape)?.to_dyn(),
        (1, true) => Array::from_vec(image.into_rgba8().into_raw(), shape)?.to_dyn(),
        (_, false) => Array::from_vec(image.into_rgb16().into_raw(), shape)?.to_dyn(),
        (_, true) => Array::from_vec(image.into_rgba16().into_raw(), shape)?.to_dyn(),
    })
}
