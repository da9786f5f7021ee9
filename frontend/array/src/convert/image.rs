use std::ops::Deref;

use fusewire_ir::DType;
use fusewire_runtime::Result;
use image::{DynamicImage, ImageBuffer, Pixel};

use crate::lazy::Build;
use crate::{Array, DynArray, Element, Kind};

impl<T: Element> Array<T> {
    /// Copies an image's samples into the shape `[height, width, channels]`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// use image::{Rgb, RgbImage};
    ///
    /// let samples = Array::from_image(&RgbImage::from_pixel(4, 2, Rgb([10, 20, 30])))?;
    /// assert_eq!(samples.shape()?, [2, 4, 3]);
    /// let negative: RgbImage = (255 - samples).to_image()?;
    /// assert_eq!(negative[(3, 1)], Rgb([245, 235, 225]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn from_image<P: Pixel<Subpixel = T>>(
        image: &ImageBuffer<P, impl Deref<Target = [T]>>,
    ) -> Result<Array<T>> {
        let shape = [image.height() as usize, image.width() as usize, P::CHANNEL_COUNT.into()];
        // An image's container may be longer than its pixels need.
        Array::from_vec(image.as_raw()[..shape.iter().product()].to_vec(), shape)
    }

    /// An image of an array with the shape `[height, width, channels]`, or `[height, width]` for one channel.
    /// An array that is still lazy is evaluated as for [`Array::to_vec`].
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let ramp: image::GrayImage = Array::<u8>::positions([2, 256], 1).to_image()?;
    /// assert_eq!(ramp[(200, 1)].0, [200]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn to_image<P: Pixel<Subpixel = T>>(&self) -> Result<ImageBuffer<P, Vec<T>>> {
        let (b, array) = (Build::new("to_image"), self.with_known_shape()?);
        let (width, height, channels) = dimensions(&b, &array)?;
        b.ensure(channels == P::CHANNEL_COUNT.into(), || {
            format!("the array has {channels} channels, and {} has {}", P::COLOR_MODEL, P::CHANNEL_COUNT)
        })?;
        Ok(ImageBuffer::from_raw(width, height, array.to_vec()?).expect("the elements fill the shape"))
    }
}

impl Array<f32> {
    /// Any image as float4 pixels: `[height, width, 4]`, with red, green, blue and alpha from 0 to 1.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let pixels = Array::from_image_as_float4(&image::RgbImage::from_pixel(1, 1, [255, 0, 51].into()).into())?;
    /// assert_eq!(pixels.index_axis(2, 3).to_vec()?, [1.0]);
    /// let brighter = (pixels * 2.0).to_dynamic_image()?.into_rgba8();
    /// assert_eq!(brighter[(0, 0)].0, [255, 0, 102, 255]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn from_image_as_float4(image: &DynamicImage) -> Result<Array<f32>> {
        Array::from_vec(image.to_rgba32f().into_raw(), [image.height() as usize, image.width() as usize, 4])
    }
}

impl DynArray {
    /// Copies an image's samples as they are, `u8`, `u16` or `f32`, into the shape `[height, width, channels]`.
    ///
    /// ```
    /// # use fusewire::{DType, DynArray};
    /// let samples = DynArray::from_dynamic_image(&image::DynamicImage::new_luma_a16(3, 2))?;
    /// assert_eq!((samples.dtype()?, samples.shape()?), (DType::U16, vec![2, 3, 2]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn from_dynamic_image(image: &DynamicImage) -> Result<DynArray> {
        use DynamicImage::*;
        Ok(match image {
            ImageLuma8(image) => Array::from_image(image)?.to_dyn(),
            ImageLumaA8(image) => Array::from_image(image)?.to_dyn(),
            ImageRgb8(image) => Array::from_image(image)?.to_dyn(),
            ImageRgba8(image) => Array::from_image(image)?.to_dyn(),
            ImageLuma16(image) => Array::from_image(image)?.to_dyn(),
            ImageLumaA16(image) => Array::from_image(image)?.to_dyn(),
            ImageRgb16(image) => Array::from_image(image)?.to_dyn(),
            ImageRgba16(image) => Array::from_image(image)?.to_dyn(),
            ImageRgb32F(image) => Array::from_image(image)?.to_dyn(),
            _ => Array::from_image_as_float4(image)?.to_dyn(),
        })
    }
}

