//! What a user's kernel is sure to write, and what it is sure not to.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::facts::{Facts, Known, Slopes};
use crate::graph::tiled::{Formula, Place, Statement, Store};
use crate::index::Expr;
use crate::stage::MAX_SHORT_AXIS;

/// Whether some statement, at any depth, passes a test.
fn any(block: &[Statement], test: &impl Fn(&Statement) -> bool) -> bool {
    block.iter().any(|statement| test(statement) || any(statement.block(), test))
}

pub(crate) fn has_atomics(block: &[Statement], store: Store) -> bool {
    any(block, &|statement| matches!(statement, Statement::Atomic { place, .. } if place.store == store))
}

pub(crate) fn writes(block: &[Statement], store: Store) -> bool {
    has_atomics(block, store)
        || any(
            block,
            &|statement| matches!(statement, Statement::Store { place, .. } if place.store == store),
        )
}

/// The extent of a last axis that is short enough to be moved as one cell, or else 1.
pub(super) fn cell_width(shape: &[Expr]) -> usize {
    let extent = shape.last().and_then(Expr::as_constant);
    extent.filter(|extent| (2..=MAX_SHORT_AXIS).contains(extent)).map_or(1, |extent| extent as usize)
}

/// A store's indices, and the work-items that are sure to make it.
type SureStore<'a> = (Vec<&'a Known>, Vec<usize>);

/// The elements of a shared array that have been stored.
#[derive(Clone)]
struct Written {
    before_barrier: Vec<bool>,
    since_barrier: Vec<usize>,
}

