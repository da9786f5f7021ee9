//! Operands that go to the matrix units as pairs of halves.
//!
//! A *strand* is eight consecutive terms of one row or column, in four words. A work-item moves whole strands to and
//! from shared memory, however the operands lie in their arrays.
//!
//! The units want the words of two rows in turn, in consecutive registers. So each pair of neighbouring rows is stored
//! like that, in one slot for the first half of each strand and in another for the second.

use itertools::{Itertools, iproduct};

use super::{Feed, Item, Tiles};
use crate::index::Expr;
use crate::kernel::{Address, Builder, Memory, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::item::RUN;
use crate::schedule::product::{COLUMNS, Contraction, Fetch, ROWS};
use crate::stage::{Code, ScalarStep};
use crate::{DType, Op};

const STRAND: i64 = 8;
const STRAND_WORDS: i64 = 4;

/// The strands of a row or column in a chunk.
const STRANDS: i64 = 4;

/// The half that a side's operand is widened from, and the step that has its bits.
fn widened(side: &Code) -> Option<(DType, usize)> {
    match &side.steps[side.results[0]] {
        ScalarStep::Apply(Op::Widen(half), bits) => Some((*half, bits[0])),
        _ => None,
    }
}

/// The tiles for a sum of products of halves, and the bytes of shared memory that they take.
pub(super) fn choose(scheduler: &Scheduler, contraction: &Contraction) -> Option<(Tiles, i64)> {
    let halves = contraction.product.sides.iter().map(|side| widened(side).map(|(half, _)| half));
    let factors = halves.into_iter().all_equal_value().ok()??;
    let large = Tiles { factors, subgroups: [2, 2], tiles: [4, 8], chunk: STRANDS * STRAND };
    let tiles =
        if large.shape().fills(scheduler, contraction, 1) { large } else { Tiles { tiles: [2, 4], ..large } };
    let words: i64 = tiles.shape().sides.into_iter().map(|lines| 2 * chunk_words(lines)).sum();
    Some((tiles, words * size_of::<u32>() as i64))
}

/// Where a slot, which has room for a row or column's chunk, starts. A gap after every fourth keeps a subgroup's
/// accesses in different banks.
fn slot_start(slot: &Expr) -> Expr {
    (slot * STRANDS + slot.div_floor(4)) * STRAND_WORDS
}

fn chunk_words(lines: i64) -> i64 {
    slot_start(&lines.into()).constant_term()
}

/// A product whose sides give the bits of their halves.
pub(super) struct Sides {
    contraction: Contraction,
    /// How many terms, and how many rows or columns, are either all there or all past the end.
    term_run: i64,
    line_runs: [i64; 2],
}

impl Sides {
    pub fn new(scheduler: &Scheduler, contraction: &Contraction) -> Sides {
        let run = |run: i64, extent: &Expr| if scheduler.assumptions.divides(run, extent) { run } else { 1 };
        let term_run = run(STRAND, contraction.depth());
        let line_runs = [ROWS, COLUMNS].map(|side| run(RUN, contraction.extent(side)));
        let mut contraction = contraction.with_multiples(RUN, scheduler);
        for side in &mut contraction.product.sides {
            side.results[0] = widened(side).expect("they are halves").1;
        }
        Sides { contraction, term_run, line_runs }
    }
}

pub(super) struct Halves<'a> {
    sides: &'a Sides,
    shared: [Memory; 2],
    /// The rows and the columns of a block.
    lines: [i64; 2],
}

/// Which of a chunk's strands a work-item fetches, on one side.
struct Share {
    strand: Expr,
    /// It takes these runs of neighbouring rows or columns, which each have so many.
    runs: Vec<Expr>,
    run: i64,
}

