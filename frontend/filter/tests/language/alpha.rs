//! Filters that move or mix pixels take alpha along, and show nothing of a clear pixel's colour.

use std::num::NonZero;

use fusewire::{Array, DType, DynArray};
use fusewire_filter::{Edge, Filter, Options, SHIPPED};

use crate::{TARGETS, cpu_targets, noise, noise_at, run, shipped, tabulate};

const MOVERS: [&str; 4] = ["blur", "rotate", "zoom", "zoom-step"];
const SHAPE: [usize; 3] = [16, 20, 4];

/// A white square, off centre, on a clear ground that stores this colour.
fn square(hidden: impl Fn(i32, i32, i32) -> u8) -> DynArray {
    let sample = |row, col, channel| match (5..9).contains(&row) && (7..11).contains(&col) {
        true => 255,
        false if channel == 3 => 0,
        false => hidden(row, col, channel),
    };
    Array::from_vec(tabulate(SHAPE, sample), SHAPE).unwrap().to_dyn()
}

#[test]
fn a_white_square_on_a_clear_ground_stays_white_and_its_alpha_goes_where_a_colour_would() {
    let (picture, on_black) = (square(noise_at), square(|_, _, _| 0).slice(2, ..3));
    for (target, name) in itertools::iproduct!(TARGETS.iter(), MOVERS) {
        let [found, expected] = [&picture, &on_black].map(|image| {
            shipped(name).run(target, Some(image), &Options::new()).unwrap().typed::<u8>().to_vec().unwrap()
        });
        assert!(expected.iter().any(|&level| level > 200));
        for (found, expected) in found.chunks(4).zip(expected.chunks(3)) {
            let is_white = found[3] == 0 || found[..3] == [255; 3];
            assert!(is_white && found[3] == expected[0], "{name} on {target:?}: {found:?}, {expected:?}");
        }
    }
}

#[test]
fn no_shipped_filter_shows_a_hidden_colour() {
    for (target, (name, source)) in itertools::iproduct!(cpu_targets(), SHIPPED) {
        let [a, b] = [square(noise_at), square(|_, _, _| 0)]
            .map(|image| run::<u8>(&target, source, Some(&image), &Options::new()));
        assert!(a.chunks(4).zip(b.chunks(4)).all(|(a, b)| a == b || (a[3], b[3]) == (0, 0)), "{name}");
    }
}

#[test]
fn blend_weights_each_colour_by_its_alpha() {
    let image = Array::from_vec(vec![255u8, 0, 0, 204, 0, 0, 255, 51], [1, 2, 4]).unwrap().to_dyn();
    let cases = [
        ("blend(0.25 * pixel(0, col) + 0.75 * pixel(0, col + 1))", [146, 0, 109, 89, 0, 0, 255, 13]),
        ("blend(sum i from 0 to 1 - col of pixel(0, i) / 3)", [204, 0, 51, 85, 255, 0, 0, 68]),
        ("if col == 0 then blend(pixel(0, 1)) else 1", [0, 0, 255, 51, 255, 255, 255, 51]),
        ("blend(1.0 * pixel(0, floor(blue(0, col))))", [255, 0, 0, 204, 0, 0, 255, 51]),
    ];
    for (target, (source, expected)) in itertools::iproduct!(cpu_targets(), cases) {
        assert_eq!(
            run::<u8>(&target, source, Some(&image), &Options::new().edge(Edge::Zero)),
            expected,
            "{source}"
        );
    }
}

#[test]
fn blend_adds_no_alpha_and_changes_nothing_without_it() {
    let (mixture, options) =
        ("0.3 * pixel(row, col) + 0.7 * pixel(row, col + 1)", Options::new().sample_type(DType::F32));
    for target in cpu_targets() {
        let [blended, plain] = [&format!("blend({mixture})"), mixture]
            .map(|source| run::<f32>(&target, source, Some(&noise([5, 6, 3])), &options));
        assert_eq!(blended, plain);
    }
}

#[test]
fn the_faint_tail_of_a_repeated_blend_stays_finite() {
    let image =
        Array::from_vec(tabulate([1, 9, 4], |_, col, _| f32::from(col == 0)), [1, 9, 4]).unwrap().to_dyn();
    let fading = Filter::parse("blend(pixel(0, col) + 1e-13 * pixel(0, col - 1))").unwrap();
    for target in TARGETS.iter() {
        let found =
            fading.run(target, Some(&image), &Options::new().repeat(NonZero::new(6).unwrap())).unwrap();
        let found = found.typed::<f32>().to_vec().unwrap();
        assert!(
            found[..4] == [1.0; 4] && found.iter().all(|sample| sample.is_finite()),
            "{target:?}: {found:?}"
        );
    }
}
