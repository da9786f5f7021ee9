use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::str::FromStr;

use fusewire::{DType, Scalar};

use crate::error::{Error, Result};
use crate::parse::parse_literal;

/// What a read outside the image gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    /// The nearest pixel.
    #[default]
    Clamp,
    /// The image repeats.
    Wrap,
    /// The image is reflected: column -1 reads column 0.
    Mirror,
    /// Zero in every channel.
    Zero,
}

/// A value for a name in a filter: a `bool`, an `i32` or an `f32`. It parses as the language spells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting(Scalar);

macro_rules! setting_from {
    ($($rust:ty),+) => {$(
        impl From<$rust> for Setting {
            fn from(value: $rust) -> Setting {
                Setting(value.into())
            }
        }
    )+};
}
setting_from!(bool, i32, f32);

impl FromStr for Setting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Setting> {
        parse_literal(text).map(Setting).map_err(|error| Error::new(error.message()))
    }
}

/// How a filter is applied.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) settings: BTreeMap<String, Scalar>,
    pub(crate) edge: Edge,
    /// Height, then width.
    pub(crate) size: Option<[usize; 2]>,
    pub(crate) sample_type: Option<DType>,
    pub(crate) repeat: Option<NonZeroU32>,
}

impl Options {
    /// No settings, clamped edges, one pass, and an output of the input's size and sample type.
    pub fn new() -> Options {
        Options::default()
    }

    /// Gives a value to a `param`, or to a name that the filter uses and does not define.
    ///
    /// Kernels take it as an argument, so another value needs no new compile, unless it bounds a short `sum`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<Setting>) -> Options {
        self.settings.insert(name.into(), value.into().0);
        self
    }

    /// Chooses what a read outside the image gives.
    pub fn edge(self, edge: Edge) -> Options {
        Options { edge, ..self }
    }

    /// Sets the output's size, which is needed when there is no input.
    pub fn size(self, width: usize, height: usize) -> Options {
        Options { size: Some([height, width]), ..self }
    }

    /// Sets the output's sample type: `U8` or `U16`, or `F32` for values that are neither clamped nor rounded.
    /// With no input, the default is `U8`.
    pub fn sample_type(self, sample_type: DType) -> Options {
        Options { sample_type: Some(sample_type), ..self }
    }

    /// Applies the filter this many times, each to the result of the last. Only the final result is rounded.
    pub fn repeat(self, passes: NonZeroU32) -> Options {
        Options { repeat: Some(passes), ..self }
    }
}
