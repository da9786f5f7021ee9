//! Reads the subscripts of `einsum`, as NumPy does.

use itertools::Itertools;

/// An axis's name: a letter's code, or for the axes of an ellipsis a smaller number that falls from the first to the last.
pub type Label = u8;

/// The labels of each operand's axes, and of the result's.
pub struct Subscripts {
    pub operands: Vec<Vec<Label>>,
    pub result: Vec<Label>,
}

/// The letters before an ellipsis, and those after it if there is one.
struct Term(Vec<Label>, Option<Vec<Label>>);

impl Term {
    fn parse(text: &str) -> Result<Term, String> {
        let letters = |part: &str| match part.chars().find(|&it| it != ' ' && !it.is_ascii_alphabetic()) {
            Some('.') => Err(format!("{text:?} has a dot that is not part of its one `...`")),
            Some(other) => Err(format!("a subscript must be a letter, not {other:?}")),
            None => Ok(part.bytes().filter(u8::is_ascii_alphabetic).collect()),
        };
        match text.split_once("...") {
            Some((before, after)) => Ok(Term(letters(before)?, Some(letters(after)?))),
            None => Ok(Term(letters(text)?, None)),
        }
    }

    fn letters(&self) -> usize {
        self.0.len() + self.1.as_ref().map_or(0, Vec::len)
    }

    /// Its labels, with so many axes for its ellipsis. They count from the end, since that is how axes broadcast.
    fn labels(&self, unnamed: usize) -> Vec<Label> {
        let after = self.1.iter().flatten().copied();
        self.0.iter().copied().chain((0..unnamed as Label).rev()).chain(after).collect()
    }
}

/// How an error names an axis.
pub fn describe(label: Label) -> String {
    if label.is_ascii_alphabetic() { format!("`{}`", char::from(label)) } else { "`...`".into() }
}

impl Subscripts {
    /// The error is the rule that is broken.
    pub fn parse(text: &str, ranks: &[usize]) -> Result<Subscripts, String> {
        let (given, result) =
            text.split_once("->").map_or((text, None), |(given, result)| (given, Some(result)));
        let terms = given.split(',').collect_vec();
        if terms.len() != ranks.len() {
            return Err(format!("{text:?} is for {} operands, not {}", terms.len(), ranks.len()));
        }
        let (mut operands, mut unnamed) = (Vec::new(), 0);
        for (number, (text, &rank)) in terms.into_iter().zip(ranks).enumerate() {
            let term = Term::parse(text)?;
            let rest = rank.checked_sub(term.letters()).filter(|&rest| rest == 0 || term.1.is_some());
            let rest = rest
                .ok_or_else(|| format!("{text:?} does not suit operand {number}, which has {rank} axes"))?;
            operands.push(term.labels(rest));
            unnamed = unnamed.max(rest);
        }
        let counts = operands.iter().flatten().copied().filter(u8::is_ascii_alphabetic).counts();
        let lone =
            || counts.iter().filter(|&(_, &count)| count == 1).map(|(&label, _)| label).sorted().collect();
        let result = result.map_or_else(|| Ok(Term(Vec::new(), Some(lone()))), Term::parse)?;
        if unnamed > 0 && result.1.is_none() {
            return Err("the result needs a `...` for the axes that the operands leave unnamed".into());
        }
        let result = result.labels(unnamed);
        if let Some(&label) = result.iter().duplicates().next() {
            return Err(format!("the result names {} twice", describe(label)));
        }
        match result.iter().find(|label| label.is_ascii_alphabetic() && !counts.contains_key(label)) {
            Some(&label) => Err(format!("the result names {}, which no operand has", describe(label))),
            None => Ok(Subscripts { operands, result }),
        }
    }
}
