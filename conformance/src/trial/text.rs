//! A trial as text: a line for each argument and setting, and then the graph.

use std::fmt;
use std::str::FromStr;

use fusewire::ir::graph::Operation;
use fusewire::{Error, Result, Scalar};
use itertools::Itertools;

use super::{MAX_SLOTS, Trial, invalid};

/// A precision, as in `{:.40}`, shows only that many elements of each input.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.sizes.is_empty() {
            writeln!(f, "sizes {}", self.sizes.iter().join(", "))?;
        }
        if !self.passes_off.is_empty() {
            writeln!(f, "without {}", self.passes_off.join(", "))?;
        }
        if self.twinned {
            writeln!(f, "twinned")?;
        }
        let shown = f.precision().unwrap_or(usize::MAX);
        for (slot, elements) in &self.inputs {
            let more = (elements.len() > shown).then(|| "...".into());
            let elements = elements.iter().take(shown).map(|element| format!("{element:#}")).chain(more);
            writeln!(f, "input {slot} = {}", elements.format(", "))?;
        }
        self.parameters.iter().try_for_each(|(slot, value)| writeln!(f, "parameter {slot} = {value:#}"))?;
        write!(f, "{}", self.graph)
    }
}

impl FromStr for Trial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Trial> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let starts_graph =
            |line: &str| ["%", "return"].iter().any(|start| line.trim_start().starts_with(start));
        let header = text.split_inclusive('\n').take_while(|line| !starts_graph(line)).collect_vec();
        // The graph keeps its lines' numbers.
        let graph = "\n".repeat(header.len()) + &text[header.iter().map(|line| line.len()).sum()..];
        let mut trial = Trial { graph: graph.parse()?, ..Trial::default() };
        for (number, line) in (1..).zip(header) {
            let line = line.split_once("//").map_or(line, |(code, _)| code).trim();
            trial.read(line).map_err(|why| invalid(format!("line {number}: {why}")))?;
        }
        trial.arguments()?.check(&trial.graph)?;
        Ok(trial)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split_terminator(',').map(str::trim)
}

fn quoted(text: &str) -> String {
    format!("`{}`", text.escape_debug().take(40).collect::<String>())
}

impl Trial {
    fn read(&mut self, line: &str) -> Result<(), String> {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (word, rest.split_once('=')) {
            ("", _) => {}
            ("twinned", _) if rest.is_empty() => self.twinned = true,
            ("without", _) => self.passes_off.extend(items(rest).map(String::from)),
            ("sizes", _) if !self.sizes.is_empty() => return Err("the sizes are given twice".into()),
            ("sizes", _) => {
                let size = |size: &str| size.parse().map_err(|_| format!("{} is not a size", quoted(size)));
                self.sizes = items(rest).map(size).try_collect()?;
            }
            ("input" | "parameter", Some((slot, values))) => {
                let slot = slot.trim().parse().ok().filter(|&slot| slot < MAX_SLOTS);
                let slot = slot.ok_or(format!("the number of an argument must be under {MAX_SLOTS}"))?;
                let wanted =
                    if word == "input" { Operation::Input(slot) } else { Operation::Parameter(slot) };
                let node = self.graph.nodes().find(|(_, node)| node.operation == wanted);
                let dtype = node.ok_or(format!("the graph has no {wanted}"))?.1.dtype();
                let value = |text| {
                    Scalar::parse(dtype, text).ok_or_else(|| format!("{} is no {dtype}", quoted(text)))
                };
                let is_repeated = if word == "input" {
                    self.inputs.insert(slot, items(values).map(value).try_collect()?).is_some()
                } else {
                    self.parameters.insert(slot, value(values.trim())?).is_some()
                };
                if is_repeated {
                    return Err(format!("{wanted} is given twice"));
                }
            }
            _ => return Err(format!("{} is not an argument, a setting or a node", quoted(line))),
        }
        Ok(())
    }
}
