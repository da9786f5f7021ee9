//! A scalar that reads like mathematics. Operations on known terms run at once, and the others are built
//! into a kernel, so one text of an algorithm serves both the host and the compiler.

use std::cell::RefCell;
use std::{array, mem, ops};

use super::Compiler;
use crate::kernel::{Builder, Value};
use crate::{DType, Op, Scalar};

/// Where terms are built.
pub(crate) struct Site {
    builder: RefCell<Builder>,
    compiler: Compiler,
}

#[derive(Clone, Copy)]
pub(crate) enum Term<'a> {
    Known(Scalar),
    Built(&'a Site, Value),
}

/// A term, or a literal that takes the type of the term beside it.
pub(crate) trait Operand<'a> {
    fn beside(self, other: Term<'a>) -> Term<'a>;
}

impl<'a> Operand<'a> for Term<'a> {
    fn beside(self, _: Term<'a>) -> Term<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Term<'a>) -> Term<'a> {
        Term::Known(Scalar::from_float(other.dtype(), self))
    }
}

impl<'a> Operand<'a> for i64 {
    fn beside(self, other: Term<'a>) -> Term<'a> {
        Term::Known(Scalar::from_int(other.dtype(), self.into()))
    }
}

/// Adds what `body` computes from `args` to a kernel.
pub(super) fn build<const N: usize>(
    builder: &mut Builder,
    compiler: Compiler,
    args: [Value; N],
    body: impl for<'a> FnOnce([Term<'a>; N]) -> Term<'a>,
) -> Value {
    build_for(builder, compiler, &args, |terms| vec![body(array::from_fn(|k| terms[k]))])[0]
}

/// The same for any number of operands and results.
pub(crate) fn build_several(
    builder: &mut Builder,
    args: &[Value],
    body: impl for<'a> FnOnce(&[Term<'a>]) -> Vec<Term<'a>>,
) -> Vec<Value> {
    build_for(builder, Compiler::Faithful, args, body)
}

fn build_for(
    builder: &mut Builder,
    compiler: Compiler,
    args: &[Value],
    body: impl for<'a> FnOnce(&[Term<'a>]) -> Vec<Term<'a>>,
) -> Vec<Value> {
    let site = Site { builder: RefCell::new(stand_in()), compiler };
    let args: Vec<_> = args
        .iter()
        .map(|&arg| builder.as_constant(arg).map_or(Term::Built(&site, arg), Term::Known))
        .collect();
    lend(builder, &site, || body(&args).into_iter().map(|term| term.value(&site)).collect())
}

/// Fills the place of a builder that has been moved away.
fn stand_in() -> Builder {
    Builder::new(DType::I32, 1)
}

/// Moves the builder to where terms can reach it, for as long as `body` runs.
fn lend<T>(builder: &mut Builder, site: &Site, body: impl FnOnce() -> T) -> T {
    mem::swap(builder, &mut site.builder.borrow_mut());
    let result = body();
    mem::swap(builder, &mut site.builder.borrow_mut());
    result
}

fn site_of<'a>(terms: &[Term<'a>]) -> Option<&'a Site> {
    terms.iter().find_map(|term| match *term {
        Term::Built(site, _) => Some(site),
        Term::Known(_) => None,
    })
}

fn apply<'a, const N: usize>(op: Op, args: [Term<'a>; N]) -> Term<'a> {
    let Some(site) = site_of(&args) else {
        return Term::Known(op.evaluate(&args.map(|arg| arg.known().expect("no operand is built"))));
    };
    let args = args.map(|arg| arg.value(site));
    Term::Built(site, site.builder.borrow_mut().apply(op, &args))
}

