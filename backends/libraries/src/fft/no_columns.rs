//! Stands for `columns` on processors that cannot have AVX-512.

use std::convert::Infallible;
use std::marker::PhantomData;

use num_complex::Complex;
use rustfft::FftDirection;

use super::Root;
use super::lines::Layout;

pub trait Lanes {}

impl<T> Lanes for T {}

pub struct Columns<T>(Infallible, PhantomData<T>);

impl<T> Columns<T> {
    pub fn new(_: Layout, _: usize, _: FftDirection, _: Root) -> Option<Columns<T>> {
        None
    }

    pub fn run(&self, _: Option<&[Complex<T>]>, _: &mut [Complex<T>], _: f64) {
        match self.0 {}
    }

    pub fn for_each_band(
        &self,
        _: (&mut [Complex<T>], usize),
        _: impl Fn(usize, &mut [Complex<T>], &mut Self),
    ) {
    }

    pub fn load(&mut self, _: &[Complex<T>], _: usize) {}

    pub fn store(&self, _: &mut [Complex<T>], _: usize, _: f64) {}
}
