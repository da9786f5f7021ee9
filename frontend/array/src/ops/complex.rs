//! The parts of complex numbers. A float is taken as one whose imaginary part is zero.

use std::sync::Arc;

use fusewire_ir::{Op, Scalar};
use fusewire_runtime::Result;

use crate::lazy::{Build, Node, build};
use crate::{Array, Complex, Float, Inexact, Kind, Operand};

/// The complex numbers with these parts.
///
/// ```
/// # use fusewire::{Complex, prelude::*};
/// let z = complex(Array::from(vec![3.0f32, 0.0]), 4.0);
/// assert_eq!((&z * z.conj()).to_vec()?, [Complex::new(25.0, 0.0), Complex::new(16.0, 0.0)]);
/// assert_eq!(z.abs().to_vec()?, [5.0, 4.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn complex<T: Float>(re: impl Operand<T>, im: impl Operand<T>) -> Array<T::Complex> {
    build("complex", |b| {
        let [re, im] = [b.float_operand(&re.into_array())?, b.float_operand(&im.into_array())?];
        let parts = [b.widened(re)?, b.widened(im)?];
        b.map(Op::Complex, &parts)
    })
}

impl Build {
    pub(crate) fn inexact_operand<T: Kind>(&mut self, array: &Array<T>) -> Result<Arc<Node>> {
        let node = self.operand(array)?;
        self.ensure(node.ty.dtype.is_inexact(), || format!("it is not defined on {}", node.ty.dtype))?;
        Ok(node)
    }

    /// Applies a real function to each part.
    pub(crate) fn map_parts(
        &mut self,
        z: &Arc<Node>,
        mut function: impl FnMut(&mut Build, Arc<Node>) -> Result<Arc<Node>>,
    ) -> Result<Arc<Node>> {
        if !z.ty.dtype.is_complex() {
            return function(self, z.clone());
        }
        let [re, im] = self.parts(z)?;
        let parts = [function(self, re)?, function(self, im)?];
        self.map(Op::Complex, &parts)
    }

    fn parts(&mut self, z: &Arc<Node>) -> Result<[Arc<Node>; 2]> {
        if z.ty.dtype.is_complex() {
            return Ok([
                self.map(Op::Real, std::slice::from_ref(z))?,
                self.map(Op::Imaginary, std::slice::from_ref(z))?,
            ]);
        }
        let zero = self.constant(Scalar::zero(z.ty.dtype))?;
        Ok([z.clone(), self.broadcast_to(&zero, z.ty.shape.clone())?])
    }

    pub(crate) fn norm_sqr(&mut self, z: &Arc<Node>) -> Result<Arc<Node>> {
        if !z.ty.dtype.is_complex() {
            return self.map(Op::Mul, &[z.clone(), z.clone()]);
        }
        let [re, im] = self.parts(z)?;
        let squares = [self.norm_sqr(&re)?, self.norm_sqr(&im)?];
        self.map(Op::Add, &squares)
    }
}

impl<T: Inexact> Array<T> {
    #[track_caller]
    fn of_inexact<U: Kind>(
        &self,
        name: &'static str,
        function: impl FnOnce(&mut Build, &Arc<Node>) -> Result<Arc<Node>>,
    ) -> Array<U> {
        build(name, |b| b.inexact_operand(self).and_then(|z| function(b, &z)))
    }

    /// The real part.
    #[track_caller]
    pub fn re(&self) -> Array<T::Real> {
        self.of_inexact("re", |b, z| b.parts(z).map(|[re, _]| re))
    }

    /// The imaginary part.
    #[track_caller]
    pub fn im(&self) -> Array<T::Real> {
        self.of_inexact("im", |b, z| b.parts(z).map(|[_, im]| im))
    }

    /// The complex conjugate.
    #[track_caller]
    pub fn conj(&self) -> Array<T> {
        self.of_inexact("conj", |b, z| {
            if !z.ty.dtype.is_complex() {
                return Ok(z.clone());
            }
            let [re, im] = b.parts(z)?;
            let parts = [re, b.map(Op::Neg, &[im])?];
            b.map(Op::Complex, &parts)
        })
    }

    /// The magnitude, with no overflow or underflow on the way.
    #[track_caller]
    pub fn norm(&self) -> Array<T::Real> {
        self.of_inexact("norm", |b, z| b.map(Op::Abs, std::slice::from_ref(z)))
    }

    /// The square of the magnitude.
    #[track_caller]
    pub fn norm_sqr(&self) -> Array<T::Real> {
        self.of_inexact("norm_sqr", Build::norm_sqr)
    }

    /// The angle from the positive real axis, from -π to π.
    #[track_caller]
    pub fn arg(&self) -> Array<T::Real> {
        self.im().atan2(self.re())
    }

    /// Each part times a real number. That is less work than a complex product, and an infinite part makes no NaN.
    #[track_caller]
    pub fn scale(&self, factor: impl Operand<T::Real>) -> Array<T> {
        self.of_inexact("scale", |b, z| {
            let factor = b.operand(&factor.into_array())?;
            b.map_parts(z, |b, part| b.map(Op::Mul, &[part, factor.clone()]))
        })
    }

    /// The same numbers in the narrowest complex type that holds them.
    #[track_caller]
    pub fn to_complex(&self) -> Array<T::Complex> {
        self.of_inexact("to_complex", |b, z| b.converted(z.clone(), z.ty.dtype.complex()))
    }
}

macro_rules! magnitudes {
    ($($part:ty)+) => {$(
        impl Array<Complex<$part>> {
            /// [`Array::norm`], by the name that it has for real numbers.
            #[track_caller]
            pub fn abs(&self) -> Array<$part> {
                self.norm()
            }
        }
    )+};
}
magnitudes!(f32 f64);
