//! Random numbers. Each function gives a lazy value.

use fusewire::{DType, DynArray, Element, Float, Random, Sizes, Words, bf16, f16};
use pyo3::prelude::*;

use crate::convert::{NumpyType, exception, unknown};
use crate::size::Extent;
use crate::value::{Value, arrays, tried};

/// From the form that `Value.words` gives.
fn words([low, high, negative]: [Value; 3]) -> Words {
    Words { low: low.0.typed(), high: high.0.typed(), negative: negative.0.typed() }
}

fn without_parameters<T: Element + Float>(random: &Random, name: &str, shape: Sizes) -> Option<DynArray> {
    let method = match name {
        "uniform" => Random::uniform::<T>,
        "normal" => Random::normal,
        "exponential" => Random::exponential,
        "cauchy" => Random::cauchy,
        "laplace" => Random::laplace,
        "logistic" => Random::logistic,
        "gumbel" => Random::gumbel,
        "rayleigh" => Random::rayleigh,
        _ => return None,
    };
    Some(method(random, shape).to_dyn())
}

fn with_parameters(random: &Random, name: &str, shape: Sizes, parameters: &[DynArray]) -> Option<DynArray> {
    macro_rules! by_name {
        ($($method:ident($($parameter:ident),*))+) => {
            match (name, parameters) {
                $((stringify!($method), [$($parameter),*]) => Some(random.$method(shape, $($parameter),*).to_dyn()),)+
                _ => None,
            }
        };
    }
    by_name! {
        bits() permutation() weibull(a) pareto(a) power(a) gamma(k) chi_square(k) student_t(k) dirichlet(alpha)
        poisson(mean) geometric(p) log_series(p) zipf(a) weighted(p) lognormal(mean, sigma) wald(mean, scale)
        von_mises(mu, kappa) beta(a, b) noncentral_chi_square(k, lambda) fisher_f(above, below) binomial(n, p)
        negative_binomial(n, p) multinomial(n, p) integers(low, high) triangular(left, mode, right)
    }
}

/// A method of [`Random`] by its name, cast to a type. In place of a shape, `distinct` takes the count and the population.
#[pyfunction]
#[pyo3(signature = (name, seed, path, shape, dtype, parameters=Vec::new(), skipped=None))]
pub fn random(
    name: &str,
    seed: [Value; 3],
    path: Vec<[Value; 3]>,
    shape: Vec<Extent>,
    dtype: NumpyType,
    parameters: Vec<Value>,
    skipped: Option<[Value; 3]>,
) -> PyResult<Value> {
    tried(|| {
        let source = Random::from_words(words(seed), path.into_iter().map(words));
        let source = skipped.map_or(source.clone(), |count| source.skip_words(words(count)));
        let (parameters, sizes) = (arrays(parameters), Sizes::from(shape.clone()));
        let known = |axis: usize| shape[axis].0.get().map_err(exception);
        let drawn = match (name, &parameters[..], dtype.0) {
            ("distinct", [], DType::I32) if shape.len() == 2 => {
                Some(source.distinct::<i32>(known(0)? as usize, known(1)? as u64).to_dyn())
            }
            ("distinct", [], _) if shape.len() == 2 => {
                Some(source.distinct::<i64>(known(0)? as usize, known(1)? as u64).to_dyn())
            }
            ("weighted_distinct", [p], _) if shape.len() == 1 => {
                Some(source.weighted_distinct(shape[0].clone(), p).to_dyn())
            }
            // A device whose integers have 32 bits may lack `f64` too.
            ("hypergeometric", [good, bad, taken], DType::I32) => {
                Some(source.hypergeometric::<_, f32>(sizes, good, bad, taken))
            }
            ("hypergeometric", [good, bad, taken], _) => {
                Some(source.hypergeometric::<_, f64>(sizes, good, bad, taken))
            }
            ("uniform", [], DType::F16) => Some(source.uniform::<f16>(sizes).to_dyn()),
            ("uniform", [], DType::BF16) => Some(source.uniform::<bf16>(sizes).to_dyn()),
            (_, [], DType::F64) => without_parameters::<f64>(&source, name, sizes),
            (_, [], narrower) if narrower.is_float() => without_parameters::<f32>(&source, name, sizes),
            _ => with_parameters(&source, name, sizes, &parameters),
        };
        let drawn = drawn.ok_or_else(|| unknown("distribution with such parameters", name))?;
        Ok(if drawn.dtype().is_ok_and(|own| own == dtype.0) { drawn } else { drawn.cast_to(dtype.0) })
    })
}
