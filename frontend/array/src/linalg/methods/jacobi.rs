//! Jacobi's method, which turns pairs of rows until a Hermitian matrix is diagonal.
//!
//! A sweep meets every pair once, in rounds of pairs that share no row, as in a round-robin tournament (Brent and Luk).
//! A large matrix does the same with blocks of rows: a team diagonalises the small matrix of each pair of blocks, and
//! products apply its rotations to the rest.
//!
//! A small angle's cosine rounds to 1, so such a rotation would lengthen its rows, and thousands of them add up. So
//! rotations are kept as their difference from the identity, and are applied by adding a change (Rutishauser).

use fusewire_ir::DType;
use fusewire_runtime::Result;

use super::layout::{Layout, Needs, block_side};
use super::team::{self, Index, Matrix, Team, span};
use super::{column_numbers, constant, described, flags, row_numbers, try_repeat, zero_edge};
use crate::linalg::elements::{Limits, adjoint, identity};
use crate::routine::Site;
use crate::{Array, DynArray, Edge, cond, repeat_while};

/// Convergence is quadratic in the end. A small matrix takes under ten sweeps as a rule, and a large one under
/// forty.
const MAX_SMALL_SWEEPS: usize = 30;
const MAX_BLOCK_SWEEPS: i32 = 100;

/// The sweeps within a pair of blocks, each time that they meet.
const INNER_SWEEPS: usize = 2;

/// An element is taken as zero if it is within `relative` of its two diagonal elements, or under `absolute`.
#[derive(Clone, Copy)]
struct Tolerance {
    relative: f64,
    absolute: f64,
}

impl Tolerance {
    /// For a matrix whose largest element is about 1.
    fn of_hermitian(dtype: DType) -> Tolerance {
        let epsilon = Limits::of(dtype).epsilon;
        Tolerance { relative: epsilon / 2.0, absolute: epsilon / 16.0 }
    }

    /// For the products of such a matrix's rows. It must be above their rounding errors, which each sweep makes anew.
    fn of_products(dtype: DType, length: usize) -> Tolerance {
        let epsilon = Limits::of(dtype).epsilon;
        Tolerance { relative: epsilon * ((length as f64).sqrt() / 2.0).max(4.0), absolute: epsilon * epsilon }
    }
}

/// The matrices that a team keeps.
pub fn shapes(side: usize) -> [[usize; 2]; 5] {
    let pairs = (side / 2).max(1);
    [[side, side], [side, side], [pairs, 4], [pairs, 1], [pairs, 1]]
}

/// The two rows of a pair in a round. With an even side the last row stays, and the others move round it.
fn pair(side: usize, round: &Index, number: &Index) -> [Index; 2] {
    let (moving, round, distance) = (((side - 1) | 1) as i32, round.array(), number.array() + 1);
    let wrapped = |row: Array<i32>| cond(row.ge(moving), &row - moving, &row);
    let (first, second) = (wrapped(&round + &distance), wrapped(&round + moving - &distance));
    let is_last = (distance * 2).gt(moving);
    [cond(&is_last, round, first), cond(is_last, moving, second)].map(Index::Computed)
}

/// What is kept of `J`, the product of a small matrix's rotations.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Nothing,
    Whole,
    /// `J - I`, for where many such products follow one another.
    Change,
}

/// A small matrix on its way to being diagonal.
struct Small<'a> {
    team: &'a Team<'a>,
    a: Matrix<'a>,
    kept: Kept,
    /// `a` is `J · original · J*`.
    product: Option<Matrix<'a>>,
    /// For each pair of a round: the cosine less 1, the sine, and the new diagonal elements.
    rotations: Matrix<'a>,
    /// For each pair: whether it has turned in the latest sweep, and in any.
    has_turned: Matrix<'a>,
    has_ever_turned: Matrix<'a>,
}

