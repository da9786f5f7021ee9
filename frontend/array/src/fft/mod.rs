//! Discrete Fourier transforms of any length, over any axes, as in NumPy and the Array API standard.
//!
//! ```
//! use fusewire::fft::{self, Norm, Over};
//! use fusewire::prelude::*;
//!
//! let signal = Array::from(vec![1.0f32, 2.0, 1.0, 0.0]);
//! let spectrum = fft::rfft(&signal, -1);
//! assert_eq!(spectrum.norm().to_vec()?, [4.0, 2.0, 0.0]);
//! assert_eq!(fft::irfft(&spectrum, -1).to_vec()?, [1.0, 2.0, 1.0, 0.0]);
//!
//! let padded = fft::fft(&signal, Over::axes(0).lengths([16]).norm(Norm::Ortho));
//! assert_eq!(padded.re().to_vec()?[0], 1.0);
//! # fusewire::Result::<()>::Ok(())
//! ```

mod derivative;
mod frequencies;
#[cfg(feature = "libraries")]
mod host;
mod portable;
mod roots;
mod transform;

use std::sync::Arc;

pub use frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
use fusewire_ir::Scalar;
use fusewire_ir::graph::Type;
use fusewire_ir::index::{self, Expr};
use fusewire_runtime::Result;

use self::transform::{TRANSFORM, Transform};
use crate::lazy::{Build, Node, build};
use crate::routine::Routine;
use crate::{Array, Axes, Edge, Float, Inexact, Kind, Sizes};

pub(crate) const ROUTINES: &[&Routine] =
    &[&TRANSFORM, &crate::ops::CONVOLUTION, &crate::ops::DIRECT_CONVOLUTION];

/// Which direction is divided by the number of elements that are transformed together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norm {
    /// The inverse.
    #[default]
    Backward,
    /// Both, by its square root.
    Ortho,
    /// The forward one.
    Forward,
}

/// The axes of a transform, and its options. One axis, a list of them, or `..` for all, converts to this.
#[derive(Clone, Debug)]
pub struct Over {
    axes: Axes,
    lengths: Option<Sizes>,
    norm: Norm,
}

impl Over {
    /// These axes, with the default options.
    pub fn axes(axes: impl Into<Axes>) -> Over {
        Over { axes: axes.into(), lengths: None, norm: Norm::default() }
    }

    /// The signal's length along each of the axes. The input is cut, or padded with zeros, to suit.
    #[must_use]
    pub fn lengths(self, lengths: impl Into<Sizes>) -> Over {
        Over { lengths: Some(lengths.into()), ..self }
    }

    /// How the result is scaled.
    #[must_use]
    pub fn norm(self, norm: Norm) -> Over {
        Over { norm, ..self }
    }

    /// The options under which a transform in the other direction is scaled alike.
    fn reversed(self) -> Over {
        Over { norm: self.norm.reversed(), ..self }
    }
}

impl Norm {
    fn reversed(self) -> Norm {
        match self {
            Norm::Backward => Norm::Forward,
            Norm::Ortho => Norm::Ortho,
            Norm::Forward => Norm::Backward,
        }
    }
}

impl<A: Into<Axes>> From<A> for Over {
    fn from(axes: A) -> Over {
        Over::axes(axes)
    }
}

/// What tells the public transforms apart.
#[derive(Clone, Copy)]
struct Variant {
    is_inverse: bool,
    is_real: bool,
    has_one_axis: bool,
}

impl Build {
    /// The array cut, or padded with zeros, to a shape of the same rank.
    fn resized(&mut self, source: &Arc<Node>, shape: Vec<Expr>) -> Result<Arc<Node>> {
        if shape == source.ty.shape {
            return Ok(source.clone());
        }
        let zeros = Edge::Constant(Scalar::zero(source.ty.dtype));
        self.view_with_edge(source, &index::axes(shape.len()), shape, zeros)
    }