impl<'a> Halves<'a> {
    pub fn new(b: &mut Builder, tiles: Tiles, sides: &'a Sides) -> Halves<'a> {
        let lines = tiles.shape().sides;
        Halves {
            sides,
            lines,
            shared: lines.map(|lines| b.shared(DType::U32, 2 * chunk_words(lines) as u32)),
        }
    }

    /// Neighbouring work-items read neighbouring memory.
    fn own_share(&self, item: &Item, side: usize) -> Share {
        let (local, fetchers) = (&item.block.local, item.tiles.shape().group_size / STRANDS);
        let count = self.lines[side] / fetchers;
        if !self.sides.contraction.has_terms_in_order(side) {
            return Share {
                strand: local.div_floor(fetchers),
                runs: vec![local.modulo(fetchers)],
                run: count,
            };
        }
        let run = if side == ROWS { 2 } else { 1 };
        let runs = (0..count / run).map(|turn| local.div_floor(STRANDS) + turn * fetchers);
        Share { strand: local.modulo(STRANDS), runs: runs.collect(), run }
    }

    /// A row or column of the block. Past the end, the last few are repeated.
    fn line(&self, item: &mut Item, b: &mut Builder, side: usize, line: Expr) -> Expr {
        let run = self.sides.line_runs[side].min(self.own_share(item, side).run);
        let last = self.sides.contraction.extent(side).div_floor(run) - 1;
        item.bind(b, (item.corner(side) + &line).div_floor(run).at_most(last)) * run + line.modulo(run)
    }

    /// Likewise, a term of a strand.
    fn term(&self, item: &mut Item, b: &mut Builder, strand: &Expr, place: i64) -> Expr {
        let Sides { contraction, term_run: run, .. } = self.sides;
        let last = contraction.depth().div_floor(*run) - 1;
        item.bind(b, (strand * STRAND + place).div_floor(*run).at_most(last)) * *run + place % run
    }

    /// For each word of a strand, the bits of the terms that are not past the end.
    fn masks(&self, item: &mut Item, b: &mut Builder, first: &Expr) -> Vec<Value> {
        let [all, none] = [u16::MAX, 0].map(|bits| b.constant(bits));
        let masks = (0..STRAND).map(|place| {
            let term = first + (place - place % self.sides.term_run);
            let is_present = item.emitter.index.less(b, &term, &item.block.terms[1]);
            b.select(is_present, all, none)
        });
        let masks = masks.collect();
        self.settle(b, masks)
    }

    /// Where in a chunk a strand of a slot is.
    fn address(
        &self,
        item: &mut Item,
        b: &mut Builder,
        (side, turn): (usize, &Expr),
        slot: Expr,
        strand: &Expr,
    ) -> Address {
        let offset = turn * chunk_words(self.lines[side]) + slot_start(&slot) + strand * STRAND_WORDS;
        item.emitter.index.address(b, self.shared[side], &offset)
    }
}

impl Feed for Halves<'_> {
    const TOTAL: DType = DType::F32;

    fn fetch(&self, item: &mut Item, b: &mut Builder, first: &Expr, how: Fetch) -> Vec<Value> {
        let (first_strand, mut halves) = (item.bind(b, first.div_floor(STRAND)), Vec::new());
        for side in [ROWS, COLUMNS] {
            let Share { strand, runs, run } = self.own_share(item, side);
            for (number, step, place) in iproduct!(&runs, 0..run, 0..STRAND) {
                let line = self.line(item, b, side, number * run + step);
                let term = self.term(item, b, &(&first_strand + &strand), place);
                halves.extend(how(
                    &self.sides.contraction,
                    (item.emitter, b),
                    item.block.batch,
                    side,
                    (&line, &term),
                ));
            }
        }
        halves
    }

    fn settle(&self, b: &mut Builder, fetched: Vec<Value>) -> Vec<Value> {
        let words = fetched.into_iter().tuples().map(|(low, high)| {
            let [low, high] = [low, high].map(|bits| b.cast(bits, DType::U32));
            let high = b.apply_int(Op::Shl, high, 16);
            b.apply(Op::Or, &[low, high])
        });
        words.collect()
    }

    fn share(&self, item: &mut Item, b: &mut Builder, turn: &Expr, first: &Expr, settled: &[Value]) {
        let mut settled = settled.iter();
        for side in [ROWS, COLUMNS] {
            let Share { strand, runs, run } = self.own_share(item, side);
            let masks = self.masks(item, b, &(first + &strand * STRAND));
            let together = if side == ROWS { 2 } else { 1 };
            for (number, step) in iproduct!(&runs, 0..run / together) {
                let masks = masks.iter().cycle().take(masks.len() * together as usize);
                let words = masks
                    .zip(&mut settled)
                    .map(|(&mask, &word)| b.apply(Op::And, &[word, mask]))
                    .collect_vec();
                let (upper, lower) = words.split_at(STRAND_WORDS as usize);
                let words = upper.iter().interleave(lower).copied().collect_vec();
                for (half, words) in (0..).zip(words.chunks(STRAND_WORDS as usize)) {
                    let slot = number * (run / together) + step + half * self.lines[side] / 2;
                    let at = self.address(item, b, (side, turn), slot, &strand);
                    b.store(at, words);
                }
            }
        }
    }

    fn multiply(&self, item: &mut Item, b: &mut Builder, turn: &Expr, totals: Vec<Value>) -> Vec<Value> {
        let (strand, line, [top, left]) = (item.pair.clone(), item.line.clone(), item.start.clone());
        let load = |item: &mut Item, b: &mut Builder, side: usize, slot: Expr| {
            let at = self.address(item, b, (side, turn), slot, &strand);
            b.load_several(at, STRAND_WORDS as usize)
        };
        let columns =
            item.line_steps(COLUMNS).map(|step| load(item, b, COLUMNS, &left + &line + step)).collect_vec();
        (0..2).fold(totals, |totals, half| {
            let first = top.div_floor(2) + &line + half * self.lines[ROWS] / 2;
            let rows = item.line_steps(ROWS).step_by(2).flat_map(|step| {
                let words = load(item, b, ROWS, &first + step / 2);
                [[words[0], words[2]], [words[1], words[3]]]
            });
            let rows = rows.collect();
            let columns =
                columns.iter().map(|words| [0, 1].map(|word| words[2 * half as usize + word])).collect();
            item.multiply(b, [rows, columns], &totals)
        })
    }
}
