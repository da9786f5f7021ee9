//! NumPy's convolutions, and the routine that does long ones by Fourier transforms.
//!
//! The signal is cut into overlapping blocks, a few times as long as the weights. Each block's circular convolution is
//! right except at its start, which the block before it covers.

mod derivative;

use std::sync::Arc;

use fusewire_ir::graph::{MAX_RANK, Operation, Type};
use fusewire_ir::index::{self, Expr, IndexOp};
use fusewire_ir::{DType, Family, Op, Scalar};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::{Itertools, izip};

use super::products::Terms;
use crate::fft::{Over, fftn, ifftn, irfftn, rfftn};
use crate::lazy::{Build, Node, build};
use crate::routine::{Routine, Site};
use crate::{Arithmetic, Array, DynArray, Edge, Size, branch};

/// Its operands are a signal and weights of one rank. Its options are the place of an [`Overlap`] in [`OVERLAPS`], and
/// whether it is NumPy's `correlate` that has reversed the weights.
pub(crate) static CONVOLUTION: Routine = Routine {
    name: "convolve",
    define: |site, operands| define(site, operands, true),
    rules: derivative::RULES,
};

/// The same, but never by transforms.
pub(crate) static DIRECT_CONVOLUTION: Routine = Routine {
    name: "convolve_directly",
    define: |site, operands| define(site, operands, false),
    rules: derivative::RULES,
};

const OVERLAPS: [Overlap; 3] = [Overlap::Full, Overlap::Same, Overlap::Valid];

/// With fewer weights, a direct sum is faster, and fuses with the work around it.
const MANY_WEIGHTS: f64 = 128.0;

/// The transforms' time, in terms of a direct sum: for each element and each halving of a block, and for getting started.
const TERMS_PER_LEVEL: f64 = 8.0;
const TERMS_TO_START: f64 = (1 << 22) as f64;

/// How much of a convolution is wanted, as NumPy's `mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Every place where the arrays overlap: `n + m - 1` elements.
    Full,
    /// As many elements from the middle as the longer array has.
    Same,
    /// The places where the shorter array is within the longer: `|n - m| + 1` elements.
    Valid,
}

impl Overlap {
    fn len(self, n: &Expr, m: &Expr) -> Expr {
        match self {
            Overlap::Full => n + m - 1,
            Overlap::Same => n.at_least(m),
            Overlap::Valid => (n - m).at_least(m - n) + 1,
        }
    }

    /// Where it starts in the full convolution. NumPy centres a correlation otherwise if the weights are the longer.
    fn start(self, n: &Expr, m: &Expr, is_correlation: bool) -> Expr {
        let weights_are_longer = (m - n).at_most(1).at_least(0);
        match self {
            Overlap::Full => 0.into(),
            Overlap::Same if is_correlation => (n.at_most(m) - 1 + weights_are_longer).div_floor(2),
            Overlap::Same => (n.at_most(m) - 1).div_floor(2),
            Overlap::Valid => n.at_most(m) - 1,
        }
    }

    fn options(self, is_correlation: bool) -> Vec<i64> {
        let place = OVERLAPS.iter().position(|&overlap| overlap == self).expect("all are listed");
        vec![place as i64, is_correlation.into()]
    }
}

/// The convolution of two arrays of rank 1, as NumPy's: `result[k] = Σ a[k - j] v[j]`, over the elements that exist.
///
/// Long arrays of floats are convolved by Fourier transforms, so a result's error is relative to the elements around it.
///
/// ```
/// # use fusewire::prelude::*;
/// let (a, v) = (Array::from(vec![1, 2, 3]), Array::from(vec![1, 10]));
/// assert_eq!(convolve(&a, &v, Overlap::Full).to_vec()?, [1, 12, 23, 30]);
/// assert_eq!(correlate(&a, &v, Overlap::Valid).to_vec()?, [21, 32]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn convolve<T: Arithmetic>(a: &Array<T>, v: &Array<T>, overlap: Overlap) -> Array<T> {
    build("convolve", |b| b.convolve_vectors(&CONVOLUTION, [a, v], overlap, false))
}

