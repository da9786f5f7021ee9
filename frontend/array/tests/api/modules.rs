//! Modules: what a file keeps, and what a bad one is told.

use std::fs;

use fusewire::ir::{DType, Op};
use fusewire::prelude::*;
use fusewire::{DynArray, Error, ErrorKind};

use crate::{fresh_targets, ramp, targets};

/// What `every_operation` saved as format 1. It must load for ever, so it is never written again.
const FORMAT_1: &[u8] = include_bytes!("format-1.fwm");
const HEADER_BYTES: usize = 24;

/// Its entries take a row of `i32`, a factor and a size.
fn every_operation() -> Module {
    let table = Array::from(vec![10, 20, 30]);
    let mut module = Module::new();
    let mut add = |name, body: &dyn Fn(Array<i32>, Array<i32>, Size) -> Vec<Array<i32>>| {
        let examples = (Array::from(vec![0; 6]), 7, 5usize);
        module
            .add(name, &Function::trace(examples, |(a, factor, size)| body(a, factor, size)).unwrap())
            .unwrap();
    };
    add("elements", &|a, factor, size| {
        let halvings =
            while_each(9, (&a, Array::<i32>::constant(0)), |(n, _)| n.gt(1), |(n, k)| (n / 2, k + 1)).1;
        let mixed = (a.cast::<f32>().exp2() + 0.25).cast::<i32>() * factor;
        let ahead = a.shift([1], Edge::Mirror) + a.shift([-1], Edge::Constant(100));
        let (positions, start) = (Array::positions([&size], 0), a.section(0, 0, size, 1));
        vec![halvings, mixed, ahead, positions + start, table.gather(&a, Edge::Wrap)]
    });
    add("combine", &|a, _, size| {
        let or = |x: &Array<i32>, y: &Array<i32>| x | y;
        let zero = Array::<i32>::constant(0);
        let (all, running) = (reduce(&a, 0, &zero, or), scan(&a, 0, &zero, or));
        let bins = histogram([&size], &a, &a + 8, 0, or);
        vec![a.sum(0), all, a.cumsum(0), running, a.bincount(size).cast(), bins, a.sort(0)]
    });
    add("control", &|a, factor, _| {
        let checked = table.gather(a.slice(0, 0..1), Edge::Error);
        vec![repeat(factor, &a, |trip, a| a.rotate([1]) + trip), a.filter(&a.gt(1)), checked]
    });
    add("kernel", &|a, factor, _| {
        let (swapped, total) = parallel_for_each(Extent::new([a.size(0)]).tiled([2]), |item| {
            let (swapped, total) = (item.output::<i32>([a.size(0)]), item.output::<i32>([1]));
            let (pair, own) = (item.shared::<i32>([2]), a.at(item.global()));
            pair.store(item.local(), item.repeat(&factor, &own, |_, value| value * 2));
            item.barrier();
            swapped.store(item.global(), pair.load(1 - &item.local()[0]));
            item.when(own.gt(1), || drop(total.atomic_add(Array::<i32>::constant(0), &own)));
            (swapped, total)
        });
        vec![swapped, total]
    });
    module
}

fn arguments() -> (Array<i32>, i32, usize) {
    (Array::from(vec![2, 0, 4, 1]), 2, 3)
}

const RESULTS: [(&str, &[&[i32]]); 4] = [
    ("elements", &[&[1, 0, 2, 0], &[8, 2, 32, 4], &[100, 6, 1, 5], &[2, 1, 6], &[30, 10, 20, 20]]),
    ("combine", &[&[7], &[7], &[2, 2, 6, 7], &[2, 2, 6, 7], &[1, 1, 1], &[8, 9, 10], &[0, 1, 2, 4]]),
    ("control", &[&[5, 2, 3, 1], &[2, 4], &[30]]),
    ("kernel", &[&[0, 8, 4, 16], &[6]]),
];

fn integers(results: Vec<DynArray>) -> Vec<Vec<i32>> {
    results.iter().map(|result| result.typed().to_vec().unwrap()).collect()
}

