use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

/// What a run of the suite found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The seed of the cases.
    pub seed: u64,
    /// What the cases that passed have shown.
    pub passed: Tally,
    /// The others, in order.
    pub failures: Vec<Failure>,
}

/// A case that a target got wrong.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Its number.
    pub case: u64,
    /// The shrunk program as IR text, its inputs, and the first element that differs.
    pub description: String,
}

/// Counts of what was checked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tally {
    /// Cases.
    pub cases: u64,
    /// Cases that ran as a function, which was traced at other sizes.
    pub traced: u64,
    /// Cases that rightly gave an error, for an index out of range.
    pub failed_alike: u64,
    /// Output elements that had one right value, but for the bits of a NaN or the sign of a zero sum.
    pub exact: u64,
    /// Output elements that had to be within an interval.
    pub bounded: u64,
    /// Output elements whose interval was too wide to say much: at least 1, and a quarter of the type's values.
    pub unchecked: u64,
    /// How often each operation was written into a program.
    pub operations: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub(crate) fn add(&mut self, other: Tally) {
        self.cases += other.cases;
        self.traced += other.traced;
        self.failed_alike += other.failed_alike;
        self.exact += other.exact;
        self.bounded += other.bounded;
        self.unchecked += other.unchecked;
        other
            .operations
            .into_iter()
            .for_each(|(name, uses)| *self.operations.entry(name).or_default() += uses);
    }

    /// The operations that the generator knows, and that no program had.
    pub fn unused_operations(&self) -> Vec<&'static str> {
        crate::generate::operations().filter(|name| !self.operations.contains_key(name)).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Failure { case, description } in &self.failures {
            writeln!(f, "case {case} failed, and shrinks to this:\n\n{description}\n")?;
        }
        let Tally { cases, traced, failed_alike, exact, bounded, unchecked, .. } = self.passed;
        let (failed, elements) = (self.failures.len() as u64, exact + bounded + unchecked);
        let share = |count: u64| 100.0 * count as f64 / elements.max(1) as f64;
        writeln!(f, "{} cases ran from seed {}: {cases} passed, {failed} failed", cases + failed, self.seed)?;
        writeln!(f, "{traced} ran as traced functions, and {failed_alike} rightly gave an error")?;
        write!(
            f,
            "{elements} output elements: {:.1}% checked exactly, {:.1}% within an interval, {:.1}% not at all",
            share(exact),
            share(bounded),
            share(unchecked)
        )?;
        match &self.passed.unused_operations()[..] {
            [] => Ok(()),
            unused if unused.len() > 12 => write!(f, "\n{} operations were never generated", unused.len()),
            unused => write!(f, "\nnever generated: {}", unused.iter().format(", ")),
        }
    }
}
