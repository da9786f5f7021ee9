//! Reading the input and writing the output.

use std::num::NonZero;

use fusewire::{Array, DType};
use fusewire_filter::{Edge, Filter, Options};

use crate::{TARGETS, cpu_targets, noise, noise_at, run, shipped, tabulate};

const SHAPE: [usize; 3] = [11, 37, 3];

fn clamped(row: i32, col: i32, channel: i32) -> f64 {
    noise_at(row.clamp(0, 10), col.clamp(0, 36), channel).into()
}

#[test]
fn every_level_survives_on_every_target() {
    let bytes: Vec<u8> = (0..=255).cycle().take(256 * 3).collect();
    let words: Vec<u16> = (0..=65535).collect();
    let shallow = Array::from_vec(bytes.clone(), [16, 16, 3]).unwrap().to_dyn();
    let deep = Array::from_vec(words.clone(), [128, 128, 4]).unwrap().to_dyn();
    for target in TARGETS.iter() {
        for options in [Options::new(), Options::new().repeat(NonZero::new(3).unwrap())] {
            assert!(run::<u8>(target, "pixel(row, col)", Some(&shallow), &options) == bytes, "{target:?}");
            assert!(run::<u16>(target, "pixel(row, col)", Some(&deep), &options) == words, "{target:?}");
        }
    }
}

#[test]
fn a_level_reads_as_its_correctly_rounded_fraction() {
    let image = Array::from_vec(tabulate([1, 256, 3], |_, col, _| col as u8), [1, 256, 3]).unwrap().to_dyn();
    for target in cpu_targets() {
        let read =
            run::<f32>(&target, "pixel(row, col)", Some(&image), &Options::new().sample_type(DType::F32));
        assert_eq!(read, tabulate([1, 256, 3], |_, col, _| col as f32 / 255.0));
    }
}

#[test]
fn results_are_clamped_and_rounded() {
    let source = "let zero = row * 1.0 in \
                  if col == 0 then zero / zero else if col == 1 then 1 / zero else if col == 2 then -1 / zero \
                  else [0 0 0 -3 7 0.0019 0.0021 0.999 1e30][0, col]";
    let expected = tabulate([1, 9, 3], |_, col, _| [0, 255, 0, 0, 255, 0, 1, 255, 255][col as usize]);
    for target in TARGETS.iter() {
        assert_eq!(run::<u8>(target, source, None, &Options::new().size(9, 1)), expected, "{target:?}");
    }
}

#[test]
fn each_edge_rule_holds_near_and_far() {
    let mirror = |at: i32, extent: i32| at.rem_euclid(2 * extent).min((-1 - at).rem_euclid(2 * extent));
    for edge in [Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Zero] {
        let read = |row: i32, col: i32, channel| match edge {
            Edge::Wrap => noise_at(row.rem_euclid(11), col.rem_euclid(37), channel),
            Edge::Mirror => noise_at(mirror(row, 11), mirror(col, 37), channel),
            Edge::Zero if !((0..11).contains(&row) && (0..37).contains(&col)) => 0,
            _ => clamped(row, col, channel) as u8,
        };
        let source =
            "rgb(green(row + 2, col - 3), pixel(floor(7.0 * row - 30), 100 - 5 * col), red(0, -2147483648))";
        let expected = tabulate(SHAPE, |row, col, channel| match channel {
            0 => read(row + 2, col - 3, 1),
            1 => read(7 * row - 30, 100 - 5 * col, 1),
            _ => read(0, i32::MIN, 0),
        });
        for target in TARGETS.iter() {
            let found = run::<u8>(target, source, Some(&noise(SHAPE)), &Options::new().edge(edge));
            assert_eq!(found, expected, "{edge:?} on {target:?}");
        }
    }
}

#[test]
fn alpha_is_kept_unless_the_filter_ends_in_rgba() {
    let (opaque, translucent) = (noise(SHAPE), noise([11, 37, 4]));
    let check = |source: &str, image, edge, expected: &dyn Fn(i32, i32, i32) -> u8| {
        for target in cpu_targets() {
            let found = run::<u8>(&target, source, Some(image), &Options::new().edge(edge));
            assert_eq!(found, tabulate([11, 37, 4], expected), "{source} on {target:?}");
        }
    };
    check("1 - pixel(row, col)", &translucent, Edge::Clamp, &|row, col, channel| {
        if channel == 3 { noise_at(row, col, 3) } else { 255 - noise_at(row, col, channel) }
    });
    check("rgba(alpha(row, col), 0, 1, blue(row, col))", &translucent, Edge::Clamp, &|row, col, channel| {
        [noise_at(row, col, 3), 0, 255, noise_at(row, col, 2)][channel as usize]
    });
    check("let p = pixel(row, col) in rgba(p, p, p, p)", &opaque, Edge::Clamp, &|row, col, channel| {
        if channel == 3 { 255 } else { noise_at(row, col, channel) }
    });
    check("if col < 5 then rgba(0, 0, 0, 0) else 1", &translucent, Edge::Clamp, &|row, col, channel| {
        if col < 5 { 0 } else { [255, 255, 255, noise_at(row, col, 3)][channel as usize] }
    });
    check("rgba(0, 0, 0, alpha(row - 1, col + 1))", &opaque, Edge::Zero, &|row, col, channel| {
        if channel == 3 && row > 0 && col < 36 { 255 } else { 0 }
    });
}

