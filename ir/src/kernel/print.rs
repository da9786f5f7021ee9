use std::fmt;

use itertools::Itertools;

use super::{Address, AtomicOp, Block, Inst, Kernel, Memory, Source, Value};

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Memory::Buffer(slot) => write!(f, "buffer{slot}"),
            Memory::Shared(slot) => write!(f, "shared{slot}"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.offset {
            0 => write!(f, "{}[{}]", self.memory, self.index),
            offset => write!(f, "{}[{}{offset:+}]", self.memory, self.index),
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let buffers = self.buffers.iter().enumerate().map(|(slot, binding)| {
            format!("buffer{slot}: {}[{}]", if binding.writable { "mut " } else { "" }, binding.dtype)
        });
        let scalars = self.scalars.iter().enumerate().map(|(slot, dtype)| format!("argument{slot}: {dtype}"));
        writeln!(f, "kernel({}) in groups of {} {{", buffers.chain(scalars).format(", "), self.group_size)?;
        for (slot, array) in self.shared.iter().enumerate() {
            writeln!(f, "  shared{slot}: [{}; {}]", array.dtype, array.len)?;
        }
        self.print_block(f, &self.body, &[], 1)?;
        writeln!(f, "}}")
    }
}

impl Kernel {
    fn print_block(
        &self,
        f: &mut fmt::Formatter,
        block: &Block,
        yields: &[Value],
        depth: usize,
    ) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for inst in block {
            f.write_str(&indent)?;
            let results = inst.results();
            if !results.is_empty() {
                let typed = results.iter().map(|&result| format!("{result}: {}", self.type_of(result)));
                write!(f, "{} = ", typed.format(", "))?;
            }
            self.print_inst(f, inst, depth)?;
            if !inst.blocks().is_empty() {
                writeln!(f, "{indent}}}")?;
            }
        }
        if yields.is_empty() { Ok(()) } else { writeln!(f, "{indent}yield {}", yields.iter().format(", ")) }
    }

    fn print_inst(&self, f: &mut fmt::Formatter, inst: &Inst, depth: usize) -> fmt::Result {
        match inst {
            Inst::Define { source: Source::Constant(constant), .. } => writeln!(f, "{constant}"),
            Inst::Define { source: Source::Argument(slot), .. } => writeln!(f, "argument{slot}"),
            Inst::Define { source: Source::GroupId, .. } => writeln!(f, "group_id"),
            Inst::Define { source: Source::LocalId, .. } => writeln!(f, "local_id"),
            Inst::Apply { op, args, .. } => writeln!(f, "{op} {}", args.iter().format(", ")),
            Inst::Call { function, args, .. } => {
                writeln!(f, "{}({})", function.name(), args.iter().format(", "))
            }
            Inst::Load { at, .. } => writeln!(f, "load {at}"),
            Inst::Store { at, values } => writeln!(f, "store {at}, {}", values.iter().format(", ")),
            Inst::Atomic { op: AtomicOp::CompareExchange { expected }, at, value, .. } => {
                writeln!(f, "atomic.exchange {at}, {value} if {expected}")
            }
            Inst::Atomic { op, at, value, .. } => {
                writeln!(f, "atomic.{} {at}, {value}", format!("{op:?}").to_lowercase())
            }
            Inst::Shuffle { value, from, .. } => writeln!(f, "shuffle {value} from {from}"),
            Inst::MultiplyTiles(it) => {
                writeln!(f, "multiply_tiles.{} {}", it.factors, inst.operands().iter().format(", "))
            }
            Inst::Prefetch(at) => writeln!(f, "prefetch {at}"),
            Inst::Poll { .. } => writeln!(f, "poll"),
            Inst::Barrier => writeln!(f, "barrier"),
            Inst::ExitUnless(condition) => writeln!(f, "exit unless {condition}"),
            Inst::If { condition, then, otherwise, .. } => {
                writeln!(f, "if {condition} {{")?;
                self.print_block(f, &then.body, &then.yields, depth + 1)?;
                if *otherwise != Default::default() {
                    writeln!(f, "{}}} else {{", "  ".repeat(depth))?;
                }
                self.print_block(f, &otherwise.body, &otherwise.yields, depth + 1)
            }
            Inst::Loop(repeat) => {
                write!(f, "for {} in {}..{} step {}", repeat.index, repeat.start, repeat.end, repeat.step)?;
                for variable in &repeat.carried {
                    write!(f, ", {} = {}", variable.current, variable.initial)?;
                }
                writeln!(f, " {{")?;
                let next = repeat.carried.iter().map(|variable| variable.next).collect_vec();
                self.print_block(f, &repeat.body, &next, depth + 1)
            }
            Inst::Lanes(lanes) => {
                let rare = if lanes.rare { "rare " } else { "" };
                let folds = lanes.folds.iter().map(|fold| format!(", fold {}", fold.op)).format("");
                let super::Hints { ahead, strewn, slanting } = lanes.hints;
                let hints = [(ahead > 0, ", fetching ahead"), (strewn, ", strewn"), (slanting, ", slanting")];
                let hints: String =
                    hints.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect();
                writeln!(
                    f,
                    "{rare}lanes {} in {}..{}{folds}{hints} {{",
                    lanes.index, lanes.start, lanes.end
                )?;
                let values = lanes.folds.iter().map(|fold| fold.value).collect_vec();
                self.print_block(f, &lanes.body, &values, depth + 1)
            }
        }
    }
}
