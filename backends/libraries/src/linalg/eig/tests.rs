//! The reproducible method, against the definition and against faer's.

use bytemuck::{cast_slice, cast_slice_mut, pod_collect_to_vec};
use fastrand::Rng;
use num_complex::Complex64;

use super::square::Square;
use crate::linalg::{Batch, Field, Task, run};

type Matrix = Square<Complex64>;

const FIELDS: [Field; 4] = [Field::F32, Field::F64, Field::C64, Field::C128];

fn is_real(field: Field) -> bool {
    matches!(field, Field::F32 | Field::F64)
}

fn is_single(field: Field) -> bool {
    matches!(field, Field::F32 | Field::C64)
}

/// The relative error that rounding explains: that of the work in double precision, and that of the result's type.
fn tolerance(field: Field, side: usize) -> f64 {
    8.0 * side as f64 * f64::EPSILON + if is_single(field) { 2.0 * f64::from(f32::EPSILON) } else { 0.0 }
}

/// Seeded, and short enough to be exact in every type.
fn random(field: Field, side: usize) -> Matrix {
    let mut rng = Rng::with_seed(side as u64);
    let mut part = || f64::from(rng.i32(-4096..4096)) / 4096.0;
    Matrix::from_fn(side, |_, _| Complex64::new(part(), if is_real(field) { 0.0 } else { part() }))
}

fn pattern(side: usize, is_one: impl Fn(usize, usize) -> bool) -> Matrix {
    Matrix::from_fn(side, |i, j| f64::from(is_one(i, j)).into())
}

fn two_to(exponent: i32) -> f64 {
    super::scalar::power_of_two(exponent)
}

fn norm(elements: &[Complex64]) -> f64 {
    elements.iter().fold(0.0, |norm, z| z.norm().hypot(norm))
}

/// The values and then, if they are wanted, the vectors in row-major order.
fn computed(task: Task, field: Field, a: &Matrix, has_vectors: bool) -> Vec<Complex64> {
    let side = a.side();
    let elements = (0..side).flat_map(|row| a.row(row));
    let doubles: Vec<f64> =
        elements.flat_map(|z| [z.re, z.im].into_iter().take(if is_real(field) { 1 } else { 2 })).collect();
    let singles: Vec<f32> = doubles.iter().map(|&part| part as f32).collect();
    let (operand, words) =
        if is_single(field) { (cast_slice(&singles), 1) } else { (cast_slice(&doubles), 2) };
    let (mut flag, mut found) = ([0], vec![u64::MAX; words * side * (1 + side * usize::from(has_vectors))]);
    let (values, vectors) = cast_slice_mut(&mut found).split_at_mut(8 * words * side);
    let batch = Batch { field, count: 1, rows: side, columns: side };
    run(task, batch, &[operand], &mut [&mut flag, values, vectors][..2 + usize::from(has_vectors)]);
    assert_eq!(flag, [1], "{task:?} of {field:?}, side {side}");
    match is_single(field) {
        true => cast_slice(&found)
            .iter()
            .map(|&[re, im]: &[f32; 2]| Complex64::new(re.into(), im.into()))
            .collect(),
        false => pod_collect_to_vec(&found),
    }
}

/// Checks all that the task promises, and gives the values and vectors.
#[track_caller]
fn checked_for(task: Task, field: Field, a: &Matrix) -> (Vec<Complex64>, Matrix) {
    let (side, limit) = (a.side(), tolerance(field, a.side()));
    let mut values = computed(task, field, a, true);
    let rows = values.split_off(side);
    let vectors = Matrix::from_fn(side, |i, j| rows[i * side + j]);
    let greatest_residual = limit * norm(a.elements());
    for (k, &value) in values.iter().enumerate() {
        let (vector, case) = (vectors.column(k), format!("{field:?}, side {side}, value {value}"));
        let image = |i| a.row(i).zip(vector).map(|(a, x)| a * x).sum::<Complex64>();
        let residual = norm(&(0..side).map(|i| image(i) - value * vector[i]).collect::<Vec<_>>());
        assert!(residual <= greatest_residual, "{case}: residual {residual:e}");
        assert!((norm(vector) - 1.0).abs() <= limit, "{case}");
        let peak = vector.iter().map(|z| z.norm()).fold(0.0, f64::max);
        assert!(vector.iter().any(|z| z.im == 0.0 && z.re >= peak - limit), "{case}");
        if is_real(field) {
            let partner = if value.im == 0.0 {
                k
            } else if value.im > 0.0 {
                k + 1
            } else {
                k - 1
            };
            assert_eq!(values[partner], value.conj(), "{case}");
            assert!(vectors.column(partner).iter().zip(vector).all(|(x, y)| *x == y.conj()), "{case}");
            // A negative zero would put a logarithm or a root on the wrong branch.
            assert_ne!(value.im.to_bits(), (-0.0f64).to_bits(), "{case}");
        }
    }
    (values, vectors)
}

