//! The OpenCL back end, on the first device.

#[path = "../../runtime/tests/kernels/mod.rs"]
mod kernels;

use fusewire_opencl::{OpenCl as Tested, devices};
use fusewire_runtime::{Backend, ErrorKind, Result};

const LOOSE_FLOATS: bool = false;

fn open() -> Result<Tested> {
    Tested::open(None)
}

#[test]
fn devices_are_numbered_with_gpus_first() {
    let Some(backend) = kernels::backend() else { return };
    let devices = devices().unwrap();
    println!("{devices:?}");
    assert_eq!(backend.device(), &devices[0]);
    assert!(devices.is_sorted_by_key(|device| !device.hardware));
    assert!(devices.iter().zip(0..).all(|(device, index)| device.name == format!("opencl:{index}")));
    let error = Tested::open(Some(devices.len())).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains(&devices[0].description), "{error}");
}
