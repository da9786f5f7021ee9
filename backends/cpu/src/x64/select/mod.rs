//! Chooses instructions for the vector form.
//!
//! A vector fills as many registers as it needs, or the low bytes of one; what lies above those is arbitrary.
//! A scalar float is a vector of one lane. Other scalars are in general registers, extended to 32 bits.

mod arithmetic;
mod control;
mod convert;
mod integers;
mod lanewise;
mod masks;
mod memory;
mod scalar;
mod shuffle;

use std::rc::Rc;

use fusewire_ir::kernel::{Kernel, Memory};
use fusewire_ir::{DType, Op, Scalar};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use self::shuffle::View;
use super::Level;
use super::encode::POOL_ENTRY;
use super::form::{
    Address, Class, Constant, Definition, FRAME_HEADER, Form, Instruction, Item, Operand, PARAMETERS, Value,
};
use super::opcodes::{Opcode, general, vector};
use crate::vector::{Id, Node, Shape, VectorKernel, VectorStep};

/// The shortest vector register.
const XMM: usize = 16;

/// The registers of one value.
type Parts = SmallVec<[Value; 4]>;

#[derive(Clone, Default)]
struct Held {
    parts: Parts,
    /// For a vector of `bool`, the size of the lanes that it masks. It is 0 if it suits any, as all lanes agree.
    mask_bytes: usize,
    /// Where a strided load's lanes were before they were packed.
    view: Option<Rc<View>>,
}

impl From<Parts> for Held {
    fn from(parts: Parts) -> Held {
        Held { parts, ..Held::default() }
    }
}

struct Selector<'a> {
    kernel: &'a Kernel,
    function: &'a VectorKernel,
    level: Level,
    avx512: bool,
    register_bytes: usize,
    form: Form,
    held: Vec<Held>,
    /// How many nodes read each value.
    readers: Vec<u32>,
    /// The length of the vector instructions being emitted.
    width: usize,
    constants: FxHashMap<(Class, Constant), Value>,
    /// Vector instructions whose results are in scope, and the order in which they came.
    available: FxHashMap<Instruction, Value>,
    history: Vec<Instruction>,
    /// Where each shared array lies in the frame.
    shared: Vec<i32>,
    /// The offsets and sizes of the areas through which lanes pass to general registers.
    scratch: [(i32, usize); 4],
    open_loops: Vec<usize>,
}

pub fn select(kernel: &Kernel, function: &VectorKernel, level: Level) -> Form {
    let mut readers = vec![0; function.nodes.len()];
    function.nodes.iter().flat_map(|(node, _)| node.operands()).for_each(|id| readers[id.0] += 1);
    let mut selector = Selector {
        kernel,
        function,
        level,
        avx512: level.is_avx512(),
        register_bytes: level.register_bytes(),
        form: Form { frame: FRAME_HEADER, ..Form::default() },
        held: vec![Held::default(); function.nodes.len()],
        readers,
        width: XMM,
        constants: FxHashMap::default(),
        available: FxHashMap::default(),
        history: Vec::new(),
        shared: Vec::new(),
        scratch: [(0, 0); 4],
        open_loops: Vec::new(),
    };
    PARAMETERS.iter().for_each(|_| _ = selector.new_value(Class::General));
    selector.shared = kernel
        .shared
        .iter()
        .map(|array| selector.reserve(array.len as usize * array.dtype.bytes()))
        .collect();
    selector.steps(&function.body);
    selector.form
}