    /// The signal's shape, and the axes.
    fn signal_shape(
        &mut self,
        given: &[Expr],
        over: Over,
        variant: Variant,
    ) -> Result<(Vec<Expr>, Vec<usize>)> {
        let (axes, mut shape) = (self.axes(over.axes, given)?, given.to_vec());
        self.ensure(axes.len() == 1 || !variant.has_one_axis, || {
            format!("it takes one axis, not {}", axes.len())
        })?;
        self.ensure(!(axes.is_empty() && variant.is_real), || "it needs at least one axis".into())?;
        if let Some(lengths) = over.lengths {
            let lengths = self.sizes(lengths)?;
            self.ensure(lengths.len() == axes.len(), || {
                format!("the axes {axes:?} need {} lengths, not {lengths:?}", axes.len())
            })?;
            axes.iter().zip(lengths).for_each(|(&axis, length)| shape[axis] = length);
        } else if variant.is_real && variant.is_inverse {
            let last = axes[axes.len() - 1];
            shape[last] = (&shape[last] - 1) * 2;
        }
        for &axis in &axes {
            let length = &shape[axis];
            self.require(1, length, || {
                format!("the length along axis {axis} must be at least 1, not {length}")
            })?;
        }
        Ok((shape, axes))
    }

    fn transform<T: Kind>(&mut self, x: &Array<T>, over: Over, variant: Variant) -> Result<Arc<Node>> {
        let Variant { is_inverse, is_real, .. } = variant;
        let given = if is_real && !is_inverse { self.float_operand(x)? } else { self.inexact_operand(x)? };
        let (norm, complex) = (over.norm, given.ty.dtype.complex());
        let (shape, axes) = self.signal_shape(&given.ty.shape, over, variant)?;
        if axes.is_empty() {
            return self.converted(given, complex);
        }
        let transform = Transform { is_inverse, is_real, norm, axes };
        let [operand, result] = transform.types(Type { dtype: complex, shape });
        let resized = self.resized(&given, operand.shape)?;
        let operand = self.converted(resized, operand.dtype)?;
        let result = self.call(&TRANSFORM, &transform.options(), &[operand], vec![result])?.remove(0);
        if is_real && is_inverse { self.converted(result, given.ty.dtype.real()) } else { Ok(result) }
    }
}

macro_rules! transforms {
    ($($(#[$doc:meta])* $name:ident: $class:ident -> $result:ident, $inverse:literal, $real:literal, $one:literal;)+) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<T: $class>(x: &Array<T>, over: impl Into<Over>) -> Array<T::$result> {
            let variant = Variant { is_inverse: $inverse, is_real: $real, has_one_axis: $one };
            build(stringify!($name), |b| b.transform(x, over.into(), variant))
        }
    )+};
}

transforms! {
    /// The transform along one axis: `result[k] = Σ x[j] exp(-2πi jk / n)`.
    fft: Inexact -> Complex, false, false, true;
    /// The inverse of [`fft`].
    ifft: Inexact -> Complex, true, false, true;
    /// [`fft`] along each of some axes.
    fftn: Inexact -> Complex, false, false, false;
    /// The inverse of [`fftn`].
    ifftn: Inexact -> Complex, true, false, false;
    /// The first `n / 2 + 1` elements of a real signal's [`fft`]. The others are their conjugates.
    rfft: Float -> Complex, false, true, true;
    /// The inverse of [`rfft`]. The signal's length is taken to be even, unless it is [given](Over::lengths).
    irfft: Inexact -> Real, true, true, true;
    /// [`rfft`] along the last of some axes, and [`fft`] along the others.
    rfftn: Float -> Complex, false, true, false;
    /// The inverse of [`rfftn`], with lengths as for [`irfft`].
    irfftn: Inexact -> Real, true, true, false;
}

/// The real transform of a signal with Hermitian symmetry, from its first half, with lengths as for [`irfft`].
#[track_caller]
pub fn hfft<T: Inexact>(x: &Array<T>, over: impl Into<Over>) -> Array<T::Real> {
    let (variant, conjugate) = (Variant { is_inverse: true, is_real: true, has_one_axis: true }, x.conj());
    build("hfft", |b| {
        b.inexact_operand(x).and_then(|_| b.transform(&conjugate, over.into().reversed(), variant))
    })
}

/// The inverse of [`hfft`].
#[track_caller]
pub fn ihfft<T: Float>(x: &Array<T>, over: impl Into<Over>) -> Array<T::Complex> {
    let variant = Variant { is_inverse: false, is_real: true, has_one_axis: true };
    build::<T::Complex>("ihfft", |b| b.transform(x, over.into().reversed(), variant)).conj()
}
