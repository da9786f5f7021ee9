//! Multiplies matrices with kernels written by hand: simply, and in tiles. Programs should call `Array::matmul`.

mod common;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use fusewire::prelude::*;

const TILE: usize = 16;

/// A work-item for each element of the product, which reads a whole row and a whole column.
fn simple(a: &Array<f32>, b: &Array<f32>) -> Array<f32> {
    let shape = [a.size(0), b.size(1)];
    parallel_for_each(shape.clone(), |item| {
        let (product, [row, column]) = (item.output::<f32>(shape), item.global());
        let sum = for_each(a.size(1).to_array(), 0f32, |k, sum| sum + a.at((&row, k)) * b.at((k, &column)));
        product.store((row, column), sum);
        product
    })
}

/// The work-items of a tile each fetch one element of a block of `a` and of `b`, and then all use the whole blocks.
///
/// Any size works: past the edge of a matrix, reads give 0 and writes are dropped.
fn tiled(a: &Array<f32>, b: &Array<f32>) -> Array<f32> {
    let shape = [a.size(0), b.size(1)];
    parallel_for_each(Extent::new(shape.clone()).tiled([TILE, TILE]), |item| {
        let (product, [row, column], [y, x]) = (item.output::<f32>(shape), item.global(), item.local());
        let (a_block, b_block) = (item.shared::<f32>([TILE, TILE]), item.shared::<f32>([TILE, TILE]));
        let blocks = (a.size(1) + (TILE - 1)) / TILE;
        let sum = item.repeat(blocks.to_array(), 0f32, |block, sum| {
            let start = block * TILE as i32;
            a_block.store((&y, &x), a.at((&row, &start + &x)));
            b_block.store((&y, &x), b.at((&start + &y, &column)));
            item.barrier();
            // A Rust loop runs while the kernel is recorded, so it is unrolled.
            let sum = (0..TILE as i32)
                .fold(sum.clone(), |sum, k| sum + a_block.load((&y, k)) * b_block.load((k, &x)));
            item.barrier();
            sum
        });
        product.store((row, column), sum);
        product
    })
}

fn plain_rust(a: &[f32], b: &[f32], [rows, inner, columns]: [usize; 3]) -> Vec<f32> {
    let element =
        |row: usize, column: usize| (0..inner).map(|k| a[row * inner + k] * b[k * columns + column]).sum();
    (0..rows * columns).map(|at| element(at / columns, at % columns)).collect()
}

fn run(target: &Target, sizes @ [rows, inner, columns]: [usize; 3]) -> Result<()> {
    // Small whole numbers add up exactly in any order.
    let matrix = |seed, shape: [usize; 2]| (Random::new(seed).uniform::<f32>(shape) * 9.0).floor() - 4.0;
    let (a, b) = target.eval((matrix(1, [rows, inner]), matrix(2, [inner, columns])))?;
    println!("{rows} by {inner}, times {inner} by {columns}");
    let products = [("simple", simple(&a, &b)), ("tiled", tiled(&a, &b)), ("matmul", a.matmul(&b))];
    let mut results = Vec::new();
    for (name, product) in products {
        results.push((name, target.eval(&product)?.to_vec()?));
        // The first evaluation compiled it, so this one only runs.
        let started = Instant::now();
        target.eval(&product).and_then(|_| target.finish())?;
        println!("{name:>8}: {:.2?}", started.elapsed());
    }
    let expected = plain_rust(&a.to_vec()?, &b.to_vec()?, sizes);
    for (name, result) in results {
        ensure!(result == expected, "the {name} product differs from plain Rust's");
    }
    println!("all three equal the product from plain Rust");
    Ok(())
}

/// Multiplies matrices in three ways, and checks the products
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// The sizes [default: 500 300 400, and smaller on `reference`]
    #[arg(long, num_args = 3, value_names = ["ROWS", "INNER", "COLUMNS"], value_parser = common::positive())]
    size: Option<Vec<usize>>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let target = options.target.open()?;
    let default = common::default_size(&target, [500, 300, 400], [50, 30, 40]);
    run(&target, options.size.map_or(default, |size| [size[0], size[1], size[2]]))
}

#[test]
fn the_products_are_right_whether_or_not_the_tiles_divide_them() -> Result<()> {
    let sizes = [[32, 32, 16], [17, 35, 20], [3, 1, 2]];
    common::on_every_target(|target| sizes.into_iter().try_for_each(|sizes| run(target, sizes)))
}
