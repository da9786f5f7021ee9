//! The arguments that several commands share.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fusewire::Target;
use fusewire_filter::{Edge, Filter, Options, SHIPPED, Setting, limits};
use itertools::Itertools;

#[derive(clap::Args)]
pub struct TargetArgument {
    /// cpu, auto, mpi, mpi:T, or a name from `fusewire targets` [default: $FUSEWIRE_TARGET, or else cpu].
    #[arg(long, value_name = "T")]
    target: Option<String>,
}

impl TargetArgument {
    pub fn name(&self) -> Option<String> {
        self.target.clone()
    }

    pub fn open(&self) -> Result<Target> {
        Ok(self.target.as_deref().map_or_else(Target::from_env, Target::named)?)
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct FilterArguments {
    /// The filter, as an expression.
    #[arg(short, long, value_name = "EXPR", group = "source", allow_hyphen_values = true)]
    expression: Option<String>,

    #[arg(short, long, group = "source", help = format!("The filter, as a file or one of: {}", shipped_names()))]
    file: Option<PathBuf>,

    /// Give a name in the filter a number, true or false.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting, requires = "source")]
    settings: Vec<(String, Setting)>,

    /// What a read outside the image gives.
    #[arg(long, value_enum, default_value = "clamp", requires = "source")]
    edge: EdgeName,

    /// The output's width and height [default: the input's].
    #[arg(long, value_name = "WxH", value_parser = parse_size, requires = "source")]
    size: Option<(usize, usize)>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EdgeName {
    Clamp,
    Wrap,
    Mirror,
    Zero,
}

impl FilterArguments {
    pub fn has_source(&self) -> bool {
        self.expression.is_some() || self.file.is_some()
    }

    /// The filter's file, unless it is an expression or a shipped one.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| path.is_file())
    }

    /// The width and the height.
    pub fn size(&self) -> Option<(usize, usize)> {
        self.size
    }

    /// Reads the filter, and checks it against the settings.
    pub fn load(&self) -> Result<(Filter, Options)> {
        let mut options = Options::new().edge(match self.edge {
            EdgeName::Clamp => Edge::Clamp,
            EdgeName::Wrap => Edge::Wrap,
            EdgeName::Mirror => Edge::Mirror,
            EdgeName::Zero => Edge::Zero,
        });
        if let Some((width, height)) = self.size {
            options = options.size(width, height);
        }
        for (name, value) in &self.settings {
            options = options.set(name, *value);
        }
        let checked =
            |source: &str| Filter::parse(source).and_then(|filter| filter.check(&options).map(|()| filter));
        let filter = match &self.file {
            Some(path) => checked(&read_source(path)?).with_context(|| path.display().to_string())?,
            None => checked(self.expression.as_deref().expect("clap requires one of the two"))?,
        };
        Ok((filter, options))
    }
}

fn shipped_names() -> String {
    SHIPPED.iter().map(|(name, _)| name).join(", ")
}

fn read_source(path: &Path) -> Result<String> {
    let shipped = SHIPPED.iter().find(|(name, _)| path == Path::new(name));
    if let Some((_, source)) = shipped.filter(|_| !path.is_file()) {
        return Ok(source.to_string());
    }
    // Even as UTF-16 this much is past the limit, so nothing is cut off in silence.
    let (mut bytes, enough) = (Vec::new(), 4 * limits::SOURCE_BYTES as u64);
    match File::open(path).and_then(|file| file.take(enough).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Filter::decode(&bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("there is no filter file {}; the shipped filters are {}", path.display(), shipped_names())
        }
        Err(error) => Err(error).with_context(|| format!("cannot read the filter {}", path.display())),
    }
}

fn parse_setting(text: &str) -> Result<(String, Setting)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE, such as angle=45")?;
    Ok((name.trim().into(), value.parse()?))
}

fn parse_size(text: &str) -> Result<(usize, usize)> {
    let extent = |digits: &str| digits.trim().parse().ok().filter(|&extent| extent > 0);
    let size = text.split_once(['x', 'X', '×']).and_then(|(width, height)| extent(width).zip(extent(height)));
    size.context("expected a width and a height above 0, such as 640x480")
}