impl<T: Kind> Array<T> {
    /// [`Array::to_image`] with the kind of pixel that fits: one to four channels of `u8` or `u16`, or three or
    /// four of `f32`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::<u16>::full([2, 5, 3], 7).to_dynamic_image()?.color(), image::ColorType::Rgb16);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn to_dynamic_image(&self) -> Result<DynamicImage> {
        use DynamicImage::*;
        let (b, array) = (Build::new("to_dynamic_image"), self.with_known_shape()?);
        Ok(match (self.dtype()?, dimensions(&b, &array)?.2) {
            (DType::U8, 1) => ImageLuma8(array.typed::<u8>().to_image()?),
            (DType::U8, 2) => ImageLumaA8(array.typed::<u8>().to_image()?),
            (DType::U8, 3) => ImageRgb8(array.typed::<u8>().to_image()?),
            (DType::U8, 4) => ImageRgba8(array.typed::<u8>().to_image()?),
            (DType::U16, 1) => ImageLuma16(array.typed::<u16>().to_image()?),
            (DType::U16, 2) => ImageLumaA16(array.typed::<u16>().to_image()?),
            (DType::U16, 3) => ImageRgb16(array.typed::<u16>().to_image()?),
            (DType::U16, 4) => ImageRgba16(array.typed::<u16>().to_image()?),
            (DType::F32, 3) => ImageRgb32F(array.typed::<f32>().to_image()?),
            (DType::F32, 4) => ImageRgba32F(array.typed::<f32>().to_image()?),
            (dtype, channels) => {
                return Err(b.error(format!(
                    "an image has 1 to 4 channels of u8 or u16, or 3 or 4 of f32, not {channels} of {dtype}"
                )));
            }
        })
    }
}

/// The width, the height and the number of channels.
fn dimensions<T: Kind>(b: &Build, array: &Array<T>) -> Result<(u32, u32, usize)> {
    let shape = array.shape()?;
    b.ensure(matches!(shape.len(), 2 | 3), || {
        format!("an image has the shape [height, width] or [height, width, channels], not {shape:?}")
    })?;
    let side = |axis: usize| {
        u32::try_from(shape[axis]).map_err(|_| b.error(format!("{shape:?} has a side of 2^32 or more")))
    };
    Ok((side(1)?, side(0)?, shape.get(2).copied().unwrap_or(1)))
}

#[cfg(test)]
mod tests {
    use image::{Luma, Rgb, RgbImage};

    use super::*;

    #[test]
    fn every_kind_of_image_comes_back_the_same() -> Result<()> {
        let rgb = RgbImage::from_fn(3, 2, |x, y| Rgb([x as u8 * 80, y as u8 * 200, 9]));
        assert_eq!(Array::from_image(&rgb)?.index_axis(2, 0).to_vec()?, [0, 80, 160, 0, 80, 160]);
        let rgb = DynamicImage::from(rgb);
        let kinds: [DynamicImage; 10] = [
            rgb.to_luma8().into(),
            rgb.to_luma_alpha8().into(),
            rgb.to_rgb8().into(),
            rgb.to_rgba8().into(),
            rgb.to_luma16().into(),
            rgb.to_luma_alpha16().into(),
            rgb.to_rgb16().into(),
            rgb.to_rgba16().into(),
            rgb.to_rgb32f().into(),
            rgb.to_rgba32f().into(),
        ];
        for image in kinds {
            assert_eq!(DynArray::from_dynamic_image(&image)?.to_dynamic_image()?, image);
        }
        Ok(())
    }

    #[test]
    fn spare_samples_in_the_container_are_left_out() -> Result<()> {
        let image = ImageBuffer::<Luma<u8>, _>::from_raw(2, 1, &[1, 2, 3][..]).unwrap();
        assert_eq!(Array::from_image(&image)?.to_vec()?, [1, 2]);
        Ok(())
    }

    #[test]
    fn an_array_that_is_no_image_is_an_error() {
        let message =
            |shape: &[usize]| Array::<u8>::full(shape, 0).to_image::<Rgb<u8>>().unwrap_err().to_string();
        assert!(message(&[2, 2, 4]).contains("has 4 channels, and RGB has 3"));
        assert!(message(&[6]).contains("not [6]"));
        assert!(message(&[1 << 32, 1, 3]).contains("2^32"));
        assert!(
            Array::<i32>::full([2, 2], 0)
                .to_dynamic_image()
                .unwrap_err()
                .to_string()
                .contains("not 1 of i32")
        );
    }
}
