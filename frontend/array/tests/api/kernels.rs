//! Users' own kernels.

use fusewire::prelude::*;

use crate::{assert_everywhere, ramp};

#[test]
fn tiles_average_through_shared_memory() {
    let input = ramp([8, 8]);
    let averages = parallel_for_each(Extent::new([8, 8]).tiled([4, 4]), |item| {
        let (averages, tile) = (item.output::<f32>([2, 2]), item.shared::<f32>([4, 4]));
        tile.store(item.local(), input.at(item.global()));
        item.barrier();
        let [row, column] = item.local();
        item.when(row.eq(0) & column.eq(0), || {
            let total = item.repeat(16, 0.0f32, |k, total| total + tile.load((k / 4, k % 4)));
            averages.store(item.tile(), total / 16.0);
        });
        averages
    });
    assert_everywhere(&averages, &[13.5, 17.5, 45.5, 49.5]);
}

#[test]
fn a_work_item_knows_its_place() {
    let places = parallel_for_each(Extent::new([8, 6]).tiled([2, 2]), |item| {
        let (places, [row, column]) = (item.output::<i32>([8, 6, 6]), item.global());
        for (slot, index) in (0..).zip([item.local(), item.tile(), item.tile_origin()].concat()) {
            places.store((&row, &column, slot), index);
        }
        places
    });
    assert_everywhere(&places.index_axis(0, 6).index_axis(0, 3), &[0, 1, 3, 1, 6, 2]);
}

#[test]
fn an_extent_may_have_an_origin_and_ragged_tiles() {
    let (hits, everyone) =
        parallel_for_each(Extent::new([3, 1, 5]).with_origin([-1, 0, 4]).tiled([2, 1, 4]), |item| {
            let (hits, everyone, [x, _, z]) =
                (item.output::<u32>([2, 10]), item.output::<i32>(()), item.global());
            item.when(item.in_extent(), || drop(hits.atomic_add((&x, &z), 1)));
            everyone.atomic_add((), 1);
            (hits, everyone)
        });
    assert_everywhere(&hits, &[0, 0, 0, 0, 1, 1, 1, 1, 1, 0].repeat(2));
    assert_everywhere(&everyone, &[4 * 8]);
}

#[test]
fn loop_variables_live_across_barriers() {
    let (a, b) = (ramp([5, 19]) % 7.0, ramp([19, 6]) % 5.0);
    let product = parallel_for_each(Extent::new([5, 6]).tiled([4, 4]), |item| {
        let (product, left, right) =
            (item.output::<f32>([5, 6]), item.shared::<f32>([4, 4]), item.shared::<f32>([4, 4]));
        let ([row, column], [y, x]) = (item.global(), item.local());
        let total = item.repeat(5, 0.0f32, |step, total| {
            left.store((&y, &x), a.at((&row, step * 4 + &x)));
            right.store((&y, &x), b.at((step * 4 + &y, &column)));
            item.barrier();
            let total = item.repeat(4, total, |k, total| total + left.load((&y, k)) * right.load((k, &x)));
            item.barrier();
            total
        });
        product.store((row, column), total);
        product
    });
    assert_everywhere(&product, &a.matmul(&b).to_vec().unwrap());
}

#[test]
fn atomics_hand_out_tickets_and_shared_arrays_start_at_zero() {
    let (tickets, winners) = parallel_for_each(Extent::new([64]).tiled([32]), |item| {
        let (tickets, winners, counter) =
            (item.output::<i32>([64]), item.output::<u32>([2]), item.shared::<i32>([2]));
        tickets.store(item.global(), counter.atomic_add(0, 1).old + counter.load(9));
        item.when(counter.atomic_compare_exchange(1, 0, 5).old.eq(0), || {
            drop(winners.atomic_add(item.tile(), 1))
        });
        (tickets, winners)
    });
    assert_everywhere(&tickets.reshape([2, 32]).sort(1), &(0..64).map(|k| k % 32).collect::<Vec<_>>());
    assert_everywhere(&winners, &[1, 1]);
}

#[test]
fn ill_formed_kernels_are_refused() {
    let input = ramp([8]);
    let error_of = |tile: usize, body: &dyn Fn(&fusewire::WorkItem<1>, &fusewire::Output<f32>)| {
        let result = parallel_for_each(Extent::new([8]).tiled([tile]), |item| {
            let output = item.output([8]);
            body(item, &output);
            output
        });
        result.error().expect("an error").to_string()
    };
    let leak = |item: &fusewire::WorkItem<1>, output: &fusewire::Output<f32>| {
        let (shared, loaded) = (item.shared::<f32>([4]), std::cell::OnceCell::new());
        item.when(true, || loaded.set(shared.load(0)).unwrap());
        output.store(0, loaded.get().unwrap());
    };
    let misplaced = |_: &fusewire::WorkItem<1>, output: &fusewire::Output<f32>| {
        let _ = for_each(5, 0i32, |_, trips| {
            output.store(0, 1.0);
            trips + 1
        });
    };
    let cases = [
        (
            error_of(4, &|item, _| item.when(item.local()[0].eq(0), || item.barrier())),
            "a barrier stands in a branch",
        ),
        (
            error_of(4, &|item, _| item.repeat(&item.global()[0], (), |_, ()| item.barrier())),
            "a barrier stands in a branch",
        ),
        (error_of(4, &|item, output| output.store(item.global(), &input)), "read an element with `at`"),
        (error_of(4, &|_, output| output.store((0, 0), 1.0)), "needs 1 indices, not 2"),
        (
            error_of(4, &|item, _| drop(item.shared::<u8>([4]).atomic_add(0, 1))),
            "atomics work on i32 and u32",
        ),
        (error_of(4, &leak), "used outside the branch"),
        (error_of(4, &misplaced), "cannot stand in another traced closure"),
        (error_of(2000, &|_, _| {}), "1 to 1024 work-items"),
    ];
    for (message, cause) in cases {
        assert!(message.contains(cause) && message.contains("kernels.rs"), "{message}");
    }
}

/// A CPU runs a tile without its bounds checks if tests of the corners allow, and those must see through wrapping.
#[test]
fn bounds_hold_for_indices_that_overhang_or_wrap() {
    let (input, len) = (ramp([40]) + 1.0, 40);
    for offset in [0, 1, -1, 8, -8, 33, i32::MAX - 4, i32::MIN, i32::MIN + 3] {
        for factor in [1, -1, 3, 1 << 29] {
            let moved = parallel_for_each(Extent::new([40]).tiled([8]), |item| {
                let (moved, [own]) = (item.output::<f32>([40]), item.global());
                let index = &own * Array::constant(factor) + offset;
                moved.store(&own + offset % 16, input.at(index));
                moved
            });
            let element = |place: i32| {
                let own = place - offset % 16;
                let index = own.wrapping_mul(factor).wrapping_add(offset);
                if (0..len).contains(&own) && (0..len).contains(&index) { index as f32 + 1.0 } else { 0.0 }
            };
            let wanted: Vec<f32> = (0..len).map(element).collect();
            for target in crate::fresh_cpu_targets() {
                assert_eq!(target.eval(&moved).unwrap().to_vec().unwrap(), wanted, "{offset}, {factor}");
            }
        }
    }
}
