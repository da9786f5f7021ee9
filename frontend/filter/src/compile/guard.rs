//! Keeps loops from running where their value is not wanted.
//!
//! Both sides of a choice are computed, so a loop gets no trips where the conditions that lead to it fail. It heeds
//! only the parts of them that vary no more than it does, and so keeps its shape.

use fusewire::ir::Op;
use fusewire::{Array, DType};

use super::Compiler;
use super::value::{Value, Varies};
use crate::syntax::{BuiltIn, Expr, Form, Loop, Sum};

/// What a condition needs in order to hold.
#[derive(Clone, Default)]
pub(super) struct Necessary {
    /// For each kind of [`Varies`], a test that varies no more than that, if any is known.
    tests: [Option<Array<bool>>; 3],
    /// Whether the source and the settings rule the condition out.
    ruled_out: bool,
}

impl Necessary {
    /// What is necessary for a bool to have this value.
    fn of(value: &Value, truth: bool) -> Necessary {
        let holds = value.array.typed::<bool>();
        let exact = if truth { holds } else { !holds };
        let mut needs = value
            .implied
            .as_ref()
            .map_or_else(Necessary::default, |implied| implied[usize::from(truth)].clone());
        needs.tests[value.varies as usize..].fill(Some(exact));
        needs.ruled_out |= value.as_known().is_some_and(|known| known.is_true() != truth);
        needs
    }

    /// What is necessary for the result of a logical operation to be false, and to be true.
    pub fn for_result(op: Op, first: &Value, last: &Value) -> Option<[Necessary; 2]> {
        matches!(op, Op::Not | Op::And | Op::Or).then(|| {
            [false, true].map(|truth| match (op, truth) {
                (Op::Not, _) => Necessary::of(first, !truth),
                (Op::And, true) | (Op::Or, false) => {
                    Necessary::of(first, truth).and(&Necessary::of(last, truth))
                }
                _ => Necessary::of(first, truth).or(&Necessary::of(last, truth)),
            })
        })
    }

    fn and(&self, other: &Necessary) -> Necessary {
        let both = |i: usize| self.tests[i].iter().chain(&other.tests[i]).cloned().reduce(|a, b| a & b);
        Necessary { tests: std::array::from_fn(both), ruled_out: self.ruled_out || other.ruled_out }
    }

    fn or(&self, other: &Necessary) -> Necessary {
        let either = |i: usize| Some(self.tests[i].as_ref()? | other.tests[i].as_ref()?);
        Necessary { tests: std::array::from_fn(either), ruled_out: self.ruled_out && other.ruled_out }
    }
}

impl Compiler<'_> {
    /// Pushes the path on which a condition also has this value.
    pub(super) fn assume(&mut self, condition: &Value, truth: bool) {
        let mut path = self.paths.last().cloned().unwrap_or_default();
        if condition.as_constant().is_none_or(|constant| constant.is_true() != truth) {
            path = path.and(&Necessary::of(condition, truth));
        }
        self.paths.push(path);
    }

    pub(super) fn is_ruled_out(&self) -> bool {
        self.paths.last().is_some_and(|path| path.ruled_out)
    }

    /// Gives a loop's trips, with 0 where it is not wanted, and pushes the path of its body.
    pub(super) fn enter_loop(&mut self, trips: Value, varies: Varies) -> Array<i32> {
        let live = self.paths.last().and_then(|path| path.tests[varies as usize].as_ref());
        let live =
            live.map_or(Value::constant(true), |live| Value::varying(live.to_dyn(), DType::Bool, varies));
        // An inner loop that does not use this one's state is computed outside it, even if this one makes no trip.
        let entered = self.apply(Op::Lt, [Value::constant(0), trips.clone()]);
        self.assume(&entered, true);
        self.apply(Op::Select, [live, trips, Value::constant(0)]).array.typed()
    }

    pub(super) fn sum_varies(&self, sum: &Sum) -> Varies {
        self.most_varied([&sum.first, &sum.last, &sum.term])
    }

    pub(super) fn state_varies(&self, repeated: &Loop) -> Varies {
        self.most_varied(parts_before_result(repeated))
    }

    /// The most that expressions can vary, told from the names and functions in them before they are compiled.
    fn most_varied<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Varies {
        let (mut pending, mut most) = (Vec::from_iter(exprs), Varies::Never);
        while let Some(expr) = pending.pop() {
            match &*expr.form {
                Form::Constant(_) | Form::Matrix { .. } => {}
                Form::Name(name) => most = self.scope.get(name).map_or(most, |value| most.max(value.varies)),
                Form::Index { matrix, row, column } => pending.extend([matrix, row, column]),
                Form::Negate(operand) | Form::Not(operand) => pending.push(operand),
                Form::Chain(first, rest) => {
                    pending.extend(rest.iter().map(|(_, right)| right).chain([first]))
                }
                Form::Call(BuiltIn::Read(None) | BuiltIn::Rgb | BuiltIn::Rgba, _) => {
                    return Varies::ByChannel;
                }
                Form::Call(_, arguments) => pending.extend(arguments),
                Form::If(cases, last) => pending.extend(cases.iter().flat_map(|(a, b)| [a, b]).chain([last])),
                Form::Let(bindings, body) => {
                    pending.extend(bindings.iter().map(|(_, value)| value).chain([body]))
                }
                Form::Sum(sum) => pending.extend([&sum.first, &sum.last, &sum.term]),
                Form::Loop(repeated) => {
                    pending.extend(parts_before_result(repeated).chain([&repeated.result]))
                }
            }
        }
        most
    }
}

fn parts_before_result(repeated: &Loop) -> impl Iterator<Item = &Expr> {
    let initial = repeated.state.iter().map(|(_, value)| value);
    initial.chain([&repeated.condition, &repeated.max_trips]).chain(repeated.updates.iter().flatten())
}
