//! Makes RGB or RGBA pixels of a TIFF's samples.

use anyhow::{Context, Result, bail, ensure};
use fusewire::runtime::zeroed;
use image::{ColorType, DynamicImage};
use tiff::decoder::ChunkType;
use tiff::tags::{ExtraSamples, PhotometricInterpretation, SampleFormat, Tag};

use super::{Tiff, UNSUPPORTED};
use crate::picture::read::new_image;
use crate::picture::{CUT_OFF, check_memory};

/// What a page's samples stand for.
pub struct Meaning {
    model: Model,
    alpha: Option<Alpha>,
    /// Whether further samples follow, such as a drawing program's selections.
    has_more: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Alpha {
    Plain,
    Premultiplied,
}

/// What a pixel's first samples mean. Alpha, if there is any, comes next.
enum Model {
    Grey,
    /// All the reds, then all the greens, then all the blues.
    Palette(Vec<u16>),
    Rgb,
    Cmyk,
    YCbCr,
}

/// The samples as the decoder gives them: in rows of whole bytes, together or with a plane for each channel.
struct Samples {
    bytes: Vec<u8>,
    bits: usize,
    per_pixel: usize,
    row_bytes: usize,
    plane_bytes: Option<usize>,
}

impl Meaning {
    pub fn of(tiff: &mut Tiff) -> Result<Meaning> {
        use PhotometricInterpretation::*;
        let model =
            match PhotometricInterpretation::from_u16(tiff.get_tag_unsigned(Tag::PhotometricInterpretation)?)
            {
                Some(BlackIsZero | WhiteIsZero) => Model::Grey,
                Some(RGBPalette) => Model::Palette(tiff.get_tag_u16_vec(Tag::ColorMap)?),
                Some(RGB) => Model::Rgb,
                Some(CMYK) => Model::Cmyk,
                Some(YCbCr) if tiff.colortype()? == tiff::ColorType::YCbCr(8) => Model::YCbCr,
                _ => bail!("{UNSUPPORTED}: its colours are not grey, a palette's, RGB, CMYK or 8-bit YCbCr"),
            };
        let samples: usize = tiff.find_tag_unsigned(Tag::SamplesPerPixel)?.unwrap_or(1);
        let extra = samples
            .checked_sub(model.samples())
            .context("the TIFF is damaged: a pixel has too few samples")?;
        let kinds = tiff.find_tag_unsigned_vec(Tag::ExtraSamples)?.unwrap_or_default();
        let alpha = match kinds.first().copied().and_then(ExtraSamples::from_u16).filter(|_| extra > 0) {
            Some(ExtraSamples::AssociatedAlpha) => Some(Alpha::Premultiplied),
            Some(ExtraSamples::UnassociatedAlpha) => Some(Alpha::Plain),
            // Some programs do not say that a fourth sample is alpha.
            None if extra == 1 && matches!(model, Model::Rgb) => Some(Alpha::Plain),
            _ => None,
        };
        let has_more = extra > usize::from(alpha.is_some());
        ensure!(!(has_more && matches!(model, Model::Grey)), "{UNSUPPORTED}: it has {samples} bands of grey");
        Ok(Meaning { model, alpha, has_more })
    }

    /// The decoder refuses a palette's indices, and misapplies a predictor when it leaves samples out.
    pub fn needs_raw_samples(&self) -> bool {
        self.has_more || matches!(self.model, Model::Palette(_))
    }

