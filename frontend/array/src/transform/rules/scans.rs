//! The derivative of a scan with any combiner (Bruun and others, "Reverse-Mode AD of Multi-Reduce and Scan in Futhark").
//!
//! Each result combines the one before it with an element, so its tangent is `J · earlier + b` for a small matrix `J`.
//! Such maps compose, so the tangents are a scan too. The cotangents are one from the other end, with `J` transposed.

use fusewire_ir::graph::Combiner;
use fusewire_ir::index::{self, Expr, IndexOp};
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::Result;
use itertools::{Itertools, iproduct, izip};

use crate::transform::code::{Code, Step};
use crate::transform::flow::Need;
use crate::transform::forward::push;
use crate::transform::reverse::Reverse;
use crate::transform::shapes::{positions, total};
use crate::transform::{Change, Direction};
use crate::{Array, DynArray, complex, cond, scan};

/// One real number of an element: which array it is in, and whether it is the imaginary part.
type Coordinate = (usize, bool);

/// The combiner, applied to each element and the result before it.
struct Combining<'a> {
    step: &'a Step,
    axis: usize,
    code: Code,
    inputs: Vec<DynArray>,
    /// The first result is the first element itself.
    is_later: Array<bool>,
    coordinates: Vec<Coordinate>,
    /// One that holds every coordinate.
    dtype: DType,
}

pub fn tangents(step: &Step, how: (&Combiner, usize), tangents: &[Change]) -> Result<Vec<Change>> {
    let (combining, count) = (Combining::new(step, how)?, step.results.len());
    let given =
        [&vec![None; count], &tangents[..count], tangents.get(2 * count..).unwrap_or_default()].concat();
    let (_, direct) = push(&combining.code, &combining.inputs, &given, &vec![true; count])?;
    let direct = izip!(direct, tangents, &step.results).map(|(later, first, result)| {
        let [later, first] = [&later, first].map(|change| change.clone().unwrap_or_else(|| result.zero()));
        Some(cond(&combining.is_later, later, first))
    });
    combining.accumulated(&direct.collect_vec(), Direction::Forward)
}

pub fn cotangents(
    step: &Step,
    how: (&Combiner, usize),
    cotangents: &[Change],
    wanted: &[bool],
) -> Result<Vec<Change>> {
    let (combining, count) = (Combining::new(step, how)?, step.results.len());
    let totals = combining.accumulated(cotangents, Direction::Reverse)?;
    let part = |mask: &Array<bool>| {
        totals.iter().map(|own| own.as_ref().map(|own| own.only_where(mask))).collect_vec()
    };
    let varying =
        [&vec![false; count], &wanted[..count], wanted.get(2 * count..).unwrap_or_default()].concat();
    let reverse = Reverse::new(&combining.code, &combining.inputs, &varying, &vec![Need::Masked; count])?;
    let starts = [vec![None; count], part(&!&combining.is_later)].concat();
    let found = reverse.pull(&part(&combining.is_later), &starts)?;
    Ok([&found[count..2 * count], &vec![None; count], &found[2 * count..]].concat())
}

