//! Splits a source into tokens.

use std::fmt;

use fusewire::Scalar;

use crate::error::{Result, Span};
use crate::limits;

const KEYWORDS: [&str; 19] = [
    "and", "atmost", "do", "else", "false", "from", "if", "in", "let", "loop", "not", "of", "or", "param",
    "sum", "then", "to", "true", "while",
];

/// A symbol comes before any other that it starts with.
const SYMBOLS: [&str; 18] =
    ["<=", ">=", "==", "!=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", "[", "]", "|", ","];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// Digits alone. Whether they fit depends on the sign before them, and on whether they are in a matrix.
    Digits(&'a str),
    Float(f32),
    Name(&'a str),
    /// A keyword or a symbol.
    Fixed(&'static str),
    End,
}

impl Token<'_> {
    /// The number that this token and the sign before it spell, if it is one.
    pub fn number(self, negative: bool, span: Span) -> Option<Result<Scalar>> {
        match self {
            Token::Float(value) => Some(Ok(if negative { -value } else { value }.into())),
            Token::Digits(digits) => {
                let magnitude = digits.parse::<i64>().ok();
                let value = magnitude.and_then(|n| i32::try_from(if negative { -n } else { n }).ok());
                let rule = "this is too large for an int, which has 32 bits; add `.0` to make it a float";
                Some(value.map(Scalar::from).ok_or_else(|| span.error(rule)))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Token::Digits(_) | Token::Float(_) => f.write_str("a number"),
            Token::Name(text) | Token::Fixed(text) => write!(f, "`{text}`"),
            Token::End => f.write_str("the end of the filter"),
        }
    }
}

/// The tokens of a source. The last is `End`, which lies just after the one before it.
pub(crate) fn lex(source: &str) -> Result<Vec<(Token<'_>, Span)>> {
    let mut tokens: Vec<(Token, Span)> = Vec::new();
    let mut rest = source;
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if rest.starts_with('#') {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if rest.is_empty() {
            let end = tokens.last().map_or(0, |(_, span)| span.end);
            tokens.push((Token::End, Span { start: end, end }));
            return Ok(tokens);
        } else {
            let (token, span) = next_token(rest, source.len() - rest.len())?;
            tokens.push((token, span));
            rest = &source[span.end..];
        }
    }
}

fn next_token(text: &str, start: usize) -> Result<(Token<'_>, Span)> {
    let span = |length: usize| Span { start, end: start + length };
    let first = text.chars().next().expect("there is some text");
    if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) {
        let number = &text[..number_length(text)];
        let span = span(number.len());
        return match number.parse::<f32>() {
            _ if number.bytes().all(|byte| byte.is_ascii_digit()) => Ok((Token::Digits(number), span)),
            Ok(value) if value.is_finite() => Ok((Token::Float(value), span)),
            Ok(_) => Err(span.error("this is too large for a float, which has 32 bits")),
            Err(_) => Err(span.error("this is not a number; numbers look like 2, 0.5 or 1e-3")),
        };
    }
    if first.is_alphabetic() || first == '_' {
        let word = &text[..text.find(|c| !continues_name(c)).unwrap_or(text.len())];
        let span = span(word.len());
        if word.chars().count() > limits::NAME_LENGTH {
            return Err(
                span.error(format!("this name is past the limit of {} characters", limits::NAME_LENGTH))
            );
        }
        let keyword = KEYWORDS.into_iter().find(|keyword| *keyword == word);
        return Ok((keyword.map_or(Token::Name(word), Token::Fixed), span));
    }
    if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
        return Ok((Token::Fixed(symbol), span(symbol.len())));
    }
    let hint = match first {
        '&' => "; write `and`",
        '!' => "; write `not`",
        '^' => "; write `pow(a, b)`",
        '\u{2212}' | '\u{2013}' | '\u{2014}' => "; write a plain `-`",
        _ => "",
    };
    let message = format!("unexpected character {first:?} (U+{:04X}){hint}", u32::from(first));
    Err(span(first.len_utf8()).error(message))
}

fn continues_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Takes in whatever touches the number, so that `2x` and `1.2.3` are errors rather than two tokens.
fn number_length(text: &str) -> usize {
    let in_number = |at: usize, c: char| {
        continues_name(c) || c == '.' || (matches!(c, '+' | '-') && text[..at].ends_with(['e', 'E']))
    };
    text.char_indices().find(|&(at, c)| !in_number(at, c)).map_or(text.len(), |(at, _)| at)
}
