//! The one routine behind every transform.

use fusewire_ir::graph::Type;
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;

use super::{Norm, portable};
use crate::DynArray;
use crate::routine::{Routine, Site};

/// Its options are whether it is an inverse, whether the signal is real, the place of its norm in [`NORMS`], and its axes.
pub(super) static TRANSFORM: Routine = Routine { name: "fft", define, rules: super::derivative::RULES };

const NORMS: [Norm; 3] = [Norm::Backward, Norm::Ortho, Norm::Forward];

pub(super) struct Transform {
    pub is_inverse: bool,
    /// Whether the signal is real, so that its spectrum is halved along the last of the axes.
    pub is_real: bool,
    pub norm: Norm,
    /// There is at least one.
    pub axes: Vec<usize>,
}

impl Transform {
    pub fn options(&self) -> Vec<i64> {
        let norm = NORMS.iter().position(|&norm| norm == self.norm).expect("all are listed");
        let options =
            [self.is_inverse.into(), self.is_real.into(), norm].into_iter().chain(self.axes.clone());
        options.map(|option| option as i64).collect()
    }

    pub fn from_options(options: &[i64], rank: usize) -> Option<Transform> {
        let &[is_inverse @ 0..=1, is_real @ 0..=1, norm @ 0..=2, ref axes @ ..] = options else {
            return None;
        };
        let are_axes = axes.iter().all(|axis| (0..rank as i64).contains(axis)) && axes.iter().all_unique();
        (are_axes && !axes.is_empty()).then(|| Transform {
            is_inverse: is_inverse == 1,
            is_real: is_real == 1,
            norm: NORMS[norm as usize],
            axes: axes.iter().map(|&axis| axis as usize).collect(),
        })
    }

    /// The real axis if there is one, and the complex ones.
    pub fn split_axes(&self) -> (Option<usize>, &[usize]) {
        let (complex, real) = self.axes.split_at(self.axes.len() - usize::from(self.is_real));
        (real.first().copied(), complex)
    }

    /// The operand's type and the result's, for a signal of this shape and precision.
    pub fn types(&self, signal: Type) -> [Type; 2] {
        let mut spectrum = Type { dtype: signal.dtype.complex(), ..signal.clone() };
        let signal = match self.split_axes().0 {
            Some(axis) => {
                spectrum.shape[axis] = signal.shape[axis].div_floor(2) + 1;
                Type { dtype: spectrum.dtype.real(), ..signal }
            }
            None => spectrum.clone(),
        };
        if self.is_inverse { [spectrum, signal] } else { [signal, spectrum] }
    }

    /// The factor of every result, for a signal of this shape.
    pub fn scale(&self, shape: &[usize]) -> f64 {
        let count: f64 = self.axes.iter().map(|&axis| shape[axis] as f64).product();
        match (self.norm, self.is_inverse) {
            (Norm::Ortho, _) => count.sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => count.recip(),
            _ => 1.0,
        }
    }
}

/// The transform at a site and its signal's shape, if they agree with the types there.
fn checked(site: &Site, operands: &[DynArray]) -> Option<(Transform, Vec<usize>)> {
    let ([operand], [result]) = (operands, site.results) else { return None };
    let operand = &operand.node().ok()?.ty;
    let transform = Transform::from_options(site.options, operand.shape.len().min(result.shape.len()))?;
    let signal = if transform.is_inverse { result } else { operand };
    let shape: Vec<usize> =
        signal.shape.iter().map(|extent| extent.as_constant()?.try_into().ok()).collect::<Option<_>>()?;
    let is_valid = signal.dtype.is_inexact()
        && transform.types(signal.clone()).iter().eq([operand, result])
        && transform.axes.iter().all(|&axis| shape[axis] > 0);
    is_valid.then_some((transform, shape))
}

fn define(site: &Site, operands: &[DynArray]) -> Result<Vec<DynArray>> {
    let (transform, shape) = checked(site, operands).ok_or_else(|| {
        let rule = format!("no Fourier transform has the options {:?} and takes {operands:?}", site.options);
        Error::new(ErrorKind::Invalid, rule)
    })?;
    let (operand, result) = (&operands[0], &site.results[0]);
    if shape.contains(&0) {
        let shape = result.shape.iter().map(|extent| extent.constant_term()).collect_vec();
        return Ok(vec![DynArray::full(shape, Scalar::zero(result.dtype))]);
    }
    // Tables grow with the lengths, so none is made for an array that cannot be held.
    let bytes =
        shape.iter().fold(result.dtype.real().bytes() as u64, |bytes, &it| bytes.saturating_mul(it as u64));
    let limit = site.capabilities.max_buffer_bytes;
    if bytes > limit {
        let rule = format!(
            "a transform of the shape {shape:?} is past the device's limit of {limit} bytes in a buffer"
        );
        return Err(Error::new(ErrorKind::OutOfMemory, rule));
    }
    #[cfg(feature = "libraries")]
    if site.has_libraries() {
        return Ok(vec![super::host::transform(site, &transform, &shape, operand, result)?]);
    }
    Ok(vec![match result.dtype.real() {
        DType::F64 => portable::transform::<f64>(&transform, &shape, operand, site.capabilities)?,
        _ => portable::transform::<f32>(&transform, &shape, operand, site.capabilities)?,
    }])
}
