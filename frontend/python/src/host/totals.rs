//! Variances and running totals along the middle of three axes. The source is not empty.

use fusewire::ir::Op;
use fusewire::{DType, Result, Scalar};

use super::loops::{Arithmetic, Number};
use super::reduce::{BLOCK, Reduction, Split, reduce};
use super::{Elements, Memory, Packed, loops};
use crate::layout::{Layout, Shape};

/// The squared distances from the mean, summed and divided, in `shape`. The source is packed, and of `f32` or `f64`.
pub fn variance(source: Elements, split: Split, divisor: f64, shape: &[usize]) -> Result<Packed> {
    let (whole, reduced) = ([split.outer, split.len, split.inner], [split.outer, 1, split.inner]);
    let quotient = |terms: Elements, divisor: f64, shape: &[usize]| {
        let (sums, divisor) =
            (reduce(Reduction::Sum, terms, split, shape)?, Scalar::from_float(terms.dtype, divisor));
        loops::map(Op::Div, &[sums.elements(), Packed::scalar(divisor).elements()], shape)
    };
    let (means, layout) = (quotient(source, split.len as f64, &reduced)?, Layout::packed(&whole));
    assert_eq!(layout.count(), source.count());
    // SAFETY: the sum has checked that the source is packed, and the layout has as many elements.
    let source = unsafe { source.part(0, &layout.axes) };
    let distances = loops::map(Op::Sub, &[source, means.elements()], &whole)?;
    quotient(loops::map(Op::Mul, &[distances.elements(); 2], &whole)?.elements(), divisor, shape)
}

/// The running sums, minima or maxima, in `dtype`. Integers are compared as `i64`.
pub fn running(reduction: Reduction, source: Elements, split: Split, dtype: DType) -> Result<Packed> {
    let (wide, mut spare) = (if dtype.is_float() { DType::F64 } else { DType::I64 }, None);
    let mut bytes = source.pack(wide, &mut spare)?.bytes().expect("it is packed").to_vec();
    macro_rules! with {
        ($type:ty, $method:ident) => {
            accumulate(bytes.as_chunks_mut().0, split, |a, b| {
                <$type>::from_ne_bytes(a).$method(<$type>::from_ne_bytes(b)).to_ne_bytes()
            })
        };
    }
    match (reduction, dtype.is_float()) {
        (Reduction::Sum, true) => with!(f64, plus),
        (Reduction::Sum, false) => with!(i64, plus),
        (Reduction::Min, true) => with!(f64, lesser),
        (Reduction::Min, false) => with!(i64, lesser),
        (Reduction::Max, true) => with!(f64, greater),
        (Reduction::Max, false) => with!(i64, greater),
        (Reduction::ArgMin | Reduction::ArgMax, _) => unreachable!("positions have no running form"),
    }
    let shape: Shape = source.axes.iter().map(|axis| axis.extent).collect();
    let sums = Packed { memory: Memory::copy_of(&bytes)?, dtype: wide, layout: Layout::packed(&shape) };
    if wide == dtype { Ok(sums) } else { sums.elements().to_packed(dtype) }
}

/// Each block has running sums of its own, and then gets the total before it, which keeps chains of additions short.
fn accumulate<T: Copy>(terms: &mut [T], Split { len, inner, .. }: Split, add: impl Fn(T, T) -> T) {
    for slab in terms.chunks_mut(len * inner) {
        for block in slab.chunks_mut(BLOCK * inner) {
            if inner == 1 {
                let mut sum = block[0];
                for term in &mut block[1..] {
                    sum = add(sum, *term);
                    *term = sum;
                }
            } else {
                (inner..block.len()).for_each(|place| block[place] = add(block[place - inner], block[place]));
            }
        }
        for start in (BLOCK..len).step_by(BLOCK) {
            let (before, rest) = slab.split_at_mut(start * inner);
            let carries = before[before.len() - inner..].iter().cycle();
            rest.iter_mut()
                .take(BLOCK * inner)
                .zip(carries)
                .for_each(|(sum, &carry)| *sum = add(carry, *sum));
        }
    }
}
