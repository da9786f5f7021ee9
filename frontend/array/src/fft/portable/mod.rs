//! Transforms as kernels, for any device.
//!
//! Complex arrays are real ones here, with a last axis of 2, and each axis in turn is seen as the middle of
//! `[outer, len, inner]`. Nothing is ever transposed. An axis that fits in a tile is one `pass`. A longer one is
//! several, and the work between them is element-wise, which the compiler fuses into the passes.

mod butterfly;
mod chirp;
mod factors;
mod pair;
mod pass;
mod real;
mod tile;
mod tiling;

use fusewire_ir::Capabilities;
use fusewire_runtime::Result;
use itertools::Itertools;

use self::chirp::Chirp;
use self::pair::{Pair, Part};
use self::pass::{Ending, Pass};
use self::tiling::Limits;
use super::transform::Transform;
use crate::{Array, DynArray, complex, cond};

/// `shape` is the signal's.
pub(super) fn transform<T: Part>(
    transform: &Transform,
    shape: &[usize],
    operand: &DynArray,
    capabilities: &Capabilities,
) -> Result<DynArray> {
    let (limits, is_inverse) = (&Limits::new(capabilities, T::DTYPE), transform.is_inverse);
    let ((real, complex_axes), mut spectrum) = (transform.split_axes(), shape.to_vec());
    real.inspect(|&axis| spectrum[axis] = shape[axis] / 2 + 1);
    let along = |shape: &[usize], axis: usize| Axis {
        outer: shape[..axis].iter().product(),
        len: shape[axis],
        inner: shape[axis + 1..].iter().product(),
        limits,
    };

    let mut data: Array<T> = match real {
        Some(axis) if !is_inverse => along(shape, axis).real_forward(&operand.typed())?,
        _ => {
            let operand = operand.reshape(squeezed(&spectrum));
            Pair { re: operand.re().typed(), im: operand.im().typed() }.joined()
        }
    };
    for &axis in complex_axes.iter().sorted().rev().filter(|&&axis| shape[axis] > 1) {
        data = along(&spectrum, axis).complex(&data, is_inverse, Ending::Whole)?;
    }
    let scale = pair::constant::<T>(transform.scale(shape));
    Ok(match real {
        Some(axis) if is_inverse => (along(shape, axis).real_inverse(&data)? * scale).reshape(shape).to_dyn(),
        _ => {
            let Pair { re, im } = Pair::of(&(data * scale).reshape([squeezed(&spectrum), vec![2]].concat()));
            complex::<T>(re, im).reshape(spectrum).to_dyn()
        }
    })
}

/// A shape without its extents of 1, which leaves room for an axis of parts.
fn squeezed(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&extent| extent != 1).collect()
}

/// An axis of an array, and the products of the extents before and after it. Its methods take arrays of any shape that
/// has the right elements.
#[derive(Clone, Copy)]
struct Axis<'a> {
    outer: usize,
    len: usize,
    inner: usize,
    limits: &'a Limits,
}

impl Axis<'_> {
    fn with_len(self, len: usize) -> Self {
        Axis { len, ..self }
    }

    fn split<T: Part>(self, data: &Array<T>) -> Pair<T> {
        Pair::of(&data.reshape([self.outer, self.len, self.inner, 2]))
    }

    /// The positions along the axis, which broadcast over the others.
    fn positions(self) -> Array<i32> {
        Array::positions([self.len, 1], 0)
    }

    /// The transform, not scaled.
    fn complex<T: Part>(self, data: &Array<T>, is_inverse: bool, ending: Ending) -> Result<Array<T>> {
        let pass = Pass { axis: self, groups: 1, is_inverse, ending };
        if pass.fits() {
            return pass.run(data);
        }
        let whole = match factors::is_smooth(self.len) {
            true => self.in_passes(data, is_inverse)?,
            false => self.by_chirp(data, is_inverse)?,
        };
        Ok(match ending {
            Ending::Whole => whole,
            Ending::Half => self.split(&whole).map(|part| part.section(1, 0, self.len / 2 + 1, 1)).joined(),
            Ending::Untangled => self.untangled(&whole)?,
        })
    }

    /// Stockham's method over whole arrays. Each pass takes one factor off the length, and leaves it to the right.
    fn in_passes<T: Part>(self, data: &Array<T>, is_inverse: bool) -> Result<Array<T>> {
        let (mut data, mut groups, mut inner) = (data.clone(), self.len, self.inner);
        for len in factors::balanced(self.len, self.limits.longest(usize::MAX)) {
            groups /= len;
            data = Pass { axis: Axis { len, inner, ..self }, groups, is_inverse, ending: Ending::Whole }
                .run(&data)?;
            inner *= len;
        }
        Ok(data)
    }

    /// Bluestein's method over whole arrays.
    fn by_chirp<T: Part>(self, data: &Array<T>, is_inverse: bool) -> Result<Array<T>> {
        let (tables, padded) = (Chirp::<T>::new(self.len)?, self.with_len(chirp::padded_len(self.len)));
        let [chirp, spectrum] =
            [&tables.chirp, &tables.spectrum].map(|table| Pair::of(&table.insert_axis(1)));
        let signal = self.split(data).swapped_if(is_inverse).times(&chirp);
        let last = self.len as i32 - 1;
        let signal = padded.pick(&signal, &padded.positions().minimum(last));
        let signal = signal.map(|part| cond(padded.positions().le(last), part, pair::constant(0.0)));
        let product = padded.split(&padded.complex(&signal.joined(), false, Ending::Whole)?).times(&spectrum);
        let convolved = padded.split(&padded.complex(&product.joined(), true, Ending::Whole)?);
        Ok(convolved
            .map(|part| part.section(1, 0, self.len, 1))
            .times(&chirp)
            .swapped_if(is_inverse)
            .joined())
    }

    /// The elements at some positions along the middle axis, which are in range and shaped as [`Axis::positions`].
    fn pick<T: Part>(self, data: &Pair<T>, positions: &Array<i32>) -> Pair<T> {
        let (outer, inner) =
            (Array::<i32>::positions([self.outer, 1, 1], 0), Array::<i32>::positions([self.inner], 0));
        data.map(|part| part.gather((&outer, positions, &inner), crate::Edge::Clamp))
    }
}
