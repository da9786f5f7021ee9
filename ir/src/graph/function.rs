//! A graph with a signature, which can be applied to arguments of many sizes.

use std::fmt::{self, Write};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Graph, Operation, Type, Value};
use crate::DType;
use crate::error::{Error, Result, ensure};
use crate::index::{Expr, Var};

/// A graph whose sizes are its parameters' extents and sizes, in order, and then its counts. Any inputs after its
/// parameters are arrays that it has captured.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// What it takes.
    pub signature: Vec<Parameter>,
    /// What it computes.
    pub graph: Graph,
    /// The values that are sizes: an `i32` that is computed, or an `i64` position that names a formula. Each depends
    /// only on earlier sizes.
    pub counts: Vec<Value>,
    /// What the sizes must meet.
    pub requirements: Vec<Requirement>,
}

/// What a function takes in one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Parameter {
    /// An array, with each extent that the function is valid for, where it is valid for only one.
    Array(DType, Vec<Option<u64>>),
    /// A number.
    Scalar(DType),
    /// A size, likewise.
    Size(Option<u64>),
}

/// A rule about sizes that could not be checked when an operation was applied.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    /// This must not be negative.
    pub slack: Expr,
    /// A template, in which a word such as `n3` before the caller's place stands for a size.
    pub message: Arc<str>,
}

impl Function {
    /// The element types of the arrays among its parameters.
    pub fn array_parameters(&self) -> impl Iterator<Item = DType> {
        self.signature
            .iter()
            .filter_map(|it| if let Parameter::Array(dtype, _) = it { Some(*dtype) } else { None })
    }

    /// The types of the numbers among its parameters.
    pub fn scalar_parameters(&self) -> impl Iterator<Item = DType> {
        self.signature
            .iter()
            .filter_map(|it| if let Parameter::Scalar(dtype) = it { Some(*dtype) } else { None })
    }

    /// How many sizes come from the arguments.
    pub fn given_sizes(&self) -> usize {
        let sizes = self.signature.iter().map(|parameter| match parameter {
            Parameter::Array(_, extents) => extents.len(),
            Parameter::Scalar(_) => 0,
            Parameter::Size(_) => 1,
        });
        sizes.sum()
    }

    /// The formula that a count names, if it is one.
    pub fn formula(&self, count: Value) -> Option<&Expr> {
        let node = self.graph.node(count);
        match &node.operation {
            Operation::Position(formula) if node.types[0] == Type::scalar(DType::I64) => Some(formula),
            _ => None,
        }
    }

    /// The first requirement that these sizes break, among those that need no data.
    pub fn broken_without_data(&self, mut sizes: Vec<u64>) -> Option<String> {
        for formula in self.counts.iter().map_while(|&count| self.formula(count)) {
            sizes.push(formula.evaluate(&sizes).try_into().ok()?);
        }
        let mut decided = self.requirements.iter().filter(|rule| rule.is_decided_by(sizes.len()));
        decided.find(|rule| rule.slack.evaluate(&sizes) < 0).map(|rule| rule.explain(&sizes))
    }

    /// The part that computes a count, from the first `known` sizes.
    #[must_use]
    pub fn counting(&self, count: Value, known: usize) -> Function {
        let mut graph = self.graph.clone();
        (graph.outputs, graph.checks) = (vec![count], Vec::new());
        let requirements =
            self.requirements.iter().filter(|rule| rule.is_decided_by(known)).cloned().collect();
        Function {
            signature: self.signature.clone(),
            graph: graph.pruned(),
            counts: Vec::new(),
            requirements,
        }
    }

    /// Its graph with numbers for all its sizes, which must meet the requirements.
    pub fn at(self, sizes: &[u64]) -> Result<Graph> {
        if let Some(broken) = self.requirements.iter().find(|rule| rule.slack.evaluate(sizes) < 0) {
            return Err(Error::Invalid(broken.explain(sizes)));
        }
        let mut graph = if self.counts.is_empty() { self.graph } else { self.graph.pruned() };
        if !sizes.is_empty() {
            graph.substitute_sizes(|symbol| (sizes[symbol as usize] as i64).into());
        }
        Ok(graph)
    }

