//! Reads a graph from the text that it prints as. Each node is verified as it is read, so an error has a line.

mod cursor;
mod expression;
mod statements;

use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use cursor::Cursor;
use expression::{expression, function};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use statements::statements;

use super::verify::verify_node;
use super::{
    Callee, Check, Combiner, Failure, FailureKind, Graph, MAX_NESTING, Node, Operation, Rule, Type, Value,
};
use crate::error::{Error, Result, ensure};
use crate::{DType, Op, Scalar};

const MAX_TEXT_BYTES: usize = 256 << 20;

static OPS: LazyLock<FxHashMap<String, Op>> =
    LazyLock::new(|| Op::all().chain(Op::erased()).map(|op| (op.to_string(), op)).collect());

/// Gives a verified graph. Nodes may have any distinct numbers, and `//` starts a comment.
impl FromStr for Graph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Graph> {
        ensure!(text.len() <= MAX_TEXT_BYTES, "IR text is limited to {} MiB", MAX_TEXT_BYTES >> 20);
        let mut cursor = Cursor::new(text);
        let graph = Reader::default().graph(&mut cursor)?;
        if !cursor.is_at_end() {
            return Err(cursor.expected("nothing after `return`"));
        }
        graph.verify().map(|()| graph).map_err(|error| cursor.error(error))
    }
}

/// Reads one graph. Each body has a reader of its own, so only their bounded nesting recurses.
#[derive(Default)]
struct Reader {
    graph: Graph,
    /// The first result of the node that has each number in the text. The text picks the keys, so the hash is keyed.
    numbered: std::collections::HashMap<u32, Value>,
    nesting: usize,
}

fn dtype(cursor: &mut Cursor) -> Result<DType> {
    cursor.word("an element type", |name| DType::ALL.iter().copied().find(|dtype| dtype.name() == name))
}

fn only<T>(cursor: &mut Cursor, item: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
    cursor.expect("[")?;
    let item = item(cursor)?;
    cursor.expect("]").map(|()| item)
}

impl Reader {
    fn graph(mut self, cursor: &mut Cursor) -> Result<Graph> {
        while !cursor.eat("return") {
            if cursor.eat("check") {
                self.check(cursor)?;
            } else if cursor.sees("%") {
                self.node(cursor)?;
            } else {
                return Err(cursor.expected("a node, `check` or `return`"));
            }
            cursor.end_line()?;
        }
        self.graph.outputs = self.values(cursor)?;
        cursor.end_line().map(|()| self.graph)
    }

    fn value(&self, cursor: &mut Cursor) -> Result<Value> {
        let start = *cursor;
        cursor.expect("%")?;
        let (number, output) = (cursor.number()?, if cursor.eat(".") { cursor.number()? } else { 0 });
        match self.numbered.get(&number).map(|&first| Value { output, ..first }) {
            Some(value) if self.graph.contains(value) => Ok(value),
            Some(_) => Err(start.error(format!("%{number} has no result {output}"))),
            None => Err(start.error(format!("%{number} is not an earlier node of this graph"))),
        }
    }

    fn values(&self, cursor: &mut Cursor) -> Result<Vec<Value>> {
        if cursor.sees("%") { cursor.list(|cursor| self.value(cursor)) } else { Ok(Vec::new()) }
    }

    fn check(&mut self, cursor: &mut Cursor) -> Result<()> {
        let (start, holds) = (*cursor, self.value(cursor)?);
        if *self.graph.type_of(holds) != Type::scalar(DType::Bool) {
            return Err(start.error("a check is not one bool"));
        }
        let kind = if cursor.eat("matrix") { FailureKind::Matrix } else { FailureKind::Value };
        self.graph.checks.push(Check { holds, failure: Failure { message: cursor.string()?.into(), kind } });
        Ok(())
    }

