//! A user's own kernel, as a node of the graph.
//!
//! Its pure arithmetic is the node's body, a graph of scalar code that the passes treat like any other. The
//! statements here give that arithmetic an order and effects: they use the body's outputs, and define its inputs.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Graph, Operation, Type};
use crate::DType;
use crate::error::{Error, Result, ensure};

/// The most work-items in a tile, on any target.
pub const MAX_TILE: u32 = 1024;

/// A shared array has at most this many elements, which is more than any device has room for.
pub const MAX_SHARED_ELEMENTS: usize = 1 << 20;

/// How deeply a kernel's statements may be nested.
pub(super) const MAX_DEPTH: usize = 32;

/// An input of the body that a statement defines.
pub type Register = usize;

/// An output of the body.
pub type Formula = usize;

/// What each work-item does. The node's results start at zero, and its operands follow the registers as inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Statements {
    /// The shape of a tile. Tiles at the edge run whole.
    pub tile: Vec<u32>,
    /// The element type and shape of each array that a tile shares. They start at zero.
    pub shared: Vec<(DType, Vec<u32>)>,
    /// The type of each register. The first hold the tile's index along each axis, and the next the work-item's
    /// index in its tile, all as `i32`.
    pub registers: Vec<DType>,
    /// The code.
    pub block: Vec<Statement>,
}

/// An array that statements can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Store {
    /// A result of the node. It cannot be loaded from.
    Output(usize),
    /// An entry of [`Statements::shared`].
    Shared(usize),
}

/// An element. One that is out of range reads as 0, and ignores writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The array.
    pub store: Store,
    /// An integer for each of its axes.
    pub indices: Vec<Formula>,
}

/// How an atomic changes an `i32` or `u32` element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Update {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    /// Exchanges only if the element equals this.
    CompareExchange(Formula),
}

/// A variable of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// Holds it in the loop's body, and afterwards.
    pub register: Register,
    /// Its value before the first trip.
    pub initial: Formula,
    /// Its value after each trip.
    pub next: Formula,
}

/// One thing that a work-item does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Statement {
    Load {
        into: Register,
        place: Place,
    },
    Store {
        place: Place,
        value: Formula,
    },
    /// Gives the element's old value.
    Atomic {
        into: Register,
        place: Place,
        update: Update,
        value: Formula,
    },
    /// Waits for the whole tile. All of the tile must reach it together.
    Barrier,
    If {
        condition: Formula,
        block: Vec<Statement>,
    },
    /// Runs `trips` times, an `i32` that `counter` counts up to.
    For {
        counter: Register,
        trips: Formula,
        variables: Vec<Variable>,
        block: Vec<Statement>,
    },
}

impl Statement {
    /// The statements directly inside.
    pub fn block(&self) -> &[Statement] {
        match self {
            Statement::If { block, .. } | Statement::For { block, .. } => block,
            _ => &[],
        }
    }

    /// Whether it is a barrier, or has one inside.
    pub fn waits(&self) -> bool {
        *self == Statement::Barrier || self.block().iter().any(Statement::waits)
    }

    /// The formulas that it uses before any statement inside it runs.
    pub fn formulas(&self) -> Vec<Formula> {
        match self {
            Statement::Load { place, .. } => place.indices.clone(),
            Statement::Atomic { place, value, update: Update::CompareExchange(expected), .. } => {
                [&place.indices[..], &[*value, *expected]].concat()
            }
            Statement::Store { place, value } | Statement::Atomic { place, value, .. } => {
                [&place.indices[..], &[*value]].concat()
            }
            Statement::Barrier => Vec::new(),
            Statement::If { condition, .. } => vec![*condition],
            Statement::For { trips, variables, .. } => {
                variables.iter().map(|variable| variable.initial).chain([*trips]).collect()
            }
        }
    }

    /// The registers that it defines for the statements after it.
    pub fn defines(&self) -> Vec<Register> {
        match self {
            Statement::Load { into, .. } | Statement::Atomic { into, .. } => vec![*into],
            Statement::For { variables, .. } => variables.iter().map(|variable| variable.register).collect(),
            _ => Vec::new(),
        }
    }
}