impl Facts<'_> {
    /// How many statements at the start of a block load one cell in order, or store one. It is 1 if they do not.
    pub fn cell_at(&self, block: &[Statement], shape: &[Expr]) -> usize {
        let width = cell_width(shape);
        let places = block.iter().take(width).map_while(|statement| match (statement, &block[0]) {
            (Statement::Load { place, .. }, Statement::Load { place: first, .. })
            | (Statement::Store { place, .. }, Statement::Store { place: first, .. }) => Some((place, first)),
            _ => None,
        });
        let in_order = places.zip(0..).filter(|&((place, first), element)| {
            let Some((&last, cell)) = place.indices.split_last() else { return false };
            place.store == first.store
                && self.constant(last) == Some(element)
                && cell.iter().zip(&first.indices).all(|(&a, &b)| self.are_same(a, b))
        });
        if in_order.count() == width { width } else { 1 }
    }

    /// The number of statements that store to an output, if all do so in whole cells of this width.
    pub(super) fn stores_in_cells(
        &self,
        mut block: &[Statement],
        output: (Store, &[Expr]),
        width: usize,
    ) -> Option<usize> {
        let mut stores = 0;
        while let Some(statement) = block.first() {
            let is_own = matches!(statement, Statement::Store { place, .. } if place.store == output.0);
            let run = if is_own { self.cell_at(block, output.1) } else { 1 };
            if is_own && run < width {
                return None;
            }
            stores += if is_own { run } else { self.stores_in_cells(statement.block(), output, width)? };
            block = &block[run..];
        }
        Some(stores)
    }

    /// Those of some work-items for which a condition holds, if it is known, and is the same in every tile.
    fn passing(&self, condition: Formula, items: &[usize]) -> Option<Vec<usize>> {
        let known = self.known(condition)?;
        Some(items.iter().copied().filter(|&item| known.of(item) != 0).collect())
    }

    fn indices(&self, place: &Place) -> Option<Vec<&Known>> {
        place.indices.iter().map(|&index| self.known(index)).collect()
    }

    /// Whether every element of an output is stored, and none is read, so that it need not start as zeros.
    /// Only an atomic can read one, since the verifier refuses a load from an output.
    pub fn fills(&self, output: usize, shape: &[Expr]) -> bool {
        let (block, store) = (&self.kernel.statements.block, Store::Output(output));
        let stores = self.sure_stores(block, store, &(0..self.kernel.items()).collect_vec());
        let slopes = |(indices, _): &SureStore| indices.iter().map(|index| index.slopes).collect_vec();
        !has_atomics(block, store)
            && !self.assumptions.at_most(self.tiles.iter().product::<Expr>(), 0)
            && stores.iter().map(slopes).unique().any(|wanted| {
                self.cover(
                    &stores.iter().filter(|store| slopes(store) == wanted).collect_vec(),
                    &wanted,
                    shape,
                )
            })
    }

    fn sure_stores(&self, block: &[Statement], store: Store, items: &[usize]) -> Vec<SureStore<'_>> {
        let own = |statement: &Statement| match statement {
            Statement::Store { place, .. } if place.store == store => {
                Some(vec![(self.indices(place)?, items.to_vec())])
            }
            Statement::If { condition, block } => {
                Some(self.sure_stores(block, store, &self.passing(*condition, items)?))
            }
            _ => None,
        };
        block.iter().filter_map(own).flatten().collect()
    }

    /// Whether the first tile's stores fill a box, and the other tiles repeat that box all over a shape.
    fn cover(&self, stores: &[&SureStore], slopes: &[Slopes], shape: &[Expr]) -> bool {
        let values = |axis: usize| {
            stores.iter().flat_map(move |(at, items)| items.iter().map(move |&it| at[axis].of(it)))
        };
        let (mut sides, mut moves) = (Vec::new(), [false; 3]);
        for (axis, (slopes, extent)) in slopes.iter().zip(shape).enumerate() {
            let (side, copies) = match slopes.iter().positions(|&slope| slope != 0).collect_vec()[..] {
                [] => (values(axis).max().map_or(0, |last| last + 1), 1.into()),
                [along] if !std::mem::replace(&mut moves[along], true) => {
                    (slopes[along], self.tiles[along].clone())
                }
                _ => return false,
            };
            // Past 2^31 an index that follows the tile would wrap.
            if side <= 0 || !self.assumptions.at_most(extent, (copies * side).at_most(1 << 31)) {
                return false;
            }
            sides.push(side);
        }
        let stored =
            stores.iter().flat_map(|(at, items)| items.iter().filter_map(|&item| offset(at, item, &sides)));
        let volume = sides.iter().fold(1, |volume: i64, &side| volume.saturating_mul(side));
        stored.collect::<FxHashSet<_>>().len() as i64 == volume
    }

    /// Whether an element of a shared array may be read before a store to it, so that the array must start as zeros.
    pub fn needs_zeros(&self, shared: usize) -> bool {
        let statements = &self.kernel.statements;
        let shape = statements.shared[shared].1.iter().map(|&extent| i64::from(extent)).collect_vec();
        let mut written = Written {
            before_barrier: vec![false; shape.iter().product::<i64>() as usize],
            since_barrier: Vec::new(),
        };
        let items = (0..self.kernel.items()).collect_vec();
        self.reads_unwritten(&statements.block, (Store::Shared(shared), &shape), &items, &mut written)
    }

    fn reads_unwritten(
        &self,
        block: &[Statement],
        array: (Store, &[i64]),
        items: &[usize],
        written: &mut Written,
    ) -> bool {
        let elements = |place: &Place| {
            let at = self.indices(place).filter(|at| at.iter().all(|index| index.is_flat()))?;
            Some(
                items
                    .iter()
                    .filter_map(|&item| offset(&at, item, array.1))
                    .map(|offset| offset as usize)
                    .collect_vec(),
            )
        };
        let step = |statement: &Statement| match statement {
            Statement::Barrier => {
                written.since_barrier.drain(..).for_each(|element| written.before_barrier[element] = true);
                false
            }
            Statement::Store { place, .. } if place.store == array.0 => {
                written.since_barrier.extend(elements(place).unwrap_or_default());
                false
            }
            Statement::Load { place, .. } | Statement::Atomic { place, .. } if place.store == array.0 => {
                match elements(place) {
                    Some(elements) => elements.iter().any(|&element| !written.before_barrier[element]),
                    None => written.before_barrier.contains(&false),
                }
            }
            Statement::If { condition, block } if let Some(items) = self.passing(*condition, items) => {
                self.reads_unwritten(block, array, &items, written)
            }
            // It may not run, so what it writes counts only inside it.
            Statement::If { block, .. } | Statement::For { block, .. } => {
                self.reads_unwritten(block, array, items, &mut written.clone())
            }
            _ => false,
        };
        !items.is_empty() && block.iter().any(step)
    }
}

/// The row-major offset of a work-item's element in the first tile, if it is within a shape and is not vast.
fn offset(indices: &[&Known], item: usize, shape: &[i64]) -> Option<i64> {
    indices.iter().zip(shape).try_fold(0, |offset: i64, (index, &extent)| {
        let index = Some(index.of(item)).filter(|index| (0..extent).contains(index))?;
        offset.checked_mul(extent)?.checked_add(index)
    })
}
