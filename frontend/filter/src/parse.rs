//! A precedence-climbing parser. All its recursion goes through [`Parser::tighter_than`], which bounds it.

use std::collections::{HashMap, HashSet};

use fusewire::Scalar;
use itertools::Itertools;

use crate::error::{Error, Result, Span};
use crate::lex::{Token, lex};
use crate::limits;
use crate::syntax::{Binding, BuiltIn, Expr, Form, Loop, Name, Operator, Sum, Tree};

pub(crate) fn parse(source: &str) -> Result<Tree> {
    let mut parser = Parser { tokens: lex(source)?, ..Parser::default() };
    let mut parameters = Vec::new();
    while parser.eat("param") {
        parameters.push(parser.parameter()?);
    }
    distinct(parameters.iter().map(|(name, _)| name))?;
    let body = parser.expression()?;
    if parser.peek() != Token::End {
        return Err(parser.expected("an operator or the end of the filter"));
    }
    Ok(Tree { parameters, body, entries: parser.entries, expressions: parser.expressions })
}

/// Reads a text that is one signed number, `true` or `false`.
pub(crate) fn parse_literal(text: &str) -> Result<Scalar> {
    let mut parser = Parser { tokens: lex(text)?, ..Parser::default() };
    let value = parser.literal()?;
    if parser.peek() == Token::End { Ok(value) } else { Err(parser.expected("nothing after the value")) }
}

fn distinct<'a>(mut names: impl Iterator<Item = &'a Name>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(&name.text)) {
        Some(name) => Err(name.span.error(format!("`{}` is given a value twice", name.text))),
        None => Ok(()),
    }
}

