//! Sums of products over labelled axes. Operands are multiplied two at a time, each pair as a matrix product.

mod gate;
mod order;
mod subscripts;

use std::sync::Arc;

use fusewire_ir::Op;
use fusewire_ir::index::{self, Expr, IndexOp};
use fusewire_runtime::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(crate) use self::gate::{GATE, Gate};
use self::order::{Labels, Network, set_of};
use self::subscripts::{Label, Subscripts, describe};
use super::products::Terms;
use crate::lazy::{Build, Node, build};
use crate::{Arithmetic, Array, Axes, Operand, Size};

/// As in NumPy. The search for an order grows faster than their number.
const MAX_OPERANDS: usize = 64;

/// Sums of products in Einstein's notation, as NumPy's `einsum`, in the order that needs the fewest multiplications.
/// On a reproducible target the subscripts alone decide the order.
///
/// Each operand has a letter for each axis, or `...` for several that broadcast. A letter that is repeated in one
/// operand takes its diagonal. The result's letters follow `->`, and all others are summed. Without `->`, the result has
/// the axes of `...`, and then the letters that occur once, in alphabetical order with capitals first.
///
/// ```
/// # use fusewire::prelude::*;
/// let a = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
/// assert_eq!(einsum("ij,jk->ki", [&a, &a]).to_vec()?, [7, 15, 10, 22]);
/// assert_eq!(einsum("ii", [&a]).to_scalar()?, 5);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn einsum<T: Arithmetic>(
    subscripts: &str,
    operands: impl IntoIterator<Item = impl Operand<T>>,
) -> Array<T> {
    build("einsum", |b| {
        let operands: Vec<_> =
            operands.into_iter().map(|operand| b.operand(&operand.into_array())).try_collect()?;
        let count = operands.len();
        b.ensure(count <= MAX_OPERANDS, || format!("{count} operands are past the limit of {MAX_OPERANDS}"))?;
        let ranks = operands.iter().map(|operand| operand.ty.shape.len()).collect_vec();
        let subscripts = Subscripts::parse(subscripts, &ranks).map_err(|rule| b.error(rule))?;
        b.contract(&operands, &subscripts)
    })
}

impl<T: Arithmetic> Array<T> {
    /// The sum of products over pairs of this array's axes and the other's, as NumPy's `tensordot`. The result has this
    /// array's remaining axes, and then the other's.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(a.tensordot(&a, 0, 0).to_vec()?, [10, 14, 14, 20]);
    /// assert_eq!(a.tensordot(&a, [0, 1], [1, 0]).to_scalar()?, 29);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn tensordot(
        &self,
        other: &Array<T>,
        axes: impl Into<Axes>,
        other_axes: impl Into<Axes>,
    ) -> Array<T> {
        build("tensordot", |b| {
            let operands = [b.operand(self)?, b.operand(other)?];
            let [left, right] = operands.each_ref().map(|operand| &operand.ty.shape);
            let (mine, theirs) = (b.axes(axes, left)?, b.axes(other_axes, right)?);
            let rule = || {
                format!(
                    "the shapes {left:?} and {right:?} do not agree along the axes {mine:?} and {theirs:?}"
                )
            };
            b.ensure(mine.len() == theirs.len(), rule)?;
            let mut labels = [0..left.len(), left.len()..left.len() + right.len()]
                .map(|numbers| numbers.map(|number| number as Label).collect_vec());
            for (&own, &other) in mine.iter().zip(&theirs) {
                b.require_equal(&left[own], &right[other], rule)?;
                labels[1][other] = labels[0][own];
            }
            let result =
                labels.iter().flatten().copied().filter(|&label| !mine.contains(&label.into())).collect();
            b.contract(&operands, &Subscripts { operands: labels.into(), result })
        })
    }
}

/// An array whose axes have distinct labels.
#[derive(Clone)]
struct Tensor {
    node: Arc<Node>,
    labels: Vec<Label>,
    /// Those too along which it only stretches. They do not depend on the extents, so they decide a reproducible result.
    written: Labels,
}

impl Tensor {
    fn set(&self) -> Labels {
        set_of(&self.labels)
    }

    fn among(&self, set: Labels) -> Vec<Label> {
        self.labels.iter().copied().filter(|&label| set & 1 << label != 0).collect()
    }
}

type Extents = FxHashMap<Label, Expr>;