#[test]
fn width_and_height_are_the_inputs_when_the_output_has_another_size() {
    let expected = tabulate([37, 11, 3], |row, col, channel| noise_at(10 - col, 36 - row, channel));
    for target in cpu_targets() {
        let source = "pixel(height - 1 - col, width - 1 - row)";
        assert_eq!(run::<u8>(&target, source, Some(&noise(SHAPE)), &Options::new().size(11, 37)), expected);
    }
}

#[test]
fn repeats_are_clamped_and_rounded_only_at_the_end() {
    let twice = Options::new().repeat(NonZero::new(2).unwrap());
    for target in TARGETS.iter() {
        for source in
            ["5.3 - pixel(row, col)", "pixel(row, col) * if pixel(row, col) < 0 then -1000 else -0.001"]
        {
            let found = run::<u8>(target, source, Some(&noise(SHAPE)), &twice);
            assert_eq!(found, tabulate(SHAPE, noise_at), "{source} on {target:?}");
        }
    }
    assert!(Filter::parse("1").unwrap().apply(Some(&noise(SHAPE)), &twice).is_err());
}

/// `expected` gives levels, unrounded.
fn assert_shipped(name: &str, options: Options, expected: impl Fn(i32, i32, i32) -> f64) {
    for target in cpu_targets() {
        let found = shipped(name).run(&target, Some(&noise(SHAPE)), &options).unwrap();
        for (found, expected) in
            found.typed::<u8>().to_vec().unwrap().into_iter().zip(tabulate(SHAPE, &expected))
        {
            let error = f64::from(found) - expected.clamp(0.0, 255.0);
            assert!(error.abs() < 0.501, "{name} on {target:?}: {found}, not {expected}");
        }
    }
}

#[test]
fn shipped_convolutions_match_their_formulas() {
    assert_shipped("gradient", Options::new(), |row, col, _| {
        127.5 + (1..=3).map(|up| clamped(row - up, col - 3, 0) - clamped(row - up, col - 1, 0)).sum::<f64>()
    });
    assert_shipped("edges", Options::new().set("gain", 0.25), |row, col, channel| {
        let at = |down, across| clamped(row + down, col + across, channel);
        let smoothed = |step: &dyn Fn(i32) -> f64| step(-1) + 2.0 * step(0) + step(1);
        0.25 * smoothed(&|k| at(k, 1) - at(k, -1)).hypot(smoothed(&|k| at(1, k) - at(-1, k)))
    });
    // The last two are past what is written out, in one axis and in both.
    for radius in [0, 2, 9, 33] {
        assert_shipped("blur", Options::new().set("radius", radius), |row, col, channel| {
            let spread = f64::from(radius.max(1)) / 2.0;
            let (mut total, mut weights) = (0.0, 0.0);
            for (i, j) in itertools::iproduct!(-radius..=radius, -radius..=radius) {
                let weight = (-f64::from(i * i + j * j) / (2.0 * spread * spread)).exp();
                total += weight * clamped(row + i, col + j, channel);
                weights += weight;
            }
            total / weights
        });
    }
}

#[test]
fn shipped_resamplings_match_their_formulas() {
    assert_shipped("rotate", Options::new().set("angle", 90), |row, col, channel| {
        clamped(5 + (col - 18), 18 - (row - 5), channel)
    });
    assert_shipped("zoom-step", Options::new().set("factor", 3), |row, col, channel| {
        clamped(5 + (row - 4).div_euclid(3), 18 + (col - 17).div_euclid(3), channel)
    });
    assert_shipped("zoom", Options::new().set("factor", 2), |row, col, channel| {
        let corners = itertools::iproduct!([row + 5, row + 6], [col + 18, col + 19]);
        corners.map(|(row, col)| clamped(row / 2, col / 2, channel)).sum::<f64>() / 4.0
    });
}

#[test]
fn mandelbrot_is_black_where_the_orbit_stays() {
    // Three points of the real axis: -2.5 is outside, -1 is inside, and 0.5 leaves after five steps.
    let options = Options::new().size(3, 1).set("centre_re", -1).set("span", 4.5).set("depth", 20);
    for target in cpu_targets() {
        let picture =
            shipped("mandelbrot").run(&target, None, &options).unwrap().typed::<u8>().to_vec().unwrap();
        assert_eq!(picture, [20, 63, 157, 0, 0, 0, 102, 140, 204]);
    }
}
