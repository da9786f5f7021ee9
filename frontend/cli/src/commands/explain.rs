use std::path::PathBuf;

use anyhow::Result;
use fusewire::Array;

use crate::arguments::{FilterArguments, TargetArgument};
use crate::picture::Picture;

/// With no input, a filter is explained for an 8-bit RGB image of this shape.
const STAND_IN: [usize; 3] = [480, 640, 3];

/// Shows how a filter is compiled: the graph around each pass, refused fusions, kernels and generated code.
#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    filter: FilterArguments,

    /// The image to compile for [default: 640x480, 8-bit RGB].
    input: Option<PathBuf>,

    #[command(flatten)]
    target: TargetArgument,

    /// Print only the optimised graph, for Graphviz.
    #[arg(long)]
    dot: bool,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let (filter, options) = self.filter.load()?;
        let target = self.target.open()?;
        let input = match &self.input {
            Some(path) => Picture::read(path)?.samples,
            None => Array::from_vec(vec![0u8; STAND_IN.iter().product()], STAND_IN)?.to_dyn(),
        };
        let explanation = target.explain(filter.apply(Some(&input), &options)?)?;
        super::print(&if self.dot { explanation.graph.to_dot() } else { explanation.to_string() })
    }
}
