//! Prints the body of a kernel in a language like C. A [`Dialect`] supplies what differs between them.
//!
//! Every value is bound once to a name of its own, so an expression's operands are always plain names.

use std::fmt;

use fusewire_ir::kernel::{
    Address, AtomicOp, Block, Branch, Inst, Kernel, Loop, Memory, Source, Subroutine, TileProduct, Value,
};
use fusewire_ir::{DType, Op};
use itertools::Itertools;

/// Displays a value or an array as its identifier.
#[derive(Clone, Copy, Debug)]
pub struct Name<T>(pub T);

impl fmt::Display for Name<Value> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v{}", self.0.0)
    }
}

impl fmt::Display for Name<Memory> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Memory::Buffer(slot) => write!(f, "buffer{slot}"),
            Memory::Shared(slot) => write!(f, "shared{slot}"),
        }
    }
}

/// How one language writes the parts of one kernel.
pub trait Dialect {
    /// The statement that waits for the group.
    const BARRIER: &'static str;

    /// The same for this kernel, which may ask that [buffers are ordered too](Kernel::barriers_order_buffers).
    fn barrier(&self) -> &'static str {
        Self::BARRIER
    }

    /// What precedes the `=` that gives a name its only value.
    fn constant(&self, name: Name<Value>, dtype: DType) -> String;

    /// The declaration of a variable, without its semicolon.
    fn variable(&self, name: Name<Value>, dtype: DType) -> String;

    /// The expression for a constant, an argument or an id.
    fn source(&self, source: Source) -> String;

    /// The expression for an operation whose last operand has type `dtype`.
    fn apply(&self, op: Op, dtype: DType, args: &[Name<Value>]) -> String;

    /// An expression for each element that is read. They may use statements that this adds to `text`.
    fn load(&self, text: &mut Text, at: &Address, results: &[Value]) -> Vec<String>;

    /// Adds the statements that write elements.
    fn store(&self, text: &mut Text, at: &Address, values: &[Value]);

    /// The expression for an atomic's old value. It may use statements that this adds to `text`.
    fn atomic(&self, text: &mut Text, op: AtomicOp, at: &Address, value: Value, result: Value) -> String;

    /// What precedes the `=` that names the two results of a call. They are its fields `x` and `y`.
    fn pair(&self, _name: &str) -> String {
        unreachable!("the capabilities emulate no type")
    }

    /// The name that a function has in the program.
    fn callee(&self, function: &Subroutine) -> String {
        function.name().into()
    }

    /// The expression for another work-item's value. It may use statements that this adds to `text`.
    fn shuffle(&self, _text: &mut Text, _value: Value, _from: Value, _result: Value) -> String {
        unreachable!("the capabilities offer no subgroups")
    }

    /// The statement that assigns the results of a product of tiles, which have been declared.
    fn multiply_tiles(&self, _product: &TileProduct) -> String {
        unreachable!("the capabilities offer no matrix units")
    }
}

/// Indented lines of source.
#[derive(Debug, Default)]
pub struct Text {
    text: String,
    depth: usize,
}

impl Text {
    /// Adds a line. A brace at its start or its end changes the indentation.
    pub fn line(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
        self.depth += usize::from(line.ends_with('{'));
    }

    /// Adds the statements of a kernel, which must have no `Lanes`.
    pub fn body(&mut self, kernel: &Kernel, dialect: &impl Dialect) {
        Printer { text: self, kernel, dialect }.block(&kernel.body);
    }

    /// Adds the statements of a [function's code](Subroutine::code). `pair` is the type of its results.
    pub fn function_body(&mut self, code: &Kernel, dialect: &impl Dialect, pair: &str) {
        let Some((Inst::Store { values, .. }, statements)) = code.body.split_last() else {
            unreachable!("a function ends by storing its results")
        };
        let mut printer = Printer { text: self, kernel: code, dialect };
        statements.iter().for_each(|inst| printer.inst(inst));
        self.line(format!("return {pair}({}, {});", Name(values[0]), Name(values[1])));
    }

    /// All the lines.
    pub fn finish(self) -> String {
        self.text
    }
}

/// The operator that C and its kin write between the operands, if there is one.
pub fn infix(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::Add => "+",
        Op::Sub => "-",
        Op::Mul => "*",
        Op::Div => "/",
        Op::Rem => "%",
        Op::And => "&",
        Op::Or => "|",
        Op::Xor => "^",
        Op::Shl => "<<",
        Op::Shr => ">>",
        Op::Eq => "==",
        Op::Ne => "!=",
        Op::Lt => "<",
        Op::Le => "<=",
        _ => return None,
    })
}

