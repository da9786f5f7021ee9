//! Sizes either side of each place where a schedule, a driver or an index type changes its ways.

use fusewire::ErrorKind;
use fusewire::prelude::*;
use itertools::{Itertools, iproduct};

use crate::{assert_everywhere, fresh_targets, targets};

/// A map with an edge, a reduction and a scan, against plain Rust.
fn check_length(target: &Target, len: usize) {
    let bytes = (0..len).map(|k| (k % 251) as u8).collect_vec();
    let array = Array::from(bytes.clone());
    let wide = array.cast::<u32>();
    let results = target.eval((array.shift([1], Edge::Wrap) + &array, wide.sum(0), wide.cumsum(0)));
    let (pairs, total, running) = results.unwrap_or_else(|error| panic!("{len} on {target:?}: {error}"));
    let sums = bytes.iter().scan(0u32, |sum, &byte| {
        *sum = sum.wrapping_add(byte.into());
        Some(*sum)
    });
    let sums = sums.collect_vec();
    let neighbours = (0..len).map(|k| bytes[k].wrapping_add(bytes[(k + 1) % len]));
    assert!(neighbours.eq(pairs.to_vec().unwrap()), "a map of {len} on {target:?}");
    assert_eq!(total.to_scalar(), Ok(sums.last().copied().unwrap_or(0)), "a sum of {len} on {target:?}");
    assert!(running.to_vec().unwrap() == sums, "a scan of {len} on {target:?}");
}

fn around(powers: impl Iterator<Item = u32>) -> Vec<usize> {
    powers.flat_map(|power| (1 << power) - 1..=(1 << power) + 1).unique().collect()
}

#[test]
fn lengths_around_every_small_power_of_two() {
    iproduct!(&targets()[1..], around(1..18)).for_each(|(target, len)| check_length(target, len));
}

/// These pass 65,535 groups, and 128 MiB in a buffer.
#[test]
#[ignore = "slow: cargo xtask faults"]
fn lengths_around_every_large_power_of_two() {
    for (target, len) in iproduct!(&fresh_targets(), around(18..27)) {
        if 4 * len as u64 <= target.device().capabilities.max_buffer_bytes {
            check_length(target, len);
        }
    }
}

#[test]
fn an_image_may_be_smaller_than_a_tile_or_its_stencil() {
    for (height, width) in [(1, 1), (1, 40), (40, 1), (2, 3), (5, 7), (15, 17), (33, 6)] {
        let pixel =
            |row: isize, column: isize| (row.clamp(0, height - 1) * 100 + column.clamp(0, width - 1)) as i32;
        let pixels = || iproduct!(0..height, 0..width);
        let image = Array::from_vec(pixels().map(|(r, c)| pixel(r, c)).collect(), [height, width]).unwrap();
        let across = image.shift([0, -3], Edge::Clamp) + image.shift([0, 2], Edge::Clamp);
        let both = across.shift([-2, 0], Edge::Clamp) + across.shift([3, 0], Edge::Clamp);
        let taps = |(r, c)| iproduct!([-2, 3], [-3, 2]).map(|(down, right)| pixel(r + down, c + right)).sum();
        assert_everywhere(&both, &pixels().map(taps).collect_vec());
    }
}

#[test]
fn a_float_sum_counts_past_two_to_the_24() {
    let ones = Array::<f32>::full([(1 << 24) + 4096], 1.0);
    for target in &targets()[1..] {
        assert_eq!(target.eval(ones.sum(0)).unwrap().to_scalar(), Ok(16_781_312.0), "{target:?}");
    }
}

#[test]
fn empty_arrays_go_anywhere_beside_full_ones() {
    let (empty, full) = (Array::<i32>::from_vec(Vec::new(), [0]).unwrap(), Array::from(vec![1, 2]));
    let parts = [
        &empty + 1,
        empty.cumsum(0),
        empty.sort(0),
        full.gather(&empty, Edge::Error),
        full.filter(&full.gt(5)),
        &full + empty.sum(0),
        full.scatter(&empty, &empty),
        empty.gather(&full, Edge::Constant(9)),
        empty.lower_bound(1).reshape([1]),
        empty.upper_bound(&full),
        empty.bincount(2).cast(),
        empty.reshape([2, 0]).matmul(&empty.reshape([0, 1])).reshape([2]),
        repeat(2, (&empty, &full), |_, (empty, full)| (empty * 2, full + empty.sum(0))).1,
    ];
    assert_everywhere(&concatenate(&parts, 0), &[1, 2, 1, 2, 9, 9, 0, 0, 0, 0, 0, 0, 0, 1, 2]);
}

/// With no array read whole, since the host would need as much memory again.
fn check_huge(target: &Target, len: u64) -> fusewire::Result<()> {
    let bytes = target.eval((Array::<i64>::positions([len], 0) % 251).cast::<u8>())?;
    let next = target.eval(bytes.shift([1], Edge::Wrap))?;
    let places = [0, len / 2 - 1, len / 2, len - 4099, len - 2, len - 1];
    let picked = next.gather(Array::from(places.map(|at| at as i64).to_vec()), Edge::Error);
    assert_eq!(target.eval(picked)?.to_vec()?, places.map(|at| ((at + 1) % len % 251) as u8), "{target:?}");
    let total = len / 251 * (250 * 251 / 2) + (0..len % 251).sum::<u64>();
    assert_eq!(target.eval(next.cast::<u64>().sum(0))?.to_scalar()?, total, "{len} on {target:?}");
    drop(next);

    let rows = len / 65_536;
    let columns = target
        .eval(bytes.slice(0, ..(rows * 65_536) as isize).reshape([rows, 65_536]).cast::<u32>().sum(0))?;
    let last: u64 = (1..=rows).map(|row| (row * 65_536 - 1) % 251).sum();
    assert_eq!(u64::from(columns.to_vec()?[65_535]), last, "{len} on {target:?}");
    let running = target.eval(bytes.cumsum(0))?;
    assert_eq!(target.eval(running.index_axis(0, len - 1))?.to_scalar()?, total as u8, "{len} on {target:?}");
    Ok(())
}

#[test]
#[ignore = "slow: cargo xtask faults"]
fn past_two_to_the_31_elements_is_right_or_names_the_limit() {
    for (name, len) in
        iproduct!(fresh_targets().iter().map(|t| t.device().name.clone()).collect_vec(), [31, 32])
    {
        let (target, len) = (Target::open(&name).unwrap(), (1u64 << len) + 65_539);
        let limit = target.device().capabilities.max_buffer_bytes;
        let outcome = check_huge(&target, len);
        println!("{len} elements on {target:?}: {outcome:?}");
        assert_eq!(outcome.is_ok(), len <= limit, "{outcome:?}");
        if let Err(error) = outcome {
            assert!(error.to_string().contains(&(limit / 64 * 64).to_string()), "{error}");
        }
    }
}

#[test]
#[ignore = "slow: cargo xtask faults"]
fn a_buffer_may_be_as_large_as_the_limit_and_no_larger() {
    for target in fresh_targets() {
        let limit = target.device().capabilities.max_buffer_bytes / 64 * 64;
        let error = target.eval(Array::<u8>::full([limit.min(1 << 55) + 1], 1)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        if limit <= 4 << 30 {
            assert!(error.to_string().contains(&format!("{limit} bytes in one buffer")), "{error}");
            check_huge(&target, limit).unwrap();
        }
    }
}
