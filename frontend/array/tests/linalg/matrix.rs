//! Plain matrices on the host, in double precision, and hard ones to test with.

use fusewire::prelude::*;
use fusewire::{Complex, DType, DynArray};

pub type Number = Complex<f64>;

#[derive(Clone, Debug)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub elements: Vec<Number>,
}

impl Matrix {
    pub fn new<N: Into<Number>>(
        rows: usize,
        columns: usize,
        mut element: impl FnMut(usize, usize) -> N,
    ) -> Matrix {
        Matrix {
            rows,
            columns,
            elements: (0..rows * columns).map(|k| element(k / columns, k % columns).into()).collect(),
        }
    }

    pub fn diagonal(rows: usize, columns: usize, element: impl Fn(usize) -> Number) -> Matrix {
        Matrix::new(rows, columns, |i, j| if i == j { element(i) } else { Number::ZERO })
    }

    pub fn identity(side: usize) -> Matrix {
        Matrix::diagonal(side, side, |_| Number::ONE)
    }

    pub fn at(&self, row: usize, column: usize) -> Number {
        self.elements[row * self.columns + column]
    }

    pub fn map(&self, element: impl Fn(usize, usize, Number) -> Number) -> Matrix {
        Matrix::new(self.rows, self.columns, |i, j| element(i, j, self.at(i, j)))
    }

    pub fn adjoint(&self) -> Matrix {
        Matrix::new(self.columns, self.rows, |i, j| self.at(j, i).conj())
    }

    pub fn times(&self, other: &Matrix) -> Matrix {
        assert_eq!(self.columns, other.rows);
        Matrix::new(self.rows, other.columns, |i, j| {
            (0..self.columns).map(|k| self.at(i, k) * other.at(k, j)).sum::<Number>()
        })
    }

    /// The greatest sum of a column's magnitudes, or NaN.
    pub fn norm(&self) -> f64 {
        let sums = (0..self.columns).map(|j| (0..self.rows).map(|i| self.at(i, j).norm()).sum::<f64>());
        sums.fold(0.0, |most, sum| if sum > most || sum.is_nan() { sum } else { most })
    }

    pub fn distance(&self, other: &Matrix) -> f64 {
        assert_eq!((self.rows, self.columns), (other.rows, other.columns));
        self.map(|i, j, element| element - other.at(i, j)).norm()
    }
}

pub fn batch(matrices: &[Matrix], dtype: DType) -> DynArray {
    let elements = matrices.iter().flat_map(|matrix| matrix.elements.iter().copied()).collect();
    let all =
        Array::<Number>::from_vec(elements, [matrices.len(), matrices[0].rows, matrices[0].columns]).unwrap();
    let typed = if dtype.is_complex() { all.cast_to(dtype) } else { all.re().cast_to(dtype) };
    on_host(&typed)
}

/// The array as data, which any target takes.
fn on_host(array: &DynArray) -> DynArray {
    let (dtype, shape) = (array.dtype().unwrap(), array.shape().unwrap());
    let mut bytes = vec![0; shape.iter().product::<usize>() * dtype.bytes()];
    array.read_bytes(&mut bytes).unwrap();
    DynArray::from_bytes(&bytes, dtype, shape).unwrap()
}

/// The matrices of a batch. Each of a batch of vectors is one row.
pub fn matrices(batch: &DynArray) -> Vec<Matrix> {
    let shape = batch.shape().unwrap();
    let (rows, columns) =
        (if shape.len() == 3 { shape[1] } else { 1 }, shape[1..].last().copied().unwrap_or(1));
    let elements = on_host(batch).cast::<Number>().to_vec().unwrap();
    let one = |k: usize| Matrix {
        rows,
        columns,
        elements: elements[k * rows * columns..][..rows * columns].to_vec(),
    };
    (0..shape[0]).map(one).collect()
}

/// Draws matrices for one element type.
pub struct Source {
    random: fastrand::Rng,
    pub dtype: DType,
}

impl Source {
    pub fn new(dtype: DType) -> Source {
        Source { random: fastrand::Rng::with_seed(15), dtype }
    }

    pub fn epsilon(&self) -> f64 {
        if self.dtype.real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
    }

