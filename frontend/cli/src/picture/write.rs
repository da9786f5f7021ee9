use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use fusewire::{DType, Element};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::codecs::pnm::PnmEncoder;
use image::{DynamicImage, ImageBuffer, ImageEncoder, Pixel};

use super::Picture;
use super::read::describe;

const JPEG_QUALITY: u8 = 92;

/// The signature and the IHDR chunk.
const PNG_HEADER_BYTES: usize = 33;

/// A format that can be written.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Png,
    Jpeg,
    Ppm,
    Pam,
}

impl Format {
    /// The format that a file's extension asks for.
    pub fn of(path: &Path) -> Result<Format> {
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Format::Png,
            Some("jpg" | "jpeg") => Format::Jpeg,
            Some("ppm" | "pnm") => Format::Ppm,
            Some("pam") => Format::Pam,
            _ => bail!(
                "cannot write {}: its extension must be .png, .jpg, .jpeg, .ppm, .pnm or .pam",
                path.display()
            ),
        })
    }

    pub fn holds_16_bits(self) -> bool {
        self != Format::Jpeg
    }
}

impl Picture {
    /// Encodes the picture, without its alpha or its profile if the format has no place for them.
    pub fn write(self, format: Format, out: &mut impl Write) -> Result<()> {
        let image: DynamicImage = match (self.samples.dtype()?, self.samples.shape()?[2]) {
            (DType::U8, 3) => self.pixels::<image::Rgb<u8>>()?.into(),
            (DType::U8, _) => self.pixels::<image::Rgba<u8>>()?.into(),
            (_, 3) => self.pixels::<image::Rgb<u16>>()?.into(),
            (_, _) => self.pixels::<image::Rgba<u16>>()?.into(),
        };
        drop(self.samples);
        match format {
            Format::Png => {
                let mut png = Vec::new();
                encode(&image, self.colours.profile, PngEncoder::new(&mut png))?;
                let (header, rest) = png.split_at(PNG_HEADER_BYTES);
                Ok([header, &self.colours.png_chunks, rest]
                    .into_iter()
                    .try_for_each(|part| out.write_all(part))?)
            }
            Format::Jpeg => encode(
                &image.into_rgb8().into(),
                self.colours.profile,
                JpegEncoder::new_with_quality(out, JPEG_QUALITY),
            ),
            Format::Pam => encode(&image, None, PnmEncoder::new(out)),
            Format::Ppm => write_ppm(image, out),
        }
    }

    fn pixels<P: Pixel<Subpixel: Element>>(&self) -> Result<ImageBuffer<P, Vec<P::Subpixel>>> {
        let (shape, samples) = (self.samples.shape()?, self.samples.typed::<P::Subpixel>().to_vec()?);
        ImageBuffer::from_raw(shape[1].try_into()?, shape[0].try_into()?, samples)
            .context("samples are missing")
    }
}

fn encode(image: &DynamicImage, profile: Option<Vec<u8>>, mut encoder: impl ImageEncoder) -> Result<()> {
    if let Some(profile) = profile {
        encoder.set_icc_profile(profile)?;
    }
    encoder
        .write_image(image.as_bytes(), image.width(), image.height(), image.color().into())
        .map_err(describe)
}

/// The `image` crate writes no 16-bit PPM.
fn write_ppm(image: DynamicImage, out: &mut impl Write) -> Result<()> {
    let deep = image.color().bytes_per_pixel() > image.color().channel_count();
    writeln!(out, "P6\n{} {}\n{}", image.width(), image.height(), if deep { 65535 } else { 255 })?;
    if deep {
        image.into_rgb16().iter().try_for_each(|sample| out.write_all(&sample.to_be_bytes()))?;
    } else {
        out.write_all(&image.into_rgb8())?;
    }
    Ok(())
}
