//! The syntax tree. Runs of operators, `let`s and `else if`s are lists, so its depth is at most the nesting limit.

use fusewire::Scalar;
use fusewire::ir::{Maths, Op};

use crate::error::Span;

#[derive(Clone, Debug)]
pub(crate) struct Tree {
    /// Each `param`, with its default.
    pub parameters: Vec<(Name, Scalar)>,
    pub body: Expr,
    /// The entries of every matrix, row by row.
    pub entries: Vec<f32>,
    pub expressions: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    /// Its number, which is under [`Tree::expressions`].
    pub id: usize,
    pub span: Span,
    pub form: Box<Form>,
}

pub(crate) type Binding = (Name, Expr);

#[derive(Clone, Debug)]
pub(crate) enum Form {
    Constant(Scalar),
    Name(String),
    /// `first` is the place of its first entry in [`Tree::entries`].
    Matrix {
        first: i32,
        rows: i32,
        columns: i32,
    },
    Index {
        matrix: Expr,
        row: Expr,
        column: Expr,
    },
    Negate(Expr),
    Not(Expr),
    /// Each operator applies to the result so far and to its own operand.
    Chain(Expr, Vec<(Operator, Expr)>),
    Call(BuiltIn, Vec<Expr>),
    /// Conditions with their values, and the value when none holds.
    If(Vec<(Expr, Expr)>, Expr),
    Let(Vec<Binding>, Expr),
    Sum(Sum),
    Loop(Loop),
}

#[derive(Clone, Debug)]
pub(crate) struct Sum {
    pub counter: Name,
    pub first: Expr,
    pub last: Expr,
    pub term: Expr,
}

#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub state: Vec<Binding>,
    pub condition: Expr,
    pub max_trips: Expr,
    /// For each variable of the state, its next value if it changes.
    pub updates: Vec<Option<Expr>>,
    pub result: Expr,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operator {
    pub symbol: &'static str,
    pub op: Op,
    /// Whether `op` takes the operands in the other order.
    pub swapped: bool,
    /// Higher binds more tightly.
    pub precedence: u8,
}

impl Operator {
    /// The operand of `not` takes in comparisons, and that of `-` takes in no operator.
    pub const AFTER_NOT: u8 = 3;
    pub const AFTER_MINUS: u8 = 6;

    pub fn spelled(symbol: &'static str) -> Option<Operator> {
        let (op, precedence) = match symbol {
            "or" => (Op::Or, 1),
            "and" => (Op::And, 2),
            "==" => (Op::Eq, 3),
            "!=" => (Op::Ne, 3),
            "<" | ">" => (Op::Lt, 3),
            "<=" | ">=" => (Op::Le, 3),
            "+" => (Op::Add, 4),
            "-" => (Op::Sub, 4),
            "*" => (Op::Mul, 5),
            "/" => (Op::Div, 5),
            "%" => (Op::Rem, 5),
            _ => return None,
        };
        Some(Operator { symbol, op, swapped: symbol.starts_with('>'), precedence })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BuiltIn {
    /// Gives an int for ints, and otherwise a float.
    Numeric(Op),
    /// Takes and gives floats.
    Real(Op),
    Floor,
    /// Reads the channel with this number, or else the one that is being computed.
    Read(Option<i32>),
    Rgb,
    Rgba,
    /// Mixes whole pixels, alpha and all.
    Blend,
}

pub(crate) const ALPHA: i32 = 3;

impl BuiltIn {
    pub const ALL: [(&str, BuiltIn); 19] = [
        ("min", BuiltIn::Numeric(Op::Min)),
        ("max", BuiltIn::Numeric(Op::Max)),
        ("abs", BuiltIn::Numeric(Op::Abs)),
        ("floor", BuiltIn::Floor),
        ("sqrt", BuiltIn::Real(Op::Sqrt)),
        ("exp", BuiltIn::Real(Op::Maths(Maths::Exp))),
        ("log", BuiltIn::Real(Op::Maths(Maths::Log))),
        ("sin", BuiltIn::Real(Op::Maths(Maths::Sin))),
        ("cos", BuiltIn::Real(Op::Maths(Maths::Cos))),
        ("pow", BuiltIn::Real(Op::Maths(Maths::Pow))),
        ("atan2", BuiltIn::Real(Op::Maths(Maths::Atan2))),
        ("red", BuiltIn::Read(Some(0))),
        ("green", BuiltIn::Read(Some(1))),
        ("blue", BuiltIn::Read(Some(2))),
        ("alpha", BuiltIn::Read(Some(ALPHA))),
        ("pixel", BuiltIn::Read(None)),
        ("rgb", BuiltIn::Rgb),
        ("rgba", BuiltIn::Rgba),
        ("blend", BuiltIn::Blend),
    ];

    pub fn named(name: &str) -> Option<BuiltIn> {
        BuiltIn::ALL.into_iter().find_map(|(own, function)| (own == name).then_some(function))
    }

    pub fn arity(self) -> usize {
        match self {
            BuiltIn::Numeric(op) | BuiltIn::Real(op) => op.arity(),
            BuiltIn::Floor | BuiltIn::Blend => 1,
            BuiltIn::Read(_) => 2,
            BuiltIn::Rgb => 3,
            BuiltIn::Rgba => 4,
        }
    }
}
