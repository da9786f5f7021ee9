//! Fusewire's conformance suite: random programs, checked against the reference interpreter.
//!
//! ```
//! use fusewire_conformance::Suite;
//!
//! let report = Suite::new(7).cases(0..10).run(&fusewire::Target::named("cpu")?);
//! assert!(report.failures.is_empty(), "{report}");
//! # fusewire::Result::<()>::Ok(())
//! ```
//!
//! A target is held to IEEE arithmetic, less what its [`Rounding`](fusewire::ir::Rounding) states.

mod accuracy;
mod check;
mod checked;
mod compare;
mod generate;
mod matrix;
mod oracle;
mod report;
mod table;
#[cfg(test)]
mod text_tests;
mod transforms;
mod trial;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use accuracy::Accuracy;
use check::{Mismatch, Reopen};
pub use checked::{Checked, CheckedBuffer};
use fusewire::{Result, Target};
use generate::Case;
use itertools::Itertools;
pub use matrix::Verdict;
use parking_lot::Mutex;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rayon::prelude::*;
pub use report::{Failure, Report, Tally};
pub use table::Table;
pub use transforms::{ArrayFunction, TransformTally, Transformations};
pub use trial::Trial;

#[cfg(doctest)]
#[doc = include_str!("../../docs/writing-a-target.md")]
struct Manual;

/// A failure's description shows this many elements of each input.
const SHOWN_ELEMENTS: usize = 40;

/// A choice of cases. A seed and a case's number decide its program, given the device's capabilities.
#[derive(Clone, Debug)]
pub struct Suite {
    seed: u64,
    cases: Range<u64>,
    time_limit: Duration,
    max_failures: usize,
    shrink_steps: usize,
    explain: bool,
    small: bool,
    on_failure: fn(u64, &str),
    transformations: Option<Transformations>,
}

impl Suite {
    /// The first 1,000 cases from a seed, as far as the first failure.
    pub fn new(seed: u64) -> Suite {
        Suite {
            seed,
            cases: 0..1000,
            time_limit: Duration::MAX,
            max_failures: 1,
            shrink_steps: 200,
            explain: false,
            small: false,
            on_failure: |_, _| {},
            transformations: None,
        }
    }

    /// Runs other cases, whose programs are differentiated and batched. `jvp` is checked against finite differences,
    /// `vjp` against `jvp`, and `vmap` against a loop. Then the target runs what they gave.
    #[must_use]
    pub fn transforms(self) -> Suite {
        self.transforms_by(Transformations::default())
    }

    /// The same, with other transformations than the library's, or with one more operation.
    #[must_use]
    pub fn transforms_by(self, transformations: Transformations) -> Suite {
        Suite { transformations: Some(transformations), ..self }
    }

    /// Runs the cases with these numbers.
    #[must_use]
    pub fn cases(self, cases: Range<u64>) -> Suite {
        Suite { cases, ..self }
    }

    /// Starts no case but the first after this long. Those that are running still end, and failures are still shrunk.
    #[must_use]
    pub fn time_limit(self, time_limit: Duration) -> Suite {
        Suite { time_limit, ..self }
    }

    /// Goes on until this many cases have failed.
    #[must_use]
    pub fn max_failures(self, max_failures: usize) -> Suite {
        Suite { max_failures: max_failures.max(1), ..self }
    }

    /// Tries at most this many smaller programs for each failure, and then as many smaller graphs.
    #[must_use]
    pub fn shrink_steps(self, shrink_steps: usize) -> Suite {
        Suite { shrink_steps, ..self }
    }

    /// Whether a failure also shows the target's passes, kernels and generated code.
    #[must_use]
    pub fn explain(self, explain: bool) -> Suite {
        Suite { explain, ..self }
    }

    /// Whether inputs have only a few thousand elements, as suits a simulator. On a device with a
    /// [`grain_shift`](fusewire::ir::Capabilities::grain_shift) they always do.
    #[must_use]
    pub fn small(self, small: bool) -> Suite {
        Suite { small, ..self }
    }

    /// Gives a function the number and the mismatch of each case as it fails, since shrinking may take long.
    #[must_use]
    pub fn on_failure(self, on_failure: fn(u64, &str)) -> Suite {
        Suite { on_failure, ..self }
    }

    /// Runs the cases in parallel, and shrinks those that fail. It cannot empty the target's caches.
    pub fn run(&self, target: &Target) -> Report {
        self.run_with(target, &|| Ok(target.clone()))
    }