impl<'a> Small<'a> {
    /// Reads the lower triangle, and sweeps until nothing turns.
    fn diagonalised(
        team: &'a Team,
        (batch, side, dtype): (&DynArray, usize, DType),
        kept: Kept,
        (tolerance, sweeps): (Tolerance, usize),
    ) -> Small<'a> {
        let [square, _, rotations, column, _] = shapes(side);
        let flag = |value: bool| Array::constant(i32::from(value)).to_dyn();
        let small = Small {
            team,
            a: team.matrix(dtype, square, |i, j| {
                let (row, column) = (i.array().maximum(j.array()), i.array().minimum(j.array()));
                let element = team.read(batch, &Index::Computed(row), &Index::Computed(column));
                cond(j.is_after(i), element.conj(), element)
            }),
            kept,
            product: (kept != Kept::Nothing)
                .then(|| team.matrix(dtype, square, |i, j| (i.is(j) & (kept == Kept::Whole)).cast_to(dtype))),
            rotations: team.matrix(dtype, rotations, |_, _| constant(dtype, 0.0)),
            has_turned: team.matrix(DType::I32, column, |_, _| flag(true)),
            has_ever_turned: team.matrix(DType::I32, column, |_, _| flag(false)),
        };
        team.while_any(&small.has_turned, sweeps, || {
            team.each(span(0, small.has_turned.rows), |number| small.has_turned.set(number, 0, flag(false)));
            team.steps(span(0, (side - 1) | 1), |round| {
                team.each(span(0, side / 2), |number| small.choose(round, number, dtype, tolerance));
                small.turn_columns(round);
                small.turn_rows(round, dtype);
            });
        });
        small
    }

    /// Finds the smaller of the rotations that make a pair's element zero.
    fn choose(&self, round: &Index, number: &Index, dtype: DType, tolerance: Tolerance) {
        let [p, q] = &pair(self.a.rows, round, number);
        let (first, second, element) = (self.a.get(p, p).re(), self.a.get(q, q).re(), self.a.get(p, q));
        let real = |value: f64| constant(dtype.real(), value);
        let (squared, gap) = (element.norm_sqr(), (&second - &first) * real(0.5));
        let least =
            (&first * &second).abs() * real(tolerance.relative.powi(2)) + real(tolerance.absolute.powi(2));
        let turns = squared.gt(least);
        // The tangent is the element times this.
        let ratio =
            cond(gap.lt(real(0.0)), real(-1.0), real(1.0)) / (gap.abs() + (&gap * &gap + &squared).sqrt());
        let ratio = cond(&turns, ratio, real(0.0));
        let shift = squared * &ratio;
        let squared_tangent = &shift * &ratio;
        let secant = (&squared_tangent + real(1.0)).sqrt();
        let drop = -(&squared_tangent / (&squared_tangent + real(1.0) + &secant));
        let sine = element.scale(&(ratio / secant));
        for (column, value) in [drop, sine, first - &shift, second + shift].iter().enumerate() {
            self.rotations.set(number, column, value.cast_to(dtype));
        }
        for flags in [&self.has_turned, &self.has_ever_turned] {
            flags.set(number, 0, flags.get(number, 0) | turns.cast_to(DType::I32));
        }
    }

    fn turn_columns(&self, round: &Index) {
        let (a, side) = (&self.a, self.a.rows);
        self.team.each_row(span(0, side / 2), side, |number, row| {
            let [p, q] = &pair(side, round, number);
            let (drop, sine) = (self.rotations.get(number, 0).re(), self.rotations.get(number, 1).conj());
            row.each(span(0, side), |i| {
                let (x, y) = (a.get(i, p), a.get(i, q));
                let (dx, dy) = changes((&drop, &sine), &x, &y);
                a.set(i, p, x + dx);
                a.set(i, q, y + dy);
            });
        });
    }

    fn turn_rows(&self, round: &Index, dtype: DType) {
        let (a, side) = (&self.a, self.a.rows);
        self.team.each_row(span(0, side / 2), side, |number, row| {
            let [p, q] = &pair(side, round, number);
            let (drop, sine) = (self.rotations.get(number, 0).re(), self.rotations.get(number, 1));
            let turn = |matrix: &Matrix, whole: &dyn Fn(&DynArray, Array<bool>) -> DynArray| {
                row.each(span(0, side), |j| {
                    let (x, y) = (matrix.get(p, j), matrix.get(q, j));
                    let (dx, dy) = changes((&drop, &sine), &whole(&x, j.is(p)), &whole(&y, j.is(q)));
                    matrix.set(p, j, x + dx);
                    matrix.set(q, j, y + dy);
                });
            };
            turn(a, &|element, _| element.clone());
            if let Some(product) = &self.product {
                turn(product, &|element, is_diagonal| match self.kept {
                    Kept::Change => element + is_diagonal.cast_to(dtype),
                    _ => element.clone(),
                });
            }
        });
        // The pair's own square is known more exactly than the rotation leaves it.
        self.team.each(span(0, side / 2), |number| {
            let [p, q] = &pair(side, round, number);
            let first = self.rotations.get(number, 2);
            a.set(p, q, first.constant_like(0.0));
            a.set(q, p, first.constant_like(0.0));
            a.set(p, p, first);
            a.set(q, q, self.rotations.get(number, 3));
        });
    }
}

