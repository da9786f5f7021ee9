use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fusewire::runtime::zeroed;
use fusewire::{Array, Explanation, Module};

use super::{ranks, values};
use crate::arguments::{FilterArguments, TargetArgument};
use crate::module::{EntryArgument, without_own_place};
use crate::picture::{Picture, check_size};

/// With no input, a filter is explained for an 8-bit RGB image of the output's size, or else of this one.
const STAND_IN: (usize, usize) = (640, 480);

/// Shows how a filter or a module is compiled: the graph around each pass, refused fusions, kernels and code.
#[derive(clap::Args)]
#[command(mut_group("source", |source| source.required(false).conflicts_with("entry")))]
pub struct Explain {
    #[command(flatten)]
    filter: FilterArguments,

    /// With -e or -f, the image to compile for [default: 8-bit RGB, of --size or 640x480]. Otherwise a module.
    #[arg(value_name = "INPUT | MODULE", required_unless_present = "source")]
    input: Option<PathBuf>,

    /// The entry's arguments, as for `run` [default: like those that it was traced with].
    #[arg(value_name = "ARG", conflicts_with = "source")]
    arguments: Vec<OsString>,

    #[command(flatten)]
    entry: EntryArgument,

    #[command(flatten)]
    target: TargetArgument,

    /// Print only the optimised graph, for Graphviz.
    #[arg(long)]
    dot: bool,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        ranks::together(self.target.name(), || self.work())
    }

    fn work(self) -> Result<()> {
        let explanation = match &self.input {
            Some(module) if !self.filter.has_source() => self.of_module(module)?,
            _ => self.of_filter()?,
        };
        super::print(&if self.dot { explanation.graph.to_dot() } else { explanation.to_string() })
    }

    fn of_module(&self, path: &Path) -> Result<Explanation> {
        let module = Module::load(path)?;
        let entry = self.entry.choose(&module, path)?;
        let arguments = match &self.arguments[..] {
            [] => entry.examples(),
            words => values::of_words(entry, words)?,
        };
        entry.explain(&self.target.open()?, &arguments[..]).map_err(|error| without_own_place(error, file!()))
    }

    fn of_filter(&self) -> Result<Explanation> {
        let (filter, options) = self.filter.load()?;
        let target = self.target.open()?;
        let input = match &self.input {
            Some(path) => Picture::read(path)?.samples,
            None => {
                let (width, height) = self.filter.size().unwrap_or(STAND_IN);
                check_size(width as u64, height as u64)?;
                Array::from_vec(zeroed::<u8>(height * width * 3)?, [height, width, 3])?.to_dyn()
            }
        };
        Ok(target.explain(filter.apply(Some(&input), &options)?)?)
    }
}
