//! The short account of a program that an explanation starts with: each kernel, what it reads and writes, and
//! the lines that it comes from.

use fusewire_ir::DType;
use fusewire_ir::graph::Origin;
use fusewire_ir::kernel::Kernel;
use fusewire_ir::legalise::Emulated;
use fusewire_ir::program::{Launch, Program, Step};
use itertools::Itertools;

const MAX_SOURCES: usize = 8;

pub(crate) fn summary(program: &Program, sizes: &[u64], emulated: Emulated) -> String {
    let mut lines = lines(program, sizes, "");
    let used = emulated.types().iter().filter(|&&dtype| uses(program, dtype)).join(", ");
    lines.extend((!used.is_empty()).then(|| format!("emulated, since the device lacks them: {used}")));
    if lines.is_empty() { "no kernels".into() } else { lines.join("\n") }
}

fn uses(program: &Program, dtype: DType) -> bool {
    let has_one = |kernel: &Kernel| {
        kernel.contains(|inst| inst.results().iter().any(|&it| kernel.type_of(it) == dtype))
    };
    program.kernels.iter().any(has_one) || program.loops().any(|body| uses(body, dtype))
}

/// `place` ends each kernel's title, as it does in the other sections and in a profile.
fn lines(program: &Program, sizes: &[u64], place: &str) -> Vec<String> {
    let (mut found, mut loops) = (Vec::new(), 0);
    for step in &program.steps {
        if let Step::Launch(launch) = step {
            let [read, written] = [false, true].map(|writable| buffers(program, launch, sizes, writable));
            let from = sources(&launch.origins);
            found.push(format!("kernel {}{place}: reads {read}; writes {written}{from}", launch.kernel));
        } else if let Step::Library(call) = step {
            found.push(format!("{}{place}: runs on the host{}", call.library.name, sources(&call.origins)));
        } else if let Step::Repeat(repeat) = step {
            found.push(format!("loop {loops}{place}, on each trip:"));
            let inner = lines(&repeat.body, sizes, &format!(" of loop {loops}{place}"));
            found.extend(inner.iter().map(|line| format!("  {line}")));
            loops += 1;
        }
    }
    found
}

/// The type and the length of each buffer that a launch may write, or of each that it may not.
fn buffers(program: &Program, launch: &Launch, sizes: &[u64], writable: bool) -> String {
    let bound = launch.buffers.iter().zip(&program.kernels[launch.kernel].buffers);
    let chosen =
        bound.filter(|(_, binding)| binding.writable == writable).map(|(&id, _)| &program.buffers[id]);
    let list = chosen.map(|buffer| format!("{}[{}]", buffer.dtype, buffer.len.evaluate(sizes))).join(", ");
    if list.is_empty() { "no array".into() } else { list }
}

fn sources(origins: &[Origin]) -> String {
    let lines = origins.iter().map(Origin::to_string).unique().collect_vec();
    match lines.len() {
        0 => String::new(),
        1..=MAX_SOURCES => format!("; from {}", lines.join(", ")),
        count => format!("; from {} and {} more", lines[..MAX_SOURCES].join(", "), count - MAX_SOURCES),
    }
}
