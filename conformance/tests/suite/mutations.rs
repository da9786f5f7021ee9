//! The fuzzer's checks, on seeded changes to its seeds.

#[path = "../../fuzz/readers.rs"]
mod readers;

use std::path::Path;

use itertools::Itertools;

fn files(folder: &str) -> Vec<Vec<u8>> {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).sorted().map(|path| std::fs::read(path).unwrap()).collect()
}

/// Most changes put one small number for another, since those are the ones that get past a reader.
fn check(reader: fn(&[u8]) -> bool, seeds: &[Vec<u8>], numbers: std::ops::Range<u8>, cases: usize) {
    seeds.iter().for_each(|seed| assert!(reader(seed), "{}", String::from_utf8_lossy(seed)));
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for (case, seed) in seeds.iter().cycle().take(cases).enumerate() {
        let mut changed = seed.clone();
        let (at, other) = (random.usize(..seed.len()), random.usize(..seed.len()));
        match random.u8(..6) {
            0 => changed[at] = random.u8(..),
            1 => drop(changed.drain(at..seed.len().min(at + 1 + other % 9))),
            2 => drop(changed.splice(at..at, seed[other..].iter().copied().take(1 + at % 9))),
            _ => {
                let places = seed.iter().positions(|byte| numbers.contains(byte)).collect_vec();
                changed[random.choice(places).unwrap_or(at)] = random.u8(numbers.clone());
            }
        }
        println!("case {case}");
        accepted += usize::from(reader(&changed));
    }
    assert!((cases / 20..cases).contains(&accepted), "{accepted} of {cases}");
}

#[test]
fn a_changed_filter_is_refused_or_stays_in_its_buffers() {
    check(readers::filter, &files("../frontend/filter/filters"), b'0'..b':', 400);
}

#[test]
fn changed_text_is_refused_or_stays_in_its_buffers() {
    check(readers::text, &files("fuzz/seeds"), b'0'..b':', 2000);
}

#[test]
fn a_changed_module_is_refused_or_stays_in_its_buffers() {
    let seed = include_bytes!("../../../frontend/array/tests/api/format-1.fwm");
    check(readers::module, &[seed.to_vec()], 0..10, 1500);
}