/// What a rotation adds to two elements.
fn changes((drop, sine): (&DynArray, &DynArray), x: &DynArray, y: &DynArray) -> (DynArray, DynArray) {
    (x.scale(drop) - sine * y, sine.conj() * x + y.scale(drop))
}

/// The outcome of Jacobi's method, in no order.
pub struct Diagonalised {
    /// The eigenvalues, or else the rows that have been made orthogonal.
    pub values: DynArray,
    /// The product of the rotations, whose rows are the conjugates of the vectors.
    pub rows: Option<DynArray>,
    pub has_converged: Array<bool>,
}

pub fn of_small(layout: Layout, a: &DynArray, wants_rows: bool) -> Result<Diagonalised> {
    let ([count, side, _], dtype) = described(a)?;
    let (values, mut rows, has_turned) = team::run(layout, |team| {
        let limits = (Tolerance::of_hermitian(dtype), MAX_SMALL_SWEEPS);
        let kept = if wants_rows { Kept::Whole } else { Kept::Nothing };
        let small = Small::diagonalised(team, (a, side, dtype), kept, limits);
        let values = team.result(dtype.real(), [1, side], |_, k| small.a.get(k, k).re());
        let written = |product: &Matrix| team.result(dtype, [side; 2], |i, j| product.get(i, j));
        let rows: Vec<_> = small.product.iter().map(written).collect();
        (values, rows, team.flag(&team.any(&small.has_turned)))
    });
    Ok(Diagonalised {
        values: values.reshape([count, side]),
        rows: rows.pop(),
        has_converged: !flags(&has_turned),
    })
}

/// How a large matrix's rows are cut into pairs of blocks. Rows of zeros fill the last pair, and never turn.
struct Blocks {
    count: usize,
    side: usize,
    dtype: DType,
    pairs: usize,
    /// The rows in a pair.
    width: usize,
    /// Where each row comes from in the next round. A whole sweep brings them all back.
    moves: Array<i32>,
    layout: Layout,
}

impl Blocks {
    fn new(site: &Site, a: &DynArray) -> Result<Blocks> {
        let ([count, side, _], dtype) = described(a)?;
        let width = block_side(site, dtype).min(side);
        let (pairs, half) = (side.div_ceil(width), (width / 2).max(1));
        // The first block stays. The other even ones move forwards, and the odd ones backwards.
        let source = |block: usize| match block {
            _ if pairs == 1 || block == 0 => block,
            2 => 1,
            _ if block == 2 * pairs - 1 => block - 1,
            _ if block.is_multiple_of(2) => block - 2,
            _ => block + 2,
        };
        let moves: Vec<i32> =
            (0..pairs * width).map(|row| (source(row / half) * half + row % half) as i32).collect();
        let layout = Layout::of_blocks(site, Needs { count: count * pairs, dtype, shapes: &shapes(width) })?;
        Ok(Blocks { count, side, dtype, pairs, width, moves: moves.into(), layout })
    }

    fn rows(&self) -> usize {
        self.pairs * self.width
    }

    fn moved(&self, a: &DynArray, axis: isize) -> DynArray {
        if self.pairs == 1 { a.clone() } else { a.take(axis, &self.moves, Edge::Clamp) }
    }

    fn in_pairs(&self, a: &DynArray) -> DynArray {
        a.reshape([(self.count * self.pairs).into(), self.width.into(), a.size(2)])
    }

    fn turned(&self, changes: &DynArray, a: &DynArray) -> DynArray {
        let pairs = self.in_pairs(a);
        (changes.matmul(&pairs) + pairs).reshape([self.count.into(), self.rows().into(), a.size(2)])
    }

    /// What each pair's small matrix becomes, its rotations less the identity, and whether each large matrix has any.
    fn diagonalised(&self, squares: &DynArray, tolerance: Tolerance) -> (DynArray, DynArray, Array<bool>) {
        let sweeps = if self.pairs == 1 { MAX_SMALL_SWEEPS } else { INNER_SWEEPS };
        let (squares, rotations, has_turned) = team::run(self.layout, |team| {
            let small = Small::diagonalised(
                team,
                (squares, self.width, self.dtype),
                Kept::Change,
                (tolerance, sweeps),
            );
            let change = small.product.as_ref().expect("it was asked for");
            let [squares, changes] = [&small.a, change]
                .map(|matrix| team.result(self.dtype, [self.width; 2], |i, j| matrix.get(i, j)));
            (squares, changes, team.flag(&team.any(&small.has_ever_turned)))
        });
        (squares, rotations, flags(&has_turned).reshape([self.count, self.pairs]).any(1))
    }

