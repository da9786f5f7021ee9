//! Factorisations and transforms of arrays in the host's memory, by `faer` and RustFFT.
//!
//! Nothing here is generic or depends on the IR, so these large libraries are compiled once.

pub mod fft;
pub mod linalg;
