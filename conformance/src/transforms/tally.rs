//! What the checks of transformations have shown, and which rules they never met.

use std::collections::BTreeSet;
use std::fmt;

use fusewire::DType;
use fusewire::ir::Op;
use fusewire::ir::graph::Operation;
use itertools::Itertools;

use crate::generate::Steered;

/// Their derivative is zero by definition.
const CONSTANT_BETWEEN_JUMPS: &[&str] =
    &["floor", "ceil", "trunc", "round", "floor_div", "eq", "ne", "lt", "le", "call first"];

/// Only a rule of the user's differentiates these.
const WITHOUT_DERIVATIVE: &[&str] = &["bitcast", "kernel"];

/// These have no operands, but for `map`, which stands for the scalar operations.
const WITHOUT_RULES: &[&str] = &["input", "parameter", "const", "position", "map"];

/// A run fails unless it could judge this share of the tangents, of the batched elements and of the cases.
const LEAST_CHECKED_SHARE: f64 = 0.9;

/// It also fails unless this share of the tangents were not zero.
const LEAST_NONZERO_SHARE: f64 = 0.3;

/// In a shorter run, one case may decide a share.
const LEAST_CASES_FOR_SHARES: u64 = 200;

/// Counts of what was checked of `jvp`, `vjp` and `vmap`. A complex element counts twice.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TransformTally {
    /// Cases whose derivatives were checked.
    pub differentiated: u64,
    /// Cases whose batches were checked.
    pub batched: u64,
    /// Those of either kind whose program was itself a derivative or a batch.
    pub composed: u64,
    /// Those of either kind that could not be judged, since the program's own outputs were huge or not finite.
    pub immoderate: u64,
    /// Tangents that finite differences confirmed, and that were not zero.
    pub tangents_checked: u64,
    /// Tangents that finite differences confirmed to be zero.
    pub tangents_zero: u64,
    /// Tangents near a kink or a jump, or where rounding spoils a difference.
    pub tangents_in_doubt: u64,
    /// Inner products on which `jvp` and `vjp` agreed.
    pub inner_products: u64,
    /// Elements on which `vmap` and a loop agreed.
    pub batched_checked: u64,
    /// Elements of a loop's outputs whose interval was too wide to say much.
    pub batched_in_doubt: u64,
    /// The rules that were applied, as "forward", "reverse" or "batch" and an operation.
    pub rules: BTreeSet<(&'static str, String)>,
}

fn share(part: u64, rest: u64) -> f64 {
    part as f64 / (part + rest).max(1) as f64
}

/// The scalar operations that are chosen, and every other operation and routine, without their options.
fn operations(is_chosen: impl Fn(&Op) -> bool) -> impl Iterator<Item = String> + Clone {
    let scalar = Op::all().chain(Op::erased()).filter(is_chosen).map(|op| family(&op.to_string()).to_owned());
    let kinds = Operation::KINDS.iter().chain(&["rule"]).filter(|kind| !WITHOUT_RULES.contains(kind));
    let routines = fusewire::routine_names().into_iter().map(|name| format!("call {name}"));
    scalar.chain(kinds.map(|&kind| kind.to_owned())).chain(routines).unique().collect_vec().into_iter()
}

/// These come from the IR's own lists, so a new operation needs rules and a recipe before coverage passes.
fn required_rules() -> impl Iterator<Item = (&'static str, String)> {
    let exempt = [CONSTANT_BETWEEN_JUMPS, WITHOUT_DERIVATIVE].concat();
    let differentiable = operations(|op| op.accepts(DType::F64) || op.accepts(DType::C128))
        .filter(move |operation| !exempt.contains(&operation.as_str()));
    let batched = operations(|_| true).chain(Steered::ALL.map(|what| what.name().to_owned()));
    let derivatives = ["forward", "reverse"].into_iter().cartesian_product(differentiable);
    derivatives.chain(batched.map(|operation| ("batch", operation)))
}

/// `reduce` for `reduce.add`.
fn family(operation: &str) -> &str {
    operation.split_once('.').map_or(operation, |(family, _)| family)
}

