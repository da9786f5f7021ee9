//! Registers where control flow meets. The first path to arrive decides what they hold, and the others conform.
//!
//! A loop decides on entry which of the values from outside it stay in registers, so nothing is spilled inside
//! it for the sake of code around it. A rare branch comes second, so it pays for its own spills.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::allocate::{Allocator, Location, REGISTERS, Register, State};
use super::encode::Label;
use super::form::{Class, SPARE_SLOTS, Value};
use super::opcodes::Condition;

/// The registers of a class that are left for fetching values from memory, when not all can stay.
const SLACK: usize = 2;

pub struct OpenBranch {
    /// The state at the start of the second side, and later the state after the branch.
    state: State,
    second: Label,
    end: Label,
    /// Whether the second side lies out of line.
    apart: bool,
}

pub struct OpenLoop {
    head: State,
    pub variable_registers: u64,
    start: Label,
    exit: Label,
    /// The code of the first exit's test, the condition to go on, and the place after it.
    test: Option<(Vec<u8>, Condition, Label)>,
}

#[derive(Clone, Copy)]
struct Move {
    /// A value of the kind that moves.
    like: Value,
    from: Location,
    to: Location,
}

impl Allocator<'_> {
    /// The present state, with only the values that pass a test.
    fn keeping(state: &State, keep: impl Fn(Value) -> bool) -> State {
        State { holds: state.holds.map(|value| value.filter(|&value| keep(value))), saved: state.saved }
    }

    /// Finds places in `target` for pairs of a new value and its source, leaving `slack` registers of each class.
    fn admit(&mut self, target: &mut State, pairs: &[(Value, Value)], slack: usize) {
        let mut homeless = Vec::new();
        for &(value, source) in pairs {
            match self.find(&self.state, source).filter(|&register| target.holds[register].is_none()) {
                Some(register) => target.put(register, value, false),
                None => homeless.push(value),
            }
        }
        for value in homeless {
            let class = self.form.class(value);
            match self.registers(class).filter(|&register| target.holds[register].is_none()).nth(slack) {
                Some(register) => target.put(register, value, false),
                None => self.homes[value.index()] = Some(self.new_slot(class)),
            }
        }
    }

    /// The moves that turn the present state into `target`. Values that end by `time` are let go.
    fn moves_to(&mut self, target: &State, pairs: &[(Value, Value)], time: u32) -> Vec<Move> {
        let mut moves = Vec::new();
        let is_new = |value| pairs.iter().any(|&(new, _)| new == value);
        for register in 0..REGISTERS {
            if let Some(value) = target.holds[register]
                && self.state.holds[register] != Some(value)
                && !is_new(value)
            {
                moves.push(Move { like: value, from: self.locate(value), to: Location::Register(register) });
            }
            if let Some(value) = self.state.holds[register]
                && !self.state.is_saved(register)
                && self.end(value) > time
                && self.find(target, value).is_none_or(|there| target.is_saved(there))
            {
                moves.push(Move { like: value, from: Location::Register(register), to: self.home(value) });
            }
        }
        for &(value, source) in pairs {
            let to = self.find(target, value).map_or_else(|| self.home(value), Location::Register);
            moves.push(Move { like: value, from: self.locate(source), to });
        }
        moves.retain(|it| it.from != it.to);
        moves
    }

    /// Makes the moves as if all at once.
    fn perform(&mut self, mut moves: Vec<Move>, target: &State) {
        while !moves.is_empty() {
            let ready = moves.iter().position(|it| moves.iter().all(|other| other.from != it.to));
            let next = ready.map(|k| moves.remove(k)).unwrap_or_else(|| {
                // Only cycles are left. Setting one value aside opens its cycle.
                let Move { like, from, .. } = moves[0];
                let to = Location::Slot(SPARE_SLOTS[0]);
                moves.iter_mut().filter(|it| it.from == from).for_each(|it| it.from = to);
                Move { like, from, to }
            });
            if matches!(next.from, Location::Register(_)) || matches!(next.to, Location::Register(_)) {
                self.transfer(next.like, next.from, next.to);
                continue;
            }
            let class = self.form.class(next.like);
            let is_idle = |&register: &Register| {
                target.holds[register].is_none()
                    && moves.iter().all(|it| it.from != Location::Register(register))
            };
            let idle = self.registers(class).find(is_idle);
            let through =
                Location::Register(idle.or(self.registers(class).next()).expect("there are registers"));
            let aside = idle.is_none().then_some(Location::Slot(SPARE_SLOTS[1]));
            aside.inspect(|&aside| self.transfer_whole(class, through, aside));
            self.transfer(next.like, next.from, through);
            self.transfer(next.like, through, next.to);
            aside.inspect(|&aside| self.transfer_whole(class, aside, through));
        }
    }

    fn conform(&mut self, target: State, pairs: &[(Value, Value)], time: u32) {
        let moves = self.moves_to(&target, pairs, time);
        self.perform(moves, &target);
        self.state = target;
    }

    pub fn open_branch(&mut self, condition: Condition) {
        let (second, end) = (self.assembler.label(), self.assembler.label());
        self.assembler.jump(Some(!condition), second);
        self.branches.push(OpenBranch { state: self.state, second, end, apart: false });
    }

    fn merges(&self, branch: usize, side: usize) -> Vec<(Value, Value)> {
        self.form.branches[branch].merges.iter().map(|merge| (merge.result, merge.sides[side])).collect()
    }

    pub fn change_sides(&mut self, branch: usize) {
        let (end, pairs) = (self.lives.branch_ends[branch], self.merges(branch, 0));
        let mut after = Self::keeping(&self.state, |value| self.end(value) > end);
        self.admit(&mut after, &pairs, 0);
        self.conform(after, &pairs, end);
        let open = self.branches.last_mut().expect("a branch is open");
        std::mem::swap(&mut self.state, &mut open.state);
        open.apart = self.form.branches[branch].rare && !self.assembler.is_rare();
        if open.apart {
            self.assembler.switch(true);
        } else {
            self.assembler.jump(None, open.end);
        }
        self.assembler.bind(open.second);
    }

    pub fn close_branch(&mut self, branch: usize) {
        let open = self.branches.pop().expect("a branch is open");
        self.conform(open.state, &self.merges(branch, 1), self.now);
        if open.apart {
            self.assembler.jump(None, open.end);
            self.assembler.switch(false);
        }
        self.assembler.bind(open.end);
    }

    /// The most registers of each class that the loop's own values need at once, and the values from outside
    /// that it reads, the most often read first. Rare branches do not count.
    fn survey(&self, end: u32) -> ([usize; 3], Vec<Value>) {
        let (start, (depth, rarity)) = (self.now, self.lives.depths[self.now as usize]);
        let (mut weights, mut deaths) = (FxHashMap::default(), vec![[0usize; 3]; (end - start) as usize + 1]);
        let (mut live, mut most) = ([0; 3], [0; 3]);
        for now in start..end {
            let (item, here) = (&self.form.items[now as usize - 1], self.lives.depths[now as usize]);
            if now > start && here.1 <= rarity {
                self.form.sources(item, |source| {
                    if self.lives.starts[source.index()] < start {
                        *weights.entry(source).or_insert(0u64) += 1 << (3 * (here.0 - depth)).min(30);
                    }
                });
            }
            self.form.results(item, |result| {
                let class = self.form.class(result) as usize;
                live[class] += 1;
                deaths[(self.end(result).min(end) - start) as usize][class] += 1;
            });
            for class in 0..3 {
                live[class] -= deaths[(now - start) as usize][class];
                most[class] = most[class].max(if here.1 <= rarity { live[class] } else { 0 });
            }
        }
        let mut invariants: Vec<_> = weights.into_iter().collect();
        invariants.sort_unstable_by_key(|&(value, weight)| (Reverse(weight), value.0));
        (most, invariants.into_iter().map(|(value, _)| value).collect())
    }

    pub fn open_loop(&mut self, number: usize) {
        let (form, end) = (self.form, self.lives.loop_ends[number]);
        let (pressure, invariants) = self.survey(end);
        let bystanders = self.state.holds.into_iter().flatten();
        let bystanders: Vec<_> =
            bystanders.filter(|it| self.end(*it) >= end && !invariants.contains(it)).collect();
        let (mut residents, mut crowded) = (Vec::new(), [false; 3]);
        for class in [Class::General, Class::Vector, Class::Mask] {
            let own = |value: &&Value| form.class(**value) == class;
            let room = self.registers(class).count().saturating_sub(pressure[class as usize]);
            crowded[class as usize] = invariants.iter().filter(own).count() > room;
            let room = room.saturating_sub(if crowded[class as usize] { SLACK } else { 0 });
            residents.extend(invariants.iter().chain(&bystanders).filter(own).take(room));
        }
        let mut head = Self::keeping(&self.state, |value| residents.contains(&value));
        let pairs: Vec<_> = form.loops[number].iter().map(|it| (it.current, it.initial)).collect();
        self.admit(&mut head, &pairs, 0);
        for value in residents {
            let class = form.class(value);
            match self.find(&head, value) {
                // It may yet lose its register for part of each trip, and should not be stored each time.
                Some(register) => head.saved |= u64::from(crowded[class as usize]) << register,
                None => {
                    let free = self.registers(class).find(|&register| head.holds[register].is_none());
                    free.inspect(|&register| head.put(register, value, true));
                }
            }
        }
        self.conform(head, &pairs, self.now);
        let mut variable_registers = 0;
        for variable in &form.loops[number] {
            if let Some(register) = self.find(&head, variable.current) {
                self.hints[variable.next.index()] = Some(register as u8);
                variable_registers |= 1 << register;
            }
        }
        let (start, exit) = (self.assembler.label(), self.assembler.label());
        self.assembler.bind(start);
        self.loops.push(OpenLoop { head, variable_registers, start, exit, test: None });
    }

    /// What the registers hold on leaving the innermost loop: what they did at its head, if that is still needed.
    fn on_leaving(&self, number: usize) -> (State, Vec<(Value, Value)>) {
        let kept = self.form.loops[number].iter().filter(|variable| variable.result.is_some());
        let pairs: Vec<_> = kept.map(|variable| (variable.current, variable.current)).collect();
        let needed =
            |value| self.end(value) > self.lives.loop_ends[number] || pairs.contains(&(value, value));
        (Self::keeping(&self.loops.last().expect("a loop is open").head, needed), pairs)
    }

    pub fn exit_unless(&mut self, number: usize, condition: Condition) {
        let (target, pairs) = self.on_leaving(number);
        let moves = self.moves_to(&target, &pairs, self.lives.loop_ends[number]);
        let (open, rest) = (self.loops.last_mut().expect("a loop is open"), self.assembler.label());
        let exit = open.exit;
        if moves.is_empty() {
            if open.test.is_none() {
                open.test = self.assembler.movable_since(open.start).map(|code| (code, condition, rest));
            }
            self.assembler.jump(Some(!condition), exit);
        } else {
            let (detour, inline) = (self.assembler.label(), self.assembler.is_rare());
            if inline {
                self.assembler.jump(Some(condition), rest);
            } else {
                self.assembler.jump(Some(!condition), detour);
            }
            self.assembler.switch(true);
            self.assembler.bind(detour);
            self.perform(moves, &target);
            self.assembler.jump(None, exit);
            self.assembler.switch(inline);
        }
        self.assembler.bind(rest);
    }

    pub fn repeat(&mut self, number: usize) {
        let pairs: Vec<_> = self.form.loops[number].iter().map(|it| (it.current, it.next)).collect();
        self.conform(self.loops.last().expect("a loop is open").head, &pairs, self.now);
        let open = self.loops.last().expect("a loop is open");
        // A second copy of the test saves a jump on each trip.
        match &open.test {
            Some((code, condition, rest)) => {
                self.assembler.bytes(code);
                self.assembler.jump(Some(*condition), *rest);
            }
            None => self.assembler.jump(None, open.start),
        }
    }

    pub fn close_loop(&mut self, number: usize) {
        self.state = self.on_leaving(number).0;
        for variable in &self.form.loops[number] {
            let Some(result) = variable.result else { continue };
            match self.find(&self.state, variable.current) {
                Some(register) => self.state.put(register, result, false),
                None => self.homes[result.index()] = self.homes[variable.current.index()],
            }
        }
        let open = self.loops.pop().expect("a loop is open");
        self.assembler.bind(open.exit);
    }
}
