//! Loads and stores of whole vectors. Nothing outside the span of the active lanes' elements is read, nothing but
//! those elements is written, and no alignment is assumed.

use std::rc::Rc;
use std::sync::LazyLock;

use fusewire_ir::DType;
use fusewire_ir::kernel::Memory;

use super::shuffle::View;
use super::{Held, Parts, Selector, XMM};
use crate::vector::{Access, CACHE_LINE, DENSE_STRIDE, Id, Index, Node};
use crate::x64::form::{Address, Class, Instruction, Value};
use crate::x64::opcodes::{Condition, Opcode, WRITES_MEMORY, general, mask, vector};

/// Intel's models from Skylake to Rocket Lake, whose microcode slows gathers to mend the Downfall leak. On an Ice Lake
/// a gather took 3 ns for each element.
static HAS_SLOW_GATHERS: LazyLock<bool> = LazyLock::new(|| {
    const MODELS: [u32; 13] = [0x4e, 0x55, 0x5e, 0x6a, 0x6c, 0x7e, 0x8c, 0x8d, 0x8e, 0x9e, 0xa5, 0xa6, 0xa7];
    #[cfg(target_arch = "x86_64")]
    let signature = std::arch::x86_64::__cpuid(1).eax;
    #[cfg(not(target_arch = "x86_64"))]
    let signature = 0u32;
    let (family, model) = (signature >> 8 & 0xf, signature >> 12 & 0xf0 | signature >> 4 & 0xf);
    family == 6 && MODELS.contains(&model)
});

/// Splits a span into the positions and sizes of ever smaller powers of two, from `largest` down.
pub(super) fn pieces(span: usize, largest: usize) -> impl Iterator<Item = (usize, usize)> {
    let piece = move |at: usize| (at < span).then(|| (at, largest.min(1 << (span - at).ilog2())));
    std::iter::successors(piece(0), move |&(at, size)| piece(at + size))
}

