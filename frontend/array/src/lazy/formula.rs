//! Names for long formulas over sizes.
//!
//! The length of a slice mentions that of its array twice, so after `k` slices it would have 2^k terms. A formula that
//! grows long is therefore given a number, like a symbol's, and later ones mention only that.

use std::sync::Arc;

use fusewire_ir::index::{Atom, Expr, Var};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::symbols::{Symbol, Symbols, next_id};

const MAX_ATOMS: usize = 12;

/// The named formulas whose latest symbol is one and the same, which keeps them.
#[derive(Default)]
pub(super) struct Formulas {
    by_id: FxHashMap<u32, Arc<Formula>>,
    ids: FxHashMap<Expr, u32>,
}

pub(super) struct Formula {
    /// It is never negative, and mentions only lower ids.
    pub expr: Expr,
    /// The symbols that it depends on, directly or through other formulas, in rising order.
    symbols: Vec<u32>,
    /// Its value at a traced function's examples, unless it depends on data.
    example: Option<i64>,
}

fn mentioned(expr: &Expr) -> Vec<u32> {
    let mut ids = Vec::new();
    expr.for_each_atom(&mut |atom| {
        if let Atom::Var(Var::Size(id)) = atom {
            ids.push(*id);
        }
    });
    ids
}

impl Symbols {
    /// The same size, in a few atoms.
    pub fn shortened(&self, size: Expr) -> Expr {
        if size.complexity() <= MAX_ATOMS {
            return size;
        }
        // An unknown may not be negative, so a size is the difference of two.
        self.name(size.at_least(0)) - self.name((-size).at_least(0))
    }

    fn name(&self, expr: Expr) -> Expr {
        let symbols =
            mentioned(&expr).into_iter().flat_map(|id| self.behind(id)).sorted().dedup().collect_vec();
        let Some(keeper) = symbols.last().and_then(|&id| self.get(id)) else { return expr };
        let example = self.value(&expr, Symbol::example);
        let Formulas { by_id, ids } = &mut *keeper.formulas.lock();
        let id = *ids.entry(expr.clone()).or_insert_with(next_id);
        by_id.entry(id).or_insert_with(|| Arc::new(Formula { expr, symbols, example }));
        Var::Size(id).into()
    }

    /// The symbols that a formula depends on, or the symbol itself.
    pub(super) fn behind(&self, id: u32) -> Vec<u32> {
        self.formula(id).map_or(vec![id], |formula| formula.symbols.clone())
    }

    fn formula(&self, id: u32) -> Option<Arc<Formula>> {
        self.iter().find_map(|symbol| symbol.formulas.lock().by_id.get(&id).cloned())
    }

    pub(super) fn has_formulas(&self) -> bool {
        self.iter().any(|symbol| !symbol.formulas.lock().by_id.is_empty())
    }

    /// The formulas among some ids, and those that they mention at any depth, in order of their ids.
    pub(super) fn formulas_behind(&self, mut ids: Vec<u32>) -> Vec<(u32, Arc<Formula>)> {
        let mut found = FxHashMap::default();
        while let Some(id) = ids.pop() {
            if let Some(formula) = self.formula(id).filter(|_| !found.contains_key(&id)) {
                ids.extend(mentioned(&formula.expr));
                found.insert(id, formula);
            }
        }
        found.into_iter().sorted_by_key(|&(id, _)| id).collect()
    }

    /// The value of a formula, if `value_of` knows each symbol that it depends on.
    pub(super) fn formula_value(&self, id: u32, value_of: fn(&Symbol) -> Option<u64>) -> Option<i64> {
        let formula = self.formula(id)?;
        let known = formula.symbols.iter().map(|&id| Some((id, value_of(self.get(id)?)? as i64)));
        let mut values: FxHashMap<u32, i64> = known.collect::<Option<_>>()?;
        // A traced symbol has no value but its example.
        formula.example.or_else(|| {
            for (id, formula) in self.formulas_behind(vec![id]) {
                let value = formula.expr.substitute_sizes(&mut |id| values[&id].into());
                values.insert(id, value.constant_term());
            }
            Some(values[&id])
        })
    }
}
