//! The wgpu back end, on the first device.

#[path = "../../runtime/tests/kernels/mod.rs"]
mod kernels;

use fusewire_runtime::{Backend, ErrorKind, Result};
use fusewire_wgpu::{Api, Wgpu as Tested, devices};

const LOOSE_FLOATS: bool = true;

fn open() -> Result<Tested> {
    Tested::open(Api::Any, None)
}

#[test]
fn the_first_device_is_the_default_and_no_other_is_invented() {
    let Some(backend) = kernels::backend() else { return };
    let all = devices(Api::Any).unwrap();
    println!("{all:?}");
    assert_eq!((backend.device(), all[0].name.as_str()), (&all[0], "wgpu:0"));
    assert!(all.iter().all(|device| !(device.hardware && device.description.contains("llvmpipe"))));
    let beyond = Tested::open(Api::Any, Some(all.len()));
    assert!(
        beyond.is_err_and(
            |error| error.kind() == ErrorKind::Unavailable && error.to_string().contains("`wgpu:0`")
        )
    );
}

#[test]
fn an_api_of_another_system_is_unavailable() {
    let (api, needs) = if cfg!(windows) { (Api::Metal, "macOS") } else { (Api::Dx12, "Windows") };
    let error = devices(api).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains(needs), "{error}");
}