fn one_entry<R: fusewire::Arrays<Owned = R>>(function: Function<R>) -> Module {
    let mut module = Module::new();
    module.add("main", &function).unwrap();
    module
}

fn reloaded(module: &Module) -> Module {
    Module::from_bytes(&module.to_bytes().unwrap()).unwrap()
}

/// A file with a right header around any contents.
fn sealed(contents: &[u8]) -> Vec<u8> {
    let (length, checksum) = (contents.len() as u64, crc32fast::hash(contents));
    [&FORMAT_1[..12], &length.to_le_bytes(), &checksum.to_le_bytes(), contents].concat()
}

#[track_caller]
fn assert_names(error: Error, cause: &str) {
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn format_1_and_a_new_file_run_everywhere_at_other_sizes() {
    for module in [Module::from_bytes(FORMAT_1).unwrap(), reloaded(&every_operation())] {
        for target in targets() {
            for (name, expected) in RESULTS {
                let results = module.entry(name).unwrap().call(&target, arguments()).unwrap();
                assert_eq!(integers(results), expected, "{name} on {target:?}");
            }
        }
    }
}

#[test]
fn the_names_of_format_1_stay() {
    let types = "Bool I8 I16 I32 I64 U8 U16 U32 U64 F32 F64";
    let operations = "Neg Abs Not Sqrt Floor Ceil Trunc Round Add Sub Mul Div Rem FloorDiv FloorMod MulHigh Min Max \
        And Or Xor Shl Shr Eq Ne Lt Le Select MulAdd";
    let maths = "Exp Exp2 Expm1 Log Log2 Log10 Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh \
        Erf Pow Atan2";
    for name in types.split(' ') {
        serde_json::from_value::<DType>(name.into()).unwrap();
    }
    let maths = maths.split(' ').map(|name| serde_json::json!({"Maths": name}));
    let casts = ["Cast", "Bitcast"].map(|name| serde_json::json!({name: "I32"}));
    for op in operations.split(' ').map(Into::into).chain(maths).chain(casts) {
        serde_json::from_value::<Op>(op).unwrap();
    }
}

#[test]
fn captured_arrays_are_read_from_their_device_and_stored_once() {
    for target in targets() {
        let weights = target.eval(ramp([1000]) + 0.5).unwrap();
        let (mask, wide) = (Array::from(vec![false, true]), Array::from(vec![u64::MAX, 1 << 40]));
        let body = |k: Array<i32>| {
            (weights.gather(&k, Edge::Clamp), mask.gather(&k, Edge::Clamp), wide.gather(&k, Edge::Clamp))
        };
        let mut module = one_entry(Function::trace(0, body).unwrap());
        module.add("again", &Function::trace(0, body).unwrap()).unwrap();
        assert!(module.to_bytes().unwrap().len() < 2 * 4000);
        let results =
            reloaded(&module).entry("again").unwrap().call(&Target::named("cpu").unwrap(), 1).unwrap();
        assert_eq!(results[0].typed::<f32>().to_scalar(), Ok(1.5));
        assert_eq!(results[1].typed::<bool>().to_scalar(), Ok(true));
        assert_eq!(results[2].typed::<u64>().to_scalar(), Ok(1 << 40));
    }
}

#[test]
fn a_deep_graph_and_a_deep_size_are_saved() {
    let chain = Function::trace(0, |start| (0..50_000).fold(start, |sum, _| sum + 1)).unwrap();
    let results = reloaded(&one_entry(chain)).entry("main").unwrap().call(&targets()[0], 5).unwrap();
    assert_eq!(integers(results), [[50_005]]);

    let nested = |size: Size| (0..100).fold(size, |size, _| size / 2 + 1).to_array::<i32>();
    let module = reloaded(&one_entry(Function::trace(9usize, nested).unwrap()));
    assert_eq!(integers(module.entry("main").unwrap().call(&targets()[0], 1000usize).unwrap()), [[2]]);
}

#[test]
fn a_wrong_call_is_named() {
    let (module, target) = (Module::from_bytes(FORMAT_1).unwrap(), Target::named("cpu").unwrap());
    assert_names(
        module.entry("blur").unwrap_err(),
        "no entry \"blur\"; it has elements(i32[_], i32, size), ",
    );
    assert_names(module.clone().add("kernel", module.entry("kernel").unwrap()).unwrap_err(), "already");
    let (entry, (row, ..)) = (module.entry("elements").unwrap(), arguments());
    for (outcome, cause) in [
        (entry.call(&target, (&row, 2)), "takes 3 arguments, not 2"),
        (entry.call(&target, (ramp([4]), 2, 3usize)), "argument 1 must be i32[_], not f32[4]"),
        (entry.call(&target, (row.reshape([2, 2]), 2, 3usize)), "argument 1 must be i32[_], not i32[2, 2]"),
        (entry.call(&target, (&row, 2.0f32, 3usize)), "argument 2 must be i32, not f32 2.0"),
        (entry.call(&target, (&row, 2, 5usize)), "section"),
        (module.entry("control").unwrap().call(&target, (row + 1, 2, 3usize)), "gather"),
    ] {
        assert_names(outcome.unwrap_err(), cause);
    }
}

#[test]
fn a_bad_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.fwm");
    assert_names(Module::load(&path).unwrap_err(), "saved.fwm cannot be read");
    let with = |at: usize, byte: u8| [&FORMAT_1[..at], &[byte], &FORMAT_1[at + 1..]].concat();
    // An entry's first node is a `Position`, whose index is a call on a call, and so on.
    let entry = b"\x93\x91\x95\xa0\x90\x92\x90\x90\x90\x93\x93\x91\x93\x81\xa8Position";
    let nested = b"\x92\x00\x91\x92\x01\x91\x81\xa4Call\x93\xa3Min".repeat(100_000);
    for (bytes, cause) in [
        (Vec::new(), "saved.fwm is not a Fusewire module"),
        (b"\x93NUMPY\x01\x00".to_vec(), "is not a Fusewire module"),
        (with(8, 2), "format 2, from a later version"),
        (with(19, 0x7f), "is damaged: it is cut off"),
        (with(100, !FORMAT_1[100]), "checksum"),
        ([FORMAT_1, b"\n"].concat(), "past its end"),
        (sealed(b"\x93\xdd\xff\xff\xff\xff"), "is not a valid module"),
        (sealed(&[&entry[..], &nested].concat()), "depth limit"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = Module::load(&path).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::File);
        assert_names(error, cause);
    }
}

