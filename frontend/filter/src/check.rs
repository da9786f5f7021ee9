//! Infers every expression's type. It sees both sides of each `if`, so no error hides behind a setting's value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fusewire::ir::Op;
use fusewire::{DType, Scalar};
use itertools::Itertools;

use crate::error::{Error, Result, Span};
use crate::limits;
use crate::scope::Scope;
use crate::syntax::{BuiltIn, Expr, Form, Loop, Operator, Sum, Tree};

/// The ints that every filter can use.
pub(crate) const GEOMETRY: [&str; 4] = ["row", "col", "height", "width"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Bool,
    Int,
    Float,
    Matrix {
        rows: i32,
        columns: i32,
    },
    /// A float for each of four channels. Nothing takes it as an operand, so it can only end a filter.
    Rgba,
}

impl Type {
    fn of(value: Scalar) -> Type {
        match value.dtype() {
            DType::Bool => Type::Bool,
            DType::I32 => Type::Int,
            _ => Type::Float,
        }
    }

    /// How its values are held. A matrix is the place of its first entry.
    pub fn dtype(self) -> DType {
        match self {
            Type::Bool => DType::Bool,
            Type::Int | Type::Matrix { .. } => DType::I32,
            Type::Float | Type::Rgba => DType::F32,
        }
    }

    fn is_number(self) -> bool {
        matches!(self, Type::Int | Type::Float)
    }

    /// The type that both widen to.
    fn common(self, other: Type) -> Option<Type> {
        match (self, other) {
            _ if self == other => Some(self),
            (Type::Rgba, number) | (number, Type::Rgba) => number.is_number().then_some(Type::Rgba),
            _ => (self.is_number() && other.is_number()).then_some(Type::Float),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Bool => f.write_str("a bool"),
            Type::Int => f.write_str("an int"),
            Type::Float => f.write_str("a float"),
            Type::Matrix { rows, columns } => write!(f, "a {rows} by {columns} matrix"),
            Type::Rgba => f.write_str("an `rgba` or a `blend`, which can only end a filter"),
        }
    }
}

/// What the compiler needs to know of a well-typed filter.
pub(crate) struct Checked {
    types: Vec<Type>,
    /// A place where the filter reads its input.
    pub read: Option<Span>,
    /// Whether the output has alpha even if the input has none.
    pub adds_alpha: bool,
}

impl Checked {
    pub fn type_of(&self, expr: &Expr) -> Type {
        self.types[expr.id]
    }
}

pub(crate) fn check(tree: &Tree, settings: &BTreeMap<String, Scalar>) -> Result<Checked> {
    let mut checker = Checker {
        checked: Checked { types: vec![Type::Float; tree.expressions], read: None, adds_alpha: false },
        scope: Scope::new(),
        settings,
        settable: BTreeSet::new(),
        loops: 0,
        pixel_reads: 0,
    };
    GEOMETRY.into_iter().for_each(|name| checker.scope.bind(name, Type::Int));
    for (name, default) in &tree.parameters {
        let declared = Type::of(*default);
        if let Some(&value) = settings.get(&name.text)
            && declared.common(Type::of(value)) != Some(declared)
        {
            let message = format!(
                "`{}` is {declared}, but it is set to {value}, which is {}",
                name.text,
                Type::of(value)
            );
            return Err(name.span.error(message));
        }
        checker.scope.bind(&name.text, declared);
        checker.settable.insert(&name.text);
    }
    let result = checker.infer(&tree.body)?;
    if !result.is_number() && result != Type::Rgba {
        return Err(tree.body.span.error(format!("a filter must give a number, but this is {result}")));
    }
    let Some(unused) = settings.keys().find(|name| !checker.settable.contains(name.as_str())) else {
        return Ok(checker.checked);
    };
    let others = match checker.settable.iter().join(", ") {
        names if names.is_empty() => "it has none".into(),
        names => format!("it has {names}"),
    };
    Err(Error::new(format!("the filter has no setting named `{unused}`; {others}")))
}

struct Checker<'a> {
    checked: Checked,
    scope: Scope<'a, Type>,
    settings: &'a BTreeMap<String, Scalar>,
    /// The parameters, and the settings that were used as free names.
    settable: BTreeSet<&'a str>,
    loops: usize,
    pixel_reads: usize,
}

