use std::num::NonZeroU32;

use fusewire::{DType, DynArray, Target};

use crate::check::{Checked, check};
use crate::compile::{Canvas, compile};
use crate::error::{Error, Result};
use crate::parse::parse;
use crate::syntax::Tree;
use crate::{Options, limits};

/// A parsed filter.
///
/// An image is an array of shape `[height, width, 3 or 4]`. It holds `u8` or `u16` over their whole range, or
/// `f32` with 1 for white. The output has four channels if the input does, or if the filter ends in `rgba`.
#[derive(Clone, Debug)]
pub struct Filter {
    source: String,
    tree: Tree,
}

impl Filter {
    /// Reads a source. Its names and types depend on the settings, so they are checked when it is applied.
    pub fn parse(source: &str) -> Result<Filter> {
        if source.len() > limits::SOURCE_BYTES {
            let limit = limits::SOURCE_BYTES >> 10;
            return Err(Error::new(format!("the filter's source is past the size limit of {limit} KiB")));
        }
        Ok(Filter { tree: parse(source).map_err(|error| error.quoting(source))?, source: source.into() })
    }

    /// The source in a file's bytes, which are UTF-8, or UTF-16 with a byte-order mark.
    pub fn decode(saved: &[u8]) -> String {
        encoding_rs::UTF_8.decode(saved).0.into_owned()
    }

    /// Finds errors in names, types and settings, without an image.
    pub fn check(&self, options: &Options) -> Result<()> {
        self.checked(options).map(drop)
    }

    /// The filtered image as a lazy array, which fuses with whatever made the input and whatever uses the output.
    ///
    /// This is one pass, so it refuses [`Options::repeat`]: see [`Filter::run`].
    pub fn apply(&self, input: Option<&DynArray>, options: &Options) -> Result<DynArray> {
        if options.repeat.is_some_and(|passes| passes.get() > 1) {
            return Err(Error::new("a repeated filter needs a target; call `run` rather than `apply`"));
        }
        self.pass(&self.checked(options)?, input, options, sample_type(input, options)?)
    }

    /// Computes the filtered image. The result stays on the target, as do those between repeated passes.
    pub fn run(&self, target: &Target, input: Option<&DynArray>, options: &Options) -> Result<DynArray> {
        let (checked, last_type) = (self.checked(options)?, sample_type(input, options)?);
        let mut previous = None;
        for _ in 1..options.repeat.map_or(1, NonZeroU32::get) {
            previous = Some(target.eval(self.pass(
                &checked,
                previous.as_ref().or(input),
                options,
                DType::F32,
            )?)?);
        }
        Ok(target.eval(self.pass(&checked, previous.as_ref().or(input), options, last_type)?)?)
    }

    fn checked(&self, options: &Options) -> Result<Checked> {
        check(&self.tree, &options.settings).map_err(|error| error.quoting(&self.source))
    }

    fn pass(
        &self,
        checked: &Checked,
        input: Option<&DynArray>,
        options: &Options,
        sample_type: DType,
    ) -> Result<DynArray> {
        if let (None, Some(read)) = (input, checked.read) {
            return Err(read.error("this reads the input image, but there is none").quoting(&self.source));
        }
        let canvas = Canvas::new(input, options, checked.adds_alpha, sample_type)?;
        compile(&self.tree, checked, &options.settings, &canvas).map_err(|error| error.quoting(&self.source))
    }
}

fn sample_type(input: Option<&DynArray>, options: &Options) -> Result<DType> {
    let input_type = input.map(DynArray::dtype).transpose()?;
    let mut types = options.sample_type.into_iter().chain(input_type);
    match types.clone().find(|dtype| !matches!(dtype, DType::U8 | DType::U16 | DType::F32)) {
        Some(other) => Err(Error::new(format!("an image's samples are u8, u16 or f32, not {other}"))),
        None => Ok(types.next().unwrap_or(DType::U8)),
    }
}