#[test]
fn every_cut_and_every_changed_byte_is_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for at in 0..FORMAT_1.len() {
        let mut changed = FORMAT_1.to_vec();
        changed[at] ^= random.u8(1..);
        assert!(
            Module::from_bytes(&changed).is_err() && Module::from_bytes(&FORMAT_1[..at]).is_err(),
            "{at}"
        );
    }
}

/// A change that a right checksum hides is refused, or else is another program, whose shapes two targets agree on.
#[test]
fn what_loads_is_safe_to_run() {
    let (mut random, mut loaded) = (fastrand::Rng::with_seed(2), 0);
    let contents = &FORMAT_1[HEADER_BYTES..];
    let numbers: Vec<usize> = (0..contents.len()).filter(|&at| contents[at] < 32).collect();
    for case in 0..2000 {
        let mut changed = contents.to_vec();
        match case % 3 {
            0 => changed[random.usize(..contents.len())] = random.u8(..),
            _ => changed[numbers[random.usize(..numbers.len())]] = random.i8(-2..8) as u8,
        }
        let Ok(module) = Module::from_bytes(&sealed(&changed)) else { continue };
        loaded += 1;
        for (name, entry) in module.entries() {
            let [expected, actual] = ["reference", "multicore"].map(|target| {
                let results = entry.call(&Target::named(target).unwrap(), arguments());
                let shapes = |results: Vec<DynArray>| results.iter().map(DynArray::shape).collect::<Vec<_>>();
                results
                    .map(shapes)
                    .inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}"))
            });
            assert_eq!(actual.ok(), expected.ok(), "{name} in case {case}");
        }
    }
    assert!(loaded > 100, "{loaded}");
}

