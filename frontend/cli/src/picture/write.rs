use std::io::{Seek, Write};

use anyhow::{Context, Result, anyhow, ensure};
use fusewire::{DType, Element};
use image::codecs::bmp::BmpEncoder;
use image::codecs::gif::GifEncoder;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::pnm::PnmEncoder;
use image::codecs::webp::WebPEncoder;
use image::{DynamicImage, ImageBuffer, ImageEncoder, Pixel};
use itertools::Itertools;
use tiff::encoder::colortype::{ColorType, RGB8, RGB16, RGBA8, RGBA16};
use tiff::encoder::{Compression, Predictor, TiffEncoder, TiffValue};
use tiff::tags::{ExtraSamples, Tag, Type};

use super::{Format, Picture, PngChunk, check_memory, describe, palette};

const JPEG_QUALITY: u8 = 92;

/// How many samples or bytes are written at a time.
const PIECE: usize = 1 << 16;

/// What the user may choose of how images are written.
#[derive(clap::Args)]
pub struct Encoding {
    /// A JPEG's quality, from 1 to 100 [default: 92].
    #[arg(long, value_name = "Q", value_parser = clap::value_parser!(u8).range(1..=100))]
    pub quality: Option<u8>,

    /// What shows through clear pixels in a JPEG or a PPM, which have no alpha.
    #[arg(long, value_name = "RRGGBB", default_value = "ffffff", value_parser = parse_colour)]
    background: [u8; 3],
}

fn parse_colour(text: &str) -> Result<[u8; 3]> {
    let digits = Some(text.strip_prefix('#').unwrap_or(text)).filter(|digits| digits.len() == 6);
    let colour = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
    let [_, red, green, blue] =
        colour.context("expected six hexadecimal digits, such as ff8000")?.to_be_bytes();
    Ok([red, green, blue])
}

impl Picture {
    /// Encodes the picture, without its profile if the format has no place for one.
    pub fn write(self, format: Format, encoding: &Encoding, out: &mut (impl Write + Seek)) -> Result<()> {
        let background = Some(encoding.background).filter(|_| !format.holds_alpha());
        let image = self.image(background)?;
        drop(self.samples);
        let (width, height, longest) = (image.width(), image.height(), format.longest_side());
        ensure!(
            width.max(height) <= longest,
            "{width}x{height} is past this format's limit of {longest} a side"
        );
        let bytes = image.as_bytes().len() as u64;
        check_memory(bytes * format.copies() + 8 * (bytes / u64::from(height)))?;
        let profile = self.colours.profile;
        match format {
            Format::Png => write_png(&image, profile, &self.colours.png_chunks, out),
            Format::Jpeg => {
                let quality = encoding.quality.unwrap_or(JPEG_QUALITY);
                encode(&image, profile, JpegEncoder::new_with_quality(out, quality))
            }
            Format::Tiff => match image.color() {
                image::ColorType::Rgb8 => write_tiff::<RGB8>(&image, profile, out),
                image::ColorType::Rgba8 => write_tiff::<RGBA8>(&image, profile, out),
                image::ColorType::Rgb16 => write_tiff::<RGB16>(&image, profile, out),
                _ => write_tiff::<RGBA16>(&image, profile, out),
            }
            // Its message already includes its source's.
            .map_err(|error| anyhow!("{error}")),
            Format::WebP => encode(&image, profile, WebPEncoder::new_lossless(out)),
            Format::Bmp => encode(&image, None, BmpEncoder::new(out)),
            Format::Gif => {
                let mut pixels = image.into_rgba8();
                palette::fit(pixels.as_chunks_mut().0);
                encode(&pixels.into(), None, GifEncoder::new(out))
            }
            Format::Pam => encode(&image, None, PnmEncoder::new(out)),
            Format::Ppm => write_ppm(&image, out),
        }
    }

    /// With a background, it is laid over that and has no alpha.
    fn image(&self, background: Option<[u8; 3]>) -> Result<DynamicImage> {
        let has_alpha = self.samples.shape()?[2] == 4;
        let background = background.filter(|_| has_alpha);
        Ok(match (self.samples.dtype()?, has_alpha && background.is_none()) {
            (DType::U8, false) => self.pixels::<image::Rgb<u8>>(background)?.into(),
            (DType::U8, true) => self.pixels::<image::Rgba<u8>>(None)?.into(),
            (_, false) => self.pixels::<image::Rgb<u16>>(background)?.into(),
            (_, true) => self.pixels::<image::Rgba<u16>>(None)?.into(),
        })
    }