/// [`convolve`] with `v` reversed and conjugated, as NumPy's `correlate`.
#[track_caller]
pub fn correlate<T: Arithmetic>(a: &Array<T>, v: &Array<T>, overlap: Overlap) -> Array<T> {
    build("correlate", |b| b.convolve_vectors(&CONVOLUTION, [&a.to_dyn(), &mirrored(v)], overlap, true))
}

/// [`convolve`], with each result summed from its own terms at any length, so that one which should be 0 is 0.
#[track_caller]
pub fn convolve_directly<T: Arithmetic>(a: &Array<T>, v: &Array<T>, overlap: Overlap) -> Array<T> {
    build("convolve", |b| b.convolve_vectors(&DIRECT_CONVOLUTION, [a, v], overlap, false))
}

/// [`correlate`], summed as [`convolve_directly`] is.
#[track_caller]
pub fn correlate_directly<T: Arithmetic>(a: &Array<T>, v: &Array<T>, overlap: Overlap) -> Array<T> {
    build("correlate", |b| {
        b.convolve_vectors(&DIRECT_CONVOLUTION, [&a.to_dyn(), &mirrored(v)], overlap, true)
    })
}

fn mirrored<T: Arithmetic>(weights: &Array<T>) -> DynArray {
    let reversed = weights.to_dyn().reverse(..);
    if weights.dtype().is_ok_and(DType::is_complex) { reversed.conj() } else { reversed }
}

impl Build {
    fn convolve_vectors<T: Arithmetic>(
        &mut self,
        routine: &'static Routine,
        [a, v]: [&Array<T>; 2],
        overlap: Overlap,
        is_correlation: bool,
    ) -> Result<Arc<Node>> {
        let operands = [self.operand(a)?, self.operand(v)?];
        let [a, v] = operands.each_ref().map(|operand| &operand.ty);
        let ([n], [m]) = (&a.shape[..], &v.shape[..]) else {
            return Err(self.error(format!("it takes arrays with one axis, not {a} and {v}")));
        };
        [n, m].into_iter().try_for_each(|len| self.require(1, len, || "an array is empty".into()))?;
        self.call_convolution(routine, &operands, (overlap, is_correlation), vec![overlap.len(n, m)])
    }

    fn call_convolution(
        &mut self,
        routine: &'static Routine,
        operands: &[Arc<Node>; 2],
        how: (Overlap, bool),
        shape: Vec<Expr>,
    ) -> Result<Arc<Node>> {
        let dtype = Op::Mul
            .result_type(&operands.each_ref().map(|it| it.ty.dtype))
            .map_err(|error| self.error(error))?;
        Ok(self.call(routine, &how.0.options(how.1), operands, vec![Type { dtype, shape }])?.remove(0))
    }

    /// [`Array::correlate`] or, with `flip`, [`Array::convolve`], if the weights are many enough for transforms to pay.
    pub(super) fn correlate_if_long(
        &mut self,
        [source, weights]: [&Arc<Node>; 2],
        flip: bool,
        edge: Edge<Scalar>,
    ) -> Result<Option<Arc<Node>>> {
        let (own, window) = (&source.ty.shape, &weights.ty.shape);
        let typical = |extent: &Expr| {
            Size::new(Ok((extent.clone(), weights.symbols.clone()))).typical().unwrap_or(0) as f64
        };
        if !source.ty.dtype.is_inexact() || window.iter().map(typical).product::<f64>() < MANY_WEIGHTS {
            return Ok(None);
        }
        let here = index::axes(own.len());
        let around =
            izip!(&here, window).map(|(position, extent)| position - extent.div_floor(2)).collect_vec();
        // An empty array has no edge to extend.
        let shape =
            izip!(own, window).map(|(own, extent)| own + (extent - 1).at_least(0) * own.at_most(1)).collect();
        let padded = self.view_with_edge(source, &around, shape, edge)?;
        let taps = izip!(here, window).map(|(tap, extent)| if flip { tap } else { extent - 1 - tap });
        let operands = [padded, self.view(weights, taps.collect(), window.clone())?];
        self.call_convolution(&CONVOLUTION, &operands, (Overlap::Valid, false), own.clone()).map(Some)
    }
}

