//! Whole programs of the shapes that have schedules of their own, which random steps seldom write at a telling size.

use fusewire::{Array, DType, DynArray, Edge, Overlap, Scalar, cond, convolve, einsum, fft, stack};

use super::recipes::Recipe;
use super::{ANY, ARITHMETIC, FLOAT, Flavour, Generator, NUMBER, pieces};

/// The case's shape has three sides and a batch size for them to use.
pub(super) const IDIOMS: &[(&str, usize, Recipe)] = &[
    ("fused matrix product", 8, matrix_product),
    ("normalised rows", 5, normalised_rows),
    ("chained stencils", 5, stencils),
    ("fused transpose", 2, transpose),
    ("colour channels", 2, channels),
    ("components", 4, pieces::components),
    ("long join", 2, pieces::long_join),
    ("accumulating loop", 2, pieces::accumulations),
    ("resample", 2, resample),
    ("column reduction", 2, columns),
    ("sorted keys", 2, sorted_keys),
    ("routines", 2, routines),
];

impl Generator<'_> {
    /// The case's sides, cut so that their product, times `weight`, is within what the oracle does quickly.
    pub(super) fn sides<const N: usize>(&mut self, weight: usize) -> [usize; N] {
        let mut sides: [usize; N] = std::array::from_fn(|axis| self.case.shape[axis]);
        let budget = if self.case.small { 100_000 } else { 1_500_000 };
        while sides.iter().product::<usize>() * weight > budget {
            let side = &mut sides[self.rng.usize(..N)];
            *side = side.div_ceil(2);
        }
        sides
    }

    /// A program for finite differences has no `f32`.
    fn usual_float(&self) -> DType {
        if self.capabilities.types.contains(&DType::F32) { DType::F32 } else { DType::F64 }
    }

    /// Mostly `f32`, unless the case is for halves.
    pub(super) fn working_type(&mut self) -> DType {
        if self.one_in(2) && !self.case.erased { self.usual_float() } else { self.dtype(NUMBER) }
    }

    /// An input whose sums are not all NaN.
    pub(super) fn tame(&mut self, dtype: DType, shape: &[usize]) -> DynArray {
        let (whole, rare) = (Flavour::Whole(-4, 9), Flavour::Edges(shape.iter().product::<usize>() / 2 + 1));
        let flavour = self.pick(&[whole, whole, whole, Flavour::Moderate, Flavour::Moderate, rare]);
        self.input_of(flavour, dtype, shape).array
    }

    /// Perhaps some element-wise work, for a schedule to fuse.
    pub(super) fn touch(&mut self, mut a: DynArray, dtype: DType, shape: &[usize]) -> DynArray {
        while self.one_in(2) {
            let (narrow, small) = (self.narrowed(shape), Scalar::from_int(dtype, self.within(0..=3) as i128));
            a = match self.below(6) {
                0 => a * self.single(small),
                1 | 3 if dtype.is_complex() => a.conj(),
                1 => a.maximum(small),
                2 => a * self.tame(dtype, &narrow),
                3 => cond(self.tame(dtype, &narrow).lt(small), -&a, &a),
                _ => a + self.tame(dtype, &narrow),
            };
        }
        a
    }

    /// An operand that may be stored transposed or at another type, and have work done on it.
    fn matrix(&mut self, dtype: DType, shape: &[usize]) -> DynArray {
        let (mut order, last): (Vec<isize>, _) = ((0..shape.len() as isize).collect(), shape.len() - 1);
        if self.one_in(3) {
            order.swap(last.saturating_sub(1), last);
        }
        let stored: Vec<usize> = order.iter().map(|&axis| shape[axis as usize]).collect();
        let stored_type = if self.one_in(6) { self.dtype(ANY) } else { dtype };
        let a = self.tame(stored_type, &stored).permute(order).cast_to(dtype);
        self.touch(a, dtype, shape)
    }

    /// Sometimes makes an intermediate result an output too.
    pub(super) fn expose(&mut self, a: &DynArray) {
        if self.one_in(6) {
            self.program.outputs.push(a.clone());
        }
    }

    fn batch(&mut self) -> Vec<usize> {
        if self.one_in(3) { vec![self.case.shape[3]] } else { Vec::new() }
    }
}

