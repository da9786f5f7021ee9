//! What the interpreter computes with: single values, or sets of the values that a target may give.

use fusewire_ir::graph::Combiner;
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::{Error, ErrorKind, Result, zeroed};
use smallvec::SmallVec;

use crate::product::{Product, WideFloat};
use crate::scalar;

/// One element of each of several arrays.
pub type Tuple<E> = SmallVec<[E; 2]>;

/// A meaning for elements. Where an element may be one of several values, the interpreter follows each choice.
pub trait Domain {
    /// What stands for one value.
    type Element: Copy + From<Scalar>;
    /// The elements of an array.
    type Store: Store<Self::Element>;

    /// Applies a scalar operation.
    fn apply(&self, op: Op, operands: &[Self::Element]) -> Self::Element;

    /// The least and the greatest [`rank`] that the element may have.
    fn span(&self, element: Self::Element) -> (i128, i128);

    /// The element's value, if it is known to have only one.
    fn only_value(&self, _element: Self::Element) -> Option<Scalar> {
        None
    }

    /// An element that may be either of two.
    fn either(&self, a: Self::Element, b: Self::Element) -> Self::Element;

    /// An element of which nothing is known. It is asked for only where there was a doubt.
    fn anything(&self, dtype: DType) -> Self::Element;

    /// Whether totals that round are to have the reproducible order. [`Domain::total`] is then not asked for those.
    fn is_reproducible(&self) -> bool {
        false
    }

    /// A way to combine arrays of these types, in place of the interpreter's own pairwise order.
    fn total(&self, _combiner: &Combiner, _types: &[DType]) -> Option<Box<dyn Total<Self::Element>>> {
        None
    }
}

/// The elements of one array, in row-major order.
pub trait Store<E>: Sized {
    /// Makes `len` zeros.
    fn zeros(dtype: DType, len: usize) -> Result<Self>;
    /// Reads an element.
    fn get(&self, offset: usize) -> E;
    /// Changes an element.
    fn set(&mut self, offset: usize, element: E);
}

/// A reduction in progress.
pub trait Total<E> {
    /// Starts again with no elements.
    fn clear(&mut self);
    /// Takes in the next element of each array.
    fn push(&mut self, elements: Tuple<E>);
    /// The combination of all so far.
    fn get(&mut self) -> Tuple<E>;
}

/// A value's place in the order of a sort. An integer's is itself; NaN comes last, and -0 equals +0.
pub fn rank(value: Scalar) -> i128 {
    match value.to_float() {
        _ if !value.dtype().is_float() => value.to_int(),
        float if float.is_nan() => 1 << 64,
        float if float < 0.0 => -i128::from(float.abs().to_bits()),
        float => float.abs().to_bits().into(),
    }
}

/// Plain values.
pub(crate) struct Concrete {
    pub is_reproducible: bool,
}

impl Domain for Concrete {
    type Element = Scalar;
    type Store = Packed;

    fn apply(&self, op: Op, operands: &[Scalar]) -> Scalar {
        if self.is_reproducible {
            scalar::apply_reproducibly(op, operands)
        } else {
            scalar::apply(op, operands)
        }
    }

    fn is_reproducible(&self) -> bool {
        self.is_reproducible
    }

    fn span(&self, element: Scalar) -> (i128, i128) {
        (rank(element), rank(element))
    }

    fn only_value(&self, element: Scalar) -> Option<Scalar> {
        Some(element)
    }

    fn either(&self, _: Scalar, _: Scalar) -> Scalar {
        unreachable!("a plain value leaves no choice")
    }

    fn anything(&self, _: DType) -> Scalar {
        unreachable!("a plain value leaves no choice")
    }

    fn total(&self, combiner: &Combiner, types: &[DType]) -> Option<Box<dyn Total<Scalar>>> {
        let multiplies_floats = *combiner == Combiner::Op(Op::Mul) && types[0].is_float();
        multiplies_floats.then(|| Box::new(Product(types[0], WideFloat::ONE)) as _)
    }
}

/// Plain values, each in as many bytes as its type takes.
pub(crate) struct Packed {
    dtype: DType,
    pub bytes: Vec<u8>,
}

/// The element at an offset in packed bytes.
pub fn unpack(dtype: DType, bytes: &[u8], offset: usize) -> Scalar {
    let element = &bytes[offset * dtype.bytes()..][..dtype.bytes()];
    let bits = match dtype.bytes() {
        _ if dtype.is_complex() => return Scalar::from_bytes(dtype, element),
        1 => element[0].into(),
        2 => bytemuck::pod_read_unaligned::<u16>(element).into(),
        4 => bytemuck::pod_read_unaligned::<u32>(element).into(),
        _ => bytemuck::pod_read_unaligned(element),
    };
    Scalar::from_bits(dtype, bits)
}

impl Store<Scalar> for Packed {
    fn zeros(dtype: DType, len: usize) -> Result<Packed> {
        let too_many = || Error::new(ErrorKind::OutOfMemory, format!("no memory holds {len} of {dtype}"));
        Ok(Packed { dtype, bytes: zeroed(len.checked_mul(dtype.bytes()).ok_or_else(too_many)?)? })
    }

    fn get(&self, offset: usize) -> Scalar {
        unpack(self.dtype, &self.bytes, offset)
    }

    fn set(&mut self, offset: usize, value: Scalar) {
        assert_eq!(value.dtype(), self.dtype);
        let (element, bits) =
            (&mut self.bytes[offset * self.dtype.bytes()..][..self.dtype.bytes()], value.bits());
        match element.len() {
            1 => element[0] = bits as u8,
            2 => element.copy_from_slice(&(bits as u16).to_ne_bytes()),
            4 => element.copy_from_slice(&(bits as u32).to_ne_bytes()),
            _ => element.copy_from_slice(&bits.to_ne_bytes()),
        }
    }
}

impl<E: Copy + From<Scalar>> Store<E> for Vec<E> {
    fn zeros(dtype: DType, len: usize) -> Result<Vec<E>> {
        let mut elements = Vec::new();
        elements.try_reserve_exact(len).map_err(|error| Error::new(ErrorKind::OutOfMemory, error))?;
        elements.resize(len, Scalar::zero(dtype).into());
        Ok(elements)
    }

    fn get(&self, offset: usize) -> E {
        self[offset]
    }

    fn set(&mut self, offset: usize, element: E) {
        self[offset] = element;
    }
}