#[track_caller]
fn checked(field: Field, a: &Matrix) -> (Vec<Complex64>, Matrix) {
    let (values, vectors) = checked_for(Task::ReproducibleEig, field, a);
    assert_eq!(values, computed(Task::ReproducibleEig, field, a, false));
    (values, vectors)
}

/// Pairs each expected value with a different one of those found.
#[track_caller]
fn assert_same_values(mut found: Vec<Complex64>, expected: &[Complex64], limit: impl Fn(Complex64) -> f64) {
    for &value in expected {
        found.sort_by(|x, y| (y - value).norm().total_cmp(&(x - value).norm()));
        let nearest = found.pop().unwrap();
        assert!((nearest - value).norm() <= limit(value), "{nearest:e} is not {value:e}");
    }
}

#[track_caller]
fn assert_agrees_with_faer(field: Field, a: &Matrix) {
    let limit = tolerance(field, a.side()) * norm(a.elements());
    assert_same_values(checked(field, a).0, &computed(Task::Eig, field, a, false), |_| limit);
}

fn for_fields_and_sides(test: impl Fn(Field, usize)) {
    FIELDS.into_iter().for_each(|field| [1, 2, 3, 4, 7, 18].into_iter().for_each(|side| test(field, side)));
}

#[test]
fn random_matrices() {
    for_fields_and_sides(|field, side| assert_agrees_with_faer(field, &random(field, side)));
}

#[test]
fn graded_matrices() {
    for_fields_and_sides(|field, side| {
        let a = random(field, side);
        for step in [-2, 2] {
            let graded = Matrix::from_fn(side, |i, j| a[(i, j)] * two_to(step * (i + j) as i32));
            assert_agrees_with_faer(field, &graded);
        }
    });
}

#[test]
fn balancing_recovers_the_values_of_a_badly_scaled_matrix() {
    for_fields_and_sides(|field, side| {
        let a = random(field, side);
        let similar = Matrix::from_fn(side, |i, j| a[(i, j)] * two_to(6 * (i as i32 - j as i32)));
        let limit = tolerance(field, side) * norm(a.elements());
        assert_same_values(checked(field, &similar).0, &computed(Task::Eig, field, &a, false), |_| limit);
    });
}

#[test]
fn balancing_spoils_no_vector() {
    let mut rng = Rng::with_seed(5);
    for (task, field) in [Task::Eig, Task::ReproducibleEig]
        .into_iter()
        .flat_map(|task| [(task, Field::F64), (task, Field::C128)])
    {
        for side in (0..300).map(|case| 2 + case % 9) {
            let (a, span) = (random(field, side), rng.i32(20..150));
            let wild = Matrix::from_fn(side, |i, j| {
                a[(i, j)] * two_to(rng.i32(-span..span)) * f64::from(rng.u8(..5) > 0)
            });
            checked_for(task, field, &wild);
        }
    }
}

#[test]
fn companion_matrices() {
    for_fields_and_sides(|field, side| {
        let a = random(field, side);
        let companion =
            Matrix::from_fn(side, |i, j| if i == 0 { a[(0, j)] } else { f64::from(i == j + 1).into() });
        assert_agrees_with_faer(field, &companion);
    });
}

