//! Pictures come in as float4 pixels, and go out as one `0xRRGGBB` for each pixel.

use std::path::Path;

use anyhow::{Context, Result};
use fusewire::prelude::*;
use image::{DynamicImage, ImageDecoder, ImageReader, RgbImage};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/sample/rocket.jpg");

/// Reads a picture, or else the sample photo, upright and over black. For a window, it is shrunk to fit a screen.
pub fn load(target: &Target, path: Option<&Path>, for_window: bool) -> Result<Array<f32>> {
    let longest_side = match (path, for_window) {
        (Some(_), false) => u32::MAX,
        _ => super::default_size(target, 900, 200),
    };
    let path = path.unwrap_or(Path::new(SAMPLE));
    let decode = || -> Result<DynamicImage> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        let (orientation, (width, height)) = (decoder.orientation()?, decoder.dimensions());
        // The `image` crate aborts if it cannot allocate, so a size that cannot fit is found first.
        std::hint::black_box(fusewire::runtime::zeroed::<[f32; 8]>(width as usize * height as usize)?);
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        if image.has_alpha() {
            // This comes before shrinking, which would mix in the colours of clear pixels.
            let mut pixels = image.into_rgba32f();
            pixels.pixels_mut().for_each(|pixel| (0..3).for_each(|channel| pixel[channel] *= pixel[3]));
            image = pixels.into();
        }
        let fits = width.max(height) <= longest_side;
        Ok(if fits { image } else { image.thumbnail(longest_side, longest_side) })
    };
    let image = decode().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(target.eval(Array::from_image_as_float4(&image)?)?)
}

/// Float4 pixels as packed colours.
pub fn pack(pixels: &Array<f32>) -> Array<i32> {
    let level =
        |channel: usize| (pixels.index_axis(2, channel).clamp(0.0, 1.0) * 255.0).round().cast::<i32>();
    level(0) << 16 | level(1) << 8 | level(2)
}

/// Writes packed colours, in the format that the file's extension names.
pub fn save(target: &Target, colours: &Array<i32>, path: &Path) -> Result<()> {
    let samples = (colours.insert_axis(2) >> Array::from(vec![16, 8, 0])).cast::<u8>();
    let image: RgbImage = target.eval(samples)?.to_image()?;
    image.save(path).with_context(|| format!("cannot write {}", path.display()))?;
    println!("wrote {} ({} by {})", path.display(), image.width(), image.height());
    Ok(())
}