    fn node(&mut self, cursor: &mut Cursor) -> Result<()> {
        let start = *cursor;
        cursor.expect("%")?;
        let number = cursor.number()?;
        if self.numbered.contains_key(&number) {
            return Err(start.error(format!("%{number} is defined twice")));
        }
        cursor.expect(":")?;
        let types =
            cursor.list(|cursor| Ok(Type { dtype: dtype(cursor)?, shape: cursor.bracketed(expression)? }))?;
        cursor.expect("=")?;
        let named = *cursor;
        let mut node = Node { operation: operation(cursor, types[0].dtype)?, types: types.into() };
        let operands = self.values(cursor)?;
        self.body(cursor, &mut node.operation)?;
        let types = operands.iter().map(|&operand| self.graph.type_of(operand)).collect_vec();
        verify_node(&node, &types).map_err(|error| named.error(error))?;
        self.numbered.insert(number, self.graph.add_node(node, &operands));
        Ok(())
    }

    fn body(&self, cursor: &mut Cursor, operation: &mut Operation) -> Result<()> {
        let Some(body) = operation.body_mut() else { return Ok(()) };
        if self.nesting == MAX_NESTING {
            return Err(cursor.error(format!("loops are nested more than {MAX_NESTING} deep")));
        }
        cursor.expect("{")?;
        cursor.end_line()?;
        *body = Arc::new(Reader { nesting: self.nesting + 1, ..Reader::default() }.graph(cursor)?);
        if let Operation::Kernel { statements: known, .. } = operation {
            *known = Arc::new(statements(cursor, known.tile.clone())?);
        }
        cursor.expect("}")
    }
}

/// Reads as far as the operands, and leaves any body empty.
fn operation(cursor: &mut Cursor, dtype: DType) -> Result<Operation> {
    let start = *cursor;
    let (name, unknown) = (cursor.name("an operation")?, || start.expected("an operation"));
    let combiner = |name| match name {
        "ordered" | "unordered" => {
            Ok(Combiner::Custom { body: Arc::default(), commutes: name == "unordered" })
        }
        "products" => Ok(Combiner::Products),
        _ => OPS.get(name).map(|&op| Combiner::Op(op)).ok_or_else(unknown),
    };
    Ok(match (name, name.split_once('.')) {
        ("input", _) => Operation::Input(cursor.number()?),
        ("parameter", _) => Operation::Parameter(cursor.number()?),
        ("const", _) => {
            let belongs = |c: char| c.is_ascii_alphanumeric() || "+-.:;".contains(c);
            let constant =
                cursor.token(format_args!("a value of {dtype}"), belongs, |text| Scalar::parse(dtype, text));
            Operation::Const(constant?)
        }
        ("position", _) => Operation::Position(only(cursor, expression)?),
        ("while", _) => Operation::While(Arc::default()),
        ("view", _) => Operation::View(cursor.bracketed(expression)?),
        ("slice", _) => Operation::Slice,
        ("update", _) => Operation::Update { steps: cursor.bracketed(Cursor::number)? },
        ("put", _) => Operation::Put,
        ("call", _) => {
            let name = cursor.string()?.into();
            let option = |cursor: &mut Cursor| {
                cursor.token(
                    format_args!("an integer"),
                    |c| c == '-' || c.is_ascii_digit(),
                    |text| text.parse().ok(),
                )
            };
            Operation::Call(Callee { name, options: cursor.bracketed(option)? })
        }
        ("rule", _) => Operation::Rule(Rule { name: cursor.string()?.into(), code: None }),
        ("sort", _) => Operation::Sort,
        ("repeat", _) => Operation::Repeat(Arc::default()),
        ("kernel", _) => {
            let extent = cursor.bracketed(expression)?;
            cursor.expect("in tiles")?;
            let statements =
                super::tiled::Statements { tile: cursor.bracketed(Cursor::number)?, ..Default::default() };
            Operation::Kernel { extent, statements: statements.into(), body: Arc::default() }
        }
        (_, Some(("gather", edge))) => Operation::Gather(function(edge).ok_or_else(unknown)?),
        (_, Some(("reduce", how))) => {
            Operation::Reduce { combiner: combiner(how)?, axes: cursor.bracketed(Cursor::number)? }
        }
        (_, Some(("scan", how))) => {
            Operation::Scan { combiner: combiner(how)?, axis: only(cursor, |cursor| cursor.number())? }
        }
        (_, Some(("scatter", how))) => Operation::Scatter(combiner(how)?),
        _ => Operation::Map(*OPS.get(name).ok_or_else(unknown)?),
    })
}
