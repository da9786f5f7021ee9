//! Reads what follows the scalar code of a user's kernel.

use super::cursor::Cursor;
use super::dtype;
use crate::error::Result;
use crate::graph::tiled::{
    Formula, MAX_DEPTH, Place, Register, Statement, Statements, Store, Update, Variable,
};

/// Stops before the closing brace.
pub(super) fn statements(cursor: &mut Cursor, tile: Vec<u32>) -> Result<Statements> {
    cursor.expect("registers")?;
    let (registers, mut shared) = (cursor.list(dtype)?, Vec::new());
    cursor.end_line()?;
    loop {
        let mut ahead = *cursor;
        let declared = store(&mut ahead).ok().filter(|_| ahead.eat(":"));
        match declared {
            None => return Ok(Statements { tile, shared, registers, block: block(cursor, 0)? }),
            Some(store) if store == Store::Shared(shared.len()) => *cursor = ahead,
            Some(_) => {
                return Err(
                    cursor.error(format!("{} is the next to be declared", Store::Shared(shared.len())))
                );
            }
        }
        shared.push((dtype(cursor)?, cursor.bracketed(Cursor::number)?));
        cursor.end_line()?;
    }
}

fn block(cursor: &mut Cursor, depth: usize) -> Result<Vec<Statement>> {
    let mut block = Vec::new();
    while !cursor.sees("}") {
        block.push(statement(cursor, depth)?);
        cursor.end_line()?;
    }
    Ok(block)
}

fn braced(cursor: &mut Cursor, depth: usize) -> Result<Vec<Statement>> {
    if depth == MAX_DEPTH {
        return Err(cursor.error(format!("branches and loops are nested more than {MAX_DEPTH} deep")));
    }
    cursor.expect("{")?;
    cursor.end_line()?;
    let block = block(cursor, depth + 1)?;
    cursor.expect("}").map(|()| block)
}

fn statement(cursor: &mut Cursor, depth: usize) -> Result<Statement> {
    Ok(if cursor.eat("barrier") {
        Statement::Barrier
    } else if cursor.sees("if") {
        Statement::If { condition: formula(cursor, "if #")?, block: braced(cursor, depth)? }
    } else if cursor.eat("for") {
        let (counter, trips, mut variables) = (register(cursor)?, formula(cursor, "in 0 .. #")?, Vec::new());
        while cursor.eat(",") {
            let register = register(cursor)?;
            variables.push(Variable {
                register,
                initial: formula(cursor, "= #")?,
                next: formula(cursor, "then #")?,
            });
        }
        Statement::For { counter, trips, variables, block: braced(cursor, depth)? }
    } else if cursor.sees("input") {
        let into = register(cursor)?;
        cursor.expect("=")?;
        if cursor.eat("atomic") {
            atomic(cursor, into)?
        } else {
            Statement::Load { into, place: place(cursor)? }
        }
    } else if cursor.sees("output") || cursor.sees("shared") {
        Statement::Store { place: place(cursor)?, value: formula(cursor, "= #")? }
    } else {
        return Err(cursor.expected("a statement or `}`"));
    })
}

fn atomic(cursor: &mut Cursor, into: Register) -> Result<Statement> {
    let update = cursor.word("an atomic operation", |name| {
        Some(match name {
            "add" => Update::Add,
            "min" => Update::Min,
            "max" => Update::Max,
            "and" => Update::And,
            "or" => Update::Or,
            "xor" => Update::Xor,
            "exchange" => Update::Exchange,
            _ => return None,
        })
    })?;
    let (place, value) = (place(cursor)?, formula(cursor, ", #")?);
    let compares = update == Update::Exchange && cursor.sees("if");
    let update = if compares { Update::CompareExchange(formula(cursor, "if #")?) } else { update };
    Ok(Statement::Atomic { into, place, update, value })
}

fn register(cursor: &mut Cursor) -> Result<Register> {
    cursor.expect("input")?;
    cursor.number()
}

fn formula(cursor: &mut Cursor, after: &str) -> Result<Formula> {
    cursor.expect(after)?;
    cursor.number()
}

fn store(cursor: &mut Cursor) -> Result<Store> {
    if cursor.eat("output") {
        return cursor.number().map(Store::Output);
    }
    cursor.expect("shared array")?;
    cursor.number().map(Store::Shared)
}

fn place(cursor: &mut Cursor) -> Result<Place> {
    Ok(Place { store: store(cursor)?, indices: cursor.bracketed(|cursor| formula(cursor, "#"))? })
}
