//! Recipes for loops, whose bodies are random programs of their own.

use fusewire::{Array, DType, DynArray, Edge, Scalar, for_each, repeat, repeat_while, while_each};

use super::{ANY, Flavour, Generator, NUMBER, Role, Value, smooth};

/// How deeply loops are nested.
const MAX_DEPTH: usize = 3;

/// From a little under zero to a few.
fn trips(g: &mut Generator, shape: &[usize]) -> Array<i32> {
    let long = g.depth == 0 && g.case.shape.iter().product::<usize>() < 200;
    let most = if long { g.pick(&[2, 5, 9, 40]) } else { 3 };
    let trips = match g.below(4) {
        0 => g.like(shape, DType::I32) % Scalar::from(most + 1),
        1 if g.tables.is_none() => g.input_of(Flavour::Whole(-1, most.into()), DType::I32, shape).array,
        _ => {
            let count = g.pick(&[most, most, most, 2, 1, 0, -1]);
            g.single(count.into())
        }
    };
    trips.typed()
}

/// The next value of a variable: mostly something that the body computed, mixed with the variable's last.
pub(super) fn next_state(g: &mut Generator, last: &DynArray, computed: DynArray, dtype: DType) -> DynArray {
    g.note_use(dtype, Role::LoopState);
    // Each trip adds little, so that no state overflows.
    let computed = if g.case.smooth && dtype.is_inexact() { smooth::squashed(&computed) } else { computed };
    let next = match g.below(4) {
        0 => computed,
        _ if dtype == DType::Bool => last ^ computed,
        1 => last - computed,
        _ if dtype.is_inexact() => last + computed,
        _ => last * Scalar::from_int(dtype, 3) + computed,
    };
    if g.case.smooth { smooth::with_small_integers(next) } else { next }
}

/// The body of a per-element loop.
pub(super) fn next_elements(g: &mut Generator, state: &[DynArray], types: &[DType]) -> Vec<DynArray> {
    g.steps(3);
    let next = state.iter().zip(types).map(|(last, &dtype)| {
        let computed = g.reuse(|_| true).map_or(last.clone(), |value| value.cast(dtype).array);
        next_state(g, last, computed, dtype)
    });
    next.collect()
}

pub(super) fn elements(arrays: &[DynArray], types: &[DType]) -> Vec<Value> {
    arrays.iter().zip(types).map(|(array, &dtype)| Value::element(array, dtype)).collect()
}

pub(super) fn each(g: &mut Generator, tested: bool) -> Option<DynArray> {
    if g.depth >= MAX_DEPTH || g.case.shape.iter().product::<usize>() > 12_000 >> g.depth {
        return None;
    }
    let first = g.of(ANY);
    let types: Vec<DType> = [first.dtype].into_iter().chain((0..g.below(3)).map(|_| g.dtype(ANY))).collect();
    let others = types[1..].iter().map(|&dtype| g.like(&first.shape, dtype));
    let initial: Vec<DynArray> = [first.array.clone()].into_iter().chain(others).collect();
    let (trips, compared) = (trips(g, &first.shape), g.dtype(NUMBER));
    let captured = Value::element(&g.like(&first.shape, compared), compared);
    let step = |g: &mut Generator, trip: Option<&Array<i32>>, state: &Vec<DynArray>| {
        let trip = trip.map(|trip| Value::element(&trip.to_dyn(), DType::I32));
        let arguments = [captured.clone()].into_iter().chain(trip).chain(elements(state, &types));
        g.scalar_code(arguments.collect(), |g| next_elements(g, state, &types))
    };
    let results = match tested {
        true => {
            let (variable, limit) = (g.below(types.len()), captured.array.clone());
            let compare = g.pick(&[DynArray::lt, DynArray::ge, DynArray::ne]);
            let condition = |state: &Vec<DynArray>| compare(&state[variable].cast_to(compared), limit);
            while_each(trips, initial, condition, |state| step(g, None, state))
        }
        false => for_each(trips, initial, |trip, state| step(g, Some(trip), state)),
    };
    g.keep_all(results)
}

/// A value's elements, repeated or cut short to fill a variable's shape.
pub(super) fn fitted(value: &Value, variable: &Value) -> Option<DynArray> {
    let (value, sizes) = (value.cast(variable.dtype), variable.sizes().ok()?);
    if value.broadcasts_to(&variable.shape) {
        return Some(value.broadcast_to(sizes));
    }
    let positions = Array::<i32>::positions([variable.len()], 0);
    (value.len() > 0).then(|| value.reshape([value.len()]).gather(positions, Edge::Wrap).reshape(sizes))
}

pub(super) fn whole(g: &mut Generator, tested: bool) -> Option<DynArray> {
    if g.depth >= MAX_DEPTH - 1 || g.case.shape.iter().product::<usize>() > 70_000 >> (4 * g.depth) {
        return None;
    }
    let variables: Vec<Value> = (0..=g.below(3)).map(|_| g.of(ANY)).collect();
    let initial: Vec<DynArray> = variables.iter().map(|variable| variable.array.clone()).collect();
    let (trips, period) = (trips(g, &[]), g.pick(&[2, 3, 7]));
    let mut step = |trip: Option<&Array<i32>>, state: &Vec<DynArray>| {
        let current =
            state.iter().zip(&variables).map(|(array, like)| Value { array: array.clone(), ..like.clone() });
        let current: Vec<Value> = current.collect();
        let trip = trip.map(|trip| Value::element(&trip.to_dyn(), DType::I32));
        g.inside(trip.into_iter().chain(current.clone()).collect(), |g| {
            g.steps(3);
            let next = current.iter().map(|last| {
                let computed = g.reuse(|_| true).and_then(|value| fitted(&value, last));
                next_state(g, last, computed.unwrap_or(last.array.clone()), last.dtype)
            });
            next.collect()
        })
    };
    let condition = |state: &Vec<DynArray>| (state[0].cast::<i32>().sum(..) % period).ne(1);
    let results = match tested {
        true => repeat_while(trips, initial, condition, |state| step(None, state)),
        false => repeat(trips, initial, |trip, state| step(Some(trip), state)),
    };
    g.keep_all(results)
}

pub(super) fn either(g: &mut Generator) -> Option<DynArray> {
    if g.depth > 0 || g.case.shape.iter().product::<usize>() > 70_000 {
        return None;
    }
    let (like, condition) = (g.of(ANY), g.mask(&[]));
    let g = std::cell::RefCell::new(g);
    let side = || {
        g.borrow_mut().inside(Vec::new(), |g| {
            g.steps(3);
            g.reuse(|_| true).and_then(|value| fitted(&value, &like)).unwrap_or(like.array.clone())
        })
    };
    Some(fusewire::branch(condition, side, side))
}