impl Selector<'_> {
    pub(super) fn constant_stride(&self, at: &Access) -> Option<i64> {
        let Index::Strided { stride, .. } = at.index else { return None };
        self.function.constant(stride).map(|stride| stride.to_int() as i64)
    }

    /// The address of `index + offset`, counted in elements.
    pub(super) fn element(&mut self, at: &Access, index: Value, mut offset: i64) -> Address {
        let (bytes, mut index) = (at.shape.dtype.bytes(), Some(index));
        if let Some(known) = index
            .filter(|&index| self.form.class(index) == Class::General)
            .and_then(|index| self.known(index))
        {
            (index, offset) = (None, offset.wrapping_add(known as i64));
        }
        let mut address = match *self.function.node(at.base) {
            Node::Base(Memory::Shared(slot)) => Address::new(None, self.shared[slot as usize]),
            _ => Address::new(Some(self.scalar(at.base)), 0),
        };
        let displacement = offset.wrapping_add(at.offset.into()).wrapping_mul(bytes as i64);
        if displacement.unsigned_abs() > 1 << 30 {
            let far = Address { index: Some(self.integer(displacement)), ..address };
            address = Address::new(Some(self.address_of(far)), 0);
        } else {
            address.displacement += displacement as i32;
        }
        Address { index, scale: bytes as u8, ..address }
    }

    /// The lowest address of a strided access.
    fn lowest(&mut self, at: &Access, stride: i64) -> Address {
        let Index::Strided { first, .. } = at.index else { unreachable!("the access has a stride") };
        let first = self.scalar(first);
        self.element(at, first, stride.min(0) * (at.shape.lanes as i64 - 1))
    }

    pub(super) fn load_scalar(&mut self, dtype: DType, from: Address) -> Value {
        let bytes = dtype.bytes();
        if dtype.is_float() {
            return self.read(from, bytes);
        }
        let code = if bytes < 4 { general::extend(bytes, dtype.is_signed()) } else { general::MOV };
        self.fresh(Class::General, Instruction::new(code, bytes.max(4), from))
    }

    pub(super) fn store_scalar(&mut self, dtype: DType, value: Value, to: Address) {
        let bytes = dtype.bytes();
        if dtype.is_float() {
            return self.write(&[value], to, bytes);
        }
        self.effect(Instruction { reg: Some(value), ..Instruction::new(general::store(bytes), bytes, to) });
    }

    /// Reads a power of two of bytes into the start of a register.
    pub(super) fn read(&mut self, from: Address, bytes: usize) -> Value {
        let instruction = match bytes {
            XMM.. => Instruction::new(vector::MOV, bytes, from),
            4.. => Instruction::new(vector::from_general(bytes), XMM, from),
            _ => Instruction {
                vvvv: Some(self.repeated(1, 0)),
                ..Instruction::new(vector::insert(bytes, 0), XMM, from)
            },
        };
        self.fresh(Class::Vector, instruction)
    }

    /// Writes the first `span` bytes of some registers.
    pub(super) fn write(&mut self, parts: &[Value], to: Address, span: usize) {
        for (at, size) in pieces(span, self.register_bytes) {
            let piece = self.span(parts, at / XMM * XMM, size.max(XMM))[0];
            let code = match size {
                XMM.. => vector::STORE,
                4.. if at % XMM == 0 => vector::to_general(size).with(WRITES_MEMORY),
                _ => vector::extract(size, at % XMM / size).with(WRITES_MEMORY),
            };
            self.effect(Instruction {
                reg: Some(piece),
                ..Instruction::new(code, size.max(XMM), to.plus(at))
            });
        }
    }

    /// An instruction that acts on the active lanes alone.
    fn masked(&self, code: Opcode, address: Address, mask: Value) -> Instruction {
        let instruction = self.instruction(code, None, address);
        if self.avx512 {
            Instruction { mask: Some(mask), ..instruction }
        } else {
            Instruction { vvvv: Some(mask), ..instruction }
        }
    }

    /// The parts of an access's mask, with no lane on beyond the vector's own.
    fn exact_mask(&mut self, at: &Access, mask: Option<Id>) -> Parts {
        let (lanes, bytes) = (at.shape.lanes, at.shape.dtype.bytes());
        let mut parts = match mask {
            Some(mask) => self.mask(mask, bytes),
            None => Parts::from_elem(self.constant_mask(u64::MAX), self.part_count(lanes, bytes)),
        };
        self.fit(lanes * bytes);
        if lanes * bytes < XMM {
            let own = if self.avx512 {
                self.constant_mask((1 << lanes) - 1)
            } else {
                self.table(vec![0xff; lanes * bytes])
            };
            parts[0] = self.logic(fusewire_ir::Op::And, parts[0], own);
        }
        parts
    }

    /// A gather or scatter of one field, which `emit` completes for each register.
    fn scattered(
        &mut self,
        at: &Access,
        code: Opcode,
        field: usize,
        mut emit: impl FnMut(&mut Self, usize, Instruction),
    ) {
        let Index::Each { indices, mask } = at.index else { unreachable!("the access has indices") };
        let (index_bytes, indices) = (self.function.shape(indices).dtype.bytes(), self.parts(indices));
        let masks = self.exact_mask(at, mask);
        let span = at.shape.lanes / masks.len() * index_bytes;
        for (k, &mask) in masks.iter().enumerate() {
            let indices = self.span(&indices, k * span, span)[0];
            let address = self.element(at, indices, field as i64);
            // The instruction clears its mask.
            let copy = if self.avx512 {
                Instruction::new(mask::MOV, XMM, mask)
            } else {
                self.instruction(vector::MOV, None, mask)
            };
            let mask = self.fresh(self.mask_class(), copy);
            emit(self, k, self.masked(code, address, mask));
        }
    }

    /// The size of the indices, if the processor can gather by them.
    fn gatherable(&self, at: &Access) -> Option<usize> {
        let Index::Each { indices, .. } = at.index else { return None };
        Some(self.function.shape(indices).dtype.bytes()).filter(|&size| size <= at.shape.dtype.bytes())
    }

    fn gather(&mut self, at: &Access, index_bytes: usize, field: usize) -> Parts {
        let mut parts = Parts::new();
        self.scattered(at, vector::gather(at.shape.dtype.bytes(), index_bytes), field, |this, _, gather| {
            let zero = this.repeated(1, 0);
            let blank = this.fresh(Class::Vector, this.instruction(vector::MOV, None, zero));
            parts.push(this.fresh(Class::Vector, Instruction { tied: Some(blank), ..gather }));
        });
        parts
    }

    pub(super) fn load(&mut self, at: &Access, results: &[Id]) {
        let (dtype, lanes, bytes) = (at.shape.dtype, at.shape.lanes, at.shape.dtype.bytes());
        let fields = 0..results.len();
        let loaded: Vec<Held> = match (at.index, self.constant_stride(at), self.gatherable(at)) {
            _ if lanes == 1 => {
                let from = self.lowest(at, 0);
                fields
                    .map(|field| {
                        Parts::from_elem(self.load_scalar(dtype, from.plus(field * bytes)), 1).into()
                    })
                    .collect()
            }
            (Index::Strided { mask: Some(mask), .. }, ..) => {
                let (from, masks) = (self.lowest(at, 1), self.exact_mask(at, Some(mask)));
                let part = |(k, mask)| {
                    let load = self.masked(
                        vector::masked_load(bytes, self.avx512),
                        from.plus(k * self.register_bytes),
                        mask,
                    );
                    self.fresh(Class::Vector, Instruction { zeroing: self.avx512, ..load })
                };
                vec![masks.into_iter().enumerate().map(part).collect::<Parts>().into()]
            }
            (_, Some(1), _) if results.len() == 1 => {
                let from = self.lowest(at, 1);
                vec![
                    pieces(lanes * bytes, self.register_bytes)
                        .map(|(at, size)| self.read(from.plus(at), size))
                        .collect::<Parts>()
                        .into(),
                ]
            }
            (index, stride, _)
                if results.len() == 4
                    && bytes == 4
                    && lanes * bytes >= self.register_bytes
                    && (matches!(index, Index::Each { mask: None, .. })
                        || (stride.is_some() && !self.avx512)) =>
            {
                self.load_quads(at).into_iter().map(Held::from).collect()
            }
            (_, Some(stride), _) if stride.unsigned_abs() <= DENSE_STRIDE => {
                let view = self.load_densely(at, stride, results.len() * bytes);
                self.separate(view, results.len(), bytes)
            }
            (Index::Each { mask, .. }, _, Some(index_bytes))
                if mask.is_some() || (results.len() == 1 && !*HAS_SLOW_GATHERS) =>
            {
                fields.map(|field| self.gather(at, index_bytes, field).into()).collect()
            }
            _ => {
                let view = self.load_each(at, results.len() * bytes);
                self.separate(view, results.len(), bytes)
            }
        };
        results.iter().zip(loaded).for_each(|(result, held)| self.held[result.0] = held);
    }

    /// Reads all that lies between the lanes too. The view has a position for each byte of each lane's `group`.
    fn load_densely(&mut self, at: &Access, stride: i64, group: usize) -> View {
        let (lanes, pitch) = (at.shape.lanes, stride.unsigned_abs() as usize * at.shape.dtype.bytes());
        let (span, from, whole) = ((lanes - 1) * pitch + group, self.lowest(at, stride), self.register_bytes);
        let size = whole.min(1 << span.ilog2());
        // The last register is loaded from further back, so as to end with the span.
        let start = |register: usize| (register * size).min(span - size);
        let sources =
            (0..span.div_ceil(size)).map(|register| self.read(from.plus(start(register)), size)).collect();
        let firsts = (0..lanes).map(|lane| if stride < 0 { lanes - 1 - lane } else { lane } * pitch);
        let position = |byte: usize| byte / size * whole + byte - start(byte / size);
        View { sources, positions: firsts.flat_map(|first| first..first + group).map(position).collect() }
    }

    /// Sorts groups of `count` elements into a vector for each field. The view has a position for each byte.
    fn separate(&mut self, view: View, count: usize, bytes: usize) -> Vec<Held> {
        let part_of = |start: usize, len: usize| {
            view.positions.chunks(count * bytes).flat_map(move |group| &group[start..start + len]).copied()
        };
        if count == 4 && bytes >= 4 {
            // Two rounds never need more than two sources.
            let pair = |start| {
                let sources =
                    self.pick(&view.sources, &part_of(start, 2 * bytes).map(Some).collect::<Vec<_>>());
                self.separate(View { sources, positions: (0..view.positions.len() / 2).collect() }, 2, bytes)
            };
            return [0, 2 * bytes].into_iter().flat_map(pair).collect();
        }
        let field = |field| {
            let view = View { sources: view.sources.clone(), positions: part_of(field * bytes, 1).collect() };
            Held { parts: self.collect(&view, bytes, bytes), mask_bytes: 0, view: Some(Rc::new(view)) }
        };
        (0..count).map(field).collect()
    }

    pub(super) fn store(&mut self, at: &Access, values: &[Id]) {
        let (dtype, lanes, bytes) = (at.shape.dtype, at.shape.lanes, at.shape.dtype.bytes());
        let mut fields: Vec<Parts> = values.iter().map(|&value| self.parts(value)).collect();
        match (at.index, self.constant_stride(at), self.gatherable(at)) {
            _ if lanes == 1 => {
                let to = self.lowest(at, 0);
                fields
                    .iter()
                    .enumerate()
                    .for_each(|(k, field)| self.store_scalar(dtype, field[0], to.plus(k * bytes)));
            }
            (Index::Strided { mask: Some(mask), .. }, ..) => {
                let (to, masks) = (self.lowest(at, 1), self.exact_mask(at, Some(mask)));
                for (k, mask) in masks.into_iter().enumerate() {
                    let store = self.masked(
                        vector::masked_store(bytes, self.avx512),
                        to.plus(k * self.register_bytes),
                        mask,
                    );
                    self.effect(Instruction { reg: Some(fields[0][k]), ..store });
                }
            }
            (_, Some(stride), _) if stride.unsigned_abs() == values.len() as u64 => {
                if stride < 0 {
                    for field in &mut fields {
                        let positions = (0..lanes).rev().map(|lane| lane * bytes).collect();
                        *field = self.collect(&View { sources: field.clone(), positions }, bytes, bytes);
                    }
                }
                let (registers, to) = (self.interleave(&fields, lanes, bytes), self.lowest(at, stride));
                self.store_span(at, &registers, to, lanes * values.len() * bytes);
            }
            (Index::Each { mask: Some(_), .. }, _, Some(index_bytes)) if self.avx512 && values.len() == 1 => {
                self.scattered(at, vector::scatter(bytes, index_bytes), 0, |this, k, scatter| {
                    this.effect(Instruction { reg: Some(fields[0][k]), ..scatter });
                });
            }
            _ => self.store_each(at, fields),
        }
    }

    /// Writes whole cache lines around the cache if the launch asks for that, which saves reading them first.
    fn store_span(&mut self, at: &Access, registers: &[Value], to: Address, span: usize) {
        let Some(slot) = at.streams.filter(|_| span.is_multiple_of(CACHE_LINE)) else {
            return self.write(registers, to, span);
        };
        self.form.streamed.push(slot as usize);
        let (address, rule) =
            (self.address_of(to), Self::argument(self.kernel.buffers.len() + self.kernel.scalars.len()));
        self.effect(Instruction { reg: Some(address), ..Instruction::new(general::TEST, 8, rule) });
        let to = Address::new(Some(address), 0);
        self.either(!Condition::EQUAL, false, &[], |this, cached| {
            for (k, &register) in registers.iter().enumerate() {
                let code = if cached { vector::STORE } else { vector::STREAM };
                let store = Instruction::new(code, this.register_bytes, to.plus(k * this.register_bytes));
                this.effect(Instruction { reg: Some(register), ..store });
            }
            Vec::new()
        });
    }
}