    /// Decodes the page. `scratch` is the most bytes that the decoder allocates for itself.
    pub fn read(&self, tiff: &mut Tiff, scratch: u64) -> Result<DynamicImage> {
        let (mut samples, (width, height)) = (Samples::layout_of(tiff)?, tiff.dimensions()?);
        if let Model::Palette(palette) = &self.model {
            ensure!(
                palette.len() == 3 << samples.bits,
                "the TIFF is damaged: its palette has the wrong length"
            );
        }
        let is_deep = samples.bits == 16;
        let colour = match (is_deep, self.alpha) {
            (false, None) => ColorType::Rgb8,
            (false, Some(_)) => ColorType::Rgba8,
            (true, None) => ColorType::Rgb16,
            (true, Some(_)) => ColorType::Rgba16,
        };
        let length = tiff.image_buffer_layout()?.complete_len;
        let mut decode = |bytes: &mut [u8]| -> Result<()> {
            check_memory(scratch)?;
            Ok(tiff.read_image_bytes(bytes)?)
        };
        let is_plain_rgb = matches!(self.model, Model::Rgb) && self.alpha != Some(Alpha::Premultiplied);
        if is_plain_rgb
            && samples.plane_bytes.is_none()
            && samples.bits >= 8
            && samples.per_pixel == usize::from(colour.channel_count())
        {
            return new_image(width, height, colour, decode);
        }
        ensure!(
            samples.per_pixel >= self.model.samples() + usize::from(self.alpha.is_some()),
            "the TIFF is damaged: its tags disagree"
        );
        samples.bytes = zeroed(length)?;
        decode(&mut samples.bytes)?;
        new_image(width, height, colour, |image| {
            let places = itertools::iproduct!(0..height as usize, 0..width as usize);
            for (pixel, (row, col)) in image.chunks_exact_mut(colour.bytes_per_pixel().into()).zip(places) {
                let alpha = self.alpha.map_or(1.0, |_| samples.fraction(row, col, self.model.samples()));
                let divisor =
                    if self.alpha == Some(Alpha::Premultiplied) && alpha > 0.0 { alpha } else { 1.0 };
                let [red, green, blue] = self.model.colour(&samples, row, col, divisor);
                store(pixel, [red, green, blue, alpha], is_deep);
            }
            Ok(())
        })
    }
}

/// Rounds and clamps as many fractions as the pixel has room for.
fn store(pixel: &mut [u8], fractions: [f32; 4], is_deep: bool) {
    if is_deep {
        for (sample, fraction) in pixel.as_chunks_mut().0.iter_mut().zip(fractions) {
            *sample = ((fraction * 65535.0 + 0.5) as u16).to_ne_bytes();
        }
    } else {
        pixel
            .iter_mut()
            .zip(fractions)
            .for_each(|(sample, fraction)| *sample = (fraction * 255.0 + 0.5) as u8);
    }
}

impl Model {
    fn samples(&self) -> usize {
        match self {
            Model::Grey | Model::Palette(_) => 1,
            Model::Rgb | Model::YCbCr => 3,
            Model::Cmyk => 4,
        }
    }

    /// Red, green and blue from 0 to 1. The samples were multiplied by `divisor` when they were stored.
    fn colour(&self, samples: &Samples, row: usize, col: usize, divisor: f32) -> [f32; 3] {
        let fraction = |channel| samples.fraction(row, col, channel) / divisor;
        match self {
            Model::Grey => [fraction(0); 3],
            Model::Palette(palette) => {
                let index = usize::from(samples.level(row, col, 0));
                [0, 1, 2].map(|channel| {
                    let level = palette[(channel << samples.bits) + index];
                    // Programs widen a byte by repeating it or by adding zeros, and either way it is the high one.
                    if samples.bits == 16 {
                        f32::from(level) / 65535.0
                    } else {
                        f32::from(level >> 8) / 255.0
                    }
                })
            }
            Model::Rgb => [0, 1, 2].map(fraction),
            Model::Cmyk => [0, 1, 2].map(|ink| (1.0 - fraction(ink)) * (1.0 - fraction(3))),
            Model::YCbCr => {
                let [blue, red] = [1, 2].map(|channel| fraction(channel) - 128.0 / 255.0);
                [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue]
                    .map(|more| fraction(0) + more)
            }
        }
    }
}

impl Samples {
    /// How the page's samples will lie, without any yet.
    fn layout_of(tiff: &mut Tiff) -> Result<Samples> {
        let (stored, layout) = (tiff.colortype()?, tiff.image_buffer_layout()?);
        let bits = usize::from(stored.bit_depth());
        ensure!(
            layout.sample_format == SampleFormat::Uint && matches!(bits, 1 | 2 | 4 | 8 | 16),
            "{UNSUPPORTED}: its samples are {:?} of {bits} bits, not unsigned integers of 8 or 16",
            layout.sample_format
        );
        // The decoder would get both of these wrong.
        let is_reversed = tiff.find_tag_unsigned(Tag::FillOrder)? == Some(2u16);
        ensure!(!is_reversed, "{UNSUPPORTED}: its bits are in reverse order");
        let has_planes = layout.planes > 1;
        ensure!(
            !(has_planes && tiff.get_chunk_type() == ChunkType::Tile),
            "{UNSUPPORTED}: it has both tiles and planes"
        );
        Ok(Samples {
            bytes: Vec::new(),
            bits,
            per_pixel: stored.num_samples().into(),
            row_bytes: layout.row_stride.context(CUT_OFF)?.get(),
            plane_bytes: layout.plane_stride.filter(|_| has_planes).map(usize::from),
        })
    }

    fn level(&self, row: usize, col: usize, channel: usize) -> u16 {
        let (plane, index) = match self.plane_bytes {
            Some(plane_bytes) => (channel * plane_bytes, col),
            None => (0, col * self.per_pixel + channel),
        };
        let bit = index * self.bits;
        let at = plane + row * self.row_bytes + bit / 8;
        match self.bits {
            16 => u16::from_ne_bytes([self.bytes[at], self.bytes[at + 1]]),
            bits => u16::from(self.bytes[at] << (bit % 8) >> (8 - bits)),
        }
    }

    fn fraction(&self, row: usize, col: usize, channel: usize) -> f32 {
        f32::from(self.level(row, col, channel)) / ((1 << self.bits) - 1) as f32
    }
}
