//! Tests of linear algebra.

mod composition;
mod disguise;
mod edges;
mod judge;
mod matrix;
mod values;

use disguise::posing_as;
use fusewire::DType::{self, C64, C128, F32, F64};
use fusewire::ir::Family;
use fusewire::linalg::{self, Span};
use fusewire::prelude::*;
use judge::{Judge, everything};

/// A target that is absent is a reported skip, and a failure in CI.
fn open(name: &str) -> Option<Target> {
    fusewire_skip::unless_absent(Target::named(name))
}

fn cpu() -> Target {
    Target::named("cpu").unwrap()
}

/// The type itself, or single precision where the device has no other.
fn at_most(dtype: DType, target: &Target) -> DType {
    match dtype {
        _ if target.device().capabilities.types.contains(&F64) => dtype,
        F64 | F32 => F32,
        _ => C64,
    }
}

#[test]
fn tiny_matrices_on_a_cpu() {
    for (dtype, shape) in [(F64, [1, 1]), (C128, [2, 3]), (F32, [3, 3]), (F64, [4, 2])] {
        everything(&cpu(), dtype, shape);
    }
}

#[test]
fn small_matrices_on_a_cpu() {
    for (dtype, shape) in [(F64, [7, 3]), (C64, [6, 9]), (F32, [16, 16])] {
        everything(&cpu(), dtype, shape);
    }
}

#[test]
fn large_matrices_on_a_cpu() {
    for (dtype, shape) in [(F64, [131, 130]), (F32, [90, 40]), (C64, [41, 50]), (C128, [36, 75])] {
        everything(&cpu(), dtype, shape);
    }
    Judge::new(&cpu(), C64, [130; 2]).eigh(false);
}

#[test]
fn general_eigenvalues() {
    for (dtype, side) in [(F64, 1), (F64, 2), (F32, 5), (C64, 6), (C128, 30), (F64, 80)] {
        Judge::new(&cpu(), dtype, [side; 2]).eig();
    }
    open("wgpu").inspect(|gpu| Judge::new(gpu, F32, [5; 2]).eig());
}

#[test]
fn a_tall_matrix_keeps_its_nearly_dependent_columns() {
    let rows = 100_000;
    let wave = (Array::<i32>::positions([rows, 1], 0) % 2 * 2 - 1).cast::<f32>();
    let a = wave * Array::from(vec![0.0, 1.0]) + 100.0;
    let corner = linalg::qr(&a, Span::Reduced).r.to_vec().unwrap()[3];
    assert!((corner.abs() / (rows as f32).sqrt() - 1.0).abs() < 1e-3, "{corner}");
}

#[test]
fn the_methods_of_a_gpu() {
    let gpu = posing_as(Family::Gpu);
    for (dtype, shape) in [(F64, [8, 8]), (F32, [70, 67]), (C128, [35, 50])] {
        everything(&gpu, dtype, shape);
    }
}

#[test]
fn panels_of_any_height_and_several_slabs() {
    let gpu = posing_as(Family::Gpu);
    for shape in [[1100, 19], [4200, 3]] {
        Judge::new(&gpu, F64, shape).lu();
    }
    Judge::new(&gpu, F64, [270; 2]).cholesky(1);
}

/// LAPACK's limits grow with the side, and would let a bias through.
#[test]
fn errors_do_not_add_up_over_many_rotations() {
    let wanted = Array::<i32>::positions([160], 0).cast::<f64>() / 160.0;
    let q = linalg::qr(&Random::new(1).normal::<f64>([160, 160]), Span::Reduced).q;
    let a =
        Array::from_vec((&q * &wanted).matmul(&q.transpose()).cast::<f32>().to_vec().unwrap(), [160, 160])
            .unwrap();
    for values in [linalg::eigvalsh(&a), linalg::svdvals(&a).reverse(0)] {
        let error = posing_as(Family::Gpu).eval(&(values.cast() - &wanted).abs().max(..)).unwrap();
        assert!(error.to_scalar().unwrap() < 10.0 * f64::from(f32::EPSILON), "{error}");
    }
}

#[test]
fn a_cpu_without_libraries() {
    everything(&posing_as(Family::Cpu), F64, [66, 40]);
}

#[test]
fn on_the_reference() {
    everything(&Target::named("reference").unwrap(), F64, [5, 3]);
}

#[test]
fn on_wgpu() {
    let Some(gpu) = open("wgpu") else { return };
    everything(&gpu, at_most(C128, &gpu), [6, 5]);
    Judge::new(&gpu, F32, [70, 3]).solve();
    Judge::new(&gpu, F32, [70, 70]).cholesky(1);
}

/// PoCL takes seconds to compile a kernel that has barriers.
#[test]
fn on_opencl() {
    let Some(gpu) = open("opencl") else { return };
    Judge::new(&gpu, at_most(F64, &gpu), [8, 1]).solve();
}

/// `LINALG_TARGETS` names the targets, and `LINALG_SHAPES` the shapes, as in `5x3,70x70`.
#[test]
#[ignore = "it compiles thousands of kernels"]
fn every_type_and_regime_on_every_target() {
    let list = |name, usual: &str| std::env::var(name).unwrap_or(usual.into());
    let shapes = list("LINALG_SHAPES", "1x1,3x3,4x2,7x7,16x16,9x30,33x33,100x5,70x90,131x130");
    let open = |name| if name == "posing" { Some(posing_as(Family::Gpu)) } else { open(name) };
    let targets = list("LINALG_TARGETS", "cpu,multicore,posing,wgpu,opencl");
    for target in targets.split(',').filter_map(open) {
        for (rows, columns) in shapes.split(',').filter_map(|shape| shape.split_once('x')) {
            for dtype in [F32, F64, C64, C128] {
                everything(
                    &target,
                    at_most(dtype, &target),
                    [rows, columns].map(|extent| extent.parse().unwrap()),
                );
            }
        }
    }
}
