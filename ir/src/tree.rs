//! The order of a reproducible total.
//!
//! Neighbours are combined, then neighbouring pairs, and so on. Seven terms give `((a + b) + (c + d)) + ((e + f) + g)`.
//! Any aligned run of 2^k terms is a subtree, so lanes, work-items, threads and ranks can each take runs of the length
//! that suits them. Element `i` of a scan is the total of the first `i + 1` terms.

use itertools::Itertools;

/// The total of some terms, in that order.
pub(crate) fn pairwise<T>(mut terms: Vec<T>, mut combine: impl FnMut(T, T) -> T) -> Option<T> {
    while terms.len() > 1 {
        let pairs = terms.into_iter().batching(|terms| {
            let earlier = terms.next()?;
            Some(match terms.next() {
                Some(later) => combine(earlier, later),
                None => earlier,
            })
        });
        terms = pairs.collect();
    }
    terms.pop()
}

/// The subtrees before the term at a position, nearest first. Its running total takes them in that order.
pub(crate) fn earlier_subtrees(position: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let lengths = (0..usize::BITS).map(|level| 1 << level).filter(move |length| position & length != 0);
    lengths.map(move |length: usize| {
        let end = position & !(length - 1);
        end - length..end
    })
}
