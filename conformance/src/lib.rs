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

mod check;
mod checked;
mod generate;
mod oracle;
mod report;

use std::ops::Range;
use std::sync::Mutex;

use check::check;
pub use checked::{Checked, CheckedBuffer};
use fusewire::Target;
use generate::Case;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rayon::prelude::*;
pub use report::{Failure, Report, Tally};

/// A choice of cases. A seed and a case's number decide its program, given the device's element types.
#[derive(Clone, Debug)]
pub struct Suite {
    seed: u64,
    cases: Range<u64>,
    max_failures: usize,
    shrink_steps: usize,
    explain: bool,
}

impl Suite {
    /// The first 1,000 cases from a seed, as far as the first failure.
    pub fn new(seed: u64) -> Suite {
        Suite { seed, cases: 0..1000, max_failures: 1, shrink_steps: 200, explain: false }
    }

    /// Runs the cases with these numbers.
    #[must_use]
    pub fn cases(self, cases: Range<u64>) -> Suite {
        Suite { cases, ..self }
    }

    /// Goes on until this many cases have failed.
    #[must_use]
    pub fn max_failures(self, max_failures: usize) -> Suite {
        Suite { max_failures: max_failures.max(1), ..self }
    }

    /// Tries at most this many smaller programs for each failure.
    #[must_use]
    pub fn shrink_steps(self, shrink_steps: usize) -> Suite {
        Suite { shrink_steps, ..self }
    }

    /// Whether a failure also shows the target's passes, kernels and generated code.
    #[must_use]
    pub fn explain(self, explain: bool) -> Suite {
        Suite { explain, ..self }
    }

    /// Runs the cases in parallel, and shrinks those that fail.
    pub fn run(&self, target: &Target) -> Report {
        let found = Mutex::new((Tally::default(), Vec::new()));
        let lock = || found.lock().expect("no panic");
        let wanted = self.cases.clone().take_while(|_| lock().1.len() < self.max_failures);
        wanted.par_bridge().for_each(|case| {
            match check(target, &self.case(target, case).current(), self.explain) {
                Ok(tally) => lock().0.add(tally),
                Err(description) => lock().1.push(Failure { case, description }),
            }
        });
        let (passed, mut failures) = found.into_inner().expect("no panic");
        failures.sort_by_key(|failure| failure.case);
        failures.truncate(self.max_failures);
        failures.par_iter_mut().for_each(|failure| self.shrink(target, failure));
        Report { seed: self.seed, passed, failures }
    }

    fn case(&self, target: &Target, number: u64) -> impl ValueTree<Value = Case> {
        let mut seed = [0; 16];
        fastrand::Rng::with_seed(fastrand::Rng::with_seed(self.seed).u64(..) ^ number).fill(&mut seed);
        let rng = TestRng::from_seed(RngAlgorithm::XorShift, &seed);
        let mut runner = TestRunner::new_with_rng(Config::default(), rng);
        generate::cases(target.device().capabilities.grain_shift > 0)
            .new_tree(&mut runner)
            .expect("no case is rejected")
    }

    fn shrink(&self, target: &Target, failure: &mut Failure) {
        let (mut case, mut fails) = (self.case(target, failure.case), true);
        for _ in 0..self.shrink_steps {
            if !(if fails { case.simplify() } else { case.complicate() || case.simplify() }) {
                break;
            }
            let smaller = check(target, &case.current(), self.explain).err();
            fails = smaller.is_some();
            failure.description = smaller.unwrap_or(std::mem::take(&mut failure.description));
        }
    }
}
