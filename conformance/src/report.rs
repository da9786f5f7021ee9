use std::collections::BTreeMap;
use std::fmt;

use fusewire::{DType, Device};
use itertools::Itertools;

use crate::matrix::Matrix;
use crate::{TransformTally, Trial, Verdict};

/// What a run of the suite found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The device that was checked.
    pub device: Device,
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
    /// The last of those alone, or the error that the target gave.
    pub mismatch: String,
    /// The shrunk program with all of its inputs, if that fails on its own. Its text can be saved and run again.
    pub trial: Option<Trial>,
}

/// Counts of what was checked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tally {
    /// Cases.
    pub cases: u64,
    /// Cases that ran as a function, which was traced at other sizes.
    pub traced: u64,
    /// Cases that ran a second time, with passes off.
    pub rerun: u64,
    /// Cases that were rightly refused, since one node needed more than the device's capabilities state.
    pub unsupported: u64,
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
    /// What was checked of derivatives and batches, in a run of [transforms](crate::Suite::transforms).
    pub transforms: Option<TransformTally>,
    pub(crate) matrix: Matrix,
}

impl Tally {
    pub(crate) fn add(&mut self, other: Tally) {
        self.cases += other.cases;
        self.traced += other.traced;
        self.rerun += other.rerun;
        self.unsupported += other.unsupported;
        self.matrix.merge(other.matrix);
        self.failed_alike += other.failed_alike;
        self.exact += other.exact;
        self.bounded += other.bounded;
        self.unchecked += other.unchecked;
        if let Some(transforms) = other.transforms {
            self.transforms.get_or_insert_default().add(transforms);
        }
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

impl Report {
    /// What is known of an operation, as IR text names it, at a type. `None` if it is not defined there.
    pub fn verdict(&self, operation: &str, dtype: DType) -> Option<Verdict> {
        self.passed.matrix.verdict(operation, dtype, &self.device.capabilities.types)
    }

    /// The IR's operations, the device's types, the generator's recipes, and the uses of halves and complex numbers
    /// that no program had. For a run of transforms, the rules and its own recipes.
    pub fn never_generated(&self) -> Vec<String> {
        if let Some(transforms) = &self.passed.transforms {
            let unused = crate::generate::smooth_operations()
                .filter(|name| !self.passed.operations.contains_key(name));
            return transforms.rules_never_applied().into_iter().chain(unused.map(String::from)).collect();
        }
        let uses = crate::generate::uses_of_erased_types(&self.device.capabilities.types);
        let unused = uses.filter(|name| !self.passed.operations.contains_key(name));
        let recipes = self.passed.unused_operations().into_iter().chain(unused).map(String::from);
        self.passed.matrix.gaps(&self.device.capabilities.types).into_iter().chain(recipes).unique().collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Failure { case, description, .. } in &self.failures {
            writeln!(f, "case {case} failed, and shrinks to this:\n\n{description}\n")?;
        }
        let Tally { cases, traced, rerun, unsupported, failed_alike, exact, bounded, unchecked, .. } =
            self.passed;
        let (failed, elements) = (self.failures.len() as u64, exact + bounded + unchecked);
        let share = |count: u64| 100.0 * count as f64 / elements.max(1) as f64;
        let (ran, passed) = (cases + failed, cases - unsupported);
        write!(f, "{ran} cases ran from seed {}: ", self.seed)?;
        writeln!(f, "{passed} passed, {failed} failed, {unsupported} past the device's limits")?;
        write!(f, "{traced} ran as traced functions, {rerun} ran again with passes off, ")?;
        writeln!(f, "and {failed_alike} rightly gave an error")?;
        write!(
            f,
            "{elements} output elements: {:.1}% checked exactly, {:.1}% within an interval, {:.1}% not at all",
            share(exact),
            share(bounded),
            share(unchecked)
        )?;
        if let Some(transforms) = &self.passed.transforms {
            write!(f, "\n{transforms}")?;
        }
        match &self.never_generated()[..] {
            [] => Ok(()),
            unused if unused.len() > 12 => write!(f, "\n{} operations were never generated", unused.len()),
            unused => write!(f, "\nnever generated: {}", unused.iter().format(", ")),
        }
    }
}
