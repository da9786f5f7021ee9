//! A complex number for each of some lines, in two of AVX-512's registers.
//!
//! Nothing here may run unless the processor has AVX-512. Only [`Columns`](super::Columns) uses it, and there is none of
//! those on any other processor.

use std::arch::x86_64::*;
use std::ops::{Add, Mul, Sub};

use num_complex::Complex;

use crate::fft::Real;

/// The register that holds some of a type, and its operations.
pub trait Lanes: Sized {
    type Register: Copy + Send + Sync;

    fn splat(self) -> Self::Register;
    fn sum(a: Self::Register, b: Self::Register) -> Self::Register;
    fn difference(a: Self::Register, b: Self::Register) -> Self::Register;
    fn product(a: Self::Register, b: Self::Register) -> Self::Register;
    /// `a * b + c`.
    fn product_plus(a: Self::Register, b: Self::Register, c: Self::Register) -> Self::Register;
    /// `a * b - c`.
    fn product_minus(a: Self::Register, b: Self::Register, c: Self::Register) -> Self::Register;
    /// The lanes of two registers by turns.
    fn riffle(pair: [Self::Register; 2]) -> [Self::Register; 2];
    /// The real and the imaginary parts of the first elements. Lanes past the last element are 0.
    fn load(elements: &[Complex<Self>]) -> [Self::Register; 2];
    /// The reverse of [`Lanes::load`].
    fn store(parts: [Self::Register; 2], elements: &mut [Complex<Self>]);
}

macro_rules! lanes {
    ($part:ty, $register:ty, $index:ty, $splat:ident, $load:ident, $store:ident, $pick:ident;
     $($name:ident($($operand:ident),+) $intrinsic:ident,)+) => {
        impl Lanes for $part {
            type Register = $register;

            #[inline(always)]
            fn splat(self) -> $register {
                // SAFETY: the processor has AVX-512.
                unsafe { $splat(self) }
            }

            $(#[inline(always)]
            fn $name($($operand: $register),+) -> $register {
                // SAFETY: the processor has AVX-512.
                unsafe { $intrinsic($($operand),+) }
            })+

            #[inline(always)]
            fn load(elements: &[Complex<$part>]) -> [$register; 2] {
                const LANES: usize = Vector::<$part>::LANES;
                const PLACES: [[$index; LANES]; 2] = places!($index, |part, lane| 2 * lane + part);
                let (mask, start) = (mask_of(elements.len().min(LANES)), elements.as_ptr().cast::<$part>());
                // SAFETY: the processor has AVX-512, and the masks pass only parts of the elements.
                unsafe {
                    let (low, high) = ($load(mask as _, start), $load((mask >> LANES) as _, start.wrapping_add(LANES)));
                    let [re, im] = std::mem::transmute::<[[$index; LANES]; 2], [__m512i; 2]>(PLACES);
                    [$pick(low, re, high), $pick(low, im, high)]
                }
            }

            #[inline(always)]
            fn riffle([a, b]: [$register; 2]) -> [$register; 2] {
                const LANES: usize = Vector::<$part>::LANES;
                const PLACES: [[$index; LANES]; 2] =
                    places!($index, |half, lane| (half * LANES + lane) / 2 + lane % 2 * LANES);
                // SAFETY: the processor has AVX-512, and any bits are integers.
                unsafe {
                    let [low, high] = std::mem::transmute::<[[$index; LANES]; 2], [__m512i; 2]>(PLACES);
                    [$pick(a, low, b), $pick(a, high, b)]
                }
            }

            #[inline(always)]
            fn store(parts: [$register; 2], elements: &mut [Complex<$part>]) {
                const LANES: usize = Vector::<$part>::LANES;
                let (mask, start) = (mask_of(elements.len().min(LANES)), elements.as_mut_ptr().cast::<$part>());
                let [low, high] = Self::riffle(parts);
                // SAFETY: the processor has AVX-512, and the masks pass only parts of the elements.
                unsafe {
                    $store(start, mask as _, low);
                    $store(start.wrapping_add(LANES), (mask >> LANES) as _, high);
                }
            }
        }
    };
}

/// For each lane of two registers, the lane of two others that it is taken from.
macro_rules! places {
    ($index:ty, |$register:ident, $lane:ident| $place:expr) => {{
        let (mut places, mut next) = ([[0; LANES]; 2], 0);
        while next < 2 * LANES {
            let ($register, $lane) = (next / LANES, next % LANES);
            places[$register][$lane] = $place as $index;
            next += 1;
        }
        places
    }};
}

/// A bit for each part of so many elements.
#[inline(always)]
fn mask_of(elements: usize) -> u64 {
    (1 << (2 * elements)) - 1
}

lanes! {
    f32, __m512, i32, _mm512_set1_ps, _mm512_maskz_loadu_ps, _mm512_mask_storeu_ps, _mm512_permutex2var_ps;
    sum(a, b) _mm512_add_ps, difference(a, b) _mm512_sub_ps, product(a, b) _mm512_mul_ps,
    product_plus(a, b, c) _mm512_fmadd_ps, product_minus(a, b, c) _mm512_fmsub_ps,
}
lanes! {
    f64, __m512d, i64, _mm512_set1_pd, _mm512_maskz_loadu_pd, _mm512_mask_storeu_pd, _mm512_permutex2var_pd;
    sum(a, b) _mm512_add_pd, difference(a, b) _mm512_sub_pd, product(a, b) _mm512_mul_pd,
    product_plus(a, b, c) _mm512_fmadd_pd, product_minus(a, b, c) _mm512_fmsub_pd,
}

#[derive(Clone, Copy)]
pub struct Vector<T: Real> {
    pub re: T::Register,
    pub im: T::Register,
}

impl<T: Real> Vector<T> {
    pub const LANES: usize = size_of::<__m512>() / size_of::<T>();

    #[inline(always)]
    pub fn load(elements: &[Complex<T>]) -> Self {
        let [re, im] = T::load(elements);
        Vector { re, im }
    }

    #[inline(always)]
    pub fn store(self, elements: &mut [Complex<T>]) {
        T::store([self.re, self.im], elements);
    }

    #[inline(always)]
    pub fn scaled(self, factor: f64) -> Self {
        let factor = T::rounded(factor).splat();
        Vector { re: T::product(self.re, factor), im: T::product(self.im, factor) }
    }

    /// `self + term * factor`.
    #[inline(always)]
    pub fn plus_scaled(self, term: Self, factor: f64) -> Self {
        let factor = T::rounded(factor).splat();
        Vector {
            re: T::product_plus(term.re, factor, self.re),
            im: T::product_plus(term.im, factor, self.im),
        }
    }
}

impl<T: Real> Add for Vector<T> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Vector { re: T::sum(self.re, other.re), im: T::sum(self.im, other.im) }
    }
}

impl<T: Real> Sub for Vector<T> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Vector { re: T::difference(self.re, other.re), im: T::difference(self.im, other.im) }
    }
}

impl<T: Real> Mul<Complex<T>> for Vector<T> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: Complex<T>) -> Self {
        let (re, im) = (factor.re.splat(), factor.im.splat());
        Vector {
            re: T::product_minus(self.re, re, T::product(self.im, im)),
            im: T::product_plus(self.re, im, T::product(self.im, re)),
        }
    }
}
