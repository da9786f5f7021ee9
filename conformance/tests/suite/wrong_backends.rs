//! Back ends and caches that are slightly wrong must fail.

use std::collections::HashMap;
use std::sync::Mutex;

use fusewire::ir::Op;
use fusewire::ir::graph::Graph;
use fusewire::ir::kernel::{Block, Inst, Kernel, Memory, Source, Value};
use fusewire::runtime::{Backend, Pipeline};
use fusewire::{Device, Result, Scalar, Target};
use fusewire_conformance::Checked;
use fusewire_cpu::Multicore;
use itertools::Itertools;

use super::wrong_targets::{caught, failure};

type Tamper = Box<dyn Fn(&mut Kernel) + Send + Sync>;

/// A back end that compiles another kernel than it was given.
struct Wrong<B>(B, Tamper);

impl<B: Backend> Backend for Wrong<B> {
    type Buffer = B::Buffer;
    type Code = B::Code;

    fn device(&self) -> &Device {
        self.0.device()
    }

    fn compile(&self, kernel: &Kernel) -> Result<B::Code> {
        let mut kernel = kernel.clone();
        self.1(&mut kernel);
        self.0.compile(&kernel)
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        self.0.listing(kernel)
    }

    fn allocate(&self, bytes: usize) -> Result<B::Buffer> {
        self.0.allocate(bytes)
    }

    fn assign(&self, buffer: &mut B::Buffer, bytes: usize) {
        self.0.assign(buffer, bytes);
    }

    fn write(&self, buffer: &mut B::Buffer, bytes: &[u8]) -> Result<()> {
        self.0.write(buffer, bytes)
    }

    fn read(&self, buffer: &B::Buffer, bytes: &mut [u8]) -> Result<()> {
        self.0.read(buffer, bytes)
    }

    unsafe fn launch(
        &self,
        code: &B::Code,
        groups: u64,
        buffers: &[&B::Buffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        // SAFETY: the caller's promise. A fault that moves an access is planted only in `Checked`, which checks it.
        unsafe { self.0.launch(code, groups, buffers, scalars) }
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }
}

fn is_caught(backend: impl Backend, words: &[&str], tamper: impl Fn(&mut Kernel) + Send + Sync + 'static) {
    let description = caught(&Target::new(Pipeline::new(Wrong(backend, Box::new(tamper)))));
    assert!(words.iter().any(|word| description.contains(word)), "{description}");
}

fn checked(name: &str) -> Checked {
    Checked::named(name).unwrap()
}

/// Visits inner blocks first.
fn for_each_block(block: &mut Block, visit: &mut impl FnMut(&mut Block)) {
    for inst in block.iter_mut() {
        match inst {
            Inst::If { then, otherwise, .. } => {
                for_each_block(&mut then.body, visit);
                for_each_block(&mut otherwise.body, visit);
            }
            Inst::Loop(repeat) => for_each_block(&mut repeat.body, visit),
            Inst::Lanes(lanes) => for_each_block(&mut lanes.body, visit),
            _ => {}
        }
    }
    visit(block);
}

/// Gives a kernel's lanes loops a new end, of `op` on the old and a constant. With `folding`, only those that fold.
fn move_ends(kernel: &mut Kernel, folding: bool, op: Op, constant: i128) {
    let Kernel { types, body, index_type, .. } = kernel;
    let mut fresh = || {
        types.push(*index_type);
        Value(types.len() as u32 - 1)
    };
    let operand = fresh();
    body.insert(
        0,
        Inst::Define { result: operand, source: Source::Constant(Scalar::from_int(*index_type, constant)) },
    );
    for_each_block(body, &mut |block| {
        for mut inst in std::mem::take(block) {
            if let Inst::Lanes(lanes) = &mut inst
                && folding != lanes.folds.is_empty()
            {
                let old = std::mem::replace(&mut lanes.end, fresh());
                block.push(Inst::Apply { result: lanes.end, op, args: [old, operand][..].into() });
            }
            block.push(inst);
        }
    });
}

#[test]
fn a_reduction_that_drops_its_vector_tail() {
    is_caught(Multicore::new(None).unwrap(), &["and should be"], |kernel| {
        move_ends(kernel, true, Op::And, !3)
    });
}

#[test]
fn a_vector_tail_that_runs_past_the_end() {
    is_caught(checked("checked:cpu"), &["out of range", "races", "and should be"], |kernel| {
        move_ends(kernel, false, Op::Or, 1)
    });
}

#[test]
fn a_missing_barrier() {
    is_caught(checked("checked:tiny-gpu"), &["races with", "is unset"], |kernel| {
        for_each_block(&mut kernel.body, &mut |block| {
            if let Some(last) = block.iter().rposition(|inst| *inst == Inst::Barrier) {
                block.remove(last);
            }
        });
    });
}

#[test]
fn an_atomic_on_a_buffer_that_is_not_atomic() {
    is_caught(checked("checked:tiny-gpu"), &["races with"], |kernel| {
        let Kernel { types, body, .. } = kernel;
        for_each_block(body, &mut |block| {
            for inst in std::mem::take(block) {
                match inst {
                    Inst::Atomic { result, op: fusewire::ir::kernel::AtomicOp::Add, at, value }
                        if matches!(at.memory, Memory::Buffer(_)) =>
                    {
                        let sum = Value(types.len() as u32);
                        types.push(types[value.index()]);
                        block.push(Inst::Load { results: [result][..].into(), at });
                        block.push(Inst::Apply {
                            result: sum,
                            op: Op::Add,
                            args: [result, value][..].into(),
                        });
                        block.push(Inst::Store { at, values: [sum][..].into() });
                    }
                    other => block.push(other),
                }
            }
        });
    });
}

#[test]
fn a_kernel_cache_whose_key_ignores_the_order_of_operands() {
    let cache = Mutex::new(HashMap::new());
    is_caught(checked("checked:tiny-cpu"), &["and should be", "no kernel has written"], move |kernel| {
        let mut key = kernel.clone();
        for_each_block(&mut key.body, &mut |block| {
            for inst in block {
                if let Inst::Apply { args, .. } = inst {
                    args.sort();
                }
            }
        });
        *kernel = cache.lock().unwrap().entry(key).or_insert_with(|| kernel.clone()).clone();
    });
}

#[test]
fn a_graph_cache_whose_key_ignores_the_order_of_operands() {
    let cache = Mutex::new(HashMap::<Graph, Graph>::new());
    let description = failure(move |graph| {
        let key = graph.rebuild(|key, node, operands| {
            Some(key.add_node(node.clone(), &operands.iter().copied().sorted().collect_vec()))
        });
        cache.lock().unwrap().entry(key).or_insert_with(|| graph.clone()).clone()
    });
    assert!(description.contains("and should be"), "{description}");
}