impl Selector<'_> {
    fn reserve(&mut self, bytes: usize) -> i32 {
        let start = self.form.frame;
        self.form.frame += bytes.next_multiple_of(POOL_ENTRY);
        start as i32
    }

    fn new_value(&mut self, class: Class) -> Value {
        self.form.values.push(Definition { class, size: self.width as u8, constant: None });
        Value(self.form.values.len() as u32 - 1)
    }

    fn effect(&mut self, instruction: Instruction) {
        self.form.items.push(Item::Instruction(instruction));
    }

    /// Emits an instruction whose result nothing else shares.
    fn fresh(&mut self, class: Class, instruction: Instruction) -> Value {
        let result = self.new_value(class);
        self.form.values[result.index()].size = instruction.size;
        self.effect(Instruction { result: Some(result), ..instruction });
        result
    }

    /// Emits an instruction that depends on its operands alone, unless its result is at hand.
    fn pure(&mut self, class: Class, instruction: Instruction) -> Value {
        if let Some(&result) = self.available.get(&instruction) {
            return result;
        }
        let result = self.fresh(class, instruction);
        self.available.insert(instruction, result);
        self.history.push(instruction);
        result
    }

    /// Builds code whose results are out of scope afterwards.
    fn scoped<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.history.len();
        let built = build(self);
        self.history.drain(mark..).for_each(|instruction| _ = self.available.remove(&instruction));
        built
    }

    fn instruction(&self, code: Opcode, first: Option<Value>, last: impl Into<Operand>) -> Instruction {
        Instruction { vvvv: first, ..Instruction::new(code, self.width, last) }
    }

    fn unary(&mut self, code: Opcode, a: Value) -> Value {
        self.pure(Class::Vector, self.instruction(code, None, a))
    }

    fn binary(&mut self, code: Opcode, a: Value, b: Value) -> Value {
        self.pure(Class::Vector, self.instruction(code, Some(a), b))
    }

    fn each(&mut self, parts: &[Value], mut convert: impl FnMut(&mut Self, Value) -> Value) -> Parts {
        parts.iter().map(|&part| convert(self, part)).collect()
    }

    /// Sets the length of instructions to suit a vector of this many bytes.
    fn fit(&mut self, bytes: usize) {
        self.width = bytes.next_power_of_two().clamp(XMM, self.register_bytes);
    }

    fn part_count(&self, lanes: usize, bytes: usize) -> usize {
        (lanes * bytes).div_ceil(self.register_bytes)
    }

    fn constant(&mut self, class: Class, constant: Constant) -> Value {
        let Selector { constants, form, register_bytes, .. } = self;
        *constants.entry((class, constant)).or_insert_with_key(|(_, constant)| {
            form.values.push(Definition {
                class,
                size: *register_bytes as u8,
                constant: Some(constant.clone()),
            });
            Value(form.values.len() as u32 - 1)
        })
    }

    /// A vector with these bits in each lane of `bytes`.
    fn repeated(&mut self, bytes: usize, bits: u64) -> Value {
        let lane = u64::MAX >> (64 - 8 * bytes);
        self.constant(Class::Vector, Constant::Repeated((bits & lane) * (u64::MAX / lane)))
    }

    fn float(&mut self, dtype: DType, value: f64) -> Value {
        self.repeated(dtype.bytes(), Scalar::from_float(dtype, value).bits())
    }

    fn table(&mut self, bytes: impl IntoIterator<Item = u8>) -> Value {
        self.constant(Class::Vector, Constant::Table(bytes.into_iter().collect()))
    }

    fn integer(&mut self, value: i64) -> Value {
        self.constant(Class::General, Constant::Repeated(value as u64))
    }

    fn known(&self, value: Value) -> Option<u64> {
        match self.form.values[value.index()].constant {
            Some(Constant::Repeated(bits)) => Some(bits),
            _ => None,
        }
    }

    fn scalar(&mut self, id: Id) -> Value {
        self.parts(id)[0]
    }

    /// The registers of any value but a mask.
    fn parts(&mut self, id: Id) -> Parts {
        let Shape { dtype, lanes } = self.function.shape(id);
        let (bytes, count) = (dtype.bytes(), self.part_count(lanes, dtype.bytes()));
        match *self.function.node(id) {
            Node::Constant(value) if lanes > 1 || dtype.is_float() => {
                smallvec![self.repeated(bytes, value.bits()); count]
            }
            Node::Constant(value) if bytes == 8 => smallvec![self.integer(value.bits() as i64)],
            Node::Constant(value) => smallvec![self.integer((value.to_int() as i32).into())],
            Node::Ramp(stride) => {
                let lane = |k| stride.bits().wrapping_mul(k).to_le_bytes().into_iter().take(bytes);
                let all: Vec<u8> = (0..lanes as u64).flat_map(lane).collect();
                all.chunks(self.register_bytes).map(|part| self.table(part.iter().copied())).collect()
            }
            _ => self.held[id.0].parts.clone(),
        }
    }

    /// The place of one of the function's arguments.
    fn argument(slot: usize) -> Address {
        Address::new(Some(PARAMETERS[0]), slot as i32 * 8)
    }

    fn steps(&mut self, steps: &[VectorStep]) {
        for step in steps {
            match step {
                VectorStep::Compute(id) => self.held[id.0] = self.compute(*id),
                VectorStep::Load { at, results } => self.load(at, results),
                VectorStep::Store { at, values } => self.store(at, values),
                VectorStep::Atomic { at, op, value, expected, result } => {
                    self.held[result.0] = self.atomic(at, *op, *value, *expected).into();
                }
                &VectorStep::Prefetch { base, index, scale, ahead } => {
                    let (base, index) = (Some(self.scalar(base)), Some(self.scalar(index)));
                    let address = Address { base, index, scale: scale as u8, displacement: ahead as i32 };
                    self.effect(Instruction::new(general::PREFETCH, 4, address));
                }
                VectorStep::If { condition, rare, sides, results } => {
                    self.branch(*condition, *rare, sides, results)
                }
                VectorStep::Loop { variables, body, .. } => self.repeat(variables, body),
                VectorStep::ExitUnless(condition) => {
                    let condition = self.condition(*condition);
                    self.exit_unless(condition);
                }
            }
        }
    }

    fn compute(&mut self, id: Id) -> Held {
        let shape = self.function.shape(id);
        let value = match *self.function.node(id) {
            Node::Apply(Op::Cast(to), ref args) => return self.cast(args[0], to),
            Node::Apply(op, ref args) if shape.lanes == 1 => self.apply_to_scalars(id, op, args),
            Node::Apply(op, ref args) if shape.dtype == DType::Bool => return self.apply_for_mask(op, args),
            Node::Apply(op, ref args) => return self.apply(op, args, shape).into(),
            Node::Splat(scalar) => return self.splat(scalar, shape),
            Node::Slice(vector, first) => return self.slice(vector, first, shape),
            Node::Any(_) => self.truth(id),
            Node::Argument(slot) => {
                self.load_scalar(shape.dtype, Self::argument(self.kernel.buffers.len() + slot as usize))
            }
            Node::GroupId => PARAMETERS[1],
            Node::Base(Memory::Buffer(slot)) => self.load_scalar(DType::I64, Self::argument(slot as usize)),
            Node::Base(Memory::Shared(slot)) => {
                self.address_of(Address::new(None, self.shared[slot as usize]))
            }
            Node::Constant(_) | Node::Ramp(_) | Node::Result => unreachable!("no step computes these"),
        };
        Held { parts: smallvec![value], ..Held::default() }
    }

    fn splat(&mut self, scalar: Id, Shape { dtype, lanes }: Shape) -> Held {
        let (value, bytes) = (self.scalar(scalar), dtype.bytes());
        if dtype == DType::Bool {
            return Held { parts: smallvec![self.unanimous(value)], ..Held::default() };
        }
        let first = if dtype.is_float() { value } else { self.general_to_vector(bytes, value) };
        self.fit(lanes * bytes);
        let register = self.unary(vector::broadcast(bytes, self.avx512), first);
        Parts::from_elem(register, self.part_count(lanes, bytes)).into()
    }

    fn slice(&mut self, vector: Id, first: usize, Shape { dtype, lanes }: Shape) -> Held {
        if dtype == DType::Bool {
            return self.slice_mask(vector, first, lanes);
        }
        let (parts, bytes) = (self.parts(vector), dtype.bytes());
        let mut sliced = self.span(&parts, first * bytes, lanes * bytes);
        if lanes == 1 && dtype.is_integer() {
            sliced[0] = self.vector_to_general(dtype, sliced[0]);
        }
        sliced.into()
    }

    fn general_to_vector(&mut self, bytes: usize, value: Value) -> Value {
        self.pure(Class::Vector, Instruction::new(vector::from_general(bytes), XMM, value))
    }

    fn vector_to_general(&mut self, dtype: DType, value: Value) -> Value {
        let transfer = Instruction::new(vector::to_general(dtype.bytes()), XMM, Operand::None);
        let bits = self.fresh(Class::General, Instruction { reg: Some(value), ..transfer });
        self.normalise(dtype, bits)
    }

    fn address_of(&mut self, address: Address) -> Value {
        self.fresh(Class::General, Instruction::new(general::LEA, 8, address))
    }
}
