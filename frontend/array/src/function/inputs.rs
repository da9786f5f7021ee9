//! What a function can be given.

use std::fmt;

use fusewire_ir::Scalar;

use crate::arrays::for_tuples;
use crate::{Array, Complex, DynArray, Kind, Size, bf16, f16};

/// One argument of a [`Function`](crate::Function).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument {
    /// An array. Its element type and rank are fixed, and its extents may change from call to call.
    Array(DynArray),
    /// A number, which the traced code sees as an array of rank 0.
    Scalar(Scalar),
    /// A size, which shapes may depend on.
    Size(Size),
}

/// The arguments of a [`Function`](crate::Function): an array, a number, a `usize` or [`Size`], or a tuple or list of such things.
pub trait Inputs {
    /// What the traced code gets in their place.
    type Traced;

    /// Appends each argument, in a fixed order.
    fn flatten(&self, into: &mut Vec<Argument>);

    /// The same structure around the stand-ins, which `next` gives in that order.
    fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Self::Traced;
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Argument::Array(array) => match array.node() {
                Ok(node) => write!(f, "{}", node.ty),
                Err(error) => write!(f, "{error}"),
            },
            Argument::Scalar(scalar) => write!(f, "{} {scalar}", scalar.dtype()),
            Argument::Size(size) => write!(f, "size {size:?}"),
        }
    }
}

fn traced_array<T: Kind>(next: &mut dyn FnMut() -> Argument) -> Array<T> {
    let Argument::Array(array) = next() else { unreachable!("an array stands in for an array or a number") };
    array.typed()
}

impl<T: Kind> Inputs for Array<T> {
    type Traced = Array<T>;

    fn flatten(&self, into: &mut Vec<Argument>) {
        into.push(Argument::Array(self.to_dyn()));
    }

    fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Array<T> {
        traced_array(next)
    }
}

macro_rules! number_inputs {
    ($($number:ty)+) => {$(
        impl Inputs for $number {
            type Traced = Array<$number>;

            fn flatten(&self, into: &mut Vec<Argument>) {
                into.push(Argument::Scalar((*self).into()));
            }

            fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Self::Traced {
                traced_array(next)
            }
        }
    )+};
}
number_inputs!(bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 Complex<f32> Complex<f64>);

macro_rules! size_inputs {
    ($($size:ty)+) => {$(
        impl Inputs for $size {
            type Traced = Size;

            fn flatten(&self, into: &mut Vec<Argument>) {
                into.push(Argument::Size(self.to_owned().into()));
            }

            fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Size {
                let Argument::Size(size) = next() else { unreachable!("a size stands in for a size") };
                size
            }
        }
    )+};
}
size_inputs!(usize Size);

impl Inputs for Argument {
    type Traced = Argument;

    fn flatten(&self, into: &mut Vec<Argument>) {
        into.push(self.clone());
    }

    fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Argument {
        next()
    }
}

impl<I: Inputs + ?Sized> Inputs for &I {
    type Traced = I::Traced;

    fn flatten(&self, into: &mut Vec<Argument>) {
        I::flatten(self, into);
    }

    fn traced(&self, next: &mut dyn FnMut() -> Argument) -> I::Traced {
        I::traced(self, next)
    }
}

impl<I: Inputs> Inputs for [I] {
    type Traced = Vec<I::Traced>;

    fn flatten(&self, into: &mut Vec<Argument>) {
        self.iter().for_each(|item| item.flatten(into));
    }

    fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Self::Traced {
        self.iter().map(|item| item.traced(next)).collect()
    }
}

impl Inputs for () {
    type Traced = ();

    fn flatten(&self, _: &mut Vec<Argument>) {}

    fn traced(&self, _: &mut dyn FnMut() -> Argument) {}
}

impl<I: Inputs> Inputs for Vec<I> {
    type Traced = Vec<I::Traced>;

    fn flatten(&self, into: &mut Vec<Argument>) {
        self[..].flatten(into);
    }

    fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Self::Traced {
        self[..].traced(next)
    }
}

impl<I: Inputs, const N: usize> Inputs for [I; N] {
    type Traced = [I::Traced; N];

    fn flatten(&self, into: &mut Vec<Argument>) {
        self[..].flatten(into);
    }

    fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Self::Traced {
        self.each_ref().map(|item| item.traced(next))
    }
}

macro_rules! tuple_of_inputs {
    ($($name:ident $field:tt),+) => {
        impl<$($name: Inputs),+> Inputs for ($($name,)+) {
            type Traced = ($($name::Traced,)+);

            fn flatten(&self, into: &mut Vec<Argument>) {
                $(self.$field.flatten(into);)+
            }

            fn traced(&self, next: &mut dyn FnMut() -> Argument) -> Self::Traced {
                ($(self.$field.traced(next),)+)
            }
        }
    };
}
for_tuples!(tuple_of_inputs);
