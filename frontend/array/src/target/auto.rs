//! Chooses the device that `auto` stands for: the best GPU that gets a small kernel right, or else the CPU.
//!
//! Discrete GPUs come before integrated ones. Among those of one kind, the driver that serves best comes first.

use fusewire_runtime::{Candidate, Error, ErrorKind, Result, Support};
use itertools::Itertools;

use super::{Target, built_in};
use crate::Array;
use crate::arrays::{from_nodes, nodes};

/// What `auto` stands for, and why it is no other device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AutoChoice {
    /// The target that it opens.
    pub target: Target,
    /// The name of each other device of OpenCL's or wgpu's, and why it was passed over.
    pub passed_over: Vec<(String, String)>,
}

impl Target {
    /// Chooses as `auto` does, and tells why. Unlike `auto`, this loads every driver.
    pub fn auto_choice() -> Result<AutoChoice> {
        explain(&built_in::candidates().flatten().collect_vec(), &Target::named)
    }
}

type Open<'a> = &'a dyn Fn(&str) -> Result<Target>;

/// The least is the best.
type Rank = (bool, Support);

const BEST: Rank = (false, Support::Compute);

fn rank(candidate: &Candidate) -> Rank {
    (!candidate.is_discrete, candidate.support)
}

/// Why a device is not even tried.
fn objection(candidate: &Candidate) -> Option<&'static str> {
    match candidate.support {
        _ if !candidate.device.hardware => Some("it is software, and `cpu` is faster"),
        Support::Avoided(why) => Some(why),
        _ => None,
    }
}

/// Opens `auto`. Processes that give different turns take different GPUs, among those that are equally good.
pub(super) fn open(turn: usize, open: Open) -> Result<Target> {
    Search { turn, open, failures: Vec::new() }.run(built_in::candidates())
}

struct Search<'a> {
    turn: usize,
    open: Open<'a>,
    /// The devices that were tried in vain.
    failures: Vec<(String, Error)>,
}

impl Search<'_> {
    /// Takes the devices of each API in turn. Loading one is slow, so that stops once nothing better can come.
    fn run(&mut self, apis: impl Iterator<Item = Vec<Candidate>>) -> Result<Target> {
        let mut others = Vec::new();
        for candidates in apis {
            let eligible = candidates.into_iter().filter(|candidate| objection(candidate).is_none());
            let (best, rest): (Vec<_>, Vec<_>) = eligible.partition(|candidate| rank(candidate) == BEST);
            if let Some(target) = self.try_equals(&best)? {
                return Ok(target);
            }
            others.extend(rest);
        }
        others.sort_by_key(rank);
        for equals in others.chunk_by(|a, b| rank(a) == rank(b)) {
            if let Some(target) = self.try_equals(equals)? {
                return Ok(target);
            }
        }
        (self.open)("cpu")
    }

    fn try_equals(&mut self, equals: &[Candidate]) -> Result<Option<Target>> {
        for place in 0..equals.len() {
            let name = &equals[(self.turn + place) % equals.len()].device.name;
            match (self.open)(name).and_then(tried) {
                Ok(target) => return Ok(Some(target)),
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err(error) => self.failures.push((name.clone(), error)),
            }
        }
        Ok(None)
    }
}

/// Runs one kernel, with integers and floats of both widths, and a total that work-items share. Every step is exact.
fn tried(target: Target) -> Result<Target> {
    const ROWS: i32 = 4;
    const COLUMNS: i32 = 256;
    let numbers = Array::from_vec((0..ROWS * COLUMNS).collect(), [ROWS as usize, COLUMNS as usize])?;
    let wide = (numbers * 3 + 1).cast::<i64>() << 32;
    let totals = (wide.cast::<f64>() * 0.5f64.powi(33)).cast::<f32>().sum(1);
    // `eval` could also store the program's own arrays on a device that is then passed over.
    let found = from_nodes(&totals, Ok(target.eval_nodes(&nodes(&totals)?)?)).to_vec()?;
    let total = |row| (row * COLUMNS..(row + 1) * COLUMNS).map(|k| (k * 3 + 1) as f32 * 0.5).sum::<f32>();
    let wanted = (0..ROWS).map(total).collect_vec();
    if found != wanted {
        return Err(Error::new(ErrorKind::Device, format!("it gave {found:?}, and not {wanted:?}")));
    }
    Ok(target)
}

fn explain(candidates: &[Candidate], open: Open) -> Result<AutoChoice> {
    let mut search = Search { turn: 0, open, failures: Vec::new() };
    let target = search.run([candidates.to_vec()].into_iter())?;
    let name = &target.device().name;
    let chosen = candidates.iter().find(|candidate| candidate.device.name == *name);
    let why = |other: &Candidate| {
        let failure = search.failures.iter().find(|(name, _)| *name == other.device.name);
        match (objection(other), failure, chosen) {
            (Some(objection), ..) => objection.into(),
            // A compiler's log, or a list of targets, may follow.
            (_, Some((_, error)), _) => {
                format!("a trial kernel failed: {}", error.message().lines().next().unwrap_or_default())
            }
            (.., Some(chosen)) if chosen.is_discrete && !other.is_discrete => {
                format!("it is integrated, and `{name}` is discrete")
            }
            (.., Some(chosen)) if chosen.support < other.support => {
                format!("`{name}` has the better driver for computing")
            }
            _ => format!("`{name}` is of the same kind, and comes first"),
        }
    };
    let others = candidates.iter().filter(|other| other.device.name != *name);
    let passed_over = others.map(|other| (other.device.name.clone(), why(other))).collect();
    Ok(AutoChoice { target, passed_over })
}

