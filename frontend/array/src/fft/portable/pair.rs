//! Complex numbers as two real arrays, with no care for infinities, and tables of them.

use std::ops::{Add, Sub};

use fusewire_ir::Scalar;
use fusewire_runtime::{Result, zeroed};
use num_complex::Complex64;

use crate::{Array, DynArray, Edge, Element, Float, cond};

/// `f32` or `f64`.
pub trait Part: Element + Float + bytemuck::Pod {
    fn rounded(value: f64) -> Self;
}

impl Part for f32 {
    fn rounded(value: f64) -> f32 {
        value as f32
    }
}

impl Part for f64 {
    fn rounded(value: f64) -> f64 {
        value
    }
}

pub fn constant<T: Part>(value: f64) -> Array<T> {
    DynArray::constant(Scalar::from_float(T::DTYPE, value)).typed()
}

/// An array of the shape `[len, 2]`.
pub fn table<T: Part>(len: usize, entry: impl Fn(usize) -> Complex64) -> Result<Array<T>> {
    let mut parts = zeroed::<T>(2 * len)?;
    for (index, parts) in parts.chunks_exact_mut(2).enumerate() {
        let Complex64 { re, im } = entry(index);
        parts.copy_from_slice(&[T::rounded(re), T::rounded(im)]);
    }
    Array::from_vec(parts, [len, 2])
}

#[derive(Clone)]
pub struct Pair<T: Part> {
    pub re: Array<T>,
    pub im: Array<T>,
}

impl<T: Part> Pair<T> {
    /// The parts of an array whose last axis is 2.
    pub fn of(joined: &Array<T>) -> Pair<T> {
        Pair { re: joined.index_axis(-1, 0), im: joined.index_axis(-1, 1) }
    }

    /// The reverse of [`Pair::of`].
    pub fn joined(&self) -> Array<T> {
        cond(Array::<i32>::positions([2], 0).eq(0), self.re.insert_axis(-1), self.im.insert_axis(-1))
    }

    /// One element of an array whose last axis is 2, for a kernel.
    pub fn read(joined: &Array<T>, indices: &[&Array<i32>]) -> Pair<T> {
        let [re, im] = [0, 1].map(|part: i32| joined.gather((indices, part), Edge::Clamp));
        Pair { re, im }
    }

    pub fn map(&self, function: impl Fn(&Array<T>) -> Array<T>) -> Pair<T> {
        Pair { re: function(&self.re), im: function(&self.im) }
    }

    pub fn conj(&self) -> Pair<T> {
        Pair { re: self.re.clone(), im: -&self.im }
    }

    /// Exchanging the parts before and after a transform makes it the inverse.
    pub fn swapped_if(self, swaps: bool) -> Pair<T> {
        if swaps { Pair { re: self.im, im: self.re } } else { self }
    }

    /// The product with -i.
    pub fn turned(&self) -> Pair<T> {
        Pair { re: self.im.clone(), im: -&self.re }
    }

    pub fn times(&self, other: &Pair<T>) -> Pair<T> {
        Pair {
            re: self.re.mul_add(&other.re, -(&self.im * &other.im)),
            im: self.re.mul_add(&other.im, &self.im * &other.re),
        }
    }

    pub fn scaled(&self, factor: f64) -> Pair<T> {
        self.map(|part| part * constant::<T>(factor))
    }

    /// `self + term * factor`.
    pub fn plus_scaled(&self, term: &Pair<T>, factor: f64) -> Pair<T> {
        let factor = constant::<T>(factor);
        Pair { re: term.re.mul_add(&factor, &self.re), im: term.im.mul_add(&factor, &self.im) }
    }
}

impl<T: Part> Add for &Pair<T> {
    type Output = Pair<T>;
    fn add(self, other: &Pair<T>) -> Pair<T> {
        Pair { re: &self.re + &other.re, im: &self.im + &other.im }
    }
}

impl<T: Part> Sub for &Pair<T> {
    type Output = Pair<T>;
    fn sub(self, other: &Pair<T>) -> Pair<T> {
        Pair { re: &self.re - &other.re, im: &self.im - &other.im }
    }
}
