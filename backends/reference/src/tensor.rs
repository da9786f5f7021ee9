use std::rc::Rc;

use fusewire_ir::DType;
use fusewire_ir::index::IndexOp;
use fusewire_runtime::Result;
use smallvec::SmallVec;

use crate::domain::{Domain, Store};
use crate::scalar;

/// An index that may be any of more elements than this is not followed.
const MAX_CHOICES: i128 = 64;

/// A whole array on the host.
pub(crate) struct Tensor<D: Domain> {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub store: D::Store,
}

pub(crate) type Shared<D> = Rc<Tensor<D>>;

/// The row-major offset of an element.
pub(crate) fn offset(shape: &[usize], indices: impl IntoIterator<Item = usize>) -> usize {
    shape.iter().zip(indices).fold(0, |offset, (&extent, index)| {
        assert!(index < extent, "index {index} on an axis of {extent}");
        offset * extent + index
    })
}

/// Calls `visit` with the offset and the position of each element, in row-major order.
pub(crate) fn for_each_position(shape: &[usize], mut visit: impl FnMut(usize, &[usize])) {
    let mut position: SmallVec<[usize; 4]> = smallvec::smallvec![0; shape.len()];
    for offset in 0..elements(shape) {
        visit(offset, &position);
        for (index, &extent) in position.iter_mut().zip(shape).rev() {
            *index += 1;
            if *index < extent {
                break;
            }
            *index = 0;
        }
    }
}

/// Calls `visit` with each position whose indices are within `spans`, unless there are too many to follow.
pub(crate) fn for_each_choice(
    spans: &[(i128, i128)],
    mut visit: impl FnMut(&mut dyn Iterator<Item = i128>),
) -> Option<()> {
    let widths: SmallVec<[usize; 4]> =
        spans.iter().map(|(least, most)| (most - least + 1).clamp(0, MAX_CHOICES + 1) as usize).collect();
    (elements(&widths) <= MAX_CHOICES as usize).then(|| {
        for_each_position(&widths, |_, steps| {
            visit(&mut spans.iter().zip(steps).map(|(span, &step)| span.0 + step as i128));
        });
    })
}

pub(crate) fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}

impl<D: Domain> Tensor<D> {
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Tensor<D>> {
        Ok(Tensor { dtype, shape: shape.to_vec(), store: Store::zeros(dtype, elements(shape))? })
    }

    pub fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(usize, &[usize]) -> D::Element,
    ) -> Result<Tensor<D>> {
        let mut tensor = Tensor::<D>::zeros(dtype, shape)?;
        for_each_position(shape, |offset, position| tensor.store.set(offset, element(offset, position)));
        Ok(tensor)
    }

    pub fn get(&self, indices: impl IntoIterator<Item = usize>) -> D::Element {
        self.store.get(offset(&self.shape, indices))
    }

    /// The element that broadcasts to a position.
    pub fn broadcast(&self, position: &[usize]) -> D::Element {
        let aligned = position[position.len() - self.shape.len()..].iter().zip(&self.shape);
        self.get(aligned.map(|(&index, &extent)| if extent == 1 { 0 } else { index }))
    }

    /// The element at some indices, which an edge rule brings into range.
    pub fn gather(&self, domain: &D, rule: IndexOp, indices: impl Iterator<Item = D::Element>) -> D::Element {
        let spans = indices.zip(&self.shape).map(|(index, &extent)| {
            let (least, most) = domain.span(index);
            let inside = |index| scalar::edge(rule, index, extent) as i128;
            match rule {
                IndexOp::Clamp => (inside(least), inside(most)),
                _ => (least, most.min(least + 2 * extent as i128 - 1)),
            }
        });
        let mut found = None;
        for_each_choice(&spans.collect::<SmallVec<[_; 4]>>(), |indices| {
            let read = self.get(indices.zip(&self.shape).map(|(index, &n)| scalar::edge(rule, index, n)));
            found = Some(found.map_or(read, |other| domain.either(other, read)));
        });
        found.unwrap_or_else(|| domain.anything(self.dtype))
    }

    /// Forgets what the elements are.
    pub fn forget(&mut self, domain: &D) {
        (0..elements(&self.shape)).for_each(|offset| self.store.set(offset, domain.anything(self.dtype)));
    }
}