#[derive(Default)]
struct Parser<'a> {
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    nesting: usize,
    expressions: usize,
    entries: Vec<f32>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn here(&self) -> Span {
        self.tokens[self.next].1
    }

    /// From `start` to the last token that was taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next - 1].1)
    }

    fn eat(&mut self, fixed: &'static str) -> bool {
        let found = self.peek() == Token::Fixed(fixed);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, fixed: &'static str) -> Result<()> {
        if self.eat(fixed) { Ok(()) } else { Err(self.expected(&format!("`{fixed}`"))) }
    }

    fn expected(&self, wanted: &str) -> Error {
        self.here().error(format!("expected {wanted}, but found {}", self.peek()))
    }

    fn finish(&mut self, start: Span, form: Form) -> Expr {
        self.expressions += 1;
        Expr { id: self.expressions - 1, span: self.since(start), form: Box::new(form) }
    }

    fn separated<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn name(&mut self) -> Result<Name> {
        let Token::Name(text) = self.peek() else { return Err(self.expected("a name")) };
        let name = Name { text: text.into(), span: self.here() };
        self.next += 1;
        Ok(name)
    }

    fn literal(&mut self) -> Result<Scalar> {
        if let Some(truth) = [("true", true), ("false", false)].into_iter().find(|(word, _)| self.eat(word)) {
            return Ok(truth.1.into());
        }
        let negative = !self.eat("+") && self.eat("-");
        let number = self.peek().number(negative, self.here());
        let number = number.ok_or_else(|| self.expected("a number, `true` or `false`"))?;
        self.next += 1;
        number
    }

    fn parameter(&mut self) -> Result<(Name, Scalar)> {
        let name = self.name()?;
        self.expect("=")?;
        let default = self.literal()?;
        self.expect("in")?;
        Ok((name, default))
    }

    fn binding(&mut self) -> Result<Binding> {
        let name = self.name()?;
        self.expect("=")?;
        Ok((name, self.expression()?))
    }

    fn after(&mut self, keyword: &'static str) -> Result<Expr> {
        self.expect(keyword)?;
        self.expression()
    }

    fn expression(&mut self) -> Result<Expr> {
        self.tighter_than(0)
    }

    /// An expression whose operators all have a precedence above this one.
    fn tighter_than(&mut self, precedence: u8) -> Result<Expr> {
        let start = self.here();
        if self.nesting == limits::NESTING {
            return Err(
                start.error(format!("the nesting here is past the limit of {} levels", limits::NESTING))
            );
        }
        self.nesting += 1;
        let first = self.operand()?;
        let mut rest = Vec::new();
        while let Token::Fixed(symbol) = self.peek()
            && let Some(operator) = Operator::spelled(symbol).filter(|next| next.precedence > precedence)
        {
            self.next += 1;
            rest.push((operator, self.tighter_than(operator.precedence)?));
        }
        if self.peek() == Token::Fixed("=") {
            return Err(self.here().error("expected an operator, but found `=`; to compare, write `==`"));
        }
        self.nesting -= 1;
        Ok(if rest.is_empty() { first } else { self.finish(start, Form::Chain(first, rest)) })
    }

    fn operand(&mut self) -> Result<Expr> {
        let start = self.here();
        let form = match self.peek() {
            Token::Fixed("(") => {
                let inner = self.after("(")?;
                self.expect(")")?;
                return self.indexed(Expr { span: self.since(start), ..inner });
            }
            Token::Fixed("-")
                if matches!(self.tokens[self.next + 1].0, Token::Digits(_) | Token::Float(_)) =>
            {
                self.literal().map(Form::Constant)
            }
            Token::Digits(_) | Token::Float(_) | Token::Fixed("true" | "false") => {
                self.literal().map(Form::Constant)
            }
            Token::Fixed("-") => self.prefixed(Operator::AFTER_MINUS).map(Form::Negate),
            Token::Fixed("not") => self.prefixed(Operator::AFTER_NOT).map(Form::Not),
            Token::Name(_) => self.name_or_call(),
            Token::Fixed("[") => self.matrix(),
            Token::Fixed("if") => self.conditional(),
            Token::Fixed("let") => self.definitions(),
            Token::Fixed("sum") => self.sum(),
            Token::Fixed("loop") => self.bounded_loop(),
            Token::Fixed("param") => Err(start.error("`param` can stand only at the start of a filter")),
            _ => Err(self.expected("an expression")),
        }?;
        let operand = self.finish(start, form);
        self.indexed(operand)
    }

    fn prefixed(&mut self, lowest_precedence: u8) -> Result<Expr> {
        self.next += 1;
        self.tighter_than(lowest_precedence - 1)
    }

    fn indexed(&mut self, matrix: Expr) -> Result<Expr> {
        if self.peek() != Token::Fixed("[") {
            return Ok(matrix);
        }
        let (row, column) = (self.after("[")?, self.after(",")?);
        self.expect("]")?;
        Ok(self.finish(matrix.span, Form::Index { matrix, row, column }))
    }

    fn name_or_call(&mut self) -> Result<Form> {
        let Name { text, span } = self.name()?;
        if !self.eat("(") {
            return Ok(Form::Name(text));
        }
        let function = BuiltIn::named(&text).ok_or_else(|| {
            let names = BuiltIn::ALL.iter().map(|(name, _)| name).format(", ");
            span.error(format!("unknown function `{text}`; the functions are {names}"))
        })?;
        let arguments =
            if self.peek() == Token::Fixed(")") { Vec::new() } else { self.separated(Self::expression)? };
        self.expect(")")?;
        let (wanted, given) = (function.arity(), arguments.len());
        if given != wanted {
            let plural = if wanted == 1 { "" } else { "s" };
            return Err(self
                .since(span)
                .error(format!("`{text}` takes {wanted} argument{plural}, not {given}")));
        }
        Ok(Form::Call(function, arguments))
    }

    fn matrix(&mut self) -> Result<Form> {
        let (start, first) = (self.here(), self.entries.len());
        self.expect("[")?;
        let (columns, mut rows) = (self.matrix_row()?, 1);
        while self.eat("|") {
            let (row_start, length) = (self.here(), self.matrix_row()?);
            if length != columns {
                let message = format!("this row's length is {length}, but the first row's is {columns}");
                return Err(self.since(row_start).error(message));
            }
            rows += 1;
        }
        self.expect("]")?;
        if rows * columns > limits::MATRIX_ENTRIES {
            let message = format!("this matrix is past the limit of {} entries", limits::MATRIX_ENTRIES);
            return Err(self.since(start).error(message));
        }
        Ok(Form::Matrix { first: first as i32, rows: rows as i32, columns: columns as i32 })
    }

    fn matrix_row(&mut self) -> Result<usize> {
        let first = self.entries.len();
        while self.entries.len() == first || !matches!(self.peek(), Token::Fixed("|" | "]")) {
            let (start, previous) = (self.here(), self.tokens[self.next - 1].1);
            let negative = self.eat("-");
            let signed = negative || self.eat("+");
            let magnitude = match self.peek() {
                Token::Float(value) => Some(value),
                Token::Digits(digits) => digits.parse().ok().filter(|value: &f32| value.is_finite()),
                _ => None,
            };
            let magnitude = magnitude
                .ok_or_else(|| self.expected("a number (a matrix looks like `[1 0 -1 | 2 0 -2]`)"))?;
            // `[1 - 2]` and `[1-2]` look like one entry, and would be two.
            let touches_previous = self.entries.len() > first && previous.end == start.start;
            if signed && (touches_previous || start.end != self.here().start) {
                let rule = "a matrix holds signed numbers, not arithmetic: a sign needs a space before it and none after";
                return Err(start.error(rule));
            }
            self.next += 1;
            self.entries.push(if negative { -magnitude } else { magnitude });
        }
        Ok(self.entries.len() - first)
    }

    fn conditional(&mut self) -> Result<Form> {
        let mut cases = Vec::new();
        while self.eat("if") {
            cases.push((self.expression()?, self.after("then")?));
            self.expect("else")?;
        }
        Ok(Form::If(cases, self.expression()?))
    }

    fn definitions(&mut self) -> Result<Form> {
        let mut bindings = Vec::new();
        while self.eat("let") {
            bindings.push(self.binding()?);
            self.expect("in")?;
        }
        Ok(Form::Let(bindings, self.expression()?))
    }

    fn sum(&mut self) -> Result<Form> {
        self.expect("sum")?;
        let counter = self.name()?;
        Ok(Form::Sum(Sum {
            counter,
            first: self.after("from")?,
            last: self.after("to")?,
            term: self.after("of")?,
        }))
    }

    fn bounded_loop(&mut self) -> Result<Form> {
        self.expect("loop")?;
        let state = self.separated(Self::binding)?;
        distinct(state.iter().map(|(name, _)| name))?;
        let (condition, max_trips) = (self.after("while")?, self.after("atmost")?);
        self.expect("do")?;
        let assignments = self.separated(Self::binding)?;
        distinct(assignments.iter().map(|(name, _)| name))?;
        let places: HashMap<_, _> = state.iter().map(|(name, _)| &name.text).zip(0..).collect();
        let mut updates = vec![None; state.len()];
        for (Name { text, span }, value) in assignments {
            let unknown = || span.error(format!("`{text}` is not one of this loop's variables"));
            let place: usize = *places.get(&text).ok_or_else(unknown)?;
            updates[place] = Some(value);
        }
        Ok(Form::Loop(Loop { state, condition, max_trips, updates, result: self.after("in")? }))
    }
}
