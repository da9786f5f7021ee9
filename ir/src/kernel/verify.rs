use super::{Address, AtomicOp, Block, Inst, Kernel, Lanes, Loop, Memory, Source, Value};
use crate::DType;
use crate::error::{Result, ensure};

impl Kernel {
    /// Checks types, scopes and structure. It cannot check that addresses are in range.
    pub fn verify(&self) -> Result<()> {
        ensure!(
            matches!(self.index_type, DType::I32 | DType::I64),
            "{} is not an index type",
            self.index_type
        );
        ensure!(self.group_size > 0, "a group has no work-items");
        let mut verifier =
            Verifier { kernel: self, states: vec![State::Undefined; self.types.len()], in_lanes: false };
        verifier.block(&self.body, Place::Top, &[], &[]).map_err(|error| error.within("kernel"))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    OutOfScope,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    LoopBody,
    Other,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    states: Vec<State>,
    in_lanes: bool,
}

impl Verifier<'_> {
    fn define(&mut self, value: Value) -> Result<()> {
        ensure!(
            self.states.get(value.index()) == Some(&State::Undefined),
            "{value} is untyped or defined twice"
        );
        self.states[value.index()] = State::Visible;
        Ok(())
    }

    fn visible(&self, value: Value) -> Result<()> {
        ensure!(self.states.get(value.index()) == Some(&State::Visible), "{value} is not in scope");
        Ok(())
    }

    fn expect(&self, values: &[Value], dtype: DType) -> Result<()> {
        for value in values {
            ensure!(self.kernel.types.get(value.index()) == Some(&dtype), "{value} should have type {dtype}");
        }
        Ok(())
    }

    /// `yields` pairs each value that the block hands out with the result that takes it.
    fn block(
        &mut self,
        block: &Block,
        place: Place,
        parameters: &[Value],
        yields: &[(Value, Value)],
    ) -> Result<()> {
        parameters.iter().try_for_each(|&parameter| self.define(parameter))?;
        let exits = block.iter().filter(|inst| matches!(inst, Inst::ExitUnless(_))).count();
        ensure!(
            exits <= usize::from(place == Place::LoopBody),
            "an exit is repeated or outside a loop's body"
        );
        for inst in block {
            inst.operands().into_iter().try_for_each(|operand| self.visible(operand))?;
            ensure!(
                place == Place::Top || !matches!(inst, Inst::Define { .. }),
                "a definition is in an inner block"
            );
            self.inst(inst)?;
            inst.results().into_iter().try_for_each(|result| self.define(result))?;
        }
        for &(value, result) in yields {
            self.visible(value)?;
            self.expect(&[result], self.kernel.type_of(value))?;
        }
        for value in block.iter().flat_map(Inst::results).chain(parameters.iter().copied()) {
            self.states[value.index()] = State::OutOfScope;
        }
        Ok(())
    }

    fn access(&self, at: &Address, values: &[Value], writes: bool) -> Result<()> {
        let declared = match at.memory {
            Memory::Buffer(slot) => (slot as usize) < self.kernel.buffers.len(),
            Memory::Shared(slot) => (slot as usize) < self.kernel.shared.len(),
        };
        ensure!(declared, "{} is not declared", at.memory);
        ensure!(!(writes && self.kernel.is_read_only(at.memory)), "{} is read-only", at.memory);
        let width = values.len() as u32;
        ensure!((1..=4).contains(&width), "{at} is accessed {width} elements wide");
        ensure!(
            at.multiple.is_multiple_of(width) && at.offset % width as i32 == 0,
            "{at} is not aligned to {width} elements"
        );
        self.expect(&[at.index], self.kernel.index_type)?;
        self.expect(values, self.kernel.element_type(at.memory))
    }

