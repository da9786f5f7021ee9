//! The short account of a program that an explanation starts with: each kernel, and what it reads and writes.

use fusewire_ir::program::{Launch, Program, Step};
use itertools::Itertools;

pub(crate) fn summary(program: &Program, sizes: &[u64]) -> String {
    let lines = lines(program, sizes, "");
    if lines.is_empty() { "no kernels".into() } else { lines.join("\n") }
}

/// `place` ends each kernel's title, as it does in the other sections and in a profile.
fn lines(program: &Program, sizes: &[u64], place: &str) -> Vec<String> {
    let (mut found, mut loops) = (Vec::new(), 0);
    for step in &program.steps {
        if let Step::Launch(launch) = step {
            let [read, written] = [false, true].map(|writable| buffers(program, launch, sizes, writable));
            found.push(format!("kernel {}{place}: reads {read}; writes {written}", launch.kernel));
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