impl Build {
    fn contract(&mut self, operands: &[Arc<Node>], subscripts: &Subscripts) -> Result<Arc<Node>> {
        let types = operands.iter().map(|operand| operand.ty.dtype).unique().collect_vec();
        self.ensure(types.len() == 1, || {
            format!("the operands must have one type, not {}", types.iter().join(" and "))
        })?;
        self.identity(Op::Add, types[0])?;
        let labelled = || operands.iter().zip(&subscripts.operands);
        let extents = self.label_extents(labelled())?;
        let tensors: Vec<Tensor> =
            labelled().map(|(node, labels)| self.tensor(node, labels, &extents)).try_collect()?;

        let result = set_of(&subscripts.result);
        let mut network = Network::new(tensors.iter().map(Tensor::set).collect(), result);
        network.extents.fill(1.0);
        for (node, labels) in labelled() {
            for (extent, &label) in node.ty.shape.iter().zip(labels) {
                let typical = Size::new(Ok((extent.clone(), node.symbols.clone()))).typical().unwrap_or(1);
                network.extents[usize::from(label)] = network.extents[usize::from(label)].max(typical as f64);
            }
        }
        let best_order = network.order();
        if tensors.len() <= 2 || !types[0].is_inexact() {
            let product = self.in_order(tensors, &best_order, &subscripts.result, &extents)?;
            return self.converted(product, types[0]);
        }
        // A reproducible target must not go by the extents, lest one row be summed otherwise than many. So there are gates
        // even where the orders agree: without them a gradient would add its terms in another order.
        let fixed_order = Network::new(tensors.iter().map(|tensor| tensor.written).collect(), result).order();
        let mut side = |order: &[[usize; 2]], is_reproducible: bool| {
            let mut tensors = tensors.clone();
            for tensor in &mut tensors {
                tensor.node = self.gate(&tensor.node, Gate { is_reproducible, is_exit: false })?;
            }
            let product = self.in_order(tensors, order, &subscripts.result, &extents)?;
            self.gate(&product, Gate { is_reproducible, is_exit: true })
        };
        let sides = [side(&fixed_order, true)?, side(&best_order, false)?];
        let either = self.map(Op::Add, &sides)?;
        self.converted(either, types[0])
    }

    /// The product of all the tensors, with the `wanted` axes. See [`Network::order`].
    fn in_order(
        &mut self,
        tensors: Vec<Tensor>,
        order: &[[usize; 2]],
        wanted: &[Label],
        extents: &Extents,
    ) -> Result<Arc<Node>> {
        let (mut tensors, result) = (tensors.into_iter().map(Some).collect_vec(), set_of(wanted));
        for pair in order {
            let pair = pair.map(|number| tensors[number].take().expect("each is used once"));
            let needed = tensors.iter().flatten().fold(result, |set, other| set | other.set());
            let later = tensors.iter().flatten().fold(result, |set, other| set | other.written);
            tensors.push(Some(self.multiplied(pair, [needed, later], wanted, extents)?));
        }
        let last = tensors.pop().flatten().expect("one is left");
        let last = self.summed(last, result)?;
        self.arranged(&last, &wanted.iter().map(std::slice::from_ref).collect_vec(), extents)
    }

