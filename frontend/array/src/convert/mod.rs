//! Conversions between arrays and other libraries' types and files. Each is a cargo feature.

#[cfg(feature = "image")]
mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
