//! A closure's derivative at one point, on flat lists of arrays. The typed functions and Python's are made of this.

use fusewire_ir::DType;
use fusewire_ir::index::{self, Expr};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::code::Traced;
use super::custom::flat;
use super::flow::Need;
use super::forward::{finished, push};
use super::reverse::Reverse;
use super::shapes::{index_type, position, prefixed, size};
use super::{Change, Direction, over_batch};
use crate::arrays::nodes;
use crate::lazy::{Build, Watch, ambient};
use crate::{Array, DynArray, Kind};

/// Follows what is made from some arrays, until it is finished or dropped.
#[doc(hidden)]
pub struct Recording {
    name: &'static str,
    watch: Watch,
    at: Vec<DynArray>,
}

/// What was made from some arrays.
#[doc(hidden)]
pub struct Derivative {
    name: &'static str,
    traced: Traced,
    at: Vec<DynArray>,
    /// The results that are differentiated come first.
    wanted: Vec<bool>,
    /// It is there if the direction is reverse.
    reverse: Option<Reverse>,
    values: Vec<DynArray>,
}

impl Recording {
    /// Also gives the arrays to work on in place of `at`.
    #[track_caller]
    pub fn new(name: &'static str, at: &[DynArray]) -> Result<(Recording, Vec<DynArray>)> {
        let (b, given) = (Build::new(name), nodes(&at)?);
        for ty in given.iter().map(|node| &node.ty) {
            b.ensure(ty.dtype.is_inexact(), || {
                format!("it differentiates by floats and complex numbers, not by {ty}")
            })?;
        }
        let (watch, arguments) = Watch::new(&given);
        let arguments = arguments.into_iter().map(|node| Array::from_node(Ok(node))).collect();
        Ok((Recording { name, watch, at: at.to_vec() }, arguments))
    }

    /// `others` are results that need no derivative.
    pub fn finish(
        self,
        results: &[DynArray],
        others: &[DynArray],
        direction: Direction,
    ) -> Result<Derivative> {
        let Recording { name, watch, at } = self;
        let mut traced = Traced::from(watch.excerpt(&nodes(&(results, others))?)?);
        nodes(&at)?.iter().for_each(|node| traced.symbols.extend(&node.symbols));
        let wanted = [vec![true; results.len()], vec![false; others.len()]].concat();
        let (reverse, values) = ambient::with_symbols(&traced.symbols, || -> Result<_> {
            let (code, inputs) = (&traced.code, traced.inputs(&at));
            if direction == Direction::Forward {
                return Ok((None, traced.guarded(code.run(&inputs)?)));
            }
            let needs = wanted.iter().map(|&is_wanted| Need::when(is_wanted)).collect_vec();
            let reverse = Reverse::new(code, &inputs, &traced.padded(vec![true; at.len()]), &needs)?;
            let values = traced.guarded(reverse.code.checked(&reverse.values, reverse.outputs()));
            Ok((Some(reverse), values))
        })?;
        Ok(Derivative { name, traced, at, wanted, reverse, values })
    }
}

impl<T: Kind> Array<T> {
    /// Whether a derivative that is being taken passes through it.
    #[doc(hidden)]
    pub fn is_differentiated(&self) -> bool {
        self.node().is_ok_and(|node| node.is_differentiated())
    }
}

impl Derivative {
    /// The results, and then the others.
    pub fn values(&self) -> &[DynArray] {
        &self.values
    }

    fn results(&self) -> &[DynArray] {
        &self.values[..self.wanted.iter().filter(|&&is_wanted| is_wanted).count()]
    }

    /// The values again, which share their work with the results' tangents, and those.
    #[track_caller]
    pub fn push(&self, tangents: &[DynArray]) -> Result<[Vec<DynArray>; 2]> {
        self.push_some(self.fitted("tangent", tangents, &self.at)?)
    }

    fn push_some(&self, tangents: Vec<Change>) -> Result<[Vec<DynArray>; 2]> {
        let Derivative { traced, at, wanted, .. } = self;
        ambient::with_symbols(&traced.symbols, || {
            let (values, found) = push(&traced.code, &traced.inputs(at), &traced.padded(tangents), wanted)?;
            Ok([traced.guarded(values), flat(&finished(traced, &found, self.results()))?])
        })
    }

    /// The arguments' cotangents, from the results'.
    ///
    /// # Panics
    /// If it was made to go forwards.
    #[track_caller]
    pub fn pull(&self, cotangents: &[DynArray]) -> Result<Vec<DynArray>> {
        self.pull_some(&self.fitted("cotangent", cotangents, self.results())?)
    }

