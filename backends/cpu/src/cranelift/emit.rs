//! Walks the vector form, and emits its control flow.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I32, I64};
use cranelift_codegen::ir::{
    self, AbiParam, Block, BlockArg, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind,
    Value,
};
use fusewire_ir::kernel::{Kernel, Memory};
use fusewire_ir::{DType, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::registers::{Held, Parts, lane_type, part_count, register_type};
use super::{Features, REGISTER_BYTES};
use crate::vector::{Id, Node, Shape, Variable, VectorKernel, VectorStep};

/// What is known inside one loop or one side of a branch.
#[derive(Default)]
pub(super) struct Scope {
    exit: Option<Block>,
    /// The jump into the loop, before which constants are hoisted while there are `spare_registers`.
    pub entry: Option<ir::Inst>,
    pub spare_registers: usize,
    pub constants: Vec<(u128, Value)>,
    /// Values that have been put in registers at another lane size than they were made with.
    pub converted: FxHashMap<(Id, usize), Parts>,
}

pub(super) struct Emitter<'a> {
    kernel: &'a Kernel,
    pub function: &'a VectorKernel,
    pub features: Features,
    pub cursor: FuncCursor<'a>,
    pub held: Vec<Held>,
    pub scopes: Vec<Scope>,
    /// The constants that the current step has loaded for itself.
    pub step_constants: Vec<(u128, Value)>,
    /// The values that some cast widens to 4 bytes or more.
    pub widened: FxHashSet<Id>,
    /// Where idle lanes load and store.
    pub scratch: Option<StackSlot>,
    arguments: Value,
    group: Value,
}

/// Fills `target` with a function of the type [`Native`](crate::code::Native).
pub(super) fn emit(kernel: &Kernel, function: &VectorKernel, features: Features, target: &mut ir::Function) {
    target.signature.params = vec![AbiParam::new(I64); 2];
    let entry = target.dfg.make_block();
    let [arguments, group] = [I64; 2].map(|ty| target.dfg.append_block_param(entry, ty));
    let widened = |(node, _): &(Node, Shape)| match node {
        Node::Apply(Op::Cast(to), args) if to.bytes() >= 4 => Some(args[0]),
        _ => None,
    };
    let mut emitter = Emitter {
        kernel,
        function,
        features,
        cursor: FuncCursor::new(target),
        held: vec![Held::Nowhere; function.nodes.len()],
        scopes: vec![Scope::default()],
        step_constants: Vec::new(),
        widened: function.nodes.iter().filter_map(widened).collect(),
        scratch: None,
        arguments,
        group,
    };
    emitter.cursor.insert_block(entry);
    emitter.steps(&function.body);
    emitter.ins().return_(&[]);
}

