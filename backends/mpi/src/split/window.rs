//! The part of an array that a rank holds or needs.

use std::fmt;
use std::ops::Range;

use fusewire_ir::index::{Expr, IndexOp};
use itertools::Itertools;

/// More windows than this on one axis of one array are joined across their smallest gaps.
const MAX_WINDOWS: usize = 8;

/// A rank's share of an axis. The first ranks take one index more where the extent does not divide.
pub(crate) fn share(extent: i64, rank: usize, ranks: usize) -> Range<i64> {
    let (each, spare) = (extent / ranks as i64, extent % ranks as i64);
    let start = |rank: i64| rank * each + rank.min(spare);
    start(rank as i64)..start(rank as i64 + 1)
}

/// The indices in both. It may be empty.
pub(crate) fn overlap(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The same indices as rising runs that do not touch.
pub(super) fn coalesce(runs: impl Iterator<Item = Range<i64>>) -> Vec<Range<i64>> {
    let join = |a: Range<i64>, b: Range<i64>| {
        if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
    };
    runs.filter(|run| !run.is_empty()).sorted_by_key(|run| run.start).coalesce(join).collect()
}

/// Consecutive indices of an axis. They may run off its end and go on from 0, as a wrapped halo does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub start: i64,
    pub len: i64,
    pub extent: i64,
}

impl Window {
    /// The indices in a range that is not empty, modulo the extent.
    pub fn new(range: Range<i64>, extent: i64) -> Window {
        let len = (range.end - range.start).min(extent);
        Window { start: if len == extent { 0 } else { range.start.rem_euclid(extent) }, len, extent }
    }

    pub fn is_full(self) -> bool {
        self.len == self.extent
    }

    /// Its one or two plain ranges, in its own order.
    pub fn runs(self) -> impl Iterator<Item = Range<i64>> {
        let end = self.start + self.len;
        [self.start..end.min(self.extent), 0..end - self.extent].into_iter().filter(|run| !run.is_empty())
    }

    /// Where one of its indices comes in it.
    pub fn place_of(self, index: i64) -> i64 {
        (index - self.start).rem_euclid(self.extent)
    }

    pub fn contains(self, other: Window) -> bool {
        self.is_full() || self.place_of(other.start) + other.len <= self.len
    }

    /// The shortest window that holds both.
    pub fn hull(self, other: Window) -> Window {
        let from = |a: Window, b: Window| {
            Window::new(a.start..a.start + a.len.max(a.place_of(b.start) + b.len), a.extent)
        };
        std::cmp::min_by_key(from(self, other), from(other, self), |window| window.len)
    }

    /// The index at each place along `axis`.
    pub fn index(self, axis: usize) -> Expr {
        let past_end = self.start + self.len - self.extent;
        if past_end <= 0 {
            return Expr::axis(axis) + self.start;
        }
        // Schedules expect a wrapped index to be in range for most places.
        let start = if 2 * past_end > self.len { self.start - self.extent } else { self.start };
        (Expr::axis(axis) + start).call(IndexOp::Wrap, self.extent)
    }

    /// Few windows that between them contain each of these, which share an extent.
    fn merged(windows: &[Window]) -> Vec<Window> {
        let extent = windows[0].extent;
        let mut runs = coalesce(windows.iter().flat_map(|window| window.runs()));
        while runs.len() > MAX_WINDOWS {
            let later = (1..runs.len()).min_by_key(|&at| runs[at].start - runs[at - 1].end).unwrap_or(1);
            runs[later - 1].end = runs.remove(later).end;
        }
        if let [first, .., last] = &mut runs[..]
            && (first.start, last.end) == (0, extent)
        {
            first.start = last.start - extent;
            runs.pop();
        }
        runs.into_iter().map(|run| Window::new(run, extent)).collect()
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.runs().format(" and "))
    }
}

/// A whole array, or a window on one of its axes that is not all of that axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Whole,
    Along(usize, Window),
}

impl Part {
    pub fn along(axis: usize, window: Window) -> Part {
        if window.is_full() { Part::Whole } else { Part::Along(axis, window) }
    }

    /// One index in the middle of an axis. It stands for any rank's share where all ranks must decide alike.
    pub fn probe(axis: Option<usize>, shape: &[i64]) -> Part {
        axis.map_or(Part::Whole, |axis| {
            Part::along(axis, Window::new(shape[axis] / 2..shape[axis] / 2 + 1, shape[axis]))
        })
    }

    pub fn axis(self) -> Option<usize> {
        if let Part::Along(axis, _) = self { Some(axis) } else { None }
    }

    /// The same window on another axis, or else the whole.
    pub fn moved(self, to: impl FnOnce(usize) -> Option<usize>) -> Part {
        let Part::Along(axis, window) = self else { return Part::Whole };
        to(axis).map_or(Part::Whole, |axis| Part::Along(axis, window))
    }

    pub fn contains(self, other: Part) -> bool {
        match (self, other) {
            (Part::Whole, _) => true,
            (Part::Along(a, outer), Part::Along(b, inner)) => a == b && outer.contains(inner),
            _ => false,
        }
    }

    /// Its shape, in an array of `shape`.
    pub fn shape(self, shape: &[i64]) -> Vec<i64> {
        let mut shape = shape.to_vec();
        if let Part::Along(axis, window) = self {
            shape[axis] = window.len;
        }
        shape
    }

    /// For each of its elements, the position in the whole array.
    pub fn position(self, rank: usize) -> Vec<Expr> {
        let mut position = fusewire_ir::index::axes(rank);
        if let Part::Along(axis, window) = self {
            position[axis] = window.index(axis);
        }
        position
    }

    /// Few parts that between them contain each of these.
    pub fn merged(parts: &[Part]) -> Vec<Part> {
        let mut merged = Vec::new();
        for axis in parts.iter().map(|part| part.axis()).unique() {
            let Some(axis) = axis else { return vec![Part::Whole] };
            let windows = parts.iter().filter_map(|&part| match part {
                Part::Along(own, window) if own == axis => Some(window),
                _ => None,
            });
            merged.extend(Window::merged(&windows.collect_vec()).into_iter().map(|it| Part::along(axis, it)));
        }
        if merged.contains(&Part::Whole) { vec![Part::Whole] } else { merged }
    }
}