impl Combining<'_> {
    fn new<'a>(step: &'a Step, (combiner, axis): (&Combiner, usize)) -> Result<Combining<'a>> {
        let (ty, count) = (step.results[0].ty()?, step.results.len());
        let earlier = step.results.iter().map(|result| moved(result, axis, -1));
        let mut inputs: Vec<DynArray> = earlier.try_collect()?;
        inputs.extend_from_slice(&step.operands[..count]);
        inputs.extend(step.operands.iter().skip(2 * count).cloned());
        let dtypes: Vec<DType> = step.results.iter().map(DynArray::dtype).try_collect()?;
        let exists = |&(array, is_imaginary): &Coordinate| {
            if is_imaginary { dtypes[array].is_complex() } else { dtypes[array].is_inexact() }
        };
        let place = positions(axis, &ty.shape);
        Ok(Combining {
            step,
            axis,
            code: Code::of_combiner(combiner, ty),
            inputs,
            is_later: place.gt(place.zero()),
            coordinates: iproduct!(0..count, [false, true]).filter(exists).collect(),
            dtype: if dtypes.iter().any(|dtype| dtype.real() == DType::F64) {
                DType::F64
            } else {
                DType::F32
            },
        })
    }

    /// The coordinates of some changes. A cotangent pairs with a tangent by a complex product, so its imaginary part is negated.
    fn split(&self, changes: &[Change], direction: Direction) -> Vec<Change> {
        let part = |&(array, is_imaginary): &Coordinate| {
            let change = changes[array].as_ref()?;
            let part = if is_imaginary { change.im() } else { change.re() }.cast_to(self.dtype);
            Some(if is_imaginary && direction == Direction::Reverse { -part } else { part })
        };
        self.coordinates.iter().map(part).collect()
    }

    fn joined(&self, parts: Vec<DynArray>, direction: Direction) -> Vec<Change> {
        let mut changes: Vec<Change> = vec![None; self.step.results.len()];
        for (&(array, is_imaginary), part) in izip!(&self.coordinates, parts) {
            changes[array] = Some(match changes[array].take() {
                Some(re) if is_imaginary => {
                    complex(re, if direction == Direction::Reverse { -part } else { part })
                }
                _ => part,
            });
        }
        izip!(changes, &self.step.results).map(|(change, result)| Some(change?.cast_like(result))).collect()
    }

    /// For each coordinate of the earlier result, how each coordinate of the next one changes with it.
    fn columns(&self) -> Result<Vec<Vec<Change>>> {
        let column = |&(array, is_imaginary): &Coordinate| {
            let (mut unit, dtype) = (vec![None; self.inputs.len()], self.step.results[array].dtype()?);
            let [re, im] = [!is_imaginary, is_imaginary].map(f64::from);
            unit[array] = Some(Array::constant(Scalar::from_complex(dtype, re, im)));
            let (_, changes) = push(&self.code, &self.inputs, &unit, &vec![true; self.step.results.len()])?;
            let entries = self.split(&changes, Direction::Forward).into_iter();
            Ok(entries.map(|entry| Some(entry?.only_where(&self.is_later))).collect())
        };
        self.coordinates.iter().map(column).collect()
    }

    /// Each change together with those that reach it from earlier results or, in reverse, from later ones.
    fn accumulated(&self, changes: &[Change], direction: Direction) -> Result<Vec<Change>> {
        let (columns, like, axis) = (self.columns()?, &self.step.results[0], self.axis as isize);
        let zero = DynArray::constant(Scalar::zero(self.dtype));
        let direct = self.split(changes, direction).into_iter();
        let direct = direct.map(|part| part.unwrap_or_else(|| zero.clone()).spread_like(like)).collect_vec();
        let side = 0..direct.len();
        let totals = if direction == Direction::Forward {
            let rows =
                side.clone().map(|row| side.clone().map(|column| columns[column][row].clone()).collect());
            recurrence(rows.collect(), direct, axis)
        } else {
            // The first entry is zero, so it serves for the one after the last.
            let next = |entry: &Change| {
                entry
                    .as_ref()
                    .map(|it| Ok(moved(&it.spread_like(like), self.axis, 1)?.reverse(axis)))
                    .transpose()
            };
            let rows =
                columns.iter().map(|column| column.iter().map(next).collect()).collect::<Result<_>>()?;
            let totals = recurrence(rows, direct.iter().map(|part| part.reverse(axis)).collect(), axis);
            totals.iter().map(|total| total.reverse(axis)).collect()
        };
        Ok(self.joined(totals, direction))
    }
}

/// Each element is the one at an offset from it, around the ends.
fn moved(array: &DynArray, axis: usize, offset: i64) -> Result<DynArray> {
    let (shape, mut indices) = (array.extents()?, index::axes(array.rank()?));
    indices[axis] = (Expr::axis(axis) + offset).call(IndexOp::Wrap, &shape[axis]);
    Ok(array.view(indices, shape))
}

/// Solves `x[i] = matrix[i] · x[i - 1] + direct[i]` along an axis. Entries that are zero in every product are left out.
fn recurrence(matrix: Vec<Vec<Change>>, direct: Vec<DynArray>, axis: isize) -> Vec<DynArray> {
    let (side, zero, one) = (direct.len(), direct[0].zero(), direct[0].constant_like(1.0));
    let pairs = || iproduct!(0..side, 0..side);
    let mut entries =
        pairs().filter(|&(row, column)| row == column || matrix[row][column].is_some()).collect_vec();
    for (between, (row, column)) in iproduct!(0..side, pairs()) {
        let has = |entry| entries.contains(&entry);
        if has((row, between)) && has((between, column)) && !has((row, column)) {
            entries.push((row, column));
        }
    }
    let given =
        entries.iter().map(|&(row, column)| matrix[row][column].clone().unwrap_or_else(|| zero.clone()));
    let unit = entries.iter().map(|(row, column)| if row == column { &one } else { &zero }.clone());
    let identity = (unit.collect_vec(), vec![zero.clone(); side]);
    let (_, totals) =
        scan((given.collect_vec(), direct), axis, identity, |(first, sums), (second, added)| {
            let entry = |matrix: &[DynArray], place| {
                Some(matrix[entries.iter().position(|&own| own == place)?].clone())
            };
            let applied = |row, vector: &dyn Fn(usize) -> Change| {
                total((0..side).map(|between| Some(entry(second, (row, between))? * vector(between)?)))
                    .expect("it has a diagonal")
            };
            let product =
                entries.iter().map(|&(row, column)| applied(row, &|between| entry(first, (between, column))));
            let sums =
                (0..side).map(|row| applied(row, &|between| Some(sums[between].clone())) + &added[row]);
            (product.collect(), sums.collect())
        });
    totals
}
