//! The kernels of Fourier transforms, in the interpreter, which finds races and reads of what was never written.

#[path = "../../../frontend/array/tests/fft/exact.rs"]
mod exact;

use exact::{Case, Kind};
use fusewire::DType;

use crate::open;

fn check(name: &str, part: DType, layouts: &[(&[usize], &[usize])]) {
    let target = open(name).expect("it needs no device");
    for &(shape, axes) in layouts {
        for kind in [Kind::Forward, Kind::Inverse, Kind::RealForward, Kind::RealInverse] {
            Case { kind, part, shape, axes }.check(&target);
        }
    }
}

/// A tile here has 16 KiB, which takes 1,920 elements whole, and twice as many a part at a time.
#[test]
fn tiles_take_rows_columns_and_primes() {
    let layouts: &[(&[usize], &[usize])] = &[
        (&[5, 512], &[1]),
        (&[3000], &[0]),
        (&[7, 2 * 7 * 9], &[1]),
        (&[2, 48, 5], &[1]),
        (&[20, 21], &[0, 1]),
        (&[3, 31], &[1]),
        (&[2 * 41, 3], &[0]),
    ];
    check("checked:gpu", DType::F32, layouts);
}

/// A tile here takes 256 elements, so these need two or three passes.
#[test]
fn long_lines_take_several_passes() {
    let layouts: &[(&[usize], &[usize])] =
        &[(&[2, 1200], &[1]), (&[225, 3], &[0]), (&[2 * 131], &[0]), (&[2, 67, 2], &[1])];
    check("checked:tiny-gpu", DType::F64, layouts);
    let target = open("checked:tiny-gpu").expect("it needs no device");
    Case { kind: Kind::Forward, part: DType::F32, shape: &[1 << 13], axes: &[0] }.check(&target);
}

#[test]
fn a_cpu_can_do_without_its_library() {
    check("checked:cpu", DType::F32, &[(&[6, 40], &[0, 1]), (&[37], &[0])]);
}