impl<'a> Emitter<'a> {
    pub fn ins(&mut self) -> impl InstBuilder<'_> + use<'_, 'a> {
        self.cursor.ins()
    }

    pub fn stack_slot(&mut self, bytes: usize) -> StackSlot {
        let data =
            StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, REGISTER_BYTES.ilog2() as u8);
        self.cursor.func.create_sized_stack_slot(data)
    }

    fn steps(&mut self, steps: &[VectorStep]) {
        for step in steps {
            match step {
                VectorStep::Compute(id) => self.held[id.0] = self.compute(*id),
                VectorStep::Load { at, results } => self.load(at, results),
                VectorStep::Store { at, values } => self.store(at, values),
                VectorStep::Atomic { at, op, value, expected, result } => {
                    self.held[result.0] = self.atomic(at, *op, *value, *expected);
                }
                // Cranelift has no such instruction.
                VectorStep::Prefetch { .. } => {}
                VectorStep::If { condition, rare, sides, results } => {
                    let [then, otherwise, merge] = [(); 3].map(|()| self.cursor.func.dfg.make_block());
                    let taken = self.scalar(*condition);
                    self.ins().brif(taken, then, &[], otherwise, &[]);
                    self.parameters(merge, results);
                    if *rare {
                        self.cursor.func.layout.set_cold(then);
                    }
                    for (block, (steps, yields)) in [then, otherwise].into_iter().zip(sides) {
                        self.enter(block, Scope::default());
                        self.steps(steps);
                        self.jump(merge, results.iter().copied().zip(yields.iter().copied()));
                        self.scopes.pop();
                    }
                    self.cursor.insert_block(merge);
                }
                VectorStep::Loop { variables, body, spare_registers } => {
                    self.repeat(variables, body, *spare_registers)
                }
                VectorStep::ExitUnless(condition) => {
                    let exit = self.scopes.last().and_then(|scope| scope.exit).expect("an exit is in a loop");
                    let (condition, rest) = (self.scalar(*condition), self.cursor.func.dfg.make_block());
                    self.ins().brif(condition, rest, &[], exit, &[]);
                    self.cursor.insert_block(rest);
                }
            }
            self.step_constants.clear();
        }
    }

    fn enter(&mut self, block: Block, scope: Scope) {
        self.step_constants.clear();
        self.cursor.insert_block(block);
        self.scopes.push(scope);
    }

    fn repeat(&mut self, variables: &[Variable], body: &[VectorStep], spare_registers: usize) {
        let [head, exit] = [(); 2].map(|()| self.cursor.func.dfg.make_block());
        self.parameters(head, &variables.iter().map(|variable| variable.current).collect::<Vec<_>>());
        let entry = self.jump(head, variables.iter().map(|variable| (variable.current, variable.initial)));
        self.enter(head, Scope { exit: Some(exit), entry: Some(entry), spare_registers, ..Scope::default() });
        self.steps(body);
        self.jump(head, variables.iter().map(|variable| (variable.current, variable.next)));
        self.scopes.pop();
        self.cursor.insert_block(exit);
    }

    /// Makes values the parameters of a block. Masks take the lane size of the widest vector among them.
    fn parameters(&mut self, block: Block, ids: &[Id]) {
        let shapes = ids.iter().map(|&id| self.function.shape(id));
        let widest =
            shapes.filter(|shape| shape.lanes > 1).map(|shape| shape.dtype.bytes()).max().unwrap_or(1);
        for &id in ids {
            let Shape { dtype, lanes } = self.function.shape(id);
            let is_mask = dtype == DType::Bool && lanes > 1;
            let bytes = if is_mask { widest.max(REGISTER_BYTES / lanes) } else { dtype.bytes() };
            let ty = if lanes == 1 { lane_type(dtype) } else { register_type(dtype, bytes) };
            let dfg = &mut self.cursor.func.dfg;
            let parts = (0..part_count(lanes, bytes)).map(|_| dfg.append_block_param(block, ty)).collect();
            self.held[id.0] = Held::Packed(parts, bytes);
        }
    }

    /// Jumps to a block, with pairs of a parameter and its value.
    fn jump(&mut self, block: Block, pairs: impl Iterator<Item = (Id, Id)>) -> ir::Inst {
        let mut arguments = Vec::new();
        for (parameter, value) in pairs {
            let Held::Packed(_, bytes) = self.held[parameter.0] else {
                unreachable!("parameters are packed")
            };
            arguments.extend(self.parts_at(value, bytes).into_iter().map(BlockArg::Value));
        }
        self.ins().jump(block, &arguments)
    }

    fn argument(&mut self, slot: usize) -> Value {
        let arguments = self.arguments;
        self.ins().load(I64, MemFlagsData::trusted(), arguments, slot as i32 * 8)
    }

    fn compute(&mut self, id: Id) -> Held {
        let shape = self.function.shape(id);
        let word = match *self.function.node(id) {
            Node::Apply(op, ref args) => return self.apply(op, args, shape),
            Node::Splat(scalar) => return self.splat(scalar, shape),
            Node::Slice(vector, first) => return self.slice(vector, first, shape),
            Node::Any(mask) => return Held::Packed(smallvec![self.any(mask)], 1),
            Node::Argument(slot) => self.argument(self.kernel.buffers.len() + slot as usize),
            Node::GroupId => self.group,
            Node::Base(Memory::Buffer(slot)) => self.argument(slot as usize),
            Node::Base(Memory::Shared(slot)) => {
                let array = self.kernel.shared[slot as usize];
                let slot = self.stack_slot(array.len as usize * array.dtype.bytes());
                self.ins().stack_addr(I64, slot, 0)
            }
            Node::Constant(_) | Node::Ramp(_) | Node::Result => unreachable!("no step computes these"),
        };
        let ty = lane_type(shape.dtype);
        let bits = if ty.bytes() < 8 { self.ins().ireduce(ty.as_int(), word) } else { word };
        Held::Packed(smallvec![self.bitcast(bits, ty)], shape.dtype.bytes())
    }

    fn any(&mut self, mask: Id) -> Value {
        // Any lane of a complement is true unless all of the original's are.
        let original = self.function.negated(mask);
        let (mask, all) = (original.unwrap_or(mask), original.is_some());
        let bytes = self.mask_bytes(&[mask]);
        let parts = self.parts_at(mask, bytes);
        let merged =
            parts.into_iter().reduce(|a, b| if all { self.ins().band(a, b) } else { self.ins().bor(a, b) });
        let merged = self.bitcast(merged.expect("there is a part"), I8X16);
        let used = (self.function.shape(mask).lanes * bytes).min(REGISTER_BYTES);
        if used == REGISTER_BYTES && !self.features.x86 {
            let merged = if all { self.ins().bnot(merged) } else { merged };
            return self.ins().vany_true(merged);
        }
        let (mut bits, every) = (self.ins().vhigh_bits(I32, merged), (1 << used) - 1);
        if used < REGISTER_BYTES {
            bits = self.ins().band_imm_u(bits, every);
        }
        self.ins().icmp_imm_u(IntCC::NotEqual, bits, if all { every } else { 0 })
    }
}
