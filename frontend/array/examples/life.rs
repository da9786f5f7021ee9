//! Conway's Game of Life on a board whose edges wrap. In the window, drag to draw cells.

mod common;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use common::{picture, window};
use fusewire::prelude::*;

/// The side of a cell in pixels.
const CELL: usize = 4;

/// The shifts cost nothing: they become the indices of one kernel.
fn generation(alive: &Array<bool>) -> Array<bool> {
    let cells = alive.cast::<i32>();
    let columns = cells.rotate([-1, 0]) + &cells + cells.rotate([1, 0]);
    let neighbours = columns.rotate([0, -1]) + &columns + columns.rotate([0, 1]) - cells;
    neighbours.eq(3) | alive & neighbours.eq(2)
}

/// The cells near the line between two pixels.
fn stroke(board: &Array<bool>, [x0, y0, x1, y1]: [Array<f32>; 4]) -> Array<bool> {
    let centres =
        |axis| (Array::<i32>::positions([board.size(0), board.size(1)], axis).cast() + 0.5) * CELL as f32;
    let (x, y, dx, dy) = (centres(1) - &x0, centres(0) - &y0, x1 - x0, y1 - y0);
    let along = ((&x * &dx + &y * &dy) / (dx.powi(2) + dy.powi(2)).maximum(1.0)).clamp(0.0, 1.0);
    ((x - &along * dx).powi(2) + (y - along * dy).powi(2)).sqrt().lt(1.5 * CELL as f32)
}

fn colours(alive: &Array<bool>) -> Array<i32> {
    cond(alive, 0xF2E8C9, 0x14213D).stretch([CELL, CELL])
}

/// Traces a frame once. The board is an argument and a result, so it never leaves the device.
fn trace_frame(board: &Array<bool>) -> fusewire::Result<Function<(Array<bool>, Array<i32>)>> {
    Function::trace((board, false, 0f32, 0f32, 0f32, 0f32), |(board, drawing, x0, y0, x1, y1)| {
        // Time stands still while the user draws.
        let next = cond(drawing, &board | stroke(&board, [x0, y0, x1, y1]), generation(&board));
        (next.clone(), colours(&next))
    })
}

/// Runs the Game of Life in a window, or writes a picture of it
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// The side of the board in cells [default: 160, and fewer on `reference`]
    #[arg(long, value_parser = common::positive())]
    size: Option<usize>,
    /// The generations to run before the board is shown
    #[arg(long, default_value_t = 100)]
    generations: u16,
    /// Write a picture instead of opening a window
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let target = options.target.open()?;
    let side = options.size.unwrap_or(common::default_size(&target, 160, 64));
    let soup = Random::new(1).uniform::<f32>([side, side]).lt(0.3);
    // The loop is compiled once, however many trips it makes.
    let mut board =
        target.eval(repeat(i32::from(options.generations), soup, |_, board| generation(board)))?;
    let population = target.eval(board.cast::<i32>().sum(..))?;
    println!("{population} of {} cells are alive after {} generations", side * side, options.generations);
    if let Some(path) = &options.out {
        return picture::save(&target, &colours(&board), path);
    }
    let frame = trace_frame(&board)?;
    window::show(&target, "Life: drag to draw cells", [side * CELL; 2], |before, now| {
        let from = if before.left { before } else { now };
        let shown;
        (board, shown) = frame.call(&target, (&board, now.left, from.x, from.y, now.x, now.y))?;
        Ok(shown)
    })
}

#[test]
fn a_glider_crosses_the_edge_and_the_mouse_draws() -> Result<()> {
    let glider = Array::from_vec(vec![0, 1, 0, 0, 0, 1, 1, 1, 1], [3, 3])?
        .pad([6, 7], [0, 0], Edge::Constant(0))
        .eq(1);
    common::on_every_target(|target| {
        let moved = target.eval(repeat(4, &glider, |_, board| generation(board)))?;
        assert_eq!(moved.to_vec()?, glider.rotate([-1, -1]).to_vec()?);

        let frame = trace_frame(&glider)?;
        let (next, _) = frame.call(target, (&glider, false, 0f32, 0f32, 0f32, 0f32))?;
        assert_eq!(next.to_vec()?, generation(&glider).to_vec()?);
        let compiles = target.stats().compiles;
        let (drawn, shown) = frame.call(target, (&next, true, -8f32, 4f32, 99f32, 4.5f32))?;
        assert_eq!(target.stats().compiles, compiles);
        assert!(drawn.to_vec()?[..20].iter().all(|&alive| alive));
        assert_eq!(drawn.to_vec()?[30..], next.to_vec()?[30..]);
        assert_eq!(shown.shape()?, [9 * CELL, 10 * CELL]);
        Ok(())
    })
}
