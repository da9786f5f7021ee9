//! Transforms on a CPU, by the host's library.

use std::sync::OnceLock;

use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_libraries::fft::{self, Request};
use fusewire_runtime::Result;

use super::roots::root;
use super::transform::Transform;
use crate::DynArray;
use crate::routine::Site;

pub(super) fn transform(
    site: &Site,
    transform: &Transform,
    shape: &[usize],
    operand: &DynArray,
    result: &Type,
) -> Result<DynArray> {
    let request = Request {
        is_double: result.dtype.real() == DType::F64,
        is_inverse: transform.is_inverse,
        is_real: transform.is_real,
        shape: shape.to_vec(),
        axes: transform.axes.clone(),
        scale: transform.scale(shape),
        root,
    };
    match transform.split_axes() {
        // The real axis comes last, so the others need an array of their own, which is best taken from the pool.
        (Some(real), complex @ [_, ..]) if transform.is_inverse => {
            let (shape, axes) = (operand.shape()?, complex.to_vec());
            let first = Request { is_real: false, shape, axes, scale: 1.0, ..request.clone() };
            let partial = step(site, first, operand, &operand.node()?.ty);
            Ok(step(site, Request { axes: vec![real], ..request }, &partial, result))
        }
        _ => Ok(step(site, request, operand, result)),
    }
}

fn step(site: &Site, request: Request, operand: &DynArray, result: &Type) -> DynArray {
    // The tables are made on the first run: on the target's threads, and once the arrays are known to fit in memory.
    let planned = OnceLock::new();
    let work = move |operands: &[&[u8]], results: &mut [&mut [u8]]| {
        // Planning lends this thread to other work, which could wait for the plan, so it holds no lock.
        if planned.get().is_none() {
            _ = planned.set(fft::Transform::new(&request));
        }
        planned.wait().run(operands[0], results[0]);
        Ok(())
    };
    site.on_host("fft", std::slice::from_ref(operand), std::slice::from_ref(result), work).remove(0)
}
