use itertools::Itertools;

use super::{Argument, HostStep, Launch, Program, Reading, Step};
use crate::DType;
use crate::error::{Error, Result, ensure};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Absent,
    Allocated,
    Filled,
}

impl Program {
    /// Checks the kernels, their arguments, and that a buffer is used only while it is held.
    pub fn verify(&self) -> Result<()> {
        self.kernels.iter().try_for_each(|kernel| kernel.verify())?;
        let host = self.host_types()?;
        let mut states = self
            .buffers
            .iter()
            .map(|buffer| buffer.input.map_or(State::Absent, |_| State::Filled))
            .collect_vec();
        for step in &self.steps {
            ensure!(step.buffers().iter().all(|&id| id < states.len()), "a step names an unknown buffer");
            match *step {
                Step::Allocate(id) => {
                    ensure!(states[id] == State::Absent, "array{id} is allocated twice");
                    states[id] = State::Allocated;
                }
                Step::Launch(ref launch) => self.verify_launch(launch, &host, &mut states)?,
                Step::Repeat(ref repeat) => {
                    repeat.body.verify()?;
                    for id in step.buffers() {
                        let fresh = repeat.results.contains(&id);
                        ensure!(
                            (states[id] == State::Absent) == fresh,
                            "a loop cannot use array{id} yet, or any more"
                        );
                    }
                    repeat.last_uses.iter().for_each(|&id| states[id] = State::Absent);
                    repeat.results.iter().for_each(|&id| states[id] = State::Filled);
                }
                Step::Library(ref call) => {
                    let are_held = call.operands.iter().all(|&id| states[id] != State::Absent);
                    let are_new = call.results.iter().all(|&id| states[id] == State::Absent);
                    ensure!(are_held && are_new, "{:?} cannot use its arrays yet, or any more", call.library);
                    call.results.iter().for_each(|&id| states[id] = State::Filled);
                }
                Step::Take(ref take) => {
                    let [from, to] = [take.from, take.to].map(|id| &self.buffers[id]);
                    let is_new = states[take.to] == State::Absent && from.dtype == to.dtype;
                    ensure!(is_new, "array{} cannot take array{} over", take.to, take.from);
                    states[take.to] = State::Allocated;
                    self.verify_launch(&take.copy, &host, &mut states)?;
                    if take.is_last_use {
                        states[take.from] = State::Absent;
                    }
                }
                Step::Require(Reading::Host(slot), _) => {
                    ensure!(host.get(slot) == Some(&DType::Bool), "host{slot} is no condition");
                }
                Step::Require(Reading::Buffer(id), _) => {
                    let one_bool = self.buffers[id].dtype == DType::Bool;
                    ensure!(one_bool && states[id] == State::Filled, "array{id} holds no condition");
                }
                Step::Release(id) => {
                    ensure!(states[id] != State::Absent, "array{id} is released while it is not held");
                    states[id] = State::Absent;
                }
            }
        }
        let held = |&id: &usize| states.get(id).is_some_and(|&state| state != State::Absent);
        ensure!(self.outputs.iter().all(held), "an output is not held at the end");
        Ok(())
    }

    pub(crate) fn host_types(&self) -> Result<Vec<DType>> {
        let mut types: Vec<DType> = Vec::with_capacity(self.host.len());
        for step in &self.host {
            types.push(match step {
                HostStep::Const(constant) => constant.dtype(),
                HostStep::Parameter(_, dtype) | HostStep::Size(_, dtype) => *dtype,
                HostStep::Apply(op, args) => {
                    op.result_type(&args.iter().filter_map(|&arg| types.get(arg).copied()).collect_vec())?
                }
            });
        }
        Ok(types)
    }

    fn verify_launch(&self, launch: &Launch, host: &[DType], states: &mut [State]) -> Result<()> {
        let kernel = self
            .kernels
            .get(launch.kernel)
            .ok_or_else(|| Error::Invalid("an unknown kernel is launched".into()))?;
        let scalars = launch.scalars.iter().map(|argument| match argument {
            Argument::Size(_, dtype) => Some(dtype),
            Argument::Host(slot) => host.get(*slot),
        });
        let buffers = launch.buffers.iter().map(|&id| self.buffers[id].dtype);
        let matches = scalars.eq(kernel.scalars.iter().map(Some))
            && buffers.eq(kernel.buffers.iter().map(|binding| binding.dtype));
        ensure!(
            matches && launch.buffers.iter().all_unique(),
            "kernel {} is given the wrong arguments",
            launch.kernel
        );
        for (&id, binding) in launch.buffers.iter().zip(&kernel.buffers) {
            let usable = if binding.writable {
                states[id] != State::Absent && self.buffers[id].input.is_none()
            } else {
                states[id] == State::Filled
            };
            ensure!(usable, "kernel {} cannot use array{id} yet, or any more", launch.kernel);
            states[id] = State::Filled;
        }
        Ok(())
    }
}