fn matrix_product(g: &mut Generator) -> Option<DynArray> {
    let (dtype, batch) = (if g.case.erased { g.dtype(ARITHMETIC) } else { g.working_type() }, g.batch());
    let [rows, columns, depth] = g.sides(batch.iter().product());
    let [left, right] = g.pick(&[[&batch[..], &batch], [&batch, &batch], [&batch, &[]], [&[], &batch]]);
    let (a, b) = (
        g.matrix(dtype, &[left, &[rows, depth]].concat()),
        g.matrix(dtype, &[right, &[depth, columns]].concat()),
    );
    let product = match g.below(8) {
        0 => (a.insert_axis(-1) * b.insert_axis(-3)).sum(-2),
        1 if batch.is_empty() => a.inner(&b.transpose()),
        _ => a.matmul(&b),
    };
    g.expose(&product);
    let result = g.touch(product, dtype, &[&batch[..], &[rows, columns]].concat());
    Some(match g.below(12) {
        0 if dtype.is_complex() => result.norm().max(-1),
        0 => result.max(-1),
        1 => result.transpose(),
        2 => result.cast_to(g.dtype(ANY)),
        3 => result.matmul(&g.tame(dtype, &[columns, 5])),
        _ => result,
    })
}

fn normalised_rows(g: &mut Generator) -> Option<DynArray> {
    let (float, batch) = (if g.one_in(2) { g.usual_float() } else { g.dtype(FLOAT) }, g.batch());
    let ([rows, columns], kind) = (g.sides(40 * batch.iter().product::<usize>()), g.below(6));
    let row = if g.one_in(3) { [rows.min(3), rows.div_ceil(3) * columns] } else { [rows, columns] };
    let (dtype, shape) = (if kind < 4 { float } else { g.working_type() }, [&batch[..], &row].concat());
    let (x, back) = (g.matrix(dtype, &shape), |total: DynArray| total.insert_axis(-1));
    let one = Scalar::from_int(dtype, 1);
    let centred = &x - back(if kind == 2 { x.mean(-1) } else { x.max(-1) });
    g.expose(&centred);
    let result = match kind {
        0 => centred.exp() / back(centred.exp().sum(-1)),
        1 => &centred - back(centred.exp().sum(-1).log()),
        2 => &centred / back(((&centred * &centred).mean(-1) + one).sqrt()),
        3 => &x * back(((&x * &x).mean(-1) + one).rsqrt()),
        // These two can be exact, so a wrong element shows however small it is.
        4 => &centred * back(centred.sum(-1)) + back(x.min(-1)),
        _ => cond(x.lt(back(centred.sum(-1))), &x, back(x.argmax(-1).to_dyn().cast_to(dtype))),
    };
    let result = g.touch(result, dtype, &shape);
    Some(if g.one_in(5) { result.sum(-1) } else { result })
}

fn stencils(g: &mut Generator) -> Option<DynArray> {
    let (dtype, channels) = (g.working_type(), g.pick(&[&[][..], &[], &[], &[3], &[4]]));
    let shape = [&g.sides::<2>(60 * channels.iter().product::<usize>())[..], channels].concat();
    let mut image = g.matrix(dtype, &shape);
    for _ in 0..=g.below(3) {
        let (edge, reach) = (Some(g.edge(dtype)).filter(|edge| *edge != Edge::Error), g.pick(&[1, 1, 2, 3]));
        let offsets: Vec<[isize; 2]> = match g.below(5) {
            0 => (-reach..=reach).map(|step| [0, step]).collect(),
            1 => (-reach..=reach).map(|step| [step, 0]).collect(),
            2 => (0..9).map(|cell| [cell / 3 - 1, cell % 3 - 1]).collect(),
            3 => vec![[0, 0], [-reach, 0], [reach, 0], [0, -reach], [0, reach]],
            _ => (0..3).map(|_| [g.within(-3..=3), g.within(-3..=3)]).collect(),
        };
        let (weighted, greatest) = (g.one_in(2), g.one_in(6));
        let taps = offsets.iter().map(|offset| {
            let tap =
                image.shift([&offset[..], &vec![0; channels.len()]].concat(), edge.unwrap_or(Edge::Clamp));
            if weighted { tap * Scalar::from_int(dtype, g.within(-2..=3) as i128) } else { tap }
        });
        let total = taps.reduce(|total, tap| if greatest { total.maximum(tap) } else { total + tap })?;
        g.expose(&total);
        image = g.touch(total, dtype, &shape);
    }
    Some(image)
}

fn transpose(g: &mut Generator) -> Option<DynArray> {
    let (dtype, batch) = (g.dtype(ARITHMETIC), g.batch());
    let mut shape = [&batch[..], &g.sides::<2>(16 * batch.iter().product::<usize>())].concat();
    let a = g.matrix(dtype, &shape);
    shape.reverse();
    g.expose(&a);
    Some(g.touch(a.transpose(), dtype, &shape))
}