    /// Checks that the graph asks only for what the signature and some captured arrays give. Each evaluation checks
    /// the arrays' lengths.
    pub fn verify(&self, captured: &[DType]) -> Result<()> {
        let arrays = self.array_parameters().chain(captured.iter().copied()).collect_vec();
        let scalars = self.scalar_parameters().collect_vec();
        for (value, node) in self.graph.nodes() {
            let given = match node.operation {
                Operation::Input(slot) => arrays.get(slot as usize),
                Operation::Parameter(slot) => scalars.get(slot as usize),
                _ => continue,
            };
            ensure!(given == Some(&node.dtype()), "{value} stands for nothing of its type");
        }
        self.verify_sizes()
    }

    fn verify_sizes(&self) -> Result<()> {
        let all = self.given_sizes() + self.counts.len();
        let is_from =
            |first: usize| move |var| !matches!(var, Var::Size(symbol) if (symbol as usize) < first);
        ensure!(sizes_used(self.graph.clone()) <= all, "the graph uses a size that does not exist");
        let are_known = self.requirements.iter().all(|rule| !rule.slack.mentions(is_from(all)));
        ensure!(are_known, "a requirement uses a size that does not exist");
        for (&count, earlier) in self.counts.iter().zip(self.given_sizes()..) {
            ensure!(self.graph.contains(count), "a count is not in the graph");
            if let Some(formula) = self.formula(count) {
                ensure!(!formula.mentions(is_from(earlier)), "a formula depends on a later size");
                continue;
            }
            ensure!(*self.graph.type_of(count) == Type::scalar(DType::I32), "a count is not one i32");
            ensure!(
                sizes_used(self.counting(count, earlier).graph) <= earlier,
                "a count depends on a later size"
            );
        }
        Ok(())
    }
}

fn sizes_used(mut graph: Graph) -> usize {
    let mut used = 0;
    graph.substitute_sizes(|symbol| {
        used = used.max(symbol as usize + 1);
        1.into()
    });
    used
}

impl Requirement {
    /// Puts an expression in place of each size. `size` must know all those of the slack.
    pub fn substitute_sizes(&mut self, size: &mut impl FnMut(u32) -> Option<Expr>) {
        self.slack =
            self.slack.substitute_sizes(&mut |symbol| size(symbol).expect("a rule keeps its symbols"));
        self.message = self.fill_template(size).into();
    }

    /// Whether it mentions only the first `known` sizes.
    fn is_decided_by(&self, known: usize) -> bool {
        !self.slack.mentions(|var| var >= Var::Size(known as u32))
    }

    /// The message, with numbers for the sizes that are known.
    fn explain(&self, sizes: &[u64]) -> String {
        self.fill_template(&mut |symbol| sizes.get(symbol as usize).map(|&size| (size as i64).into()))
    }

    fn fill_template(&self, size: &mut impl FnMut(u32) -> Option<Expr>) -> String {
        let (rule, place) = self.message.split_at(self.message.rfind(" (at ").unwrap_or(self.message.len()));
        let (mut filled, mut copied) = (String::with_capacity(self.message.len()), 0);
        for (start, _) in rule.match_indices('n') {
            let digits =
                rule[start + 1..].split(|letter: char| !letter.is_alphanumeric()).next().unwrap_or("");
            if let Ok(symbol) = digits.parse()
                && !rule[..start].ends_with(char::is_alphanumeric)
                && let Some(size) = size(symbol)
            {
                _ = write!(filled, "{}{size}", &rule[copied..start]);
                copied = start + 1 + digits.len();
            }
        }
        filled + &rule[copied..] + place
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Parameter::Array(dtype, fixed) => {
                let extents = fixed.iter().map(|fixed| fixed.map_or("_".into(), |extent| extent.to_string()));
                write!(f, "{dtype}[{}]", extents.format(", "))
            }
            Parameter::Scalar(dtype) => write!(f, "{dtype}"),
            Parameter::Size(None) => write!(f, "size"),
            Parameter::Size(Some(fixed)) => write!(f, "size {fixed}"),
        }
    }
}