    /// Sweeps until nothing turns. A round takes the matrix with its rows moved, and gives the next one, the rotations
    /// and whether there were any.
    fn sweep(
        &self,
        a: DynArray,
        wants_rows: bool,
        round: impl FnOnce(&DynArray) -> (DynArray, DynArray, Array<bool>),
    ) -> Diagonalised {
        let shape = [self.count, self.rows(), self.side];
        let rows = Vec::from_iter(
            wants_rows.then(|| identity(self.dtype, self.rows(), self.side).broadcast_to(shape)),
        );
        let all = |value: bool| Array::full([self.count], value);
        let goes_on = |state: &(DynArray, Vec<DynArray>, Array<bool>)| state.2.any(..);
        let (values, mut rows, has_turned) =
            repeat_while(MAX_BLOCK_SWEEPS, (a, rows, all(true)), goes_on, |(a, rows, _)| {
                try_repeat(
                    2 * self.pairs - 1,
                    (a.clone(), rows.clone(), all(false)),
                    |_, (a, rows, has_turned)| {
                        let (a, rotations, turns) = round(&self.moved(a, 1));
                        let rows = rows.iter().map(|rows| self.turned(&rotations, &self.moved(rows, 1)));
                        Ok((a, rows.collect(), has_turned | turns))
                    },
                )
            });
        // A step of Newton and Schulz's iteration removes the loss of orthogonality that so many products add up to.
        let rows = rows.pop().map(|rows| {
            let rows = rows.section(1, 0, self.side, 1);
            let excess = rows.matmul(&adjoint(&rows)) - identity(self.dtype, self.side, self.side);
            &rows - excess.matmul(&rows).scale(constant(self.dtype.real(), 0.5))
        });
        Diagonalised { values: values.section(1, 0, self.side, 1), rows, has_converged: !has_turned }
    }
}

/// Takes the whole of a Hermitian matrix, and always gives the rows.
pub fn of_large(site: &Site, a: &DynArray) -> Result<Diagonalised> {
    let blocks = Blocks::new(site, a)?;
    let (Blocks { count, side, dtype, pairs, width, .. }, rows) = (&blocks, blocks.rows());
    let padded = a.pad([0; 3], [0, rows - side, rows - side], zero_edge(*dtype));
    let outcome = blocks.sweep(padded, true, |a| {
        let a = blocks.moved(a, 2);
        let (row, column) = (row_numbers(rows), column_numbers(rows));
        let (matrix, first) =
            (Array::<i32>::positions([*count, 1, 1], 0), &row / *width as i32 * *width as i32);
        let squares = a.gather((matrix, &row, &first + column_numbers(*width)), Edge::Clamp);
        let squares = squares.reshape([count * pairs, *width, *width]);
        let (squares, rotations, turns) = blocks.diagonalised(&squares, Tolerance::of_hermitian(*dtype));
        let turned = blocks.turned(&rotations, &adjoint(&blocks.turned(&rotations, &a)));
        // The products would leave rounding errors in these squares, which would then be turned for ever.
        let squares =
            squares.reshape([*count, rows, *width]).take(2, &(&column % *width as i32), Edge::Clamp);
        (cond(column.ge(&first) & column.lt(first + *width as i32), squares, turned), rotations, turns)
    });
    // The diagonal has lost every change that was under its last bit. Rayleigh's quotients have no such history.
    let rows = outcome.rows.as_ref().expect("they were asked for");
    Ok(Diagonalised { values: (rows.matmul(a) * rows.conj()).re().sum(2), ..outcome })
}

/// Hestenes's one-sided method: turns the rows until they are orthogonal, by diagonalising their products.
pub fn orthogonalise(site: &Site, a: &DynArray, wants_rows: bool) -> Result<Diagonalised> {
    let (blocks, ([_, side, length], dtype)) = (Blocks::new(site, a)?, described(a)?);
    let padded = a.pad([0; 3], [0, blocks.rows() - side, 0], zero_edge(dtype));
    Ok(blocks.sweep(padded, wants_rows, |a| {
        let pairs = blocks.in_pairs(a);
        let products = pairs.matmul(&adjoint(&pairs));
        let (_, rotations, turns) = blocks.diagonalised(&products, Tolerance::of_products(dtype, length));
        (blocks.turned(&rotations, a), rotations, turns)
    }))
}
