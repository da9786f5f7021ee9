//! Fits an image to a GIF's 256 colours, one of which may be clear.

use std::collections::HashSet;

use color_quant::NeuQuant;

const CLEAR: [u8; 4] = [0; 4];

/// The quantiser learns from about this many pixels, whatever the image's size.
const LESSONS: usize = 1 << 18;

/// The encoder's own fitting makes the faintest pixel opaque, and may give the clear entry to opaque ones.
pub fn fit(pixels: &mut [[u8; 4]]) {
    for pixel in &mut *pixels {
        *pixel = if pixel[3] < 128 { CLEAR } else { [pixel[0], pixel[1], pixel[2], u8::MAX] };
    }
    let mut colours = HashSet::new();
    if !pixels.iter().any(|&pixel| colours.insert(pixel) && colours.len() > 256) {
        return;
    }
    let opaque = || pixels.iter().filter(|&&pixel| pixel != CLEAR);
    let count = opaque().count();
    let lessons: Vec<u8> =
        opaque().step_by(count.div_ceil(LESSONS)).cycle().take(LESSONS).flatten().copied().collect();
    let quantiser = NeuQuant::new(1, if count < pixels.len() { 255 } else { 256 }, &lessons);
    for pixel in pixels.iter_mut().filter(|pixel| **pixel != CLEAR) {
        quantiser.map_pixel(pixel);
        pixel[3] = u8::MAX;
    }
}