fn mismatch(span: Span, wanted: impl fmt::Display, found: Type) -> Error {
    span.error(format!("expected {wanted}, but this is {found}"))
}

impl<'a> Checker<'a> {
    fn infer(&mut self, expr: &'a Expr) -> Result<Type> {
        let mark = self.scope.mark();
        let inferred = match &*expr.form {
            Form::Constant(value) => Ok(Type::of(*value)),
            Form::Name(name) => self.name(name, expr.span),
            &Form::Matrix { rows, columns, .. } => Ok(Type::Matrix { rows, columns }),
            Form::Index { matrix, row, column } => self.index(matrix, [row, column]),
            Form::Negate(operand) => self.number(operand),
            Form::Not(operand) => self.exactly(operand, Type::Bool),
            Form::Chain(first, rest) => self.chain(first, rest),
            Form::Call(function, arguments) => self.call(*function, arguments, expr.span),
            Form::If(cases, otherwise) => self.conditional(cases, otherwise),
            Form::Let(bindings, body) => {
                for (name, value) in bindings {
                    let bound = self.bindable(value)?;
                    self.scope.bind(&name.text, bound);
                }
                self.infer(body)
            }
            Form::Sum(sum) => self.sum(sum, expr.span),
            Form::Loop(repeated) => self.bounded_loop(repeated, expr.span),
        }?;
        self.scope.unwind(mark);
        self.checked.types[expr.id] = inferred;
        Ok(inferred)
    }

    fn number(&mut self, expr: &'a Expr) -> Result<Type> {
        let found = self.infer(expr)?;
        if found.is_number() { Ok(found) } else { Err(mismatch(expr.span, "a number", found)) }
    }

    fn bindable(&mut self, expr: &'a Expr) -> Result<Type> {
        match self.infer(expr)? {
            Type::Rgba => Err(mismatch(expr.span, "a value to name", Type::Rgba)),
            found => Ok(found),
        }
    }

    fn exactly(&mut self, expr: &'a Expr, wanted: Type) -> Result<Type> {
        match (wanted, self.infer(expr)?) {
            (Type::Int, Type::Float) => {
                Err(expr.span.error("expected an int, but this is a float; `floor` makes an int of it"))
            }
            (_, found) if found != wanted => Err(mismatch(expr.span, wanted, found)),
            _ => Ok(wanted),
        }
    }

    fn name(&mut self, name: &'a str, span: Span) -> Result<Type> {
        if let Some(&bound) = self.scope.get(name) {
            return Ok(bound);
        }
        if let Some(&value) = self.settings.get(name) {
            self.settable.insert(name);
            return Ok(Type::of(value));
        }
        match BuiltIn::named(name) {
            _ if name == "pi" => Ok(Type::Float),
            Some(_) => {
                Err(span.error(format!("`{name}` is a function, so it needs arguments in parentheses")))
            }
            None => Err(span.error(format!("unknown name `{name}`; define it with `let`, or set it"))),
        }
    }