    /// Between operands, an extent of 1 stretches.
    fn label_extents<'a>(
        &mut self,
        operands: impl Iterator<Item = (&'a Arc<Node>, &'a Vec<Label>)>,
    ) -> Result<Extents> {
        let mut extents = Extents::default();
        for (node, labels) in operands {
            for (axis, (own, &label)) in node.ty.shape.iter().zip(labels).enumerate() {
                let rule =
                    |other: &Expr| format!("{} stands for the extents {other} and {own}", describe(label));
                let first =
                    &node.ty.shape[labels.iter().position(|&earlier| earlier == label).unwrap_or(axis)];
                self.require_equal(first, own, || rule(first))?;
                let known = extents.get(&label).unwrap_or(own);
                let common = self.common_extent(known, own, || rule(known))?;
                extents.insert(label, common);
            }
        }
        Ok(extents)
    }

    /// An operand without its repeated labels, or the axes along which it only stretches. Halves are widened.
    fn tensor(&mut self, node: &Arc<Node>, given: &[Label], extents: &Extents) -> Result<Tensor> {
        let own = || node.ty.shape.iter().zip(given);
        let stretches = |extent: &Expr, label: &Label| *extent == 1 && extents[label] != 1;
        let labels = own()
            .filter(|(extent, label)| !stretches(extent, label))
            .map(|(_, &label)| label)
            .unique()
            .collect_vec();
        let indices = own().map(|(extent, label)| match labels.iter().position(|kept| kept == label) {
            None => 0.into(),
            Some(axis) if *extent != extents[label] && self.may_be_one(extent) => {
                Expr::axis(axis).call(IndexOp::Clamp, extent)
            }
            Some(axis) => Expr::axis(axis),
        });
        let view =
            self.view(node, indices.collect(), labels.iter().map(|label| extents[label].clone()).collect())?;
        Ok(Tensor { node: self.widened(view)?, labels, written: set_of(given) })
    }

    /// The sum over the labels that are not needed.
    fn summed(&mut self, tensor: Tensor, needed: Labels) -> Result<Tensor> {
        let axes = tensor
            .labels
            .iter()
            .positions(|&label| needed & 1 << label == 0)
            .map(|axis| axis as isize)
            .collect_vec();
        if axes.is_empty() {
            return Ok(tensor);
        }
        Ok(Tensor { node: self.reduce(Op::Add, &tensor.node, axes)?, labels: tensor.among(needed), ..tensor })
    }

    /// A view with an axis for each group of labels. Its extent is 1 for a group that the tensor lacks.
    fn arranged(&mut self, tensor: &Tensor, groups: &[&[Label]], extents: &Extents) -> Result<Arc<Node>> {
        let (mut indices, mut shape) = (FxHashMap::default(), Vec::new());
        for (axis, group) in groups.iter().enumerate() {
            let own = group.iter().filter(|label| tensor.labels.contains(label)).collect_vec();
            let sides = own.iter().map(|&label| extents[label].clone()).collect_vec();
            indices.extend(own.into_iter().zip(index::unflatten(&Expr::axis(axis), &sides)));
            shape.push(sides.iter().product());
        }
        self.view(&tensor.node, tensor.labels.iter().map(|label| indices[label].clone()).collect(), shape)
    }

    /// The product of a pair, summed over the labels that are not needed. Its axes follow `wanted` as far as they can.
    /// `later` has the labels that are written in the result and the other operands.
    fn multiplied(
        &mut self,
        [a, b]: [Tensor; 2],
        [needed, later]: [Labels; 2],
        wanted: &[Label],
        extents: &Extents,
    ) -> Result<Tensor> {
        let (shared, written) = (a.set() & b.set(), (a.written | b.written) & later);
        // As in `matmul`, the right operand decides, so a vector's result is that of a matrix's row.
        let kind = if b.written & !a.written & later == 0 { Terms::OfVectors } else { Terms::OfMatrices };
        let mut pair = [self.summed(a, needed | shared)?, self.summed(b, needed | shared)?];
        let terms = pair[0].among(shared & !needed);
        let place = |label: &Label| wanted.iter().position(|other| other == label);
        let in_order = |labels: Vec<Label>| labels.into_iter().sorted_by_key(place).collect_vec();
        pair.sort_by_key(|tensor| tensor.among(!shared).iter().map(place).max());
        let batch = in_order(pair[0].among(shared & needed));
        let [rows, columns] = pair.each_ref().map(|tensor| in_order(tensor.among(!shared)));
        let labels = [&batch[..], &rows, &columns].concat();

        // The schedule for products wants one axis each of rows, terms and columns. Other work is better off without
        // the divisions that joining axes takes.
        let is_product = [&rows, &terms, &columns].iter().all(|labels| !labels.is_empty());
        let groups = |labels| groups_of(labels, is_product);
        let domain = [groups_of(&batch, false), groups(&rows), groups(&terms), groups(&columns)];
        let first_term = domain[0].len() + domain[1].len();
        let summed = (first_term..first_term + domain[2].len()).map(|axis| axis as isize).collect_vec();
        let domain = domain.concat();
        let factors =
            [self.arranged(&pair[0], &domain, extents)?, self.arranged(&pair[1], &domain, extents)?];
        let sum = if summed.is_empty() {
            self.map(Op::Mul, &factors)?
        } else {
            self.sum_of_products(&factors, summed, kind)?
        };

        let shape = labels.iter().map(|label| extents[label].clone()).collect_vec();
        let (mut indices, mut axes) = (Vec::new(), index::axes(shape.len()).into_iter().zip(shape.clone()));
        for group in [groups_of(&batch, false), groups(&rows), groups(&columns)].concat() {
            let (positions, sides): (Vec<_>, Vec<_>) = axes.by_ref().take(group.len()).unzip();
            indices.push(index::flatten(&positions, &sides));
        }
        Ok(Tensor { node: self.view(&sum, indices, shape)?, labels, written })
    }
}

/// All the labels as one group, or each as its own.
fn groups_of(labels: &[Label], are_joined: bool) -> Vec<&[Label]> {
    if are_joined { vec![labels] } else { labels.chunks(1).collect() }
}