/// One axis of a convolution.
#[derive(Clone, Copy)]
struct Span {
    signal: usize,
    weights: usize,
    results: usize,
    /// The place of the first result in the full convolution.
    start: usize,
}

impl Span {
    /// The length of a block: about eight times the weights, or enough for all the results.
    fn block(self) -> usize {
        let whole = self.results + self.weights - 1;
        let smooth = [1, 3, 5].into_iter().map(|odd| 2 * odd * whole.div_ceil(2 * odd).next_power_of_two());
        if self.weights == 1 { 1 } else { smooth.fold((6 * self.weights).next_power_of_two(), usize::min) }
    }

    /// The results from each block.
    fn step(self) -> usize {
        self.block() - self.weights + 1
    }

    fn blocks(self) -> usize {
        self.results.div_ceil(self.step())
    }
}

fn define(site: &Site, operands: &[DynArray], may_transform: bool) -> Result<Vec<DynArray>> {
    let invalid = || {
        let rule = format!("no convolution has the options {:?} and takes {operands:?}", site.options);
        Error::new(ErrorKind::Invalid, rule)
    };
    let ([signal, weights], &[overlap @ 0..=2, is_correlation @ 0..=1], [result]) =
        (operands, site.options, site.results)
    else {
        return Err(invalid());
    };
    let (overlap, own, window) = (OVERLAPS[overlap as usize], signal.shape()?, weights.shape()?);
    if own.is_empty() || own.len() != window.len() {
        return Err(invalid());
    }
    if own.contains(&0) || window.contains(&0) {
        let shape = result.shape.iter().map(Expr::constant_term).collect_vec();
        return Ok(vec![DynArray::full(shape, Scalar::zero(result.dtype))]);
    }
    // A convolution commutes, and the work goes by the weights.
    let swaps = izip!(&own, &window).all(|(n, m)| n <= m) && own != window;
    let (signal, weights) = if swaps { (weights, signal) } else { (signal, weights) };
    let spans = izip!(own, window).map(|(n, m)| Span {
        signal: if swaps { m } else { n },
        weights: if swaps { n } else { m },
        results: overlap.len(&(n as i64).into(), &(m as i64).into()).constant_term() as usize,
        start: overlap.start(&(n as i64).into(), &(m as i64).into(), is_correlation == 1).constant_term()
            as usize,
    });
    let spans = &spans.collect_vec()[..];
    if !(may_transform && result.dtype.is_inexact() && transforms_pay(spans, site)) {
        return Ok(vec![directly(signal, weights, spans)]);
    }
    let [wide_signal, wide_weights] = [signal, weights].map(|array| array.cast_to(result.dtype.widened()));
    // A transform would spread one NaN or infinity over its whole block, and may overflow where no result does.
    let size = |array: &DynArray| (array.re().abs() + array.im().abs()).sum(..);
    let elements = spans.iter().map(|span| span.block() as f64).product();
    let elements = DynArray::constant(Scalar::from_float(result.dtype.widened().real(), elements));
    let is_safe = (size(&wide_signal) * size(&wide_weights) * elements).is_finite();
    let transformed =
        || by_transforms(&wide_signal, &wide_weights, spans, result.dtype).cast_to(result.dtype);
    Ok(vec![branch(is_safe, transformed, || directly(signal, weights, spans))])
}

fn transforms_pay(spans: &[Span], site: &Site) -> bool {
    let total = |count: fn(Span) -> usize| spans.iter().map(|&span| count(span) as f64).product::<f64>();
    let (weights, block) = (total(|span| span.weights), total(Span::block));
    let transforms =
        TERMS_PER_LEVEL * (total(Span::blocks) + 1.0) * block * libm::log2(block) + TERMS_TO_START;
    // Without the library a CPU's transforms are slower, and a cluster does not share them out.
    let reproducible = site.capabilities.reproducible;
    let is_slow = reproducible || (site.capabilities.family == Family::Cpu && !site.has_libraries());
    let handicap = if is_slow { 32.0 } else { 1.0 };
    // Along an axis with one weight the lines are apart, and their number must not change a reproducible one's method.
    if reproducible && spans.iter().any(|span| span.weights == 1) {
        return false;
    }
    // The blocks have twice the axes, and one more for their parts.
    2 * spans.len() < MAX_RANK
        && weights >= MANY_WEIGHTS
        && weights * total(|span| span.results) > handicap * transforms
}

