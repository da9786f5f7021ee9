//! The images on either side of one pass: positions, reads of the input, and the output's samples.
//!
//! Channels stay interleaved. `row`, `col` and the channel each vary along one axis of `[height, width, channels]`,
//! so broadcasting gives every value the smallest shape that it can have.

use fusewire::{Array, DType, DynArray, Scalar, Size, cond};

use super::value::{Known, Value, Varies};
use crate::error::{Error, Result};
use crate::syntax::ALPHA;
use crate::{Edge, Options, limits};

pub(crate) struct Canvas<'a> {
    input: Option<(&'a DynArray, DType)>,
    input_shape: [usize; 3],
    output_shape: [usize; 3],
    sample_type: DType,
    edge: Edge,
    positions: [Array<i32>; 3],
}

impl<'a> Canvas<'a> {
    pub fn new(
        input: Option<&'a DynArray>,
        options: &Options,
        adds_alpha: bool,
        sample_type: DType,
    ) -> Result<Self> {
        let input_shape = match (input.map(DynArray::shape).transpose()?.as_deref(), options.size) {
            (Some(&[height, width, channels @ (3 | 4)]), _) => [height, width, channels],
            (Some(other), _) => {
                return Err(Error::new(format!(
                    "an image has the shape [height, width, 3 or 4], not {other:?}"
                )));
            }
            (None, Some([height, width])) => [height, width, 3],
            (None, None) => return Err(Error::new("with no input image, the output's size must be given")),
        };
        let [height, width] = options.size.unwrap_or([input_shape[0], input_shape[1]]);
        let output_shape = [height, width, if adds_alpha { 4 } else { input_shape[2] }];
        for [height, width, _] in [input_shape, output_shape] {
            if !(1..=limits::PIXELS).contains(&(height as u64).saturating_mul(width as u64)) {
                let limit = limits::PIXELS;
                return Err(Error::new(format!(
                    "{width}x{height} is outside the limits of 1 to {limit} pixels"
                )));
            }
        }
        let positions = [0, 1, 2].map(|axis| {
            let mut shape = [1; 3];
            shape[axis] = output_shape[axis];
            Array::positions(shape, axis as isize)
        });
        let input = input.map(|image| image.dtype().map(|dtype| (image, dtype))).transpose()?;
        Ok(Canvas { input, input_shape, output_shape, sample_type, edge: options.edge, positions })
    }

    /// The values of [`GEOMETRY`](crate::check::GEOMETRY).
    pub(super) fn geometry(&self) -> [Value; 4] {
        let [row, col, _] = self.positions.clone();
        let [row, col] = [row, col].map(|int| Value::varying(int.to_dyn(), DType::I32, Varies::ByPixel));
        let extent = |axis| Value::varying(self.input_extent(axis).to_dyn(), DType::I32, Varies::Never);
        [row, col, extent(0), extent(1)]
    }

    fn input_extent(&self, axis: usize) -> Array<i32> {
        Size::from(self.input_shape[axis]).to_array()
    }

    /// Whether the output has that channel.
    pub(super) fn has_alpha(&self) -> bool {
        self.output_shape[2] == 4
    }

    /// Whether this is the channel that is being computed.
    pub(super) fn is_channel(&self, channel: i32) -> Value {
        Value::varying(
            self.positions[2].eq(Array::constant(channel)).to_dyn(),
            DType::Bool,
            Varies::ByChannel,
        )
    }

    /// Reads a channel of the input, or else the one that is being computed.
    pub(super) fn read(&self, channel: Option<i32>, row: &Value, col: &Value) -> Value {
        let at = [row.array.typed(), col.array.typed()];
        let lacks_alpha = self.input_shape[2] == 3;
        let array = match channel {
            Some(ALPHA) if lacks_alpha => self.opaque(&at),
            Some(channel) => self.sample(&at, &Array::constant(channel)),
            None if lacks_alpha && self.has_alpha() => {
                let is_alpha = self.is_channel(ALPHA).array.typed::<bool>();
                cond(is_alpha, self.opaque(&at), self.sample(&at, &self.positions[2]))
            }
            None => self.sample(&at, &self.positions[2]),
        };
        let bounded = self.input.is_none_or(|(_, dtype)| dtype != DType::F32);
        Value {
            array: array.to_dyn(),
            dtype: DType::F32,
            known: if bounded { Known::Fraction } else { Known::Nothing },
            varies: if channel.is_some() { row.varies.max(col.varies) } else { Varies::ByChannel },
            implied: None,
        }
    }

    /// The alpha of an image that has no such channel.
    fn opaque(&self, at: &[Array<i32>; 2]) -> Array<f32> {
        if self.edge != Edge::Zero {
            return Array::constant(1.0);
        }
        let inside = |axis: usize| at[axis].ge(Array::constant(0)) & at[axis].lt(self.input_extent(axis));
        (inside(0) & inside(1)).cast()
    }

    fn sample(&self, [row, col]: &[Array<i32>; 2], channel: &Array<i32>) -> Array<f32> {
        let (image, dtype) = self.input.expect("a filter that reads has an input");
        let edge = match self.edge {
            Edge::Clamp => fusewire::Edge::Clamp,
            Edge::Wrap => fusewire::Edge::Wrap,
            Edge::Mirror => fusewire::Edge::Mirror,
            Edge::Zero => fusewire::Edge::Constant(Scalar::zero(dtype)),
        };
        let level = image.gather((row, col, channel), edge).cast::<f32>();
        match dtype {
            // 255 * 61681 * 69905 is 2^40 - 1, and the first product is exact. So this is the correctly rounded
            // `level / 255` without a division, which is slow on CPUs and inexact on some GPUs.
            DType::U8 => level * Array::constant(61681.0) * Array::constant(69905.0 / (1u64 << 40) as f32),
            DType::U16 => level / Array::constant(65535.0),
            _ => level,
        }
    }

    /// Puts the input's alpha beside a colour, if the output has that channel.
    pub(super) fn with_input_alpha(&self, colour: Value) -> Value {
        if !self.has_alpha() {
            return colour;
        }
        let [row, col, ..] = self.geometry();
        let alpha = self.read(Some(ALPHA), &row, &col);
        Value::emit(fusewire::ir::Op::Select, &[self.is_channel(ALPHA), alpha, colour])
    }

    /// The output image, from a float for each of its samples.
    pub(super) fn finish(&self, samples: &Value) -> Result<DynArray> {
        let mut image = samples.array.broadcast_to(self.output_shape);
        if self.sample_type != DType::F32 {
            let white = DynArray::constant(Scalar::highest(self.sample_type).cast(DType::F32));
            // The cast clamps, and makes 0 of NaN.
            image = (image * white).round().cast_to(self.sample_type);
        }
        image.error().cloned().map_or(Ok(image), |error| Err(error.into()))
    }
}
