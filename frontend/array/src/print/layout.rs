//! Arranges words in nested brackets.

use super::EDGE;

const LINE_WIDTH: usize = 75;

pub struct Axis {
    /// How many of its entries are printed.
    pub shown: usize,
    /// Whether others are left out, after the first `EDGE`.
    pub cut: bool,
}

/// `words` are in row-major order. There is at least one word and one axis.
pub fn nest(words: &[String], axes: &[Axis]) -> String {
    block(words, axes, 1)
}

/// A block whose entries are inside `depth` brackets.
fn block(words: &[String], axes: &[Axis], depth: usize) -> String {
    let (axis, inner) = axes.split_first().expect("a block has an axis");
    let entry =
        |words: &[String]| if inner.is_empty() { words[0].clone() } else { block(words, inner, depth + 1) };
    let mut entries: Vec<String> = words.chunks(words.len() / axis.shown).map(entry).collect();
    if axis.cut {
        entries.insert(EDGE, "...".into());
    }
    // Every line leaves room for the brackets to open and to close.
    let lines = if inner.is_empty() { wrap(entries, LINE_WIDTH - 2 * depth) } else { entries };
    format!("[{}]", lines.join(&("\n".repeat(inner.len().max(1)) + &" ".repeat(depth))))
}

fn wrap(words: Vec<String>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= width => line.extend([" ", &word]),
            full => {
                full.into_iter().for_each(|line| line.truncate(line.trim_end().len()));
                lines.push(word);
            }
        }
    }
    lines
}