impl Statements {
    /// The registers that each of the body's outputs depends on.
    pub(crate) fn dependences(&self, body: &Graph) -> Vec<Vec<Register>> {
        let mut used: Vec<Vec<Register>> = Vec::with_capacity(body.len());
        for (value, node) in body.nodes() {
            used.push(match node.operation {
                Operation::Input(slot) if (slot as usize) < self.registers.len() => vec![slot as usize],
                _ => body
                    .operands(value)
                    .iter()
                    .map(|operand| &used[operand.index()])
                    .kmerge()
                    .dedup()
                    .copied()
                    .collect(),
            });
        }
        body.outputs.iter().map(|output| used[output.index()].clone()).collect()
    }

    /// Checks types, scopes, and that a whole tile reaches each barrier, given a verified body.
    pub fn verify(&self, body: &Graph, outputs: &[Type]) -> Result<()> {
        let rank = self.tile.len();
        let items = self.tile.iter().fold(1, |items: u32, &side| items.saturating_mul(side));
        ensure!((1..=3).contains(&rank), "a kernel's extent has 1 to 3 axes, not {rank}");
        ensure!(
            (1..=MAX_TILE).contains(&items),
            "a tile has 1 to {MAX_TILE} work-items, and {:?} does not",
            self.tile
        );
        ensure!(
            self.registers.get(..2 * rank).is_some_and(|ids| ids.iter().all(|&id| id == DType::I32)),
            "an index is not an i32"
        );
        for (_, shape) in &self.shared {
            let elements =
                shape.iter().fold(1, |product: u32, &extent| product.saturating_mul(extent.max(1)));
            ensure!(elements as usize <= MAX_SHARED_ELEMENTS, "a shared array of {shape:?} is too large");
        }
        let mut states = vec![State::Undefined; self.registers.len()];
        for (register, state) in states[..2 * rank].iter_mut().enumerate() {
            *state = if register < rank || self.tile[register - rank] == 1 {
                State::Uniform
            } else {
                State::Varying
            };
        }
        Verifier { code: self, body, outputs, dependences: self.dependences(body), states, alone: items == 1 }
            .block(&self.block, 0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    /// The same in all of a tile.
    Uniform,
    Varying,
    OutOfScope,
}

struct Verifier<'a> {
    code: &'a Statements,
    body: &'a Graph,
    outputs: &'a [Type],
    dependences: Vec<Vec<Register>>,
    states: Vec<State>,
    alone: bool,
}

impl Verifier<'_> {
    fn type_of(&self, formula: Formula) -> Result<DType> {
        ensure!(formula < self.body.outputs.len(), "the body has no output {formula}");
        let visible = |&register: &Register| matches!(self.states[register], State::Uniform | State::Varying);
        ensure!(
            self.dependences[formula].iter().all(visible),
            "a value is used outside the branch or loop that made it"
        );
        Ok(self.body.type_of(self.body.outputs[formula]).dtype)
    }

    fn expect(&self, formula: Formula, wanted: DType) -> Result<()> {
        let dtype = self.type_of(formula)?;
        ensure!(dtype == wanted, "a value is {dtype} where {wanted} is needed");
        Ok(())
    }

    fn uniform(&self, formula: Formula) -> bool {
        self.alone
            || self.dependences[formula].iter().all(|&register| self.states[register] == State::Uniform)
    }

    fn define(&mut self, register: Register, dtype: DType, uniform: bool) -> Result<()> {
        ensure!(self.code.registers.get(register) == Some(&dtype), "register {register} is not {dtype}");
        ensure!(self.states[register] == State::Undefined, "register {register} is defined twice");
        self.states[register] = if uniform { State::Uniform } else { State::Varying };
        Ok(())
    }

    fn place(&self, place: &Place) -> Result<DType> {
        let array = match place.store {
            Store::Output(slot) => self.outputs.get(slot).map(|ty| (ty.dtype, ty.shape.len())),
            Store::Shared(slot) => self.code.shared.get(slot).map(|(dtype, shape)| (*dtype, shape.len())),
        };
        let (dtype, rank) = array.ok_or_else(|| Error::Invalid(format!("there is no {}", place.store)))?;
        ensure!(
            place.indices.len() == rank,
            "{} needs {rank} indices, not {}",
            place.store,
            place.indices.len()
        );
        for &index in &place.indices {
            ensure!(self.type_of(index)?.is_integer(), "an index into {} is not an integer", place.store);
        }
        Ok(dtype)
    }

