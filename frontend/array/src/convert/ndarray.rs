use fusewire_runtime::{Error, ErrorKind, Result};
use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::{Array, Element};

impl<T: Element> Array<T> {
    /// Copies an `ndarray` array or view, whatever its layout.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let matrix = ndarray::array![[1, 2, 3], [4, 5, 6]];
    /// let mirrored = Array::from_ndarray(&matrix.slice(ndarray::s![.., ..;-2]))?;
    /// assert_eq!(mirrored.to_vec()?, [3, 1, 6, 4]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn from_ndarray<D: Dimension>(array: &ArrayRef<T, D>) -> Result<Array<T>> {
        Array::from_vec(row_major(array)?, array.shape())
    }

    /// The array as an `ndarray` array. One that is still lazy is evaluated as for [`Array::to_vec`].
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let rows = Array::<i32>::positions([2, 2], 0).to_ndarray()?;
    /// assert_eq!(rows, ndarray::array![[0, 0], [1, 1]].into_dyn());
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        let array = self.with_known_shape()?;
        ArrayD::from_shape_vec(array.shape()?, array.to_vec()?)
            .map_err(|error| Error::new(ErrorKind::Unsupported, format!("to_ndarray: {error}")))
    }
}

/// A broadcast view may be far larger than the memory behind it, so the allocation can fail.
pub(super) fn row_major<T: Copy, D: Dimension>(array: &ArrayRef<T, D>) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    reserve(&mut elements, array.len())?;
    match array.as_slice() {
        Some(packed) => elements.extend_from_slice(packed),
        None => array.iter().for_each(|&element| elements.push(element)),
    }
    Ok(elements)
}

pub(super) fn reserve<T>(elements: &mut Vec<T>, more: usize) -> Result<()> {
    elements.try_reserve_exact(more).map_err(|_| {
        let count = elements.len() + more;
        Error::new(ErrorKind::OutOfMemory, format!("out of memory: the host cannot hold {count} elements"))
    })
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, ShapeBuilder, arr0, s};

    use super::*;

    #[test]
    fn every_layout_keeps_each_element_at_its_index() -> Result<()> {
        let value = |(i, j, k)| (100 * i + 10 * j + k) as u16;
        for whole in [Array3::from_shape_fn((3, 4, 5), value), Array3::from_shape_fn((3, 4, 5).f(), value)] {
            let views = [
                whole.view(),
                whole.t(),
                whole.view().permuted_axes([1, 0, 2]),
                whole.slice(s![..;-1, ..;-1, ..;-1]),
                whole.slice(s![1.., ..;2, ..;-3]),
                whole.slice(s![.., 2..2, ..]),
            ];
            for view in views {
                assert_eq!(Array::from_ndarray(&view)?.to_ndarray()?, view.into_dyn());
            }
        }
        assert_eq!(Array::from_ndarray(&arr0(true))?.to_ndarray()?, arr0(true).into_dyn());
        Ok(())
    }

    #[test]
    fn complex_numbers_and_halves_are_elements() -> Result<()> {
        let z = ndarray::array![[crate::Complex::new(3.0f32, 4.0)], [crate::Complex::I]];
        let magnitudes = Array::from_ndarray(&z.t())?.norm().cast::<crate::f16>();
        assert_eq!(
            magnitudes.to_ndarray()?,
            ndarray::array![[5.0, 1.0]].mapv(crate::f16::from_f32).into_dyn()
        );
        assert_eq!(Array::from_ndarray(&z)?.conj().to_ndarray()?, z.mapv(|z| z.conj()).into_dyn());
        Ok(())
    }

    #[test]
    fn a_view_too_large_to_copy_is_an_error() {
        let one = arr0(1.0);
        let error = Array::from_ndarray(&one.broadcast([1 << 28, 1 << 28]).unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    }
}
