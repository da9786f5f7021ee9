//! Takes words, numbers and punctuation from the front of a text, and says where an error is.

use std::fmt::Display;
use std::str::FromStr;

use crate::error::{Error, Result};

/// An error quotes at most this many characters of the text.
const QUOTED: usize = 24;

/// A place in a text. It is never at a space or a comment.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut cursor = Cursor { text, rest: text };
        cursor.advance(0);
        while cursor.eat("\n") {}
        cursor
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start_matches([' ', '\t', '\r']);
        if self.rest.starts_with("//") {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        }
        taken
    }

    pub fn error(&self, message: impl Display) -> Error {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::Invalid(format!("line {}, column {column}: {message}", before.matches('\n').count() + 1))
    }

    pub fn expected(&self, what: impl Display) -> Error {
        let found: String = self.rest.chars().take_while(|c| !c.is_whitespace()).take(QUOTED).collect();
        match found.as_str() {
            "" if self.is_at_end() => self.error(format!("expected {what}, but the text ends")),
            "" => self.error(format!("expected {what}, but the line ends")),
            _ => self.error(format!("expected {what}, not `{}`", found.escape_debug())),
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// Whether this comes next. The start of a longer word does not count.
    pub fn sees(&self, token: &str) -> bool {
        let is_word = token.ends_with(is_in_word);
        self.rest.strip_prefix(token).is_some_and(|after| !(is_word && after.starts_with(is_in_word)))
    }

    pub fn sees_digit(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.sees(token) && self.advance(token.len()) == token
    }

    /// Takes each of some tokens, which spaces separate.
    pub fn expect(&mut self, tokens: &str) -> Result<()> {
        let missing = tokens.split(' ').find(|token| !self.eat(token));
        missing.map_or(Ok(()), |token| Err(self.expected(format_args!("`{token}`"))))
    }

    /// Also passes any blank lines.
    pub fn end_line(&mut self) -> Result<()> {
        if !self.is_at_end() && !self.sees("\n") {
            return Err(self.expected("the end of the line"));
        }
        while self.eat("\n") {}
        Ok(())
    }

    /// Takes the characters that `belongs` accepts, if `read` makes something of them.
    pub fn token<T>(
        &mut self,
        what: impl Display,
        belongs: impl Fn(char) -> bool,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        let start = *self;
        let bytes = self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len());
        read(self.advance(bytes)).ok_or_else(|| start.expected(what))
    }

    pub fn word<T>(&mut self, what: impl Display, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.token(what, is_in_word, read)
    }

    /// Words that dots join, such as `reduce.add`.
    pub fn name(&mut self, what: &str) -> Result<&'a str> {
        self.token(what, |c| is_in_word(c) || c == '.', |name| Some(name).filter(|name| !name.is_empty()))
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        let what = format_args!("a number of up to {} bits", 8 * size_of::<T>());
        self.token(what, |c| c.is_ascii_digit(), |digits| digits.parse().ok())
    }

    /// One or more items, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items, in square brackets.
    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("[")?;
        let items = if self.sees("]") { Vec::new() } else { self.list(item)? };
        self.expect("]").map(|()| items)
    }

    /// A string as Rust's `{:?}` writes one.
    pub fn string(&mut self) -> Result<String> {
        let mut chars = self.rest.strip_prefix('"').ok_or_else(|| self.expected("a string"))?.chars();
        let mut string = String::new();
        loop {
            let here = Cursor { rest: chars.as_str(), ..*self };
            match chars.next() {
                None | Some('\n') => return Err(self.error("the string is not closed")),
                Some('"') => break,
                Some('\\') => string.push(unescape(&mut chars).ok_or_else(|| here.expected("an escape"))?),
                Some(plain) => string.push(plain),
            }
        }
        self.advance(self.rest.len() - chars.as_str().len());
        Ok(string)
    }
}

fn unescape(chars: &mut std::str::Chars) -> Option<char> {
    Some(match chars.next()? {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        'u' => {
            let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
            *chars = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
        }
        same @ ('\\' | '"' | '\'') => same,
        _ => return None,
    })
}
