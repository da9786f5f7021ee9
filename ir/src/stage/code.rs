//! Turns a graph of scalar code into steps.

use itertools::Itertools;

use super::{ArrayId, Code, Combiner, ScalarStep, StepId};
use crate::graph::{Graph, Operation, Value};
use crate::index::{Expr, Var};
use crate::{DType, Op};

/// What scalar code sees of an input.
#[derive(Clone, Copy)]
pub(super) enum Captured {
    Element(StepId),
    Whole(ArrayId),
    Unused,
}

impl Captured {
    pub fn element(self) -> StepId {
        match self {
            Captured::Element(step) => step,
            _ => unreachable!("verified scalar code only gathers from a whole array"),
        }
    }
}

#[derive(Default)]
pub(super) struct Steps(pub Vec<ScalarStep>);

impl Steps {
    pub fn push(&mut self, step: ScalarStep) -> StepId {
        self.0.push(step);
        self.0.len() - 1
    }

    /// Adds a [`ScalarStep::Index`], and names it for use in indices.
    pub fn index(&mut self, step: ScalarStep) -> Expr {
        Var::Value(self.push(step) as u32).into()
    }

    /// Writes a per-element loop, and gives its final state.
    pub fn write_loop(&mut self, body: &Graph, mut inputs: Vec<Captured>) -> Vec<Captured> {
        let states = body.outputs.len() - 1;
        let initial = inputs[1..=states].iter().map(|input| input.element()).collect();
        inputs[0] = Captured::Element(self.push(ScalarStep::Enter { bound: inputs[0].element(), initial }));
        for state in 0..states {
            inputs[state + 1] = Captured::Element(self.push(ScalarStep::State(state)));
        }
        let mut written = vec![Vec::new(); body.len()];
        let condition = self.write_outputs(body, &body.outputs[..1], &inputs, &mut written)[0];
        self.push(ScalarStep::ExitUnless(condition));
        let next = self.write_outputs(body, &body.outputs[1..], &inputs, &mut written);
        self.push(ScalarStep::Leave(next));
        (0..states).map(|state| Captured::Element(self.push(ScalarStep::Final(state)))).collect()
    }

    /// Writes the nodes that `outputs` need, but for those that already have their results in `written`.
    pub fn write_outputs(
        &mut self,
        body: &Graph,
        outputs: &[Value],
        inputs: &[Captured],
        written: &mut [Vec<Captured>],
    ) -> Vec<StepId> {
        let needed = body.needed_by(outputs.iter().copied());
        for (value, _) in body.nodes().filter(|(value, _)| needed[value.index()]) {
            if written[value.index()].is_empty() {
                let operands = body
                    .operands(value)
                    .iter()
                    .map(|used| written[used.index()][used.output as usize])
                    .collect();
                written[value.index()] = self.write_node(body, value, operands, inputs);
            }
        }
        outputs.iter().map(|output| written[output.index()][output.output as usize].element()).collect_vec()
    }

    fn write_node(
        &mut self,
        body: &Graph,
        value: Value,
        operands: Vec<Captured>,
        inputs: &[Captured],
    ) -> Vec<Captured> {
        let node = body.node(value);
        let step = match (&node.operation, &operands[..]) {
            (Operation::Input(slot), _) => return vec![inputs[*slot as usize]],
            (Operation::While(inner), _) => return self.write_loop(inner, operands),
            (Operation::Const(constant), _) => ScalarStep::Const(*constant),
            (Operation::Position(size), _) => ScalarStep::Position(size.clone(), node.dtype()),
            (Operation::Map(op), _) => {
                ScalarStep::Apply(*op, operands.iter().map(|operand| operand.element()).collect())
            }
            (Operation::Gather(edge), [Captured::Whole(array), indices @ ..]) => {
                let indices = indices.iter().zip(&body.type_of(body.operands(value)[0]).shape);
                let indices = indices.map(|(index, extent)| {
                    self.index(ScalarStep::Index(index.element(), *edge, extent.clone()))
                });
                ScalarStep::Read(*array, indices.collect())
            }
            (other, _) => unreachable!("verified scalar code has no {other}"),
        };
        vec![Captured::Element(self.push(step))]
    }
}

impl Combiner {
    pub fn built_in(op: Op, dtype: DType) -> Combiner {
        let identities =
            Code { steps: vec![ScalarStep::Const(op.identity(dtype).expect("verified"))], results: vec![0] };
        let steps = vec![
            ScalarStep::Operand(0, dtype),
            ScalarStep::Operand(1, dtype),
            ScalarStep::Apply(op, [0, 1][..].into()),
        ];
        let combine = Code { steps, results: vec![2] };
        Combiner { op: Some(op), lone_op: Some(op), commutes: true, is_ordered: false, identities, combine }
    }

    /// The same, in the reproducible order. A sum starts from -0, since adding +0 would lose the sign of a zero.
    pub fn ordered(mut self) -> Combiner {
        if let (Some(Op::Add), [ScalarStep::Const(zero)]) = (self.op, &mut self.identities.steps[..]) {
            *zero = Op::Neg.evaluate(&[*zero]);
        }
        Combiner { is_ordered: true, ..self }
    }
}
