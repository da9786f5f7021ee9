//! Reads sizes and indices: sums of products, with no brackets but those of functions.

use super::cursor::Cursor;
use crate::error::Result;
use crate::index::{Atom, Expr, IndexOp, Var};
use crate::wire::read_expr;

/// How deeply functions may be nested.
const MAX_DEPTH: usize = 128;

pub(super) fn expression(cursor: &mut Cursor) -> Result<Expr> {
    let start = *cursor;
    read_expr((0, products(cursor, 0)?)).map_err(|error| start.error(error))
}

pub(super) fn function(name: &str) -> Option<IndexOp> {
    Some(match name {
        "div" => IndexOp::Div,
        "mod" => IndexOp::Mod,
        "min" => IndexOp::Min,
        "max" => IndexOp::Max,
        "clamp" => IndexOp::Clamp,
        "wrap" => IndexOp::Wrap,
        "mirror" => IndexOp::Mirror,
        "inside" => IndexOp::Inside,
        _ => return None,
    })
}

fn products(cursor: &mut Cursor, depth: usize) -> Result<Vec<(i64, Vec<Atom>)>> {
    let (mut products, mut negative) = (Vec::new(), cursor.eat("-"));
    loop {
        let (start, numbered) = (*cursor, cursor.sees_digit());
        let magnitude = i128::from(if numbered { cursor.number::<u64>()? } else { 1 });
        let coefficient = i64::try_from(if negative { -magnitude } else { magnitude });
        let mut factors = if numbered { Vec::new() } else { vec![atom(cursor, depth)?] };
        while cursor.eat("*") {
            factors.push(atom(cursor, depth)?);
        }
        products.push((coefficient.map_err(|_| start.error("the number does not fit an i64"))?, factors));
        negative = cursor.eat("-");
        if !negative && !cursor.eat("+") {
            return Ok(products);
        }
    }
}

fn atom(cursor: &mut Cursor, depth: usize) -> Result<Atom> {
    let start = *cursor;
    let name = cursor.word("", Some)?;
    let Some(function) = function(name) else {
        let numbered = |letter| name.strip_prefix(letter)?.parse().ok();
        let var = numbered('n').map(Var::Size).or(numbered('i').map(Var::Axis));
        return var
            .map(Atom::Var)
            .ok_or_else(|| start.expected("a size such as n0, an axis such as i0, or a function"));
    };
    if depth == MAX_DEPTH {
        return Err(start.error(format!("functions are nested more than {MAX_DEPTH} deep")));
    }
    let mut operand = |before| {
        cursor.expect(before)?;
        products(cursor, depth + 1).map(|products| Expr::from_products(products.into_iter()))
    };
    let call = Atom::Call(function, operand("(")?, operand(",")?);
    cursor.expect(")").map(|()| call)
}