/// The expression, of the kernel's index type, for the position of the element at an address.
pub fn position(at: &Address) -> String {
    match at.offset {
        0 => Name(at.index).to_string(),
        offset => {
            format!("{} {} {}", Name(at.index), if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
        }
    }
}

struct Printer<'a, D> {
    text: &'a mut Text,
    kernel: &'a Kernel,
    dialect: &'a D,
}

impl<D: Dialect> Printer<'_, D> {
    fn bind(&mut self, value: Value, expression: impl fmt::Display) {
        let declaration = self.dialect.constant(Name(value), self.kernel.type_of(value));
        self.text.line(format!("{declaration} = {expression};"));
    }

    fn declare(&mut self, value: Value, initial: Option<Value>) {
        let declaration = self.dialect.variable(Name(value), self.kernel.type_of(value));
        let initial = initial.map_or(String::new(), |initial| format!(" = {}", Name(initial)));
        self.text.line(format!("{declaration}{initial};"));
    }

    fn assign(&mut self, variable: Value, value: Value) {
        self.text.line(format!("{} = {};", Name(variable), Name(value)));
    }

    fn block(&mut self, block: &Block) {
        block.iter().for_each(|inst| self.inst(inst));
    }

    fn inst(&mut self, inst: &Inst) {
        match inst {
            Inst::Define { result, source } => self.bind(*result, self.dialect.source(*source)),
            Inst::Apply { result, op, args } => {
                let names: Vec<_> = args.iter().copied().map(Name).collect();
                self.bind(
                    *result,
                    self.dialect.apply(*op, self.kernel.type_of(args[args.len() - 1]), &names),
                );
            }
            Inst::Call { results, function, args } => {
                let (both, args) = (format!("{}_both", Name(results[0])), args.iter().copied().map(Name));
                let callee = self.dialect.callee(function);
                self.text.line(format!("{} = {callee}({});", self.dialect.pair(&both), args.format(", ")));
                self.bind(results[0], format!("{both}.x"));
                self.bind(results[1], format!("{both}.y"));
            }
            Inst::Load { results, at } => {
                for (result, element) in results.iter().zip(self.dialect.load(self.text, at, results)) {
                    self.bind(*result, element);
                }
            }
            Inst::Store { at, values } => self.dialect.store(self.text, at, values),
            Inst::Atomic { result, op, at, value } => {
                let old = self.dialect.atomic(self.text, *op, at, *value, *result);
                self.bind(*result, old);
            }
            Inst::Shuffle { result, value, from } => {
                let theirs = self.dialect.shuffle(self.text, *value, *from, *result);
                self.bind(*result, theirs);
            }
            Inst::MultiplyTiles(product) => {
                product.results.iter().for_each(|&result| self.declare(result, None));
                self.text.line(self.dialect.multiply_tiles(product));
            }
            Inst::Barrier => self.text.line(self.dialect.barrier()),
            Inst::If { condition, then, otherwise, results } => {
                results.iter().for_each(|&result| self.declare(result, None));
                self.text.line(format!("if ({}) {{", Name(*condition)));
                self.branch(then, results);
                if *otherwise != Branch::default() {
                    self.text.line("} else {");
                    self.branch(otherwise, results);
                }
                self.text.line("}");
            }
            Inst::Loop(repeat) => self.repeat(repeat),
            Inst::ExitUnless(condition) => self.text.line(format!("if (!{}) {{ break; }}", Name(*condition))),
            Inst::Lanes(_) => unreachable!("lanes are serialised before printing"),
            other => unreachable!("the capabilities rule out {other:?}"),
        }
    }

    fn branch(&mut self, side: &Branch, results: &[Value]) {
        self.block(&side.body);
        results.iter().zip(&side.yields).for_each(|(&result, &value)| self.assign(result, value));
    }

    /// The body sees copies of the variables, so assigning them one by one changes them all at once.
    fn repeat(&mut self, repeat: &Loop) {
        repeat.carried.iter().for_each(|variable| self.declare(variable.result, Some(variable.initial)));
        self.declare(repeat.index, Some(repeat.start));
        self.text.line(format!("while ({} < {}) {{", Name(repeat.index), Name(repeat.end)));
        repeat.carried.iter().for_each(|variable| self.bind(variable.current, Name(variable.result)));
        self.block(&repeat.body);
        repeat.carried.iter().for_each(|variable| self.assign(variable.result, variable.next));
        self.text.line(format!("{} += {};", Name(repeat.index), repeat.step));
        self.text.line("}");
    }
}
