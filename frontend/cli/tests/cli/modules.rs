//! `run`, `explain MODULE`, and the disk cache between processes.

use std::fs;

use fusewire::DynArray;
use fusewire::prelude::*;

use crate::Folder;

/// `one.fwm` has only `scale`. `row.npy` holds 1, 2, 4.
pub fn folder() -> Folder {
    let (folder, mut module) = (Folder::new(), Module::new());
    let scale = Function::trace((Array::from(vec![0.0f32; 777]), 1.0f32), |(a, factor)| a * factor);
    module.add("scale", &scale.unwrap()).unwrap();
    module.save(folder.path("one.fwm")).unwrap();
    let count = Function::trace((2usize, 0i8, Array::<i8>::scalar(0)), |(size, start, step)| {
        let values = Array::<i8>::positions([size], 0) * step + start;
        (values.sum(0), values)
    });
    module.add("count", &count.unwrap()).unwrap();
    module.save(folder.path("two.fwm")).unwrap();
    Array::from(vec![1.0f32, 2.0, 4.0]).save_npy(folder.path("row.npy")).unwrap();
    Array::from(vec![1, 2]).save_npy(folder.path("ints.npy")).unwrap();
    folder
}

pub fn read<T: fusewire::Element>(folder: &Folder, name: &str) -> Vec<T> {
    DynArray::load_npy(folder.path(name)).unwrap().typed().to_vec().unwrap()
}

#[test]
fn run_takes_files_and_numbers_in_every_spelling() {
    let folder = folder();
    for factor in ["-2", "-2.25", "-.5", "-1e-3", "-inf", "3"] {
        folder.run(&format!("run one.fwm row.npy {factor} -o out.npy --target cpu"));
        assert_eq!(
            read::<f32>(&folder, "out.npy"),
            [1.0, 2.0, 4.0].map(|x| x * factor.parse::<f32>().unwrap())
        );
    }
    assert_eq!(folder.run("run two.fwm --entry count 3 -7 -1"), "-24\n[-7 -8 -9]\n");
    folder.run("run two.fwm --entry count 2 5 1 -o sum.npy -o values.npy --trust");
    assert_eq!([read::<i8>(&folder, "sum.npy"), read(&folder, "values.npy")], [vec![11], vec![5, 6]]);
}

#[test]
fn run_takes_and_gives_halves_and_complex_numbers() {
    use fusewire::{Complex, bf16, f16};
    let (folder, mut module) = (Folder::new(), Module::new());
    let root = Function::trace(Complex::new(0.0f64, 0.0), |z| z.sqrt());
    let scale = Function::trace((Array::from(vec![f16::ONE; 9]), f16::ONE), |(a, factor)| a * factor);
    module.add("root", &root.unwrap()).unwrap();
    module.add("scale", &scale.unwrap()).unwrap();
    module.add("brain", &Function::trace(bf16::ONE, |x| x + bf16::ONE).unwrap()).unwrap();
    module.save(folder.path("m.fwm")).unwrap();
    for (word, root) in
        [("-4", "2j"), ("-4-0j", "-2j"), ("(3+4j)", "(2+1j)"), ("-2e+0i", "(1-1j)"), ("-inf", "infj")]
    {
        assert_eq!(folder.run(&format!("run m.fwm --entry root {word}")), format!("{root}\n"));
    }
    folder.run("run m.fwm --entry root 2j -o root.npy");
    assert_eq!(read::<Complex<f64>>(&folder, "root.npy"), [Complex::new(1.0, 1.0)]);
    Array::from(vec![f16::ONE, f16::MAX]).save_npy(folder.path("halves.npy")).unwrap();
    assert_eq!(folder.run("run m.fwm --entry scale halves.npy -1.1"), "[-1.1 -inf]\n");
    assert_eq!(folder.run("run m.fwm --entry brain 0.1"), "1.1\n");
    folder.refuse("run m.fwm --entry scale halves.npy 1e5", "`1e5` is not a value of f16");
    folder.refuse("run m.fwm --entry scale halves.npy 1j", "`1j` is not a value of f16");
    folder.refuse("run m.fwm --entry root 1+1e999j", "`1+1e999j` is not a value of c128");
    folder.refuse("run m.fwm --entry brain 1 -o out.npy", "cannot hold bf16");
}

#[test]
fn explain_uses_the_traced_sizes() {
    let text = folder().run("explain two.fwm --entry scale --target cpu");
    assert!(text.contains("n0 = 777") && text.contains("== code for kernel 0 =="), "{text}");
}

#[test]
fn a_bad_run_names_its_cause() {
    let folder = folder();
    folder.write("cut.fwm", &folder.read("one.fwm")[..60]);
    for (line, cause) in [
        ("run absent.fwm", "absent.fwm cannot be read"),
        ("run photo.jpg", "photo.jpg is not a Fusewire module"),
        ("explain cut.fwm", "cut.fwm is damaged"),
        ("explain one.fwm --set a=1", "--expression"),
        ("explain -f blur --entry scale", "--entry"),
        ("run two.fwm row.npy 2", "--entry; the module has scale(f32[_], f32), count(size, i8, i8[])"),
        ("run two.fwm --entry shift", "no entry \"shift\""),
        ("run one.fwm row.npy -o out.npy", "takes 2 arguments, not 1"),
        ("run one.fwm ints.npy 2 -o out.npy", "argument 1 must be f32[_], not i32[2]\n"),
        ("run one.fwm absent.npy 2", "absent.npy"),
        ("run one.fwm 1 2", "must be a .npy file"),
        ("run one.fwm row.npy 1e39", "`1e39` is not a value of f32"),
        ("run one.fwm row.npy 2 -o absent/out.npy", "cannot write absent/out.npy"),
        ("run two.fwm --entry count -1 0 0", "`-1` is not a size"),
        ("run two.fwm --entry count 1 128 0", "argument 2 of fn(size, i8, i8[]): `128` is not a value of i8"),
        ("run two.fwm --entry count 1 0 0 -o out.npy", "2 results"),
    ] {
        folder.refuse(line, cause);
    }
}

#[test]
fn the_disk_cache_spares_a_compile_and_never_fails_a_run() {
    if !crate::pictures::is_here("opencl") {
        return;
    }
    let folder = folder();
    let run = |cache: &str| {
        let mut command = folder.command("run one.fwm --target opencl row.npy 3 -o out.npy");
        let output = command.env("FUSEWIRE_CACHE", cache).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(read::<f32>(&folder, "out.npy"), [3.0, 6.0, 12.0]);
    };
    run("cache");
    let entry = fs::read_dir(folder.path("cache")).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&entry).unwrap();
    // A compile would put a new file in its place, and so part it from this link.
    let still_linked = || {
        fs::write(folder.path("link"), &whole[..whole.len() / 2]).unwrap();
        fs::read(&entry).unwrap().len() == whole.len() / 2
    };
    fs::hard_link(&entry, folder.path("link")).unwrap();
    run("cache");
    assert!(still_linked(), "a warm cache was passed over");
    run("cache");
    assert!(!still_linked(), "an entry that was cut off was not replaced");
    run("photo.jpg/cache");
    run("off");
    assert!(!folder.path("off").exists());
}
