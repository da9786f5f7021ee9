//! Slices at run-time starts, and updates.

use itertools::izip;
use smallvec::SmallVec;

use crate::domain::{Domain, Store};
use crate::interpret::Interpreter;
use crate::tensor::{Shared, Tensor, elements, for_each_choice, for_each_position, offset};

impl<D: Domain> Interpreter<'_, D> {
    /// The starts, moved as little as lets a window of these spans fit. `None` if one is in doubt.
    fn starts(&self, starts: &[Shared<D>], extents: &[usize], spans: &[usize]) -> Option<Vec<usize>> {
        let each = izip!(starts, extents, spans).map(|(start, &extent, &span)| {
            let (least, most) = self.domain.span(start.get([]));
            let [least, most] = [least, most].map(|start| start.clamp(0, (extent - span) as i128) as usize);
            (least == most).then_some(least)
        });
        each.collect()
    }

    pub fn slice(&self, operands: &[Shared<D>], result: &mut Tensor<D>) {
        if elements(&result.shape) == 0 {
            return;
        }
        let Some(starts) = self.starts(&operands[1..], &operands[0].shape, &result.shape) else {
            return result.forget(self.domain);
        };
        for_each_position(&result.shape, |at, position| {
            result
                .store
                .set(at, operands[0].get(position.iter().zip(&starts).map(|(index, start)| index + start)));
        });
    }

    pub fn update(&self, steps: &[u64], operands: &[Shared<D>], result: &mut Tensor<D>) {
        let (base, values) = (&operands[0], &operands[1]);
        (0..elements(&base.shape)).for_each(|at| result.store.set(at, base.store.get(at)));
        if elements(&values.shape) == 0 {
            return;
        }
        let spans = values.shape.iter().zip(steps).map(|(&count, &step)| (count - 1) * step as usize + 1);
        let Some(starts) = self.starts(&operands[2..], &base.shape, &spans.collect::<Vec<_>>()) else {
            return result.forget(self.domain);
        };
        for_each_position(&values.shape, |from, position| {
            let to =
                izip!(position, steps, &starts).map(|(index, &step, start)| start + index * step as usize);
            result.store.set(offset(&base.shape, to), values.store.get(from));
        });
    }

    pub fn put(&self, operands: &[Shared<D>], result: &mut Tensor<D>) {
        let (domain, base, values) = (self.domain, &operands[0], &operands[1]);
        (0..elements(&base.shape)).for_each(|at| result.store.set(at, base.store.get(at)));
        let mut followed = true;
        for_each_position(&values.shape, |from, position| {
            let mut spans: SmallVec<[_; 4]> =
                operands[2..].iter().map(|index| domain.span(index.broadcast(position))).collect();
            let certain = spans.iter().all(|(least, most)| least == most);
            for (span, &extent) in spans.iter_mut().zip(&base.shape) {
                *span = (span.0.max(0), span.1.min(extent as i128 - 1));
            }
            let choices = for_each_choice(&spans, |to| {
                let (at, value) =
                    (offset(&base.shape, to.map(|index| index as usize)), values.store.get(from));
                result
                    .store
                    .set(at, if certain { value } else { domain.either(value, result.store.get(at)) });
            });
            followed &= choices.is_some();
        });
        if !followed {
            result.forget(domain);
        }
    }
}