    fn block(&mut self, block: &[Statement], depth: usize) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "branches and loops are nested more than {MAX_DEPTH} deep");
        block.iter().try_for_each(|statement| self.statement(statement, depth))
    }

    fn close(&mut self, block: &[Statement]) {
        block
            .iter()
            .flat_map(Statement::defines)
            .for_each(|register| self.states[register] = State::OutOfScope);
    }

    fn statement(&mut self, statement: &Statement, depth: usize) -> Result<()> {
        let control = match statement {
            Statement::Barrier => return Ok(()),
            Statement::Store { place, value } => return self.expect(*value, self.place(place)?),
            Statement::Load { into, place } => {
                ensure!(matches!(place.store, Store::Shared(_)), "an output cannot be loaded from");
                return self.define(*into, self.place(place)?, false);
            }
            Statement::Atomic { into, place, .. } => {
                let dtype = self.place(place)?;
                ensure!(matches!(dtype, DType::I32 | DType::U32), "atomics work on i32 and u32, not {dtype}");
                statement.formulas()[place.indices.len()..]
                    .iter()
                    .try_for_each(|&value| self.expect(value, dtype))?;
                return self.define(*into, dtype, false);
            }
            Statement::If { condition, block } => {
                self.expect(*condition, DType::Bool)?;
                self.block(block, depth + 1)?;
                *condition
            }
            Statement::For { counter, trips, variables, block } => {
                self.expect(*trips, DType::I32)?;
                let types: Vec<DType> =
                    variables.iter().map(|variable| self.type_of(variable.initial)).try_collect()?;
                self.define(*counter, DType::I32, self.uniform(*trips))?;
                variables
                    .iter()
                    .zip(&types)
                    .try_for_each(|(variable, &dtype)| self.define(variable.register, dtype, false))?;
                self.block(block, depth + 1)?;
                variables
                    .iter()
                    .zip(types)
                    .try_for_each(|(variable, dtype)| self.expect(variable.next, dtype))?;
                self.states[*counter] = State::OutOfScope;
                *trips
            }
        };
        self.close(statement.block());
        ensure!(
            !statement.waits() || self.uniform(control),
            "a barrier stands in a branch or loop whose control may differ between a tile's work-items"
        );
        Ok(())
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Store::Output(slot) => write!(f, "output {slot}"),
            Store::Shared(slot) => write!(f, "shared array {slot}"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}[{}]", self.store, self.indices.iter().map(|index| format!("#{index}")).format(", "))
    }
}

/// `#k` is the body's output `k`.
pub(super) fn print_block(f: &mut fmt::Formatter, block: &[Statement], indent: &str) -> fmt::Result {
    for statement in block {
        match statement {
            Statement::Load { into, place } => writeln!(f, "{indent}input {into} = {place}"),
            Statement::Store { place, value } => writeln!(f, "{indent}{place} = #{value}"),
            Statement::Atomic { into, place, update: Update::CompareExchange(expected), value } => {
                writeln!(f, "{indent}input {into} = atomic exchange {place}, #{value} if #{expected}")
            }
            Statement::Atomic { into, place, update, value } => {
                let update = format!("{update:?}").to_lowercase();
                writeln!(f, "{indent}input {into} = atomic {update} {place}, #{value}")
            }
            Statement::Barrier => writeln!(f, "{indent}barrier"),
            Statement::If { condition, .. } => writeln!(f, "{indent}if #{condition} {{"),
            Statement::For { counter, trips, variables, .. } => {
                let variables = variables.iter().map(|Variable { register, initial, next }| {
                    format!(", input {register} = #{initial} then #{next}")
                });
                writeln!(f, "{indent}for input {counter} in 0..#{trips}{} {{", variables.format(""))
            }
        }?;
        if let Statement::If { block, .. } | Statement::For { block, .. } = statement {
            print_block(f, block, &format!("{indent}  "))?;
            writeln!(f, "{indent}}}")?;
        }
    }
    Ok(())
}
