use std::fmt;

use itertools::Itertools;

use super::{Argument, HostStep, Program, Reading, Step};

fn named(prefix: &str, ids: &[usize]) -> String {
    ids.iter().map(|id| format!("{prefix}{id}")).join(", ")
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Argument::Size(size, _) => write!(f, "{size}"),
            Argument::Host(slot) => write!(f, "host{slot}"),
        }
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Reading::Host(slot) => write!(f, "host{slot}"),
            Reading::Buffer(id) => write!(f, "array{id}"),
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for guard in &self.guards {
            writeln!(f, "guard {guard} >= 0")?;
        }
        for (slot, step) in self.host.iter().enumerate() {
            match step {
                HostStep::Const(constant) => writeln!(f, "host{slot} = {constant:?}"),
                HostStep::Parameter(parameter, _) => writeln!(f, "host{slot} = parameter {parameter}"),
                HostStep::Size(size, dtype) => writeln!(f, "host{slot} = ({size}):{dtype}"),
                HostStep::Apply(op, args) => writeln!(f, "host{slot} = {op} {}", named("host", args)),
            }?;
        }
        for (id, buffer) in self.buffers.iter().enumerate() {
            if let Some(slot) = buffer.input {
                writeln!(f, "array{id} = input {slot}")?;
            }
        }
        for step in &self.steps {
            match step {
                Step::Allocate(id) => {
                    writeln!(f, "allocate array{id}: {}[{}]", self.buffers[*id].dtype, self.buffers[*id].len)
                }
                Step::Launch(launch) => {
                    let (buffers, scalars) =
                        (named("array", &launch.buffers), launch.scalars.iter().format(", "));
                    writeln!(
                        f,
                        "launch kernel {}({buffers}; {scalars}) in {} groups",
                        launch.kernel, launch.groups
                    )
                }
                Step::Repeat(repeat) => {
                    let runs = if repeat.in_runs { ", in runs," } else { "" };
                    let (results, inputs) = (named("array", &repeat.results), named("array", &repeat.inputs));
                    writeln!(
                        f,
                        "{results} = repeat up to {} times{runs} if {}, with ({inputs}; {}) {{",
                        repeat.bound,
                        repeat.go,
                        named("host", &repeat.scalars)
                    )?;
                    repeat.body.to_string().lines().try_for_each(|line| writeln!(f, "  {line}"))?;
                    writeln!(f, "}}")
                }
                Step::Take(take) => {
                    let how = if take.is_last_use { "take over, or copy" } else { "copy" };
                    writeln!(f, "array{} = {how} array{} by kernel {}", take.to, take.from, take.copy.kernel)
                }
                Step::Library(call) => {
                    let [results, operands] = [&call.results, &call.operands].map(|ids| named("array", ids));
                    writeln!(f, "{results} = library {:?}({operands})", call.library.name)
                }
                Step::Require(holds, failure) => writeln!(f, "require {holds} {:?}", failure.message),
                Step::Release(id) => writeln!(f, "release array{id}"),
            }?;
        }
        writeln!(f, "return {}", named("array", &self.outputs))
    }
}
