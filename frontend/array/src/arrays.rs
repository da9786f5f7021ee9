//! Several arrays as one argument or result.

use std::sync::Arc;

use fusewire_runtime::Result;

use crate::lazy::{Node, Recipe};
use crate::{Array, Complex, Dyn, DynArray, Element, Kind, bf16, f16};

/// An array, a reference to one, a number (as an array of rank 0), or a tuple, array or vector of such things.
///
/// A number needs its type, as in `0i32`, where nothing else gives it. Implement this for a struct to use that as a loop's state.
pub trait Arrays {
    /// The same structure, without references.
    type Owned: Arrays<Owned = Self::Owned>;

    /// Appends each array, in a fixed order.
    fn flatten(&self, into: &mut Vec<DynArray>);

    /// The same structure around other arrays, which `next` gives in that order.
    fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Self::Owned;
}

/// The nodes of some arrays, or the first error among them.
pub(crate) fn nodes(arrays: &impl Arrays) -> Result<Vec<Arc<Node>>> {
    let mut flat = Vec::new();
    arrays.flatten(&mut flat);
    flat.iter().map(|array| array.node().cloned()).collect()
}

/// The structure of `like` around some nodes, or around an error.
pub(crate) fn from_nodes<A: Arrays>(like: &A, nodes: Result<Vec<Arc<Node>>>) -> A::Owned {
    let mut nodes = nodes.map(Vec::into_iter);
    like.rebuild(&mut || {
        let remaining = nodes.as_mut().map_err(|error| error.clone());
        Array::from_node(
            remaining.map(|nodes| nodes.next().expect("`rebuild` takes as many arrays as `flatten` gives")),
        )
    })
}

impl<T: Kind> Arrays for Array<T> {
    type Owned = Array<T>;

    fn flatten(&self, into: &mut Vec<DynArray>) {
        into.push(self.to_dyn());
    }

    fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Array<T> {
        next().typed()
    }
}

impl<A: Arrays + ?Sized> Arrays for &A {
    type Owned = A::Owned;

    fn flatten(&self, into: &mut Vec<DynArray>) {
        A::flatten(self, into);
    }

    fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> A::Owned {
        A::rebuild(self, next)
    }
}

impl<A: Arrays> Arrays for [A] {
    type Owned = Vec<A::Owned>;

    fn flatten(&self, into: &mut Vec<DynArray>) {
        self.iter().for_each(|item| item.flatten(into));
    }

    fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Self::Owned {
        self.iter().map(|item| item.rebuild(next)).collect()
    }
}

impl<A: Arrays> Arrays for Vec<A> {
    type Owned = Vec<A::Owned>;

    fn flatten(&self, into: &mut Vec<DynArray>) {
        self[..].flatten(into);
    }

    fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Self::Owned {
        self[..].rebuild(next)
    }
}

impl<A: Arrays, const N: usize> Arrays for [A; N] {
    type Owned = [A::Owned; N];

    fn flatten(&self, into: &mut Vec<DynArray>) {
        self[..].flatten(into);
    }

    fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Self::Owned {
        self.each_ref().map(|item| item.rebuild(next))
    }
}

impl Arrays for () {
    type Owned = ();

    fn flatten(&self, _: &mut Vec<DynArray>) {}

    fn rebuild(&self, _: &mut dyn FnMut() -> DynArray) {}
}

macro_rules! numbers_as_arrays {
    ($($number:ty)+) => {$(
        impl Arrays for $number {
            type Owned = Array<$number>;

            fn flatten(&self, into: &mut Vec<DynArray>) {
                into.push(self.into_array().to_dyn());
            }

            fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Array<$number> {
                next().typed()
            }
        }
    )+};
}
numbers_as_arrays!(bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 Complex<f32> Complex<f64>);

/// Calls a macro with the type names and field numbers of each size of tuple.
macro_rules! for_tuples {
    ($implement:ident) => {
        $implement!(A 0);
        $implement!(A 0, B 1);
        $implement!(A 0, B 1, C 2);
        $implement!(A 0, B 1, C 2, D 3);
        $implement!(A 0, B 1, C 2, D 3, E 4);
        $implement!(A 0, B 1, C 2, D 3, E 4, F 5);
        $implement!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
        $implement!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
    };
}
pub(crate) use for_tuples;

macro_rules! tuple_of_arrays {
    ($($name:ident $field:tt),+) => {
        impl<$($name: Arrays),+> Arrays for ($($name,)+) {
            type Owned = ($($name::Owned,)+);

            fn flatten(&self, into: &mut Vec<DynArray>) {
                $(self.$field.flatten(into);)+
            }

            fn rebuild(&self, next: &mut dyn FnMut() -> DynArray) -> Self::Owned {
                ($(self.$field.rebuild(next),)+)
            }
        }
    };
}
for_tuples!(tuple_of_arrays);

/// An operand with elements of `T`: an array, a reference to one, or a plain number.
pub trait Operand<T: Kind> {
    /// The operand as an array; a number has rank 0.
    fn into_array(self) -> Array<T>;
}

impl<T: Kind> Operand<T> for Array<T> {
    fn into_array(self) -> Array<T> {
        self
    }
}

impl<T: Kind> Operand<T> for &Array<T> {
    fn into_array(self) -> Array<T> {
        self.clone()
    }
}

impl<T: Element> Operand<T> for T {
    fn into_array(self) -> Array<T> {
        Array::scalar_leaf(self, Recipe::Literal)
    }
}

impl Operand<Dyn> for crate::Scalar {
    fn into_array(self) -> DynArray {
        Array::scalar_leaf(self, Recipe::Literal)
    }
}