#[cfg(test)]
mod tests {
    use fusewire_ir::graph::Graph;
    use fusewire_ir::passes::Passes;
    use fusewire_ir::{Capabilities, Family};
    use fusewire_reference::Reference;
    use fusewire_runtime::{Arguments, Data, Device, Evaluator, Explanation, Stats};

    use super::*;

    /// The interpreter, with the fault that the device's name tells.
    struct MadeUp(Device, Reference);

    impl Evaluator for MadeUp {
        fn device(&self) -> &Device {
            &self.0
        }

        fn import(&self, data: &Data) -> Result<Data> {
            self.1.import(data)
        }

        fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
            let results = self.1.evaluate(graph, arguments, passes)?;
            match self.0.name.as_str() {
                "cannot compile" => Err(Error::new(ErrorKind::Device, "no such processor\nand a long log")),
                "interrupted" => Err(Error::new(ErrorKind::Interrupted, "it was stopped")),
                "runs nothing" => results.iter().map(|data| self.upload(&vec![0; data.size()])).collect(),
                _ => Ok(results),
            }
        }

        fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation> {
            self.1.explain(graph, arguments, passes)
        }

        fn finish(&self) -> Result<()> {
            Ok(())
        }

        fn stats(&self) -> Stats {
            self.1.stats()
        }
    }

    fn device(name: &str) -> Device {
        Device::new(name, "a made-up GPU", name != "software", Capabilities::new(Family::Gpu))
    }

    fn open(name: &str) -> Result<Target> {
        if name == "cannot open" {
            return Err(Error::new(ErrorKind::Unavailable, "it is busy"));
        }
        Ok(Target::new(MadeUp(device(name), Reference::default())))
    }

    fn discrete(name: &str, support: Support) -> Candidate {
        Candidate { device: device(name), is_discrete: true, support }
    }

    fn integrated(name: &str, support: Support) -> Candidate {
        Candidate { is_discrete: false, ..discrete(name, support) }
    }

    fn choose(turn: usize, apis: impl IntoIterator<Item = Vec<Candidate>>) -> Result<String> {
        let mut search = Search { turn, open: &open, failures: Vec::new() };
        Ok(search.run(apis.into_iter())?.device().name.clone())
    }

    #[test]
    fn broken_drivers_are_passed_over_and_each_reason_is_told() {
        let reasons = [
            (discrete("cannot open", Support::Compute), "a trial kernel failed: it is busy"),
            (discrete("cannot compile", Support::Compute), "a trial kernel failed: no such processor"),
            (
                discrete("runs nothing", Support::Compute),
                "a trial kernel failed: it gave [0.0, 0.0, 0.0, 0.0], and not [49088.0, 147392.0, 245696.0, 344000.0]",
            ),
            (discrete("old", Support::Avoided("it is too old")), "it is too old"),
            (discrete("software", Support::Compute), "it is software, and `cpu` is faster"),
            (integrated("small", Support::Compute), "it is integrated, and `good` is discrete"),
            (discrete("partial", Support::Partial), "`good` has the better driver for computing"),
            (discrete("good", Support::Graphics), ""),
            (discrete("twin", Support::Graphics), "`good` is of the same kind, and comes first"),
        ];
        let candidates = reasons.iter().map(|(candidate, _)| candidate.clone()).collect_vec();
        let choice = explain(&candidates, &open).unwrap();
        assert_eq!(choice.target.device().name, "good");
        let others = reasons.iter().filter(|(candidate, _)| candidate.device.name != "good");
        let wanted = others.map(|(other, why)| (other.device.name.clone(), why.to_string())).collect_vec();
        assert_eq!(choice.passed_over, wanted);
        assert_eq!(choose(0, candidates.chunks(7).map(<[_]>::to_vec)).unwrap(), "good");
        assert_eq!(choose(0, [candidates[..5].to_vec()]).unwrap(), "cpu");
    }

    #[test]
    fn a_later_api_is_loaded_only_if_it_could_do_better() {
        let later = std::iter::once_with(|| panic!("another API was loaded"));
        let first = vec![discrete("good", Support::Compute)];
        assert_eq!(choose(0, [first].into_iter().chain(later)).unwrap(), "good");
        let apis = |later| [vec![integrated("small", Support::Compute)], vec![later]];
        assert_eq!(choose(0, apis(discrete("large", Support::Graphics))).unwrap(), "large");
        assert_eq!(choose(0, apis(integrated("same", Support::Graphics))).unwrap(), "small");
    }

    #[test]
    fn ranks_take_equal_gpus_in_turn() {
        let mut gpus = ["a", "b", "runs nothing"].map(|name| discrete(name, Support::Compute)).to_vec();
        gpus.push(integrated("small", Support::Compute));
        let chosen = [0, 1, 2, 3, 4].map(|turn| choose(turn, [gpus.clone()]).unwrap());
        assert_eq!(chosen, ["a", "b", "a", "a", "b"]);
    }

    #[test]
    fn an_interruption_is_no_fault_of_a_device() {
        let gpus = ["interrupted", "good"].map(|name| discrete(name, Support::Compute)).to_vec();
        assert_eq!(choose(0, [gpus]).unwrap_err().kind(), ErrorKind::Interrupted);
    }

    #[test]
    fn the_trial_is_one_kernel_that_real_drivers_pass() {
        for name in ["opencl", "wgpu"] {
            let Some(target) = fusewire_skip::unless_absent(Target::open(name)) else { continue };
            assert_eq!(tried(target).unwrap().stats().launches, 1, "on {name}");
        }
    }
}