/// Replaces `state` by `step(state)` while `running(state)` holds, at most `limit` times.
/// If the first state is known, so must be everything that the closures read.
pub(crate) fn iterate<'a, const N: usize>(
    limit: i32,
    mut state: [Term<'a>; N],
    running: impl Fn([Term<'a>; N]) -> Term<'a>,
    step: impl Fn([Term<'a>; N]) -> [Term<'a>; N],
) -> [Term<'a>; N] {
    let Some(site) = site_of(&state) else {
        for _ in 0..limit {
            if running(state).known() == Some(false.into()) {
                break;
            }
            state = step(state);
        }
        return state;
    };
    let terms = |values: &[Value]| array::from_fn(|k| Term::Built(site, values[k]));
    let [start, end] = [0, limit].map(|bound| site.builder.borrow_mut().constant(bound));
    let initial = state.map(|term| term.value(site));
    let open = site.builder.borrow_mut().open_loop((start, end, 1), &initial);
    let condition = running(terms(&open.current)).value(site);
    site.builder.borrow_mut().exit_unless(condition);
    let next = step(terms(&open.current)).map(|term| term.value(site));
    terms(&site.builder.borrow_mut().close_loop(open, &next))
}

impl<'a> Term<'a> {
    pub fn known(self) -> Option<Scalar> {
        match self {
            Term::Known(scalar) => Some(scalar),
            Term::Built(..) => None,
        }
    }

    fn value(self, site: &Site) -> Value {
        match self {
            Term::Known(scalar) => site.builder.borrow_mut().constant(scalar),
            Term::Built(_, value) => value,
        }
    }

    /// Whether it is built for a compiler that does each operation as written.
    pub fn is_faithful(self) -> bool {
        matches!(self, Term::Built(site, _) if site.compiler != Compiler::Loose)
    }

    /// Whether it is built for an emulation, where a loop costs nothing beside an operation.
    pub fn is_emulated(self) -> bool {
        matches!(self, Term::Built(site, _) if site.compiler == Compiler::Emulating)
    }

    pub fn dtype(self) -> DType {
        match self {
            Term::Known(scalar) => scalar.dtype(),
            Term::Built(site, value) => site.builder.borrow().type_of(value),
        }
    }

    /// A literal of this term's type.
    pub fn constant(self, literal: impl Operand<'a>) -> Term<'a> {
        literal.beside(self)
    }

    pub fn cast(self, to: DType) -> Term<'a> {
        apply(Op::Cast(to), [self])
    }

    pub fn bitcast(self, to: DType) -> Term<'a> {
        apply(Op::Bitcast(to), [self])
    }

    pub fn mul_add(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Term<'a> {
        apply(Op::MulAdd, [self, factor.beside(self), addend.beside(self)])
    }

    pub fn gt(self, other: impl Operand<'a>) -> Term<'a> {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<'a>) -> Term<'a> {
        other.beside(self).le(self)
    }

    /// This term, or `other` where the condition holds.
    pub fn unless(self, condition: Term<'a>, other: impl Operand<'a>) -> Term<'a> {
        apply(Op::Select, [condition, other.beside(self), self])
    }

    /// `usual` where this condition holds, and otherwise what `rare` computes, under a branch.
    pub fn or_rarely<const N: usize>(
        self,
        usual: [Term<'a>; N],
        rare: impl Fn() -> [Term<'a>; N],
    ) -> [Term<'a>; N] {
        let side = |holds| if holds { usual } else { rare() };
        match self {
            Term::Known(condition) => side(condition.is_true()),
            Term::Built(site, condition) => {
                let mut builder = site.builder.replace(stand_in());
                let results = builder.branch(condition, |builder, holds| {
                    lend(builder, site, || side(holds).map(|term| term.value(site)).to_vec())
                });
                site.builder.replace(builder);
                array::from_fn(|k| Term::Built(site, results[k]))
            }
        }
    }
}

macro_rules! methods {
    (unary: $($unary:ident $unary_op:ident),+; binary: $($binary:ident $binary_op:ident),+) => {
        impl<'a> Term<'a> {
            $(pub fn $unary(self) -> Term<'a> {
                apply(Op::$unary_op, [self])
            })+
            $(pub fn $binary(self, other: impl Operand<'a>) -> Term<'a> {
                apply(Op::$binary_op, [self, other.beside(self)])
            })+
        }
    };
}
methods! {
    unary: abs Abs, sqrt Sqrt, floor Floor, ceil Ceil, round Round;
    binary: eq Eq, ne Ne, lt Lt, le Le, min Min, max Max, mul_high MulHigh
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),+) => {$(
        impl<'a, Right: Operand<'a>> ops::$trait<Right> for Term<'a> {
            type Output = Term<'a>;
            fn $method(self, right: Right) -> Term<'a> {
                apply(Op::$op, [self, right.beside(self)])
            }
        }
    )+};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

macro_rules! literal_on_the_left {
    ($($literal:ident $trait:ident $method:ident),+) => {$(
        impl<'a> ops::$trait<Term<'a>> for $literal {
            type Output = Term<'a>;
            fn $method(self, right: Term<'a>) -> Term<'a> {
                self.beside(right).$method(right)
            }
        }
    )+};
}
literal_on_the_left!(f64 Sub sub, f64 Div div, i64 Sub sub);

impl ops::Neg for Term<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        apply(Op::Neg, [self])
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;
    fn not(self) -> Self {
        apply(Op::Not, [self])
    }
}