    pub fn random(&mut self, rows: usize, columns: usize) -> Matrix {
        let is_complex = self.dtype.is_complex();
        let mut draw = || self.random.f64() * 2.0 - 1.0;
        Matrix::new(rows, columns, |_, _| Number::new(draw(), if is_complex { draw() } else { 0.0 }))
    }

    /// Orthonormal columns, from one random reflection for each.
    fn orthonormal(&mut self, rows: usize, columns: usize) -> Matrix {
        (0..columns).fold(Matrix::diagonal(rows, columns, |_| Number::ONE), |q, _| {
            let v = self.random(rows, 1);
            let (along, squared) = (v.adjoint().times(&q), v.adjoint().times(&v).at(0, 0).re);
            q.map(|i, j, element| element - v.at(i, 0) * along.at(0, j) * (2.0 / squared))
        })
    }

    /// A matrix for each spectrum, which gives a value from its place between 0 and 1.
    fn with_spectra(
        &mut self,
        [rows, columns]: [usize; 2],
        is_hermitian: bool,
        spectra: &[&dyn Fn(f64) -> f64],
    ) -> Vec<Matrix> {
        let steps = rows.min(columns);
        let left = self.orthonormal(rows, steps);
        let right = if is_hermitian { left.adjoint() } else { self.orthonormal(columns, steps).adjoint() };
        let place = |k: usize| k as f64 / (steps - 1).max(1) as f64;
        spectra
            .iter()
            .map(|value| left.map(|_, k, element| element * value(place(k))).times(&right))
            .collect()
    }

    /// The first matrix again, so small and so large that its squares are out of range.
    fn with_extremes(&self, mut matrices: Vec<Matrix>) -> Vec<Matrix> {
        let scale = 2f64.powi(if self.dtype.real() == DType::F64 { 900 } else { 80 });
        matrices.extend([scale, scale.recip()].map(|scale| matrices[0].map(|_, _, element| element * scale)));
        matrices
    }

    /// Regular matrices, of which the Hermitian ones are positive definite.
    pub fn regular(&mut self, side: usize, is_hermitian: bool) -> Vec<Matrix> {
        let least = self.epsilon() * 20.0 * side as f64;
        let spectra: [&dyn Fn(f64) -> f64; 5] = [
            &|place| 1.0 + place,
            &|place| least.powf(place),
            &|place| if place < 1.0 { 1.0 } else { least },
            &|place| (place * 2.0).round() + 1.0,
            &|_| 1.0,
        ];
        let mut matrices = self.with_spectra([side; 2], is_hermitian, &spectra);
        matrices.push(Matrix::identity(side));
        if !is_hermitian {
            matrices.push(self.random(side, side));
            matrices.push(Matrix::new(side, side, |i, j| f64::from((i + 1) % side == j)));
        }
        self.with_extremes(matrices)
    }

    /// Matrices of any rank and condition.
    pub fn any(&mut self, [rows, columns]: [usize; 2], is_hermitian: bool) -> Vec<Matrix> {
        let epsilon = self.epsilon();
        let spectra: [&dyn Fn(f64) -> f64; 6] = [
            &|place| 2.0 * place - 0.7,
            &|place| epsilon.powf(place),
            &|place| if place < 0.5 { 1.0 + place } else { 0.0 },
            &|place| (place * 2.0).round() - 1.0,
            &|place| 1.0 + place * epsilon * 50.0,
            &|place| if place == 0.0 { 1.0 } else { epsilon },
        ];
        let mut matrices = self.with_spectra([rows, columns], is_hermitian, &spectra);
        let random = self.random(rows, columns);
        let random =
            random.map(|i, j, element| if is_hermitian { element + random.at(j, i).conj() } else { element });
        let grade = |k: usize| epsilon.powf(k as f64 / rows.max(columns) as f64);
        matrices.push(random.map(|i, j, element| element * grade(rows - i) * grade(columns - j)));
        matrices
            .push(random.map(|i, j, element| if i % 3 == 0 || j % 3 == 0 { Number::ZERO } else { element }));
        matrices.extend([
            random,
            Matrix::new(rows, columns, |_, _| 0.0),
            Matrix::new(rows, columns, |_, _| 1.0),
        ]);
        self.with_extremes(matrices)
    }
}
