//! Decides what a loop keeps for its way back, and where.
//!
//! A short loop keeps what each trip needs. A long one keeps its state at the start of each segment of about √n trips,
//! and runs a segment again when its turn comes (Griewank, 1992). Where only a huge bound on n is known, the segments
//! share slots as the bits of a counter do: segment `p` takes the slot of its lowest set bit. That needs one slot for
//! each bit, and a segment is run again about once for each two.

use fusewire_ir::DType;
use fusewire_ir::graph::{Graph, Operation, Type, Value};
use fusewire_ir::index::Expr;

use crate::lazy::Recipe;
use crate::transform::shapes::{size, typical, typical_elements};
use crate::{Array, DynArray, Size};

/// A tape up to this size is kept whole. It starts as zeros, so one that may be mostly unused is kept smaller.
const COUNTED_TAPE_BYTES: i64 = 32 << 20;
const OPEN_TAPE_BYTES: i64 = 4 << 20;

/// So few trips or slots are never worth cutting down.
const FEW: i64 = 8;

/// A value is kept if it is no larger than this, or than this many times the loop's state.
const SMALL_VALUE: i64 = 4096;
const STATES_PER_VALUE: i64 = 4;

/// A reduction of so few terms is about as cheap as reading its result.
const FEW_TERMS: i64 = 16;

pub(super) enum Plan {
    /// A tape with room for this many trips.
    Whole(Expr),
    Segments(Segments),
}

pub(super) struct Segments {
    /// The trips in each.
    pub length: Expr,
    pub slots: Expr,
    pub shares_slots: bool,
}

/// A number of trips as a size, if the sizes decide it.
pub(super) fn known_trips(bound: &DynArray) -> Option<Size> {
    let node = bound.node().ok()?;
    let history = node.history();
    match history.recipe {
        Recipe::Operation(Operation::Position(trips)) => Some(size(trips).max(0)),
        _ => node.literal().map(|trips| (trips.to_int().max(0) as i64).into()),
    }
}

fn bytes(types: &[Type]) -> i64 {
    types
        .iter()
        .map(|ty| typical_elements(&ty.shape).saturating_mul(ty.dtype.bytes() as i64))
        .fold(1, i64::saturating_add)
}

impl Plan {
    /// `kept` is what a trip needs, and `state` what it takes to run one again. A counted loop makes all of its trips.
    pub fn new(bound: &DynArray, is_counted: bool, [kept, state]: [&[Type]; 2]) -> Plan {
        let (most, is_counted) =
            known_trips(bound).map_or((i32::MAX.into(), false), |most| (most, is_counted));
        let expr = |size: Size| size.into_parts().map_or(1.into(), |(expr, _)| expr);
        let (most, budget) = (most.max(1), if is_counted { COUNTED_TAPE_BYTES } else { OPEN_TAPE_BYTES });
        // A traced function may be called on far larger arrays than its examples.
        let has_fixed_shapes = kept.iter().all(|ty| size(ty.elements()).known().is_some());
        let room = if has_fixed_shapes { (budget / bytes(kept)).max(FEW) } else { FEW };
        if most.known().is_some_and(|most| most <= room) {
            return Plan::Whole(expr(most));
        }
        let length = root(&most);
        let (side, spare) = (typical(expr(length.clone())), budget / bytes(&[kept, state].concat()));
        if is_counted || side <= spare.max(2 * FEW) {
            let slots = expr((most + &length - 1) / &length);
            return Plan::Segments(Segments { length: expr(length), slots, shares_slots: false });
        }
        let length = (room / 2).max(FEW);
        let bits = (most.known().unwrap_or(i32::MAX.into()) / length).max(1).ilog2() + 1;
        Plan::Segments(Segments {
            length: length.into(),
            slots: i64::from(bits + 1).into(),
            shares_slots: true,
        })
    }
}

/// A formula is within a factor of 2 of it.
fn root(size: &Size) -> Size {
    size.known().map_or_else(
        || (1..16).fold(Size::from(1), |root, bit| root.max((size / (1 << bit)).min(1 << bit))),
        |size| ((size - 1).isqrt() + 1).into(),
    )
}

impl Segments {
    pub fn slot(&self, segment: &DynArray) -> DynArray {
        if !self.shares_slots {
            return segment.clone();
        }
        // As a float, a power of two has its logarithm in the exponent. Segment 0 gets slot 0.
        let exponent = lowest_bit(segment).cast::<f32>().bitcast::<i32>() >> Array::constant(23);
        (exponent - Array::constant(126)).maximum(Array::constant(0)).to_dyn()
    }
}

pub(super) fn lowest_bit(number: &DynArray) -> DynArray {
    number & -number
}

/// The values of a body that are better kept than made again: its state, what is dear, and small parts of what is large.
pub(super) fn worth_keeping(body: &Graph, states: &[DynArray]) -> Vec<Value> {
    let elements = |value: Value| typical_elements(&body.type_of(value).shape);
    let in_state = states
        .iter()
        .filter_map(|array| array.extents().ok())
        .map(typical_elements)
        .fold(0, i64::saturating_add);
    let (mut kept, mut holds_state) = (Vec::new(), Vec::with_capacity(body.len()));
    for (first, node) in body.nodes() {
        let source = body.operands(first).first().copied();
        let is_state = matches!(node.operation, Operation::Input(slot) if (slot as usize) < states.len());
        let reads = matches!(node.operation, Operation::View(_) | Operation::Slice | Operation::Gather(_));
        let from_state = source.is_some_and(|source: Value| holds_state[source.index()]);
        holds_state.push(is_state || (from_state && (reads || node.operation.is_update())));
        let shrinks_by = |factor: i64| {
            source.is_some_and(|source| elements(first).saturating_mul(factor) < elements(source))
        };
        let is_worth_it = match node.operation {
            _ if is_state => true,
            _ if reads => from_state && shrinks_by(FEW),
            Operation::Reduce { .. } => shrinks_by(FEW_TERMS),
            Operation::Scan { .. } | Operation::Scatter(_) | Operation::Sort | Operation::While(_) => true,
            Operation::Call(_) | Operation::Kernel { .. } | Operation::Repeat(_) => true,
            _ => false,
        };
        let results = (0..node.types.len()).map(|output| first.sibling(output));
        let limit = in_state.saturating_mul(STATES_PER_VALUE).max(SMALL_VALUE);
        if is_worth_it && results.clone().all(|result| elements(result) <= limit) {
            kept.extend(results);
        }
    }
    kept
}

pub(super) fn number(size: impl Into<Expr>) -> DynArray {
    crate::transform::shapes::position(size.into(), DType::I32, &[])
}
