//! The two forms of a value in the plain types: as it is stored, and as it is computed with.

use smallvec::{SmallVec, smallvec};

use super::halves;
use crate::graph::{GraphBuilder, Operation, Type, Typed};
use crate::index::{Expr, axes};
use crate::{DType, Scalar};

pub(super) type Parts<'a> = SmallVec<[Typed<'a>; 2]>;

/// It has at least one form, and makes the other when that is first asked for.
#[derive(Clone)]
pub(super) struct Forms<'a> {
    pub dtype: DType,
    stored: Option<Typed<'a>>,
    parts: Parts<'a>,
    was_stored: bool,
}

pub(super) fn stored_type(ty: &Type) -> Type {
    let dtype = if ty.dtype.is_half() { DType::U16 } else { ty.dtype.real() };
    Type { dtype, shape: ty.shape.iter().cloned().chain(ty.dtype.is_complex().then(|| 2.into())).collect() }
}

pub(super) fn part_types(ty: &Type) -> impl ExactSizeIterator<Item = Type> + use<> {
    let part = Type { dtype: ty.dtype.real().widened(), shape: ty.shape.clone() };
    std::iter::repeat_n(part, if ty.dtype.is_complex() { 2 } else { 1 })
}

impl<'a> Forms<'a> {
    pub fn from_stored(dtype: DType, stored: Typed<'a>) -> Forms<'a> {
        Forms { dtype, stored: Some(stored), parts: Parts::new(), was_stored: true }
    }

    /// A half's part must hold a half's value.
    pub fn from_parts(dtype: DType, parts: impl IntoIterator<Item = Typed<'a>>) -> Forms<'a> {
        Forms { dtype, stored: None, parts: parts.into_iter().collect(), was_stored: false }
    }

    /// As [`Forms::from_parts`], where a half's part may be any number.
    pub fn rounded(dtype: DType, parts: Parts<'a>) -> Forms<'a> {
        match dtype.is_half() {
            true => Forms::from_stored(dtype, halves::narrow(parts[0], dtype)),
            false => Forms::from_parts(dtype, parts),
        }
    }

    pub fn constant(b: &'a GraphBuilder, value: Scalar, shape: &[Expr]) -> Forms<'a> {
        let filled = |part: Scalar| {
            b.leaf(Operation::Const(part), Type { dtype: part.dtype(), shape: shape.to_vec() })
        };
        match value.dtype() {
            dtype if dtype.is_complex() => Forms::from_parts(dtype, value.parts().map(filled)),
            dtype if dtype.is_half() => {
                Forms::from_stored(dtype, filled(Scalar::from_bits(DType::U16, value.bits())))
            }
            dtype => Forms::from_stored(dtype, filled(value)),
        }
    }

    /// Whether the stored form came first.
    pub fn was_stored(&self) -> bool {
        self.was_stored
    }

    pub fn stored(&mut self) -> Typed<'a> {
        *self.stored.get_or_insert_with(|| match self.parts[..] {
            [re, im] => {
                let (shape, rank) =
                    (stored_type(&Type { dtype: self.dtype, shape: re.shape() }).shape, re.shape().len());
                let is_second = re.builder.position(Expr::axis(0), DType::I32, &[2.into()]).cast(DType::Bool);
                re.view(axes(rank), &shape).unless(is_second, im.view(axes(rank), &shape))
            }
            _ if self.dtype.is_half() => halves::narrow(self.parts[0], self.dtype),
            _ => self.parts[0],
        })
    }

    pub fn parts(&mut self) -> Parts<'a> {
        if let Some(stored) = self.stored.filter(|_| self.parts.is_empty()) {
            self.parts = if self.dtype.is_complex() {
                let mut shape = stored.shape();
                shape.pop();
                (0..2)
                    .map(|part| stored.view([axes(shape.len()), vec![part.into()]].concat(), &shape))
                    .collect()
            } else {
                smallvec![if self.dtype.is_half() { halves::widen(stored, self.dtype) } else { stored }]
            };
        }
        self.parts.clone()
    }

    /// For the result of a scalar operation, in which only a real can be in the stored form.
    pub fn broadcast_to(mut self, shape: &[Expr]) -> Forms<'a> {
        self.stored.iter_mut().chain(&mut self.parts).for_each(|form| *form = form.broadcast_to(shape));
        self
    }
}