impl TransformTally {
    pub(crate) fn add(&mut self, other: TransformTally) {
        self.differentiated += other.differentiated;
        self.batched += other.batched;
        self.composed += other.composed;
        self.immoderate += other.immoderate;
        self.tangents_checked += other.tangents_checked;
        self.tangents_zero += other.tangents_zero;
        self.tangents_in_doubt += other.tangents_in_doubt;
        self.inner_products += other.inner_products;
        self.batched_checked += other.batched_checked;
        self.batched_in_doubt += other.batched_in_doubt;
        self.rules.extend(other.rules);
    }

    /// The rules that every operation and routine must have, and that no case applied.
    pub fn rules_never_applied(&self) -> Vec<String> {
        let was_applied = |(mode, operation): &(&str, String)| {
            self.rules.iter().any(|(used_mode, used)| used_mode == mode && family(used) == operation)
        };
        let missing = required_rules().filter(|rule| !was_applied(rule));
        missing.map(|(mode, operation)| format!("the {mode} rule of {operation}")).collect()
    }

    fn judged_tangents(&self) -> f64 {
        share(self.tangents_checked + self.tangents_zero, self.tangents_in_doubt)
    }

    fn nonzero_tangents(&self) -> f64 {
        share(self.tangents_checked, self.tangents_zero + self.tangents_in_doubt)
    }

    /// The ways in which the run has judged too little for a pass to mean much.
    pub fn shortfalls(&self) -> Vec<String> {
        let cases = self.differentiated + self.batched;
        let shares = [
            ("cases could be judged", share(cases - self.immoderate, self.immoderate), LEAST_CHECKED_SHARE),
            ("tangents were checked", self.judged_tangents(), LEAST_CHECKED_SHARE),
            ("tangents were checked and not zero", self.nonzero_tangents(), LEAST_NONZERO_SHARE),
            (
                "batched elements were checked",
                share(self.batched_checked, self.batched_in_doubt),
                LEAST_CHECKED_SHARE,
            ),
        ];
        let low =
            shares.into_iter().filter(|(_, share, least)| cases >= LEAST_CASES_FOR_SHARES && share < least);
        low.map(|(what, share, _)| format!("only {:.1}% of the {what}", 100.0 * share)).collect()
    }
}

impl fmt::Display for TransformTally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let TransformTally { differentiated, batched, composed, immoderate, inner_products, .. } = self;
        write!(f, "{differentiated} were differentiated and {batched} batched; ")?;
        writeln!(f, "{composed} of those were composed, and {immoderate} could not be judged")?;
        writeln!(
            f,
            "{} tangents: {:.1}% checked by finite differences, and {:.1}% also not zero; {inner_products} inner products",
            self.tangents_checked + self.tangents_zero + self.tangents_in_doubt,
            100.0 * self.judged_tangents(),
            100.0 * self.nonzero_tangents(),
        )?;
        let (elements, checked) = (
            self.batched_checked + self.batched_in_doubt,
            share(self.batched_checked, self.batched_in_doubt),
        );
        write!(f, "{elements} batched elements: {:.1}% checked against a loop", 100.0 * checked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coverage_names_the_one_rule_that_is_missing() {
        let rules = [
            ("forward", "erf"),
            ("reverse", "scan"),
            ("batch", "shl"),
            ("batch", "kernel"),
            ("batch", "a repeat whose trips differ"),
        ];
        for (mode, operation) in rules {
            let mut tally = TransformTally { rules: required_rules().collect(), ..TransformTally::default() };
            tally.rules.remove(&(mode, operation.to_owned()));
            assert_eq!(tally.rules_never_applied(), [format!("the {mode} rule of {operation}")]);
        }
    }

    #[test]
    fn a_run_that_judges_too_little_falls_short() {
        let judged =
            TransformTally { batched: 200, batched_checked: 9, tangents_checked: 9, ..Default::default() };
        assert_eq!(judged.shortfalls(), [""; 0]);
        let doubtful = TransformTally { tangents_in_doubt: 3, ..judged };
        assert_eq!(doubtful.shortfalls(), ["only 75.0% of the tangents were checked"]);
    }
}