fn extents(spans: &[Span], count: impl Fn(Span) -> usize) -> Vec<Expr> {
    spans.iter().map(|&span| (count(span) as i64).into()).collect()
}

/// A term that is outside the signal is left out. It is not a product with 0, since its weight may be infinite.
fn directly(signal: &DynArray, weights: &DynArray, spans: &[Span]) -> DynArray {
    build("convolve", |b| {
        let (signal, weights, rank) = (b.operand(signal)?, b.operand(weights)?, spans.len());
        let (dtype, window) = (signal.ty.dtype, extents(spans, |span| span.weights));
        // The weights' axes come first, so that neighbouring lanes compute neighbouring results.
        let domain = [window.clone(), extents(spans, |span| span.results)].concat();
        let (mut indices, mut inside) = (Vec::new(), Expr::from(1));
        // The signal goes forwards, as in `Array::convolve` with few weights, so both have one reproducible order.
        let taps =
            window.iter().enumerate().map(|(axis, extent)| extent - 1 - Expr::axis(axis)).collect_vec();
        for (axis, span) in spans.iter().enumerate() {
            let index = Expr::axis(rank + axis) - &taps[axis] + span.start as i64;
            if span.start + 1 >= span.weights && span.start + span.results <= span.signal {
                indices.push(index);
            } else {
                inside = inside * index.call(IndexOp::Inside, span.signal as i64);
                indices.push(index.call(IndexOp::Clamp, span.signal as i64));
            }
        }
        let taps = b.view(&weights, taps, [window, vec![1.into(); rank]].concat())?;
        let mut factors = [b.view(&signal, indices, domain.clone())?, taps];
        if inside != 1 {
            let flag =
                b.operation(Operation::Position(inside), &[], Type { dtype: DType::I32, shape: domain })?;
            let (inside, zero) = (b.converted(flag, DType::Bool)?, b.constant(Scalar::zero(dtype))?);
            for factor in &mut factors {
                *factor = b.map(Op::Select, &[inside.clone(), factor.clone(), zero.clone()])?;
            }
        }
        b.sum_of_products(&factors, (0..rank as isize).collect(), Terms::OfMatrices)
    })
}

fn by_transforms(signal: &DynArray, weights: &DynArray, spans: &[Span], dtype: DType) -> DynArray {
    let rank = spans.len();
    let blocks: DynArray = build("convolve", |b| {
        let source = b.operand(signal)?;
        let indices = spans.iter().enumerate().map(|(axis, span)| {
            Expr::axis(axis) * span.step() as i64
                + Expr::axis(rank + axis)
                + (span.start as i64 + 1 - span.weights as i64)
        });
        let shape = [extents(spans, Span::blocks), extents(spans, Span::block)].concat();
        b.view_with_edge(
            &source,
            &indices.collect_vec(),
            shape,
            Edge::Constant(Scalar::zero(source.ty.dtype)),
        )
    });
    let lengths = spans.iter().map(|span| span.block()).collect_vec();
    let over = || Over::axes((-(rank as isize)..0).collect_vec()).lengths(&lengths);
    let circular = match dtype.is_complex() {
        true => ifftn(&(fftn(&blocks, over()) * fftn(weights, over())), over()),
        false => irfftn(&(rfftn(&blocks, over()) * rfftn(weights, over())), over()),
    };
    build("convolve", |b| {
        let positions = || index::axes(rank).into_iter().zip(spans);
        let blocks = positions().map(|(position, span)| position.div_floor(span.step() as i64));
        let places = positions()
            .map(|(position, span)| position.modulo(span.step() as i64) + (span.weights as i64 - 1));
        let source = b.operand(&circular)?;
        b.view(&source, blocks.chain(places).collect(), extents(spans, |span| span.results))
    })
}
