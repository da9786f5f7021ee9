//! A cotangent while it is being summed.
//!
//! Many of its terms are zero in most places. Each keeps that form for as long as it can: a row that a loop reads is
//! added in place, and the part of a join that came from one array is cut out again with no mask.

use fusewire_ir::graph::{Graph, Operation, Type, Value, broadcast_position};
use fusewire_ir::index::{self, Atom, Expr, IndexOp};
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::Change;
use super::shapes::{shaped, total, zeros};
use crate::{Array, DynArray};

/// What a select's condition says of the position, as expressions that are all at least 0.
pub(super) struct Limits {
    pub if_true: Vec<Expr>,
    pub if_false: Option<Vec<Expr>>,
}

impl Limits {
    /// `None` unless the condition is one that padding or joining makes.
    pub fn of_select(graph: &Graph, select: Value) -> Option<Limits> {
        let (condition, here) = (graph.operands(select)[0], index::axes(graph.node(select).shape().len()));
        let position = |&operand: &Value| match (&graph.node(operand).operation, graph.type_of(operand)) {
            (Operation::Position(expr), Type { dtype: DType::I32 | DType::I64, shape }) => {
                Some(expr.at(&broadcast_position(&here, shape)))
            }
            _ => None,
        };
        let operands: Vec<Expr> = graph.operands(condition).iter().map(position).collect::<Option<_>>()?;
        match (&graph.node(condition).operation, &operands[..]) {
            (Operation::Map(Op::Lt), [index, end]) if end.is_size() => {
                Some(Limits { if_true: vec![end - 1 - index], if_false: Some(vec![index - end]) })
            }
            (Operation::Map(Op::Cast(_)), [flag]) if flag.constant_term() == 0 => {
                let term = flag.terms().iter().exactly_one().ok().filter(|term| term.coefficient() == 1)?;
                let limits = term.factors().iter().map(|factor| match factor {
                    Atom::Call(IndexOp::Inside, index, extent) => Some(within(index, extent)),
                    _ => None,
                });
                Some(Limits { if_true: limits.collect::<Option<Vec<_>>>()?.concat(), if_false: None })
            }
            _ => None,
        }
    }
}

/// The expressions that are at least 0 where an index is in range.
pub(super) fn within(index: &Expr, extent: &Expr) -> [Expr; 2] {
    [index.clone(), extent - 1 - index]
}

/// Whether `wanted` is at least 0 at every position of a shape where all the `facts` are.
pub(super) fn follows(wanted: &Expr, facts: &[Expr], shape: &[Expr]) -> bool {
    let is_natural = |expr: &Expr| expr.bounds(shape).is_some_and(|(least, _)| least.is_natural());
    is_natural(wanted) || facts.iter().any(|fact| is_natural(&(wanted - fact)))
}

/// A mask that is yet to be applied, with the expressions that are all at least 0 just where it is true.
#[derive(Clone)]
pub(super) struct Region {
    pub mask: Array<bool>,
    pub limits: Vec<Expr>,
}

impl Region {
    pub fn follows_from(&self, facts: &[Expr], shape: &[Expr]) -> bool {
        self.limits.iter().all(|limit| follows(limit, facts, shape))
    }
}

pub(super) fn masked(values: &DynArray, regions: &[Region]) -> DynArray {
    regions.iter().fold(values.clone(), |values, region| values.only_where(&region.mask))
}

#[derive(Clone)]
pub(super) enum Term {
    /// Values that broadcast to the array, and are zero outside each of some regions.
    Whole(DynArray, Vec<Region>),
    /// Values for a window of the array. If the sizes decide its starts, `indices` are those of a view of it.
    Window { values: DynArray, starts: Vec<DynArray>, steps: Vec<u64>, indices: Option<Vec<Expr>> },
    /// Values for elements that are in range. Where an element is named twice, both values are its total.
    Points { values: DynArray, indices: Vec<DynArray> },
}

impl From<DynArray> for Term {
    fn from(values: DynArray) -> Term {
        Term::Whole(values, Vec::new())
    }
}

/// The terms of one cotangent.
#[derive(Clone, Default)]
pub(super) struct Sum(pub Vec<Term>);

impl Sum {
    /// The first error that a term carries.
    pub fn is_sound(&self) -> Result<()> {
        self.0.iter().try_for_each(
            |(Term::Whole(values, _) | Term::Window { values, .. } | Term::Points { values, .. })| {
                values.node().map(drop)
            },
        )
    }

    pub fn total(self, ty: &Type) -> Result<Change> {
        let whole = self.0.iter().map(|term| match term {
            Term::Whole(values, regions) => Some(masked(values, regions)),
            _ => None,
        });
        let mut sum = total(whole);
        for term in self.0.into_iter().filter(|term| !matches!(term, Term::Whole(..))) {
            let base = sum.as_ref().map_or_else(|| zeros(ty.dtype, &ty.shape), |sum| sum.spread(&ty.shape));
            sum = Some(term.added_to(base, sum.is_none())?);
        }
        Ok(sum)
    }
}

impl Term {
    fn added_to(self, base: DynArray, is_zero: bool) -> Result<DynArray> {
        let (operation, old, values, places) = match self {
            Term::Whole(..) => unreachable!("it is added to the whole array"),
            Term::Window { values, starts, steps, indices } => {
                let old = match indices {
                    Some(indices) => base.view(indices, values.extents()?),
                    None => window(&base, &starts, &steps, values.extents()?),
                };
                (Operation::Update { steps }, old, values, starts)
            }
            Term::Points { values, indices } => {
                let operands = [vec![base.clone()], indices.clone()].concat();
                (
                    Operation::Put,
                    shaped(Operation::Gather(IndexOp::Clamp), &operands, values.extents()?),
                    values,
                    indices,
                )
            }
        };
        let values = if is_zero { values } else { (old + &values).spread_like(&values) };
        Ok(shaped(operation, &[vec![base.clone(), values], places].concat(), base.extents()?))
    }
}

/// The elements that an update with these starts, steps and counts would write.
pub(super) fn window(base: &DynArray, starts: &[DynArray], steps: &[u64], counts: &[Expr]) -> DynArray {
    let span = |(count, &step): (&Expr, &u64)| match step {
        1 => count.clone(),
        _ => ((count - 1) * step as i64 + 1).at_least(0),
    };
    let (spans, operands) =
        (izip!(counts, steps).map(span).collect_vec(), [std::slice::from_ref(base), starts].concat());
    let indices = izip!(index::axes(counts.len()), steps).map(|(index, &step)| index * step as i64);
    shaped(Operation::Slice, &operands, &spans).view(indices.collect(), counts)
}