    fn pull_some(&self, cotangents: &[Change]) -> Result<Vec<DynArray>> {
        let reverse = self.reverse.as_ref().expect("it was made to go backwards");
        ambient::with_symbols(&self.traced.symbols, || {
            let found = finished(&self.traced, &reverse.pull(cotangents, &[])?, &self.at);
            flat(&reverse.code.checked(&reverse.values, found))
        })
    }

    /// The cotangents for a result of 1. There must be one result, of rank 0.
    #[track_caller]
    pub fn gradient(&self) -> Result<Vec<DynArray>> {
        let b = Build::new(self.name);
        let types = self.results().iter().map(DynArray::ty).collect::<Result<Vec<_>>>()?;
        b.ensure(matches!(types[..], [ty] if ty.shape.is_empty() && ty.dtype.is_inexact()), || {
            format!(
                "the function must give one float of rank 0, not ({}); sum it, or take a Jacobian",
                types.iter().format(", ")
            )
        })?;
        self.pull_some(&[Some(self.results()[0].constant_like(1.0))])
    }

    /// For each result, a block for each argument: the result's axes, and then the argument's.
    pub fn jacobian(&self) -> Result<Vec<Vec<DynArray>>> {
        ambient::with_symbols(&self.traced.symbols, || {
            let results = self.results();
            if self.reverse.is_some() {
                return (0..results.len())
                    .map(|place| for_each_unit(results, place, |units| self.pull_some(&units)))
                    .collect();
            }
            let tangents = |units| self.push_some(units).map(|[_, tangents]| tangents);
            let columns = (0..self.at.len()).map(|place| for_each_unit(&self.at, place, tangents));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let block = |(column, argument): (&Vec<DynArray>, &DynArray), place: usize| {
                let (first, rank) = (argument.rank()? as isize, column[place].rank()? as isize);
                Ok(column[place].permute((first..rank).chain(0..first).collect_vec()))
            };
            (0..results.len())
                .map(|place| izip!(&columns, &self.at).map(|pair| block(pair, place)).collect())
                .collect()
        })
    }

    /// Checks that there is a change like each value. That of an integer or a mask is ignored.
    #[track_caller]
    fn fitted(&self, what: &str, changes: &[DynArray], values: &[DynArray]) -> Result<Vec<Change>> {
        let mut b = Build::new(self.name);
        b.ensure(changes.len() == values.len(), || {
            format!("it needs {} {what}s, not {}", values.len(), changes.len())
        })?;
        let fit = |(change, value): (&DynArray, &DynArray)| {
            let (change, value) = (b.operand(change)?, b.operand(value)?);
            if !value.ty.dtype.is_inexact() {
                return Ok(None);
            }
            let rule =
                || format!("the {what} of an array of {} must be like it, not {}", value.ty, change.ty);
            b.ensure(change.ty.dtype == value.ty.dtype, rule)?;
            b.require_same_shape(&change.ty.shape, &value.ty.shape, rule)?;
            let fitted = b.all_to(std::slice::from_ref(&change), &value.ty.shape)?.remove(0);
            Ok(Some(Array::from_node(Ok(fitted))))
        };
        izip!(changes, values).map(fit).collect()
    }
}

/// Applies a linear map to a change of 1 in each element of one array in turn. Its results get that array's axes first.
fn for_each_unit(
    arrays: &[DynArray],
    place: usize,
    map: impl FnOnce(Vec<Change>) -> Result<Vec<DynArray>>,
) -> Result<Vec<DynArray>> {
    let (ty, mut changes) = (arrays[place].ty()?, vec![None; arrays.len()]);
    let (count, domain) = (ty.elements(), prefixed(ty.elements(), &ty.shape));
    let (offset, dtype): (Expr, DType) =
        (index::flatten(&index::axes(domain.len())[1..], &ty.shape), index_type(&count));
    let units =
        position(offset, dtype, &domain).eq(position(Expr::axis(0), dtype, &domain)).cast_to(ty.dtype);
    let found = over_batch(&size(&count), &[units.spread(&domain)], |mut unit| {
        changes[place] = unit.pop().filter(|_| ty.dtype.is_inexact());
        map(changes)
    })?;
    let shaped = found.iter().map(|lanes| {
        let all = lanes.spread(&size(&count));
        let mut indices = index::axes(ty.shape.len() + all.rank()? - 1);
        let own = indices.split_off(ty.shape.len());
        Ok(all.view(
            prefixed(index::flatten(&indices, &ty.shape), &own),
            &[&ty.shape, &all.extents()?[1..]].concat(),
        ))
    });
    shaped.collect()
}
