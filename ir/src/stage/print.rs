use std::fmt;

use itertools::Itertools;

use super::{
    Blocking, Overwrite, Place, Placement, Refusal, ScalarStep, Sink, Stage, Stages, Standalone, StepId,
};

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Refusal::Inline(node, reason) => write!(f, "%{node} is stored: {reason}"),
            Refusal::Merge(first, second, reason) => {
                write!(f, "%{first} and %{second} are kept apart: {reason}")
            }
        }
    }
}

fn list(steps: &[StepId]) -> impl fmt::Display {
    steps.iter().format_with(", ", |step, f| f(&format_args!("v{step}")))
}

impl fmt::Display for ScalarStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ScalarStep::Const(constant) => write!(f, "{constant:?}"),
            ScalarStep::Host(slot, _) => write!(f, "host{slot}"),
            ScalarStep::Operand(number, _) => write!(f, "operand {number}"),
            ScalarStep::Position(expr, dtype) => write!(f, "({expr}):{dtype}"),
            ScalarStep::Apply(op, args) => write!(f, "{op} {}", list(args)),
            ScalarStep::Branch(condition) => write!(f, "branch on v{condition}"),
            ScalarStep::Read(array, indices) => write!(f, "array{array}{indices:?}"),
            ScalarStep::Index(step, edge, extent) => {
                write!(f, "{}(v{step}, {extent})", format!("{edge:?}").to_lowercase())
            }
            ScalarStep::Enter { bound, initial } => {
                write!(f, "loop up to v{bound} times from ({})", list(initial))
            }
            ScalarStep::State(variable) => write!(f, "state {variable}"),
            ScalarStep::ExitUnless(condition) => write!(f, "exit unless v{condition}"),
            ScalarStep::Leave(next) => write!(f, "continue with ({})", list(next)),
            ScalarStep::Final(variable) => write!(f, "final state {variable}"),
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "over {:?}", self.domain)?;
        for (id, step) in self.steps.iter().enumerate() {
            match step {
                ScalarStep::ExitUnless(_) | ScalarStep::Leave(_) => writeln!(f, "    {step}")?,
                _ => writeln!(f, "    v{id} = {step}")?,
            }
        }
        let marked = |axes: &[bool]| axes.iter().positions(|&is| is).collect_vec();
        let how = self
            .sink
            .combiner()
            .and_then(|combiner| combiner.op)
            .map_or("custom".into(), |op| op.to_string());
        let (steps, arrays): (Vec<_>, Vec<_>) =
            self.results.iter().map(|&(step, array)| (step, format!("array{array}"))).unzip();
        write!(f, "    {} <- ", arrays.join(", "))?;
        match &self.sink {
            Sink::Store => writeln!(f, "{}", list(&steps)),
            Sink::Reduce(_, axes) => writeln!(f, "reduce.{how}{:?} {}", marked(axes), list(&steps)),
            Sink::Scan(_, axes) => writeln!(f, "scan.{how}{:?} {}", marked(axes), list(&steps)),
            Sink::Scatter(_, indices) => writeln!(f, "scatter.{how}[{}] {}", list(indices), list(&steps)),
            Sink::Update(Overwrite { base, place, .. }) => match place {
                Place::Window(offset) => writeln!(f, "array{base} with {} at v{offset}", list(&steps)),
                Place::Indices(indices) => {
                    writeln!(f, "array{base} with {} at [{}]", list(&steps), list(indices))
                }
            },
            Sink::Standalone(Standalone::Library(library)) => writeln!(f, "library {:?}", library.name),
            Sink::Standalone(Standalone::Pack) => writeln!(f, "pack"),
            Sink::Standalone(Standalone::Sort) => writeln!(f, "sort"),
            Sink::Standalone(Standalone::Repeat(_)) => writeln!(f, "repeat"),
            Sink::Standalone(Standalone::Kernel(kernel)) => {
                let fused = kernel
                    .producers
                    .keys()
                    .sorted()
                    .map(|array| format!(", computing array{array} as it reads"));
                writeln!(f, "kernel{:?}{}", kernel.extent, fused.format(""))
            }
        }
    }
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, array) in self.arrays.iter().enumerate() {
            let place = match array.placement {
                Placement::Input(_) => "an input",
                Placement::Memory => "in memory",
                Placement::Blank => "blank",
                Placement::Register => "in a register",
                Placement::Block => "kept a row or a tile at a time",
            };
            writeln!(f, "array{id}: {} is %{}, {place}", array.ty, array.node)?;
        }
        for (number, chain) in self.chains.iter().enumerate() {
            match &chain.blocking {
                Blocking::Whole => writeln!(f, "group {number}"),
                Blocking::Rows => writeln!(f, "group {number}, a row at a time"),
                Blocking::Tiles(tiling) => writeln!(f, "group {number}, in tiles of {:?}", tiling.sides),
            }?;
            for (place, group) in chain.groups.iter().enumerate() {
                f.write_str(if place > 0 { "  then\n" } else { "" })?;
                group.stages.iter().try_for_each(|stage| write!(f, "  stage {stage}"))?;
                group.epilogue.iter().try_for_each(|stage| write!(f, "  epilogue {stage}"))?;
            }
        }
        Ok(())
    }
}
