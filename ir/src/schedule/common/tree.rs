//! Totals in the [reproducible order](crate::tree), in one work-item's or one lane's registers.

use itertools::Itertools;

use crate::Op;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::team::choose;
use crate::tree::{earlier_subtrees, pairwise};

/// A longer loop is two, so that most trips pass through only this many levels.
const INNER_LEVELS: u32 = 3;

/// The total of a few terms, each of which has a value for every accumulator.
pub fn total(emitter: &mut Emitter, b: &mut Builder, nest: &Nest, terms: Vec<Vec<Value>>) -> Vec<Value> {
    pairwise(terms, |earlier, later| emitter.combine(b, nest, &earlier, &later)).expect("there is a term")
}

/// What goes before one of a few terms in its running total, innermost first.
pub fn carries(
    emitter: &mut Emitter,
    b: &mut Builder,
    nest: &Nest,
    terms: &[Vec<Value>],
    position: usize,
) -> Vec<Vec<Value>> {
    earlier_subtrees(position).map(|subtree| total(emitter, b, nest, terms[subtree].to_vec())).collect()
}

/// What a loop's trip gives to a binary counter of subtrees.
pub struct Counted {
    /// The total of all the trips so far.
    pub total: Vec<Value>,
    /// That of the largest subtree which this trip ends.
    pub subtree: Vec<Value>,
    /// For the next trip.
    pub levels: Vec<Value>,
}

/// Takes in the term of trip `number`. Level `k` holds a subtree of 2^k earlier terms whenever bit `k` of that is set.
pub fn count_in(
    (emitter, b): (&mut Emitter, &mut Builder),
    nest: &Nest,
    levels: &[Value],
    (number, term): (Value, Vec<Value>),
) -> Counted {
    let mut counted = Counted { total: term.clone(), subtree: term, levels: Vec::new() };
    for (level, earlier) in levels.chunks(counted.total.len()).enumerate() {
        let [is_held, is_ended] = [1 << level, (2 << level) - 1].map(|mask| {
            let bits = b.apply_int(Op::And, number, mask);
            b.apply_int(Op::Eq, bits, mask)
        });
        let joined = emitter.combine(b, nest, earlier, &counted.total);
        counted.levels.extend(choose(b, is_held, earlier, &counted.total));
        counted.subtree = choose(b, is_ended, &joined, &counted.subtree);
        counted.total = choose(b, is_held, &joined, &counted.total);
    }
    counted
}

/// Gives a trip's term.
type Term<'a> = &'a dyn Fn(&mut Emitter, &mut Builder, Expr) -> Vec<Value>;

/// The total of the terms of `count` trips, which is at most the power of two `most`.
pub fn total_of_trips(
    (emitter, b): (&mut Emitter, &mut Builder),
    (nest, identities): (&Nest, &[Value]),
    (count, most): (&Expr, i64),
    term: Term,
) -> Vec<Value> {
    let inner = 1 << INNER_LEVELS;
    if most <= 2 * inner {
        return in_one_loop((emitter, b), (nest, identities), (count, most), term);
    }
    let count = emitter.index.bind(b, count);
    in_one_loop(
        (emitter, b),
        (nest, identities),
        (&count.div_ceil(inner), most / inner),
        &|emitter, b, outer| {
            let (first, rest) = (&outer * inner, (&count - &outer * inner).at_most(inner));
            in_one_loop((emitter, b), (nest, identities), (&rest, inner), &|emitter, b, trip| {
                term(emitter, b, &first + trip)
            })
        },
    )
}

fn in_one_loop(
    (emitter, b): (&mut Emitter, &mut Builder),
    (nest, identities): (&Nest, &[Value]),
    (count, most): (&Expr, i64),
    term: Term,
) -> Vec<Value> {
    let range = (b.int(b.index_type(), 0), emitter.index.value(b, count), 1);
    let mut state = b.repeat(range, &identities.repeat(1 + most.ilog2() as usize), |b, trip, state| {
        let term = term(emitter, b, unknown(trip));
        let Counted { total, levels, .. } =
            count_in((emitter, b), nest, &state[identities.len()..], (trip, term));
        total.into_iter().chain(levels).collect_vec()
    });
    state.truncate(identities.len());
    state
}
