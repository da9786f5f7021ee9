use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fusewire::{Array, DynArray};
use fusewire_filter::limits;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::Picture;

const CUT_OFF: &str = "the image is cut off";

/// An image as its file holds it.
struct Decoded {
    image: DynamicImage,
    orientation: Orientation,
    profile: Option<Vec<u8>>,
}

impl Picture {
    /// Reads a file, whose bytes tell its format.
    pub fn read(path: &Path) -> Result<Picture> {
        let Decoded { mut image, orientation, profile } =
            decode(path).with_context(|| format!("cannot read {}", path.display()))?;
        image.apply_orientation(orientation);
        // A grey or CMYK profile does not describe the RGB samples that such an image is read as.
        let profile = profile.filter(|profile| profile.get(16..20) == Some(b"RGB "));
        Ok(Picture { samples: samples(image)?, profile })
    }
}

fn decode(path: &Path) -> Result<Decoded> {
    let reader = ImageReader::new(BufReader::new(File::open(path)?)).with_guessed_format()?;
    match reader.format() {
        Some(ImageFormat::Jpeg) => {
            let mut bytes = Vec::new();
            reader.into_inner().read_to_end(&mut bytes)?;
            decode_jpeg(&bytes)
        }
        Some(ImageFormat::Png | ImageFormat::Pnm) => {
            let mut decoder = reader.into_decoder().map_err(describe)?;
            check_size(decoder.dimensions())?;
            let (orientation, profile) = (decoder.orientation()?, decoder.icc_profile()?);
            Ok(Decoded {
                image: DynamicImage::from_decoder(decoder).map_err(describe)?,
                orientation,
                profile,
            })
        }
        _ => bail!("it is not a PNG, JPEG or PNM image"),
    }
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
    let (width, height) = (width.try_into()?, height.try_into()?);
    check_size((width, height))?;
    decoder.set_options(options.set_strict_mode(true));
    let samples = decoder.decode().map_err(describe)?;
    let image = RgbImage::from_raw(width, height, samples).context(CUT_OFF)?.into();
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    Ok(Decoded {
        image,
        orientation: orientation.unwrap_or(Orientation::NoTransforms),
        profile: decoder.icc_profile(),
    })
}

fn describe(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => anyhow!(CUT_OFF),
        // Its message already includes its sources'.
        _ => anyhow!("{error}"),
    }
}

fn check_size((width, height): (u32, u32)) -> Result<()> {
    let pixels = u64::from(width) * u64::from(height);
    ensure!(pixels > 0, "the image has no pixels");
    ensure!(pixels <= limits::PIXELS, "{width}x{height} is past the limit of {} pixels", limits::PIXELS);
    Ok(())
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