    fn pixels<P>(&self, background: Option<[u8; 3]>) -> Result<ImageBuffer<P, Vec<P::Subpixel>>>
    where
        P: Pixel<Subpixel: Element + Into<u32> + TryFrom<u32>>,
    {
        let (shape, mut samples) = (self.samples.shape()?, self.samples.typed::<P::Subpixel>().to_vec()?);
        if let Some(background) = background {
            lay_over(background, &mut samples);
        }
        ImageBuffer::from_raw(shape[1].try_into()?, shape[0].try_into()?, samples)
            .context("samples are missing")
    }
}

/// Turns RGBA into RGB, in place. Only dropping alpha would show the colours that clear pixels hide.
fn lay_over<T: image::Primitive + Into<u32> + TryFrom<u32>>(background: [u8; 3], samples: &mut Vec<T>) {
    let (pixels, full) = (samples.len() / 4, T::DEFAULT_MAX_VALUE.into());
    for pixel in 0..pixels {
        let alpha: u32 = samples[4 * pixel + 3].into();
        for (channel, behind) in background.into_iter().enumerate() {
            let (front, behind) = (samples[4 * pixel + channel].into(), u32::from(behind) * (full / 255));
            let level = (front * alpha + behind * (full - alpha) + full / 2) / full;
            samples[3 * pixel + channel] = level.try_into().unwrap_or(T::DEFAULT_MAX_VALUE);
        }
    }
    samples.truncate(3 * pixels);
}

fn encode(image: &DynamicImage, profile: Option<Vec<u8>>, mut encoder: impl ImageEncoder) -> Result<()> {
    if let Some(profile) = profile {
        encoder.set_icc_profile(profile)?;
    }
    encoder
        .write_image(image.as_bytes(), image.width(), image.height(), image.color().into())
        .map_err(describe)
}

/// The `image` crate's wrapper of this encoder takes no chunks, and keeps the whole file in memory.
fn write_png(
    image: &DynamicImage,
    profile: Option<Vec<u8>>,
    chunks: &[PngChunk],
    out: impl Write,
) -> Result<()> {
    let (mut info, deep) = (png::Info::with_size(image.width(), image.height()), deep_samples(image));
    info.color_type = if image.has_alpha() { png::ColorType::Rgba } else { png::ColorType::Rgb };
    info.bit_depth = if deep.is_some() { png::BitDepth::Sixteen } else { png::BitDepth::Eight };
    info.icc_profile = profile.map(Into::into);
    let mut encoder = png::Encoder::with_info(out, info)?;
    encoder.set_compression(png::Compression::Fast);
    encoder.set_filter(png::Filter::Adaptive);
    let mut file = encoder.write_header()?;
    chunks.iter().try_for_each(|(name, data)| file.write_chunk(png::chunk::ChunkType(*name), data))?;
    let mut pixels = file.stream_writer_with_size(PIECE)?;
    write_big_endian(image, &mut pixels)?;
    pixels.finish()?;
    Ok(file.finish()?)
}

/// The `image` crate's wrapper of this encoder neither compresses nor says that a fourth channel is alpha.
fn write_tiff<C>(image: &DynamicImage, profile: Option<Vec<u8>>, out: impl Write + Seek) -> Result<()>
where
    C: ColorType<Inner: bytemuck::Pod>,
    [C::Inner]: TiffValue,
{
    let mut tiff =
        TiffEncoder::new(out)?.with_compression(Compression::Lzw).with_predictor(Predictor::Horizontal);
    let mut page = tiff.new_image::<C>(image.width(), image.height())?;
    if image.color().has_alpha() {
        page.encoder().write_tag(Tag::ExtraSamples, ExtraSamples::UnassociatedAlpha.to_u16())?;
    }
    if let Some(profile) = profile {
        let entry = page.encoder().write_entry_bytes(Type::UNDEFINED, &profile)?;
        page.encoder().extend_from(&[(Tag::IccProfile, entry)].into_iter().collect());
    }
    Ok(page.write_data(bytemuck::cast_slice(image.as_bytes()))?)
}

/// The `image` crate writes no 16-bit PPM.
fn write_ppm(image: &DynamicImage, out: &mut impl Write) -> Result<()> {
    let white = if deep_samples(image).is_some() { 65535 } else { 255 };
    writeln!(out, "P6\n{} {}\n{white}", image.width(), image.height())?;
    write_big_endian(image, out)
}

fn deep_samples(image: &DynamicImage) -> Option<&[u16]> {
    image.as_flat_samples_u16().map(|flat| flat.samples)
}

fn write_big_endian(image: &DynamicImage, out: &mut impl Write) -> Result<()> {
    let Some(samples) = deep_samples(image) else { return Ok(out.write_all(image.as_bytes())?) };
    for piece in samples.chunks(PIECE) {
        out.write_all(piece.iter().map(|sample| sample.to_be_bytes()).collect_vec().as_flattened())?;
    }
    Ok(())
}
