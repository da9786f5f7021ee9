//! Removes what nothing needs, and finds where each value that is left lives.

use smallvec::SmallVec;

use super::form::{Form, Item, Operand, Value};
use super::opcodes::{
    COMMUTES, Encoding, HINTS, NO_MEMORY, READS_FLAGS, TESTS, WRITES_MEMORY, general, vector,
};

/// Removes the instructions whose results go unused. The selector counts on this: to combine two operations
/// it just emits the combination.
pub fn prune(form: &mut Form) {
    let (mut uses, mut flags_needed) = (vec![0u32; form.values.len()], false);
    let mut kept = Vec::with_capacity(form.items.len());
    for item in std::mem::take(&mut form.items).into_iter().rev() {
        match item {
            Item::Instruction(ref instruction) => {
                let (code, used) =
                    (instruction.code, instruction.result.is_some_and(|it| uses[it.index()] > 0));
                if !(used
                    || code.is(WRITES_MEMORY | HINTS)
                    || (code.is(TESTS) && std::mem::take(&mut flags_needed)))
                {
                    continue;
                }
                flags_needed |= code.is(READS_FLAGS);
            }
            Item::If(_) | Item::ExitUnless(..) => flags_needed = true,
            Item::EndIf(k) => form.branches[k].merges.retain(|merge| uses[merge.result.index()] > 0),
            Item::EndLoop(k) => {
                for variable in &mut form.loops[k] {
                    variable.result.take_if(|result| uses[result.index()] == 0);
                }
            }
            _ => {}
        }
        form.sources(&item, |source| uses[source.index()] += 1);
        kept.push(item);
    }
    kept.reverse();
    form.items = fold_loads(kept, &uses);
}

/// Makes a load that is used once an operand of its use, unless a store or a jump comes between.
fn fold_loads(mut items: Vec<Item>, uses: &[u32]) -> Vec<Item> {
    let (mut loaded_at, mut folded) = (vec![None; uses.len()], vec![false; items.len()]);
    let mut barrier = 0;
    for now in 0..items.len() {
        let (before, [Item::Instruction(user), ..]) = items.split_at_mut(now) else {
            barrier = now;
            continue;
        };
        if user.code.is(WRITES_MEMORY) {
            barrier = now;
            continue;
        }
        let bytes = user.code.memory_bytes(user.size).filter(|_| !user.code.is(NO_MEMORY));
        let load = |value: Value| match loaded_at[value.index()].map(|at| (at, &before[at])) {
            Some((at, Item::Instruction(load)))
                if at > barrier && load.code.memory_bytes(load.size) == bytes =>
            {
                Some((at, load.rm))
            }
            _ => None,
        };
        if let Operand::Value(last) = user.rm {
            let other = if user.code.encoding == Encoding::Legacy { &mut user.tied } else { &mut user.vvvv };
            if let Some((at, address)) = load(last) {
                (user.rm, folded[at]) = (address, true);
            } else if let Some((at, address)) = other.filter(|_| user.code.is(COMMUTES)).and_then(load) {
                (*other, user.rm, folded[at]) = (Some(last), address, true);
            }
        }
        if let (Some(result), Operand::Memory(_)) = (user.result, user.rm)
            && [general::MOV, vector::MOV, vector::from_general(4), vector::from_general(8)]
                .contains(&user.code)
        {
            loaded_at[result.index()] = (uses[result.index()] == 1).then_some(now);
        }
    }
    let mut folded = folded.into_iter();
    items.retain(|_| folded.next() == Some(false));
    items
}

/// Times are positions in [`Form::items`], from 1 on. Constants and parameters start at 0.
pub struct Lives {
    pub starts: Vec<u32>,
    /// A value that a loop takes from outside lives at least until the loop has ended.
    pub ends: Vec<u32>,
    uses: Vec<SmallVec<[u32; 4]>>,
    /// At each time, how many loops and how many rare branches are open.
    pub depths: Vec<(u8, u8)>,
    /// The time of each loop's `EndLoop`, and of each branch's `EndIf`.
    pub loop_ends: Vec<u32>,
    pub branch_ends: Vec<u32>,
}

impl Lives {
    pub fn new(form: &Form) -> Lives {
        let count = form.values.len();
        let mut lives = Lives {
            starts: vec![0; count],
            ends: vec![0; count],
            uses: vec![SmallVec::new(); count],
            depths: vec![(0, 0)],
            loop_ends: vec![0; form.loops.len()],
            branch_ends: vec![0; form.branches.len()],
        };
        for (now, item) in (1..).zip(&form.items) {
            match *item {
                Item::EndLoop(k) => lives.loop_ends[k] = now,
                Item::EndIf(k) => lives.branch_ends[k] = now,
                _ => {}
            }
        }
        let (mut open, mut rarity) = (Vec::<(u32, u32)>::new(), 0u8);
        for (now, item) in (1..).zip(&form.items) {
            form.sources(item, |source| {
                let k = source.index();
                let entered = open.iter().find(|&&(start, _)| start > lives.starts[k]);
                lives.ends[k] = lives.ends[k].max(entered.map_or(now, |&(_, end)| end));
                lives.uses[k].push(now);
            });
            form.results(item, |result| {
                (lives.starts[result.index()], lives.ends[result.index()]) = (now, now)
            });
            match *item {
                Item::Loop(k) => open.push((now, lives.loop_ends[k])),
                Item::EndLoop(_) => _ = open.pop(),
                Item::Else(k) if form.branches[k].rare => rarity = rarity.saturating_add(1),
                Item::EndIf(k) if form.branches[k].rare => rarity = rarity.saturating_sub(1),
                _ => {}
            }
            lives.depths.push((open.len() as u8, rarity));
        }
        lives
    }

    /// How long it is until a value is next read, in code that is no rarer than the present.
    pub fn next_use(&self, value: Value, now: u32) -> Option<u32> {
        let (uses, rarity) = (&self.uses[value.index()], self.depths[now as usize].1);
        let later = &uses[uses.partition_point(|&time| time <= now)..];
        later.iter().find(|&&time| self.depths[time as usize].1 <= rarity).map(|time| time - now)
    }
}
