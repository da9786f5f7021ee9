//! `blend`, which mixes whole pixels, and the reads that it changes.
//!
//! Half of a white pixel and half of a clear one is white at half alpha, whatever colour the clear one stores. So the
//! mixture is computed twice: of the alphas, and of the colours times their alphas. The colour is their quotient.
//! This is the premultiplied form of Porter and Duff's "Compositing Digital Images".

use fusewire::ir::Op;

use super::value::Value;
use super::{Compiled, Compiler};
use crate::check::Type;
use crate::syntax::{ALPHA, BuiltIn, Expr, Form};

/// Less alpha than this is clear. Some devices cannot divide by the tiny numbers that a repeated blur leaves.
const FAINTEST: f32 = 1e-20;

/// What `pixel` gives.
#[derive(Clone, Copy)]
pub(super) enum Reading {
    Colour,
    Alpha,
    ColourTimesAlpha,
}

impl<'a> Compiler<'a> {
    pub(super) fn blend(&mut self, mixture: &'a Expr) -> Compiled {
        // A lone `pixel` mixes nothing, and already reads alpha in that channel.
        if !self.canvas.has_alpha() || matches!(*mixture.form, Form::Call(BuiltIn::Read(None), _)) {
            return self.widened(mixture, Type::Float);
        }
        let alpha = self.with_reading(Reading::Alpha, |this| this.widened(mixture, Type::Float))?;
        let weighted =
            self.with_reading(Reading::ColourTimesAlpha, |this| this.widened(mixture, Type::Float))?;
        let is_seen = self.apply(Op::Lt, [Value::constant(FAINTEST), alpha.clone()]);
        let colour = self.apply(Op::Div, [weighted, alpha.clone()]);
        let colour = self.apply(Op::Select, [is_seen, colour, Value::constant(0f32)]);
        Ok(self.apply(Op::Select, [self.canvas.is_channel(ALPHA), alpha, colour]))
    }

    pub(super) fn read(&mut self, channel: Option<i32>, place: &'a [Expr]) -> Compiled {
        // The place may itself come from the picture, and must be the same for the colour as for its alpha.
        let row = self.with_reading(Reading::Colour, |this| this.value(&place[0]))?;
        let col = self.with_reading(Reading::Colour, |this| this.value(&place[1]))?;
        self.operations += 1;
        let canvas = self.canvas;
        let read = |channel| canvas.read(channel, &row, &col);
        Ok(match (channel, self.reading) {
            (Some(_), _) | (None, Reading::Colour) => read(channel),
            (None, Reading::Alpha) => read(Some(ALPHA)),
            (None, Reading::ColourTimesAlpha) => {
                let colour = read(None);
                Value { known: colour.known, ..self.apply(Op::Mul, [colour, read(Some(ALPHA))]) }
            }
        })
    }

    fn with_reading(&mut self, reading: Reading, compile: impl FnOnce(&mut Self) -> Compiled) -> Compiled {
        let outer = std::mem::replace(&mut self.reading, reading);
        let value = compile(self);
        self.reading = outer;
        value
    }
}
