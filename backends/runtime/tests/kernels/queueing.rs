//! The order of queued work, failed allocations, and leaving with work in flight.

use std::process::Command;

use fusewire_ir::kernel::{Address, Builder};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::{Backend, ErrorKind};

use super::{Buffer, assert_same, backend, download, global_id, ints, noise, upload};
use crate::{Tested, open};

const GROUP: u32 = 64;

type Code = <Tested as Backend>::Code;

/// `total = total * 3 + input + last`, where `last` is the last of some arguments.
fn accumulator(backend: &Tested, arguments: usize) -> Code {
    let mut b = Builder::new(DType::I32, GROUP);
    let id = global_id(&mut b, GROUP);
    let [input, total] = [false, true].map(|writable| Address::new(b.buffer(DType::U32, writable), id));
    let scalars: Vec<_> = (0..arguments).map(|_| b.argument(DType::U32)).collect();
    let (addend, old) = (b.load(input), b.load(total));
    let tripled = b.apply_int(Op::Mul, old, 3);
    let new = [addend, scalars[arguments - 1]]
        .into_iter()
        .fold(tripled, |sum, term| b.apply(Op::Add, &[sum, term]));
    b.store(total, &[new]);
    backend.compile(&b.finish()).unwrap()
}

fn accumulate(backend: &Tested, code: &Code, len: usize, buffers: [&Buffer; 2], scalars: &[Scalar]) {
    // SAFETY: callers pass buffers of `len` words, and as many scalars as they compiled for.
    unsafe { backend.launch(code, len as u64 / u64::from(GROUP), &buffers, scalars).unwrap() }
}

#[test]
fn threads_that_share_code_each_see_their_own_calls_in_order() {
    let Some(backend) = backend() else { return };
    for arguments in [1, 90] {
        let code = accumulator(backend, arguments);
        let work = |thread: u32| {
            let [mut input, total] = [(); 2].map(|()| upload(backend, &[0u32.into(); 64]));
            let (mut addend, mut wanted) = (0, 0u32);
            for step in 0..800u32 {
                if step % 300 == 7 {
                    addend = step + thread;
                    backend.write(&mut input, &addend.to_le_bytes().repeat(64)).unwrap();
                }
                accumulate(backend, &code, 64, [&input, &total], &vec![(step ^ thread).into(); arguments]);
                wanted = wanted.wrapping_mul(3).wrapping_add(addend + (step ^ thread));
            }
            drop(input);
            assert_same(download(backend, &total, DType::U32, 64), &[wanted.into(); 64]);
        };
        std::thread::scope(|scope| [1, 2, 3].map(|thread| scope.spawn(move || work(thread))).map(drop));
    }
}

#[test]
fn transfers_of_odd_and_large_sizes_keep_every_byte() {
    let Some(backend) = backend() else { return };
    for len in [1, 3, 4, 65, (40 << 20) + 3] {
        let bytes: Vec<u8> = (0..len).map(|k: usize| (k % 251) as u8 + 1).collect();
        let (mut buffer, mut back) = (backend.allocate(len.next_multiple_of(64)).unwrap(), vec![0; len]);
        backend.write(&mut buffer, &bytes).unwrap();
        backend.read(&buffer, &mut back).unwrap();
        assert!(back == bytes, "{len} bytes");
    }
}

#[test]
fn an_impossible_allocation_is_an_error_that_leaves_the_device_working() {
    let Some(backend) = backend() else { return };
    assert_eq!(backend.allocate(1 << 50).err().map(|error| error.kind()), Some(ErrorKind::OutOfMemory));
    let elements = noise(DType::U16, 33);
    assert_same(download(backend, &upload(backend, &elements), DType::U16, 33), &elements);
}

fn start_work(backend: &Tested) {
    let code = accumulator(backend, 1);
    let [input, total] = [(); 2].map(|()| backend.allocate(4 << 20).unwrap());
    for len in [64, 1 << 20].repeat(8) {
        accumulate(backend, &code, len, [&input, &total], &[1u32.into()]);
    }
}

#[test]
#[ignore = "`a_process_exits_quietly_with_work_in_flight` runs it"]
fn leave_work_in_flight() {
    start_work(&open().unwrap());
    start_work(backend().unwrap());
}

#[test]
fn a_process_exits_quietly_with_work_in_flight() {
    if backend().is_some() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        // Without this, Mesa's search for a display makes libwayland complain.
        child.env("XDG_RUNTIME_DIR", std::env::temp_dir());
        let output = child.args(["--ignored", "leave_work_in_flight", "--nocapture"]).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(
            output.status.success() && stdout.contains("1 passed"),
            "{}\n{stdout}{stderr}",
            output.status
        );
        assert_eq!(stderr, "");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_driver_the_only_output_is_an_error_that_says_what_to_install() {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.env_remove("CI").env_remove("OCL_ICD_FILENAMES").env("XDG_RUNTIME_DIR", std::env::temp_dir());
    child.envs(
        ["OCL_ICD_VENDORS", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "/no/such/driver")),
    );
    let output = child.arg("transfers_of_odd_and_large_sizes").output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stderr.lines().count() == 1, "{stderr}");
    assert!(stderr.starts_with("skipped: ") && stderr.contains("install"), "{stderr}");
}

#[test]
fn kernels_that_were_compiled_together_run_and_load_from_one_binary() {
    let Some(backend) = backend() else { return };
    let storing = |number: i32| {
        let mut b = Builder::new(DType::I32, 1);
        let (out, index, value) = (b.buffer(DType::I32, true), b.constant(0i32), b.constant(number));
        b.store(Address::new(out, index), &[value]);
        b.finish()
    };
    let kernels = [5, 6, 7].map(storing);
    let (mut codes, binary) = backend.compile_together(&kernels.each_ref()).unwrap();
    if let Some(binary) = binary {
        // SAFETY: the binary was made for these kernels.
        codes.extend(kernels.iter().map(|kernel| unsafe { backend.load_binary(kernel, &binary) }.unwrap()));
    }
    for (code, number) in codes.iter().zip([5, 6, 7].into_iter().cycle()) {
        let out = upload(backend, &ints(DType::I32, [0]));
        // SAFETY: the kernel writes one element.
        unsafe { backend.launch(code, 1, &[&out], &[]) }.unwrap();
        assert_same(download(backend, &out, DType::I32, 1), &ints(DType::I32, [number]));
    }
}

#[test]
fn a_part_of_a_launch_runs_its_own_groups_alone() {
    let Some(backend) = backend() else { return };
    let mut b = Builder::new(DType::I32, GROUP);
    let (out, id) = (b.buffer(DType::I32, true), global_id(&mut b, GROUP));
    b.store(Address::new(out, id), &[id]);
    let (code, len) = (backend.compile(&b.finish()).unwrap(), 9 * i64::from(GROUP));
    let out = upload(backend, &ints(DType::I32, (0..len).map(|_| -1)));
    for groups in [5..8, 0..2] {
        // SAFETY: the buffer has an element for each work-item of nine groups.
        unsafe { backend.launch_part(&code, groups, &[&out], &[]) }.unwrap();
    }
    let wanted = (0..len).map(|id| if matches!(id / i64::from(GROUP), 0..2 | 5..8) { id } else { -1 });
    assert_same(download(backend, &out, DType::I32, len as usize), &ints(DType::I32, wanted));
}
