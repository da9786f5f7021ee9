//! NumPy does the work of DLPack, but does not know `bfloat16`. So such a tensor passes through it as `uint16`.

use std::ffi::c_void;

use pyo3::ffi;
use pyo3::prelude::*;

const UNSIGNED: u8 = 1;
const BFLOAT: u8 = 4;

/// The start of a `DLTensor`, which is also that of a `DLManagedTensor`.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
}

/// The start of a `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major_version: u32,
    minor_version: u32,
    context: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

/// Makes an unused capsule of `uint16` one of `bfloat16`, or the other way round. Tells whether it was of that type.
#[pyfunction]
pub fn relabel_dlpack(capsule: &Bound<PyAny>, to_bfloat: bool) -> bool {
    let (old, new) = if to_bfloat { (UNSIGNED, BFLOAT) } else { (BFLOAT, UNSIGNED) };
    // SAFETY: the object is alive, and the pointer is asked for only if it is a capsule of that name.
    let pointer = |name: &std::ffi::CStr| unsafe {
        (ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
    };
    // SAFETY: the capsule's name says what it points to, and its holder owns that. Only the version has the same place
    // in every version, so the rest is reached once that is known.
    let tensor = unsafe {
        match (pointer(c"dltensor"), pointer(c"dltensor_versioned")) {
            (Some(tensor), _) => &mut *tensor.cast::<Tensor>(),
            (_, Some(versioned)) if *versioned.cast::<u32>() == 1 => {
                &mut (*versioned.cast::<Versioned>()).tensor
            }
            _ => return false,
        }
    };
    let was_old = (tensor.code, tensor.bits) == (old, 16);
    if was_old {
        tensor.code = new;
    }
    was_old
}
