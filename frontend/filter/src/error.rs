//! Errors, and the excerpt that shows where one is.

use std::fmt;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

/// An excerpt shows at most this many characters, its ellipses included.
const EXCERPT_LENGTH: usize = 200;
const ELLIPSIS: &str = "...";

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn error(self, message: impl fmt::Display) -> Error {
        Error(Box::new(Details { message: message.to_string(), span: Some(self), excerpt: None }))
    }
}

/// Why a filter could not be read or applied. One with a place in the source displays that line, with a caret.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    message: String,
    span: Option<Span>,
    excerpt: Option<Excerpt>,
}

/// The result of reading or applying a filter.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Error {
        Error(Box::new(Details { message: message.to_string(), span: None, excerpt: None }))
    }

    pub(crate) fn quoting(mut self, source: &str) -> Error {
        self.0.excerpt = self.0.span.map(|span| Excerpt::new(source, span));
        self
    }

    /// The cause, without its place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The bytes of the source that are at fault, if any are.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.map(|span| span.start..span.end)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(Excerpt { line, column, text, carets }) = &self.0.excerpt else {
            return f.write_str(self.message());
        };
        write!(f, "line {line}, column {column}: {}\n{text}\n{carets}", self.message())
    }
}

/// This is what `fn main() -> Result<()>` prints, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<fusewire::Error> for Error {
    fn from(error: fusewire::Error) -> Error {
        Error::new(error)
    }
}

#[derive(Clone)]
struct Excerpt {
    line: usize,
    column: usize,
    text: String,
    carets: String,
}

impl Excerpt {
    fn new(source: &str, span: Span) -> Excerpt {
        let (before, after) = source.split_at(span.start);
        let before = before.trim_start_matches('\u{feff}');
        let line = 1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        let before = printable(before.rsplit(['\n', '\r']).next().unwrap_or_default());
        let after = printable(after.split(['\n', '\r']).next().unwrap_or_default());

        // Each side has half of the room, and whatever the other does not need.
        let left = before.len().min((EXCERPT_LENGTH / 2).max(EXCERPT_LENGTH.saturating_sub(after.len())));
        let right = after.len().min(EXCERPT_LENGTH - left);
        let mut head = before[before.len() - left..].to_vec();
        let mut tail = after[..right].to_vec();
        if left < before.len() {
            head.splice(..ELLIPSIS.len(), ELLIPSIS.chars());
        }
        if right < after.len() {
            tail.splice(right - ELLIPSIS.len().., ELLIPSIS.chars());
        }
        let marked: String = tail.iter().take(source[span.start..span.end].chars().count()).collect();
        let carets = " ".repeat(String::from_iter(&head).width()) + &"^".repeat(marked.width().max(1));
        Excerpt { line, column: before.len() + 1, text: head.into_iter().chain(tail).collect(), carets }
    }
}

/// A tab's width is the terminal's choice, and other control characters would act on the terminal.
fn printable(text: &str) -> Vec<char> {
    let shown = |c: char| match c {
        _ if c.is_whitespace() => ' ',
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(shown).collect()
}