#[test]
fn saving_replaces_a_file_whole_or_not_at_all() {
    let (folder, module) = (tempfile::tempdir().unwrap(), Module::from_bytes(FORMAT_1).unwrap());
    let path = folder.path().join("saved.fwm");
    fs::write(&path, vec![1; 1 << 20]).unwrap();
    module.save(&path).unwrap();
    assert_eq!(Module::load(&path).unwrap().to_string(), module.to_string());
    assert_names(module.save(path.join("inside")).unwrap_err(), "cannot write");
    assert_names(module.save(folder.path()).unwrap_err(), "not a plain file");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn precompiled_code_is_used_once_it_is_trusted_and_where_it_matches() {
    let scaled = |factor: i32| {
        let body =
            |a: Array<i32>| a.section(0, 0, (a.index_axis(0, 0) + factor / factor).to_size(), 1) * factor;
        one_entry(Function::trace(arguments().0, body).unwrap())
    };
    for target in fresh_targets() {
        let name = &target.device().name;
        let mut module = scaled(7919);
        let kept = module.precompile("main", &target, arguments().0).unwrap() as u64;
        assert!(kept == 2 || !name.starts_with("opencl"), "{kept} on {name}");
        let module = reloaded(&module);
        let loads = |trusted: Option<&Module>, run: &Module, factor: i32| {
            let target = Target::open(name).unwrap();
            // SAFETY: this process made the code.
            trusted.inspect(|module| unsafe { module.trust_code(&target) });
            let results = run.entry("main").unwrap().call(&target, arguments().0).unwrap();
            assert_eq!(integers(results), [[2 * factor, 0, 4 * factor]]);
            assert_eq!(target.stats().loads + target.stats().compiles, 2);
            target.stats().loads
        };
        let counts = [
            loads(Some(&module), &module, 7919),
            loads(Some(&module), &scaled(13), 13),
            loads(None, &module, 7919),
        ];
        // The disk cache would supply the rest. Only the count's kernel is the same for another factor.
        if std::env::var_os("FUSEWIRE_CACHE").is_some_and(|setting| setting == "off") {
            assert_eq!(counts, [kept, kept / 2, 0], "on {name}");
        }
        assert!(counts[0] >= kept);
    }
}

#[test]
fn extents_that_must_be_equal_need_not_have_one_formula() -> Result<(), Error> {
    let (row, table) = (Array::from(vec![0; 3]), Array::from(vec![10, 20, 30]));
    let combine = |(a, b): (Array<i32>, Array<i32>)| {
        let looped = repeat(1, &a, |_, _| &b + &table);
        let state = for_each(&a, &b, |_, total| total + &table);
        [&a + &b, a.matmul(&b).reshape([1]), a.scatter(&a, &b), looped, state]
    };
    let mut module = Module::new();
    module.add("f", &Function::trace((&row, &row), combine)?)?;
    let module = Module::from_bytes(&module.to_bytes()?)?;
    let (a, b) = (Array::from(vec![2, 0, 1]), Array::from(vec![4, 5, 6]));
    for target in targets() {
        let results = module.entry("f")?.call(&target, (&a, &b))?;
        let wanted = [6, 5, 7, 14, 5, 6, 4, 14, 25, 36, 24, 5, 36];
        assert_eq!(target.eval(concatenate(&results, 0))?.typed::<i32>().to_vec()?, wanted);
        let refused = module.entry("f")?.call(&target, (&a, b.slice(0, 1..))).unwrap_err();
        assert!(refused.to_string().contains("[2]"), "{refused}");
    }
    Ok(())
}

fn saved<R: fusewire::Arrays<Owned = R>>(function: fusewire::Result<Function<R>>) -> Vec<u8> {
    let mut module = Module::new();
    module.add("f", &function.unwrap()).unwrap();
    module.to_bytes().unwrap()
}

fn call(bytes: &[u8], argument: &Array<f32>) -> fusewire::Result<Vec<f32>> {
    let results = Module::from_bytes(bytes)?.entry("f")?.call(&Target::named("cpu")?, argument)?;
    results[0].typed::<f32>().to_vec()
}

#[test]
fn an_extent_that_is_one_at_the_examples_stretches() {
    let first_column = |a: &Array<f32>| a.section(1, 0, a.size(1).min(1), 1);
    for columns in [2, 3] {
        let bytes = saved(Function::trace(ramp([3, columns]), |a| {
            let spread = first_column(&a).broadcast_to(a.sizes().unwrap());
            (a.slice(1, 1..) - first_column(&a)).sum(1) + (&a - spread).sum(1)
        }));
        assert_eq!(call(&bytes, &ramp([2, 4])), Ok(vec![12.0, 12.0]));
        assert_eq!(call(&bytes, &ramp([2, 2])), Ok(vec![2.0, 2.0]));
    }
}

#[test]
fn a_function_that_cannot_run_on_its_own_examples_is_not_saved() {
    let function = Function::trace((ramp([3]), ramp([4])), |(a, b)| a + b).unwrap();
    let error = Module::new().add("sum", &function).unwrap_err().to_string();
    assert!(
        error.contains("cannot run at the sizes of its examples") && error.contains("[3] and [4]"),
        "{error}"
    );
}

#[test]
fn a_module_grows_in_step_with_a_chain_of_slices() {
    // As NumPy's `u[2:]`, whose length mentions that of `u` twice.
    let shorten = |u: Array<f32>| u.section(0, u.size(0).min(2), u.size(0) - u.size(0).min(2), 1) + 1.0;
    let chain = |rounds| saved(Function::trace(ramp([1000]), |u| (0..rounds).fold(u, |u, _| shorten(u))));
    let (short, long) = (chain(20), chain(200));
    assert!(short.len() < 100_000 && long.len() < 12 * short.len(), "{} and {}", short.len(), long.len());
    assert_eq!(call(&long, &ramp([402])), Ok(vec![600.0, 601.0]));
    assert_eq!(call(&long, &ramp([7])), Ok(vec![]));

    let kept = ramp([100]).filter(&ramp([100]).lt(82.0));
    assert_eq!((0..40).fold(kept, |u, _| shorten(u)).to_vec(), Ok(vec![120.0, 121.0]));
}

#[test]
fn a_module_holds_the_least_of_what_a_function_captures() {
    let (data, row) = (Array::from(vec![2f32; 100_000]), ramp([300]));
    let size_of = |body: &dyn Fn(Array<f32>) -> Array<f32>, wanted: f32| {
        let bytes = saved(Function::trace(ramp([2]), body));
        assert_eq!(call(&bytes, &Array::from(vec![1.0, 1.0, 1.0])), Ok(vec![wanted; 3]));
        bytes.len()
    };
    let at = |x: &Array<f32>| x.cast::<i32>();
    assert!(size_of(&|x| x - data.mean(..), -1.0) < 500);
    assert!(size_of(&|x| x + data.gather(Array::from(vec![5, 6]), Edge::Error).sum(0), 5.0) < 500);
    // The row is smaller than its outer product, and the data than two slices of it.
    let outer = row.insert_axis(1) * &row * data.max(..);
    assert!(size_of(&|x| outer.gather((at(&x), at(&x)), Edge::Clamp), 2.0) < 3000);
    let ends = [data.slice(0, 1..), data.slice(0, ..-1)];
    let both = |x: Array<f32>| ends[0].gather(at(&x), Edge::Clamp) + ends[1].gather(at(&x), Edge::Clamp);
    assert!((400_000..402_000).contains(&size_of(&both, 4.0)));
}
