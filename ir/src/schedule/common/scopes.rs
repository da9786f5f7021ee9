//! Sorts scalar code into the sides of its branches. A step goes in the innermost side that holds all of its users.

use rustc_hash::FxHashMap;

use crate::stage::{ScalarStep, StepId};
use crate::{DType, Op};

/// Deeper branches are plain selects, since a shader's blocks may nest only so far.
const MAX_DEPTH: usize = 10;

/// Sides that take no more additions between them are cheaper than a branch.
const MAX_SELECTED_COST: u32 = 12;

pub const OUTERMOST: usize = 0;

#[derive(Default)]
struct Scope {
    parent: usize,
    depth: usize,
    /// From the last to the first.
    steps: Vec<StepId>,
    /// That of the scopes inside it too.
    cost: u32,
}

pub struct Scopes {
    scopes: Vec<Scope>,
    /// For a select, the scope for true. That for false is the next.
    sides: FxHashMap<StepId, usize>,
}

impl Scopes {
    /// `None` if the code has no branch, or has a loop, whose steps must stay in their order.
    pub fn new(steps: &[ScalarStep], results: &[StepId]) -> Option<Scopes> {
        steps.iter().find(|step| matches!(step, ScalarStep::Branch(_)))?;
        if steps.iter().any(|step| matches!(step, ScalarStep::Enter { .. })) {
            return None;
        }
        let mut all = Scopes { scopes: vec![Scope::default()], sides: FxHashMap::default() };
        let mut homes = vec![None; steps.len()];
        results.iter().for_each(|&result| homes[result] = Some(OUTERMOST));
        for (id, step) in steps.iter().enumerate().rev() {
            let home = homes[id].unwrap_or(OUTERMOST);
            all.add(home, id, step);
            let is_branch = all.scopes[home].depth < MAX_DEPTH
                && matches!(step, ScalarStep::Apply(Op::Select, args) if matches!(steps[args[0]], ScalarStep::Branch(_)));
            let sides = is_branch.then(|| all.open_sides(home, id));
            for (place, used) in step.uses().into_iter().enumerate() {
                let wanted = sides.filter(|_| place > 0).map_or(home, |first| first + place - 1);
                homes[used] = Some(homes[used].map_or(wanted, |other| all.around(other, wanted)));
            }
        }
        for inner in (1..all.scopes.len()).rev() {
            let Scope { parent, cost, .. } = all.scopes[inner];
            all.scopes[parent].cost += cost;
        }
        Some(all)
    }

    fn add(&mut self, scope: usize, id: StepId, step: &ScalarStep) {
        self.scopes[scope].steps.push(id);
        self.scopes[scope].cost += match step {
            ScalarStep::Apply(op, _) => op.cost(DType::F32),
            ScalarStep::Read(..) => 2,
            _ => 0,
        };
    }

    fn open_sides(&mut self, parent: usize, select: StepId) -> usize {
        let (first, depth) = (self.scopes.len(), self.scopes[parent].depth + 1);
        self.scopes.extend([0, 1].map(|_| Scope { parent, depth, ..Scope::default() }));
        self.sides.insert(select, first);
        first
    }

    /// The innermost scope around both. A scope comes after its parent.
    fn around(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            (a, b) = (a.min(b), self.scopes[a.max(b)].parent);
        }
        a
    }

    pub fn steps(&self, scope: usize) -> impl Iterator<Item = StepId> {
        self.scopes[scope].steps.iter().rev().copied()
    }

    /// A select's scopes for true and for false, and whether they are worth a branch.
    pub fn sides(&self, select: StepId) -> Option<([usize; 2], bool)> {
        let first = *self.sides.get(&select)?;
        Some(([first, first + 1], self.scopes[first].cost + self.scopes[first + 1].cost > MAX_SELECTED_COST))
    }
}
