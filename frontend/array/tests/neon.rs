//! The inner loops that Arm gets. `cargo xtask arm test` runs these under qemu.
#![cfg(target_arch = "aarch64")]

use fusewire::Element;
use fusewire::prelude::*;
use itertools::Itertools;

/// The block of an array's code that has the most of an instruction.
fn busiest_block<T: Element>(array: &Array<T>, mnemonic: &str) -> String {
    let explanation = Target::named("multicore").unwrap().explain(array).unwrap();
    let listings = explanation.sections.iter().filter(|(title, _)| title.starts_with("code for kernel"));
    let blocks = listings.flat_map(|(_, listing)| listing.split("\nblock"));
    blocks.max_by_key(|block| count(block, mnemonic, "")).unwrap().to_owned()
}

/// The instructions with this mnemonic whose operands have some text, such as `.4s` for four lanes of `f32`.
fn count(block: &str, mnemonic: &str, text: &str) -> usize {
    let instructions = block.lines().filter_map(|line| line.trim().split_once(' '));
    instructions.filter(|(own, operands)| *own == mnemonic && operands.contains(text)).count()
}

fn vector_registers(block: &str) -> usize {
    let words = block.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter_map(|word| word.strip_prefix('v')?.parse::<u8>().ok()).unique().count()
}

fn matrix<T: Element>(element: T) -> Array<T> {
    Array::from_vec(vec![element; 300 * 300], [300, 300]).unwrap()
}

#[test]
fn a_product_keeps_24_vectors_of_totals_in_registers() {
    let single = busiest_block(&matrix(1f32).matmul(&matrix(2f32)), "fmla");
    let double = busiest_block(&matrix(1f64).matmul(&matrix(2f64)), "fmla");
    for (block, lanes) in [(single, ".4s"), (double, ".2d")] {
        assert_eq!(count(&block, "fmla", lanes), 24, "{block}");
        // The totals, four vectors of the right operand, and at least one element of the left.
        assert!(vector_registers(&block) > 24 + 4, "{block}");
        let moves =
            [("ldr", "q"), ("str", "q"), ("mov", ".16b")].map(|(name, text)| count(&block, name, text));
        assert_eq!(moves, [4, 0, 0], "it spills or copies vectors:\n{block}");
    }
}

#[test]
fn a_maths_function_is_fused_multiply_adds_of_whole_vectors() {
    let single = busiest_block(&matrix(1f32).exp(), "fmla");
    let double = busiest_block(&matrix(1f64).exp(), "fmla");
    for (block, lanes) in [(single, ".4s"), (double, ".2d")] {
        assert!(count(&block, "fmla", lanes) >= 8, "{block}");
        assert_eq!(count(&block, "fmadd", "") + count(&block, "blr", ""), 0, "{block}");
    }
}

#[test]
fn maps_and_sums_keep_several_vectors_in_flight() {
    for (block, mnemonic, lanes, least) in [
        (busiest_block(&(matrix(1f32) + matrix(2f32)), "fadd"), "fadd", ".4s", 4),
        (busiest_block(&matrix(1f64).sum(..), "fadd"), "fadd", ".2d", 4),
        (busiest_block(&(matrix(1u8) * matrix(2u8)), "mul"), "mul", ".16b", 2),
    ] {
        assert!(count(&block, mnemonic, lanes) >= least, "{block}");
    }
}