    /// The same on the target with a name. Each run with passes off is on a second one, with its caches cleared.
    pub fn run_named(&self, name: &str) -> Result<Report> {
        // A driver may take a second to open a device.
        let spare = Target::open(name)?;
        Ok(self.run_with(&Target::named(name)?, &|| {
            spare.clear_caches();
            Ok(spare.clone())
        }))
    }

    fn run_with(&self, target: &Target, reopen: Reopen) -> Report {
        let transforms = self.transformations.map(|_| TransformTally::default());
        let found = Mutex::new((Tally { transforms, ..Tally::default() }, Vec::new()));
        let start = Instant::now();
        let wanted = self.cases.clone().take_while(|&case| {
            let has_time = case == self.cases.start || start.elapsed() < self.time_limit;
            has_time && found.lock().1.len() < self.max_failures
        });
        wanted.par_bridge().for_each(|case| {
            match self.check(target, reopen, &self.case(target, case).current()) {
                Ok(tally) => found.lock().0.add(tally),
                Err(mismatch) => {
                    (self.on_failure)(case, &mismatch.description);
                    found.lock().1.push((case, mismatch));
                }
            }
        });
        let (mut passed, mut failed) = found.into_inner();
        failed.sort_by_key(|&(case, _)| case);
        failed.truncate(self.max_failures);
        let shrink = |(case, mismatch)| (case, self.shrink(target, reopen, case, mismatch));
        let failures =
            failed.into_par_iter().map(shrink).collect::<Vec<_>>().into_iter().map(|(case, shrunk)| {
                let (mismatch, replays) = shrunk;
                let cells = mismatch.trial.iter().flat_map(|trial| matrix::cells(trial.graph()));
                passed.matrix.record(cells, Verdict::Failed);
                let description = self.describe(target, &mismatch, replays);
                Failure {
                    case,
                    description,
                    mismatch: mismatch.description,
                    trial: mismatch.trial.filter(|_| replays),
                }
            });
        let failures = failures.collect();
        Report { device: target.device().clone(), seed: self.seed, passed, failures }
    }

    fn check(&self, target: &Target, reopen: Reopen, case: &Case) -> Result<Tally, Box<Mismatch>> {
        match self.transformations.zip(case.plan.as_ref()) {
            Some((transformations, plan)) => transforms::check(target, transformations, case, plan),
            None => check::check(target, reopen, case),
        }
    }

    fn case(&self, target: &Target, number: u64) -> impl ValueTree<Value = Case> {
        let mut seed = [0; 16];
        fastrand::Rng::with_seed(fastrand::Rng::with_seed(self.seed).u64(..) ^ number).fill(&mut seed);
        let rng = TestRng::from_seed(RngAlgorithm::XorShift, &seed);
        let mut runner = TestRunner::new_with_rng(Config::default(), rng);
        let cases = match self.transformations {
            Some(_) => transforms::cases().boxed(),
            None => generate::cases(self.small || target.device().capabilities.grain_shift > 0).boxed(),
        };
        cases.new_tree(&mut runner).expect("no case is rejected")
    }

    /// Shrinks the program's steps, and then its graph. Also tells whether the graph alone fails.
    fn shrink(
        &self,
        target: &Target,
        reopen: Reopen,
        number: u64,
        mut mismatch: Box<Mismatch>,
    ) -> (Mismatch, bool) {
        let (mut case, mut fails) = (self.case(target, number), true);
        for _ in 0..self.shrink_steps {
            if !(if fails { case.simplify() } else { case.complicate() || case.simplify() }) {
                break;
            }
            let smaller = self.check(target, reopen, &case.current()).err();
            fails = smaller.is_some();
            mismatch = smaller.unwrap_or(mismatch);
        }
        let Mismatch { description, mut trial } = *mismatch;
        let replayed = trial.as_mut().and_then(|trial| trial.shrink(target, self.shrink_steps));
        let replays = replayed.is_some();
        (Mismatch { description: replayed.unwrap_or(description), trial }, replays)
    }

    fn describe(&self, target: &Target, Mismatch { description, trial }: &Mismatch, replays: bool) -> String {
        let Some(trial) = trial else { return description.clone() };
        let explanation = self.explain.then(|| match trial.explain(target) {
            Ok(explanation) => explanation.to_string(),
            Err(error) => format!("it cannot be explained: {error}"),
        });
        let caveat =
            (!replays).then(|| "the graph alone does not fail again, so only the case repeats it".into());
        let parts =
            [explanation, Some(format!("{trial:.SHOWN_ELEMENTS$}")), Some(description.clone()), caveat];
        parts.iter().flatten().join("\n")
    }
}