    fn index(&mut self, matrix: &'a Expr, indices: [&'a Expr; 2]) -> Result<Type> {
        let found = self.infer(matrix)?;
        let Type::Matrix { rows, columns } = found else {
            return Err(mismatch(matrix.span, "a matrix", found));
        };
        for (index, extent) in indices.into_iter().zip([rows, columns]) {
            self.exactly(index, Type::Int)?;
            if let Form::Constant(value) = *index.form
                && !(0..extent.into()).contains(&value.to_int())
            {
                return Err(index
                    .span
                    .error(format!("the index {value} is outside {found}; indices start at 0")));
            }
        }
        Ok(Type::Float)
    }

    fn chain(&mut self, first: &'a Expr, rest: &'a [(Operator, Expr)]) -> Result<Type> {
        let (mut left, mut left_span) = (self.infer(first)?, first.span);
        for (Operator { symbol, op, .. }, operand) in rest {
            let right = self.infer(operand)?;
            let logical =
                matches!(op, Op::And | Op::Or) || (matches!(op, Op::Eq | Op::Ne) && left == Type::Bool);
            for (found, span) in [(left, left_span), (right, operand.span)] {
                let (fits, wanted) =
                    if logical { (found == Type::Bool, "a bool") } else { (found.is_number(), "a number") };
                if !fits {
                    return Err(mismatch(span, format_args!("{wanted} for `{symbol}`"), found));
                }
            }
            let compares = matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le);
            left = left.common(right).filter(|_| !compares).unwrap_or(Type::Bool);
            left_span = left_span.to(operand.span);
        }
        Ok(left)
    }

    fn call(&mut self, function: BuiltIn, arguments: &'a [Expr], span: Span) -> Result<Type> {
        let (mut widest, earlier_reads) = (Type::Int, self.pixel_reads);
        for argument in arguments {
            if let BuiltIn::Read(_) = function {
                self.checked.read.get_or_insert(span);
                self.exactly(argument, Type::Int)?;
            } else if self.number(argument)? == Type::Float {
                widest = Type::Float;
            }
        }
        match function {
            BuiltIn::Read(channel) => self.pixel_reads = earlier_reads + usize::from(channel.is_none()),
            BuiltIn::Rgba => self.checked.adds_alpha = true,
            BuiltIn::Blend if self.pixel_reads == earlier_reads => {
                return Err(span.error("`blend` mixes the calls of `pixel` inside it, but there are none"));
            }
            _ => {}
        }
        Ok(match function {
            BuiltIn::Numeric(_) | BuiltIn::Rgb => widest,
            BuiltIn::Floor => Type::Int,
            BuiltIn::Real(_) | BuiltIn::Read(_) => Type::Float,
            BuiltIn::Rgba | BuiltIn::Blend => Type::Rgba,
        })
    }

    fn conditional(&mut self, cases: &'a [(Expr, Expr)], otherwise: &'a Expr) -> Result<Type> {
        let mut so_far = None;
        let branches = cases.iter().map(|(condition, value)| (Some(condition), value));
        for (condition, value) in branches.chain([(None, otherwise)]) {
            if let Some(condition) = condition {
                self.exactly(condition, Type::Bool)?;
            }
            let found = self.infer(value)?;
            let earlier: Type = so_far.unwrap_or(found);
            let differ = || value.span.error(format!("this is {found}, but an earlier branch is {earlier}"));
            so_far = Some(earlier.common(found).ok_or_else(differ)?);
        }
        Ok(so_far.expect("there is an `else`"))
    }

    fn enter_loop(&mut self, span: Span) -> Result<()> {
        self.loops += 1;
        if self.loops > limits::LOOP_NESTING {
            let message =
                format!("the nesting of sums and loops is past the limit of {}", limits::LOOP_NESTING);
            return Err(span.error(message));
        }
        Ok(())
    }

    fn sum(&mut self, sum: &'a Sum, span: Span) -> Result<Type> {
        self.exactly(&sum.first, Type::Int)?;
        self.exactly(&sum.last, Type::Int)?;
        self.enter_loop(span)?;
        self.scope.bind(&sum.counter.text, Type::Int);
        let term = self.number(&sum.term)?;
        self.loops -= 1;
        Ok(term)
    }

    fn bounded_loop(&mut self, repeated: &'a Loop, span: Span) -> Result<Type> {
        let types: Vec<Type> = repeated.state.iter().map(|(_, value)| self.bindable(value)).try_collect()?;
        self.exactly(&repeated.max_trips, Type::Int)?;
        self.enter_loop(span)?;
        for ((name, _), &initial) in repeated.state.iter().zip(&types) {
            self.scope.bind(&name.text, initial);
        }
        self.exactly(&repeated.condition, Type::Bool)?;
        for (((name, _), initial), update) in repeated.state.iter().zip(types).zip(&repeated.updates) {
            let Some(update) = update else { continue };
            let next = self.infer(update)?;
            if initial.common(next) != Some(initial) {
                let hint =
                    if (initial, next) == (Type::Int, Type::Float) { "; start it as a float" } else { "" };
                let message = format!("`{}` starts as {initial}, but this is {next}{hint}", name.text);
                return Err(update.span.error(message));
            }
        }
        self.loops -= 1;
        self.infer(&repeated.result)
    }
}
