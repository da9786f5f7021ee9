//! Conversions between arrays and other libraries' types and files. All but bytes are cargo features.

mod bytes;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