    fn inst(&mut self, inst: &Inst) -> Result<()> {
        let kernel = self.kernel;
        match inst {
            Inst::Define { result, source } => match *source {
                Source::Constant(constant) => self.expect(&[*result], constant.dtype()),
                Source::GroupId | Source::LocalId => self.expect(&[*result], kernel.index_type),
                Source::Argument(slot) => {
                    ensure!((slot as usize) < kernel.scalars.len(), "argument{slot} is not declared");
                    self.expect(&[*result], kernel.scalars[slot as usize])
                }
            },
            Inst::Apply { result, op, args } => {
                let types: Vec<DType> = args.iter().map(|&arg| kernel.type_of(arg)).collect();
                self.expect(&[*result], op.result_type(&types)?)
            }
            Inst::Call { results, args, .. } => self.expect(&[&results[..], args].concat(), DType::U32),
            Inst::Prefetch(at) => self.expect(&[at.index], kernel.index_type),
            Inst::Load { results, at } => self.access(at, results, false),
            Inst::Store { at, values } => self.access(at, values, true),
            Inst::Atomic { result, op, at, value } => {
                let dtype = kernel.type_of(*value);
                let is_sum =
                    *op == AtomicOp::Add && matches!(at.memory, Memory::Buffer(_)) && dtype.bytes() >= 4;
                ensure!(
                    is_sum || matches!(dtype, DType::I32 | DType::U32),
                    "there is no such atomic on {dtype}"
                );
                self.access(at, &[*result], true)?;
                self.expect(&inst.operands()[1..], kernel.element_type(at.memory))
            }
            Inst::Shuffle { result, value, from } => {
                let dtype = kernel.type_of(*value);
                ensure!(dtype.bytes() == 4 && kernel.group_size > 1, "{value} cannot be shuffled");
                self.expect(&[*from], DType::I32)?;
                self.expect(&[*result], dtype)
            }
            Inst::MultiplyTiles(product) => {
                ensure!(
                    i64::from(kernel.group_size) % super::TILE_SUBGROUP == 0,
                    "tiles need whole subgroups"
                );
                let [operands, totals] =
                    if product.factors.is_half() { [DType::U32, DType::F32] } else { [DType::F64; 2] };
                self.expect(&[&product.left[..], &product.right].concat(), operands)?;
                self.expect(&[product.totals, product.results].concat(), totals)
            }
            Inst::Barrier => {
                ensure!(!self.in_lanes, "a barrier is in a lanes loop");
                Ok(())
            }
            Inst::ExitUnless(condition) | Inst::Poll { result: condition } => {
                self.expect(&[*condition], DType::Bool)
            }
            Inst::If { condition, then, otherwise, results } => {
                self.expect(&[*condition], DType::Bool)?;
                [then, otherwise].into_iter().try_for_each(|side| {
                    ensure!(side.yields.len() == results.len(), "a branch yields the wrong number of values");
                    let yields: Vec<_> = side.yields.iter().copied().zip(results.iter().copied()).collect();
                    self.block(&side.body, Place::Other, &[], &yields)
                })
            }
            Inst::Loop(repeat) => self.repeat(repeat),
            Inst::Lanes(lanes) => self.lanes(lanes),
        }
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<()> {
        let counter = self.kernel.type_of(repeat.start);
        ensure!(
            matches!(counter, DType::I32 | DType::I64) && repeat.step > 0,
            "a loop cannot count that way"
        );
        self.expect(&[repeat.index, repeat.end], counter)?;
        for variable in &repeat.carried {
            self.expect(&[variable.current, variable.result], self.kernel.type_of(variable.initial))?;
        }
        let parameters: Vec<_> =
            repeat.carried.iter().map(|variable| variable.current).chain([repeat.index]).collect();
        let yields: Vec<_> = repeat.carried.iter().map(|variable| (variable.next, variable.result)).collect();
        self.block(&repeat.body, Place::LoopBody, &parameters, &yields)
    }

    fn lanes(&mut self, lanes: &Lanes) -> Result<()> {
        ensure!(
            !self.in_lanes && self.kernel.group_size == 1,
            "a lanes loop is nested, or in a larger group"
        );
        self.expect(&[lanes.index, lanes.start, lanes.end], self.kernel.index_type)?;
        let yields: Vec<_> = lanes.folds.iter().map(|fold| (fold.value, fold.result)).collect();
        self.in_lanes = true;
        self.block(&lanes.body, Place::Other, &[lanes.index], &yields)?;
        self.in_lanes = false;
        for fold in &lanes.folds {
            ensure!(fold.op.identity(self.kernel.type_of(fold.value)).is_some(), "{} cannot fold", fold.op);
        }
        Ok(())
    }
}