#[test]
fn cyclic_permutations() {
    for_fields_and_sides(|field, side| {
        assert_agrees_with_faer(field, &pattern(side, |i, j| (i + 1) % side == j));
        assert_agrees_with_faer(field, &pattern(side, |i, j| (j + 1) % side == i));
    });
}

#[test]
fn nilpotent_matrices_and_jordan_chains() {
    for_fields_and_sides(|field, side| {
        assert_agrees_with_faer(field, &pattern(side, |i, j| i + 1 == j));
        assert_agrees_with_faer(field, &pattern(side, |i, j| i < j));
        // Rounding moves these values far, so that only the residuals can be judged.
        checked(field, &pattern(side, |i, j| i == j + 1));
        checked(field, &pattern(side, |i, j| i == j || i == j + 1));
        checked(field, &pattern(side, |i, j| i > 0 && j == 0));
    });
    for field in FIELDS {
        assert_eq!(checked(field, &pattern(40, |i, j| i == j || i + 1 == j)).0, [Complex64::ONE; 40]);
    }
}

#[test]
fn repeated_values() {
    for_fields_and_sides(|field, side| {
        assert_agrees_with_faer(field, &pattern(side, |_, _| true));
        assert_agrees_with_faer(field, &pattern(side, |i, j| i + j + 1 == side));
        assert_agrees_with_faer(
            field,
            &pattern(3 * side.min(4), |i, j| i / 3 == j / 3 && (i + 1) % 3 == j % 3),
        );
    });
}

#[test]
fn zero_and_identity_matrices_keep_the_axes_as_vectors() {
    for_fields_and_sides(|field, side| {
        for is_one in [false, true] {
            let (values, vectors) = checked(field, &pattern(side, |i, j| is_one && i == j));
            assert_eq!(values, vec![f64::from(is_one).into(); side]);
            assert_eq!(vectors.elements(), pattern(side, |i, j| i == j).elements());
        }
    });
}

#[test]
fn a_tiny_pair_keeps_its_digits() {
    for field in FIELDS {
        let tiny = two_to(if is_single(field) { -100 } else { -700 });
        let rows = [[1.0, 1.0, 1.0], [0.0, tiny, -2.0 * tiny], [0.0, 2.0 * tiny, tiny]];
        let (values, _) = checked(field, &Matrix::from_fn(3, |i, j| rows[i][j].into()));
        let expected = [Complex64::ONE, Complex64::new(tiny, 2.0 * tiny), Complex64::new(tiny, -2.0 * tiny)];
        assert_same_values(values, &expected, |value| tolerance(field, 3) * value.norm());
    }
}

#[test]
fn matrices_near_the_ends_of_the_range() {
    for field in [Field::F64, Field::C128] {
        let a = random(field, 7);
        for scale in [two_to(-1000), two_to(1000)] {
            let (values, _) = checked(field, &Matrix::from_fn(7, |i, j| a[(i, j)] * scale));
            assert_eq!(values.iter().map(|value| value / scale).collect::<Vec<_>>(), checked(field, &a).0);
        }
    }
}

/// If this fails on one machine only, something there rounds differently. If on all, users' results have changed.
#[test]
fn the_bits_are_pinned() {
    let mut checksum = 0u64;
    for field in FIELDS {
        // Not drawn by `fastrand`, whose sequence may change with its version.
        let dense = Matrix::from_fn(12, |i, j| {
            let part = |modulus: usize| ((i * i * 31 + j * j * j * 17 + i * j) % modulus) as f64 - 40.0;
            Complex64::new(part(83), if is_real(field) { 0.0 } else { part(79) })
                * two_to(2 * (i as i32 - j as i32))
        });
        for a in [dense, pattern(6, |i, j| (i + 1) % 6 == j), pattern(24, |i, j| i <= j)] {
            checked(field, &a);
            for &bits in cast_slice::<_, u64>(&computed(Task::ReproducibleEig, field, &a, true)) {
                checksum = (checksum.rotate_left(29) ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
    }
    assert_eq!(checksum, 5568748018386801858);
}