fn channels(g: &mut Generator) -> Option<DynArray> {
    let (dtype, count) = (g.working_type(), g.pick(&[2, 3, 3, 3, 4]));
    let [rows, columns] = g.sides(40 * count);
    let (stored, shape) = (g.pick(&[DType::U8, dtype]), [rows, columns, count]);
    let stored = if g.capabilities.types.contains(&stored) { stored } else { dtype };
    let image = g.tame(stored, &shape).cast_to(dtype);
    let image = g.touch(image, dtype, &shape);
    let channel = |number: usize| image.index_axis(-1, number % count);
    let result = match g.below(5) {
        0 => (&image * g.tame(dtype, &[count])).sum(-1),
        1 => stack((0..count).map(|number| channel(number + 1) - channel(number)).collect::<Vec<_>>(), -1),
        2 => image.reverse(-1) - image.max(-1).insert_axis(-1),
        3 => image.permute([2, 0, 1]),
        _ => &image - image.sum([0, 1]),
    };
    Some(result.cast_to(stored))
}

/// Gathers pixels along slanting lines. The coordinates are eighths, so every target finds the same ones.
fn resample(g: &mut Generator) -> Option<DynArray> {
    let (dtype, count) = (g.working_type(), g.pick(&[1, 3, 4]));
    let [rows, columns] = g.sides(40 * count);
    let (image, edge) = (g.tame(dtype, &[rows, columns, count]), g.edge(dtype));
    let [down, across] = [0, 1].map(|axis| Array::<i32>::positions([rows, columns, 1], axis).cast::<f32>());
    let [y, x] = [(); 2].map(|()| {
        let [per_row, per_column, offset] = [(); 3].map(|()| g.within(-12..=12) as f32 / 8.0);
        (&down * per_row + &across * per_column + offset * 8.0).floor().cast::<i32>()
    });
    let tap = |step: i32| image.gather((&y + step, &x - step, Array::<i32>::positions([count], 0)), edge);
    (rows * columns > 0).then(|| tap(0).maximum(tap(1)))
}

fn columns(g: &mut Generator) -> Option<DynArray> {
    let (dtype, batch) = (g.working_type(), g.batch());
    let [rows, columns] = g.sides(16 * batch.iter().product::<usize>());
    let table = if g.one_in(3) { [rows * columns.div_ceil(5), columns.min(5)] } else { [rows, columns] };
    let a = g.matrix(dtype, &[&batch[..], &table].concat());
    g.expose(&a.min(-2));
    Some(match g.below(5) {
        0 => a.argmax(-2).to_dyn(),
        1 => &a - a.max(-2).insert_axis(-2),
        2 => a.cumsum(-2),
        _ => g.touch(a.sum(-2), dtype, &table[1..]),
    })
}

fn sorted_keys(g: &mut Generator) -> Option<DynArray> {
    let (dtype, [rows, columns]) = (g.dtype(ARITHMETIC), g.sides(40));
    let shape = if g.one_in(2) { vec![rows * columns] } else { vec![rows, columns] };
    let keys = if g.one_in(2) { g.input(dtype, &shape).array } else { g.matrix(dtype, &shape) };
    Some(g.touch(keys.sort(-1), dtype, &shape))
}

/// The oracle follows a transform's own kernels, so this tests their schedule and what is fused into them. It cannot
/// see into a library, and a trial could not save one.
fn routines(g: &mut Generator) -> Option<DynArray> {
    let (dtype, [rows, columns]) = (g.dtype(FLOAT), g.sides(4000));
    let (a, axis) = (g.matrix(dtype, &[rows, columns]), g.pick(&[0, 1]));
    let result =
        match g.below(if g.capabilities.calls_libraries && !g.capabilities.reproducible { 2 } else { 5 }) {
            0 => einsum("ij,kj,k->ji", [&a, &a, &g.tame(dtype, &[rows])]),
            1 => {
                let overlap = g.pick(&[Overlap::Full, Overlap::Same, Overlap::Valid]);
                convolve(&a.max(0), &g.tame(dtype, &[rows]), overlap)
            }
            2 => fft::fft(&a, axis).re(),
            3 => fft::rfft(&a, axis).norm_sqr(),
            _ => fft::irfft(&a, axis) + g.tame(dtype, &[]),
        };
    result.error().is_none().then_some(result)
}
