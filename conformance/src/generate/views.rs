//! Recipes that rearrange elements.

use fusewire::{Array, DynArray, Edge, Size};

use super::values::with_type;
use super::{ANY, Flavour, Generator, INTEGER, extent_of};

pub(super) fn positions(g: &mut Generator) -> Option<DynArray> {
    let (like, axis) = g.along(ANY);
    let sizes = like.sizes().ok()?;
    let (dtype, whole) = (g.dtype(INTEGER), g.one_in(5));
    let positions = with_type!(dtype, T => match whole {
        true => like.size(axis).to_array::<T>().to_dyn(),
        false => Array::<T>::positions(sizes, axis).to_dyn(),
    }; I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);
    Some(positions ^ like.cast_to(dtype))
}

pub(super) fn slice(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(ANY);
    let extent = extent_of(&a, axis);
    let most = if g.one_in(3) { extent } else { extent.min(3) };
    let start = g.below(most.min(extent / 2) + 1);
    let (start, cut) = (start as isize, g.below(most - start + 1) as isize);
    Some(match (cut, g.one_in(2)) {
        (0, _) => a.slice(axis, start..),
        (_, true) => a.slice(axis, start..-cut),
        (_, false) => a.slice(axis, start..extent as isize - cut),
    })
}

pub(super) fn section(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(ANY);
    let stride: isize = g.pick(&[-1, -1, 2, 2, -2, 3, -3, 4, 7, 0]);
    let skipped = g.below(extent_of(&a, axis).min(3));
    let (size, step) = (a.size(axis), stride.abs().max(1));
    let count = (&size - skipped + (step - 1)) / step;
    Some(a.section(axis, if stride < 0 { size - 1 - skipped } else { skipped.into() }, count, stride))
}

pub(super) fn reshape(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(ANY);
    let mut sizes = a.sizes().ok()?;
    let all = sizes.iter().fold(Size::from(1), |product, size| product * size);
    match g.below(4) {
        0 => sizes = vec![all],
        1 => sizes.reverse(),
        2 if sizes.len() > 1 => {
            let axis = g.below(sizes.len() - 1);
            sizes[axis] = sizes.remove(axis) * &sizes[axis];
        }
        _ => {
            let factors: Vec<usize> = (1..=65).filter(|&factor| a.len().is_multiple_of(factor)).collect();
            let factor = g.pick(&factors);
            sizes = vec![all / factor];
            sizes.insert(g.below(2), factor.into());
        }
    }
    Some(a.reshape(sizes))
}

pub(super) fn broadcast(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(ANY);
    let mut sizes = a.sizes().ok()?;
    let (axis, extent) = (g.below(sizes.len() + 1), g.pick(&[2, 2, 3, 4, 5, 17, 0]));
    sizes.insert(axis, extent.into());
    Some(if axis == 0 { a.broadcast_to(sizes) } else { a.insert_axis(axis as isize).broadcast_to(sizes) })
}

pub(super) fn permute(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(ANY);
    let mut order: Vec<isize> = (0..a.shape.len() as isize).collect();
    g.rng.shuffle(&mut order);
    Some(a.permute(order))
}

pub(super) fn shift(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(ANY);
    let edge = g.edge(a.dtype);
    let offset = |&extent: &usize| match g.below(8) {
        _ if edge == Edge::Error && !g.one_in(4) => 0,
        0 | 1 => 0,
        2 => g.pick(&[-2, -1, 1, 2]) * extent as isize + g.within(-1..=1),
        3 => g.pick(&[8, -8, 9, -9, 1 << 33, -1_000_003]),
        _ => g.within(-3..=3),
    };
    let shifted = a.shift(a.shape.iter().map(offset).collect::<Vec<_>>(), edge);
    // With its source, it is a stencil.
    Some(if a.dtype.is_integer() && g.one_in(2) { shifted + a.array } else { shifted })
}

pub(super) fn gather(g: &mut Generator) -> Option<DynArray> {
    let (table, shape) = match g.tables.clone() {
        None => (g.along(ANY).0, g.case.shape.clone()),
        Some(tables) if !tables.is_empty() && g.one_in(2) => (g.pick(&tables), Vec::new()),
        Some(_) => {
            let (dtype, shape) = (g.dtype(ANY), g.pick(&[&[7][..], &[1], &[33], &[3, 5]]));
            (g.input_of(Flavour::Edges(8), dtype, shape), Vec::new())
        }
    };
    let edge = g.edge(table.dtype);
    let inside = g.one_in(4) ^ (edge == Edge::Error);
    let indices: Vec<_> = table.shape.iter().map(|&extent| g.indices(&shape, extent, inside)).collect();
    (!indices.is_empty()).then(|| table.gather(indices, edge))
}
