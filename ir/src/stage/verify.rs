use rustc_hash::FxHashSet;

use super::{ArrayId, Group, Placement, ScalarStep, Sink, Stages, StepId, select_axes};
use crate::DType;
use crate::error::{Error, Result, ensure};
use crate::index::{Expr, Var};

impl Stages {
    /// Checks types, domains, and that each array is computed once, before it is read.
    pub fn verify(&self) -> Result<()> {
        let mut ready = FxHashSet::default();
        let computed = self.chains.iter().flat_map(|chain| &chain.groups).flat_map(Group::results).collect();
        for (number, chain) in self.chains.iter().enumerate() {
            for group in &chain.groups {
                self.verify_group(group, &computed, &mut ready)
                    .map_err(|error| error.within(format_args!("group {number}")))?;
            }
            let results = chain.groups.iter().flat_map(Group::results);
            results
                .filter(|&array| self.arrays[array].placement == Placement::Block)
                .for_each(|array| _ = ready.remove(&array));
        }
        let is_kept =
            |array: ArrayId| !matches!(self.arrays[array].placement, Placement::Register | Placement::Block);
        ensure!(self.roots().all(is_kept), "an output is not kept");
        Ok(())
    }

    fn verify_group(
        &self,
        group: &Group,
        computed: &FxHashSet<ArrayId>,
        ready: &mut FxHashSet<ArrayId>,
    ) -> Result<()> {
        let reduced = group.reduced_axes();
        let kept = reduced.map(|reduced| select_axes(group.domain(), reduced, false));
        for stage in &group.stages {
            ensure!(stage.domain == group.domain(), "its stages have different domains");
            ensure!(
                stage.reduced_axes().is_none_or(|own| Some(own) == reduced),
                "it reduces along different axes"
            );
        }
        ensure!(
            group.epilogue.iter().all(|stage| Some(&stage.domain) == kept.as_ref()),
            "an epilogue's domain is wrong"
        );
        for stage in group.all_stages() {
            for (array, _) in stage.reads() {
                // A sort or a loop may take an empty array, which no stage computes.
                let given =
                    matches!(self.arrays[array].placement, Placement::Input(_)) || !computed.contains(&array);
                ensure!(given || ready.contains(&array), "array{array} is read where it is not available");
            }
            ensure!(
                stage.results.iter().all(|&(_, array)| ready.insert(array)),
                "an array is computed twice"
            );
            let shape = match stage.sink {
                Sink::Standalone(_) => continue,
                Sink::Scatter(..) | Sink::Update(_) => None,
                Sink::Reduce(..) => kept.as_ref(),
                Sink::Store | Sink::Scan(..) => Some(&stage.domain),
            };
            let types = self.step_types(&stage.steps, stage.domain.len())?;
            for (number, &(step, array)) in stage.results.iter().enumerate() {
                let ty = &self.arrays[array].ty;
                let squeezed: Vec<Expr> = ty.shape.iter().filter(|&extent| *extent != 1).cloned().collect();
                ensure!(
                    types.get(step) == Some(&ty.dtype) && shape.is_none_or(|shape| *shape == squeezed),
                    "array{array} is not {ty}"
                );
                for code in stage
                    .sink
                    .combiner()
                    .into_iter()
                    .flat_map(|combiner| [&combiner.identities, &combiner.combine])
                {
                    let given = self.step_types(&code.steps, 0)?.get(code.results[number]).copied();
                    ensure!(
                        given == Some(ty.dtype),
                        "the combiner of array{array} does not give {}",
                        ty.dtype
                    );
                }
            }
        }
        for (_, array) in group.all_stages().flat_map(|stage| &stage.results) {
            if self.arrays[*array].placement == Placement::Register {
                ready.remove(array);
            }
        }
        Ok(())
    }

    fn step_types(&self, steps: &[ScalarStep], rank: usize) -> Result<Vec<DType>> {
        let mut types: Vec<DType> = Vec::with_capacity(steps.len());
        let (mut open, mut closed): (Vec<Vec<DType>>, Vec<DType>) = Default::default();
        for (id, step) in steps.iter().enumerate() {
            let of = |steps: &[StepId]| {
                steps.iter().map(|&used| types.get(used).copied()).collect::<Option<Vec<_>>>()
            };
            let defined = |index: &Expr| {
                !index.mentions(|var| match var {
                    Var::Size(_) => false,
                    Var::Axis(axis) => axis as usize >= rank,
                    Var::Value(used) => {
                        !matches!(steps[..id].get(used as usize), Some(ScalarStep::Index(..)))
                    }
                })
            };
            let dtype = match step {
                ScalarStep::Const(constant) => Some(constant.dtype()),
                ScalarStep::Operand(_, dtype) => Some(*dtype),
                ScalarStep::Host(slot, dtype) => (*slot < self.host.len()).then_some(*dtype),
                ScalarStep::Position(expr, dtype) => defined(expr).then_some(*dtype),
                ScalarStep::Apply(op, args) => of(args).and_then(|args| op.result_type(&args).ok()),
                ScalarStep::Read(array, indices) => {
                    let ty = &self.arrays[*array].ty;
                    (indices.len() == ty.shape.len() && indices.iter().all(defined)).then_some(ty.dtype)
                }
                ScalarStep::Index(index, ..) => types.get(*index).copied().filter(|dtype| dtype.is_integer()),
                ScalarStep::Enter { bound, initial } => of(initial).and_then(|state| {
                    open.push(state);
                    types.get(*bound).copied().filter(|&dtype| dtype == DType::I32)
                }),
                ScalarStep::State(variable) => open.last().and_then(|state| state.get(*variable).copied()),
                ScalarStep::ExitUnless(condition) | ScalarStep::Branch(condition) => {
                    types.get(*condition).copied().filter(|&dtype| dtype == DType::Bool)
                }
                ScalarStep::Leave(next) => {
                    open.pop().filter(|state| Some(state) == of(next).as_ref()).map(|state| {
                        closed = state;
                        DType::Bool
                    })
                }
                ScalarStep::Final(variable) => closed.get(*variable).copied(),
            };
            types.push(dtype.ok_or_else(|| Error::Invalid(format!("v{id} = {step} is ill-formed")))?);
        }
        ensure!(open.is_empty(), "a loop is left open");
        Ok(types)
    }
}
