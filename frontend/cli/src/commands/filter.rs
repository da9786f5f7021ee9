use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf, is_separator};

use anyhow::{Context, Result, bail, ensure};
use fusewire::DType;
use fusewire::file::{Replacement, resolve};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;

use super::ranks;
use crate::arguments::{FilterArguments, TargetArgument};
use crate::outputs::{self, Sources};
use crate::picture::{Encoding, Format, Picture};

/// Applies a filter to images, or draws one from nothing.
#[derive(clap::Args)]
pub struct Filter {
    #[command(flatten)]
    filter: FilterArguments,

    /// PNG, JPEG, TIFF, WebP, BMP, GIF or PNM images. With none, give --size.
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// The image to write (.png, .jpg, .tif, .webp, .bmp, .gif, .ppm or .pam), or the folder for several inputs.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    encoding: Encoding,

    #[command(flatten)]
    target: TargetArgument,

    /// Apply the filter N times, rounding only at the end.
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_passes)]
    repeat: NonZeroU32,
}

fn parse_passes(text: &str) -> Result<NonZeroU32> {
    text.parse().ok().with_context(|| format!("expected a number of passes from 1 to {}", u32::MAX))
}

/// One image to make.
struct Job<'a> {
    input: Option<&'a Path>,
    output: PathBuf,
}

impl Filter {
    pub fn run(self) -> Result<()> {
        ranks::together(self.target.name(), || self.work())
    }

    fn work(self) -> Result<()> {
        let (filter, options) = self.filter.load()?;
        let options = options.repeat(self.repeat);
        ensure!(
            !self.inputs.is_empty() || self.filter.size().is_some(),
            "there is no input image; give one, or give the output's size with --size WxH"
        );
        let (jobs, into_folder) = self.plan()?;
        let start = if into_folder { Replacement::making_folders } else { Replacement::new };
        if ranks::is_first() {
            // An output that cannot be written is found before any work is done.
            jobs.iter().try_for_each(|job| start(&job.output).map(drop))?;
            self.sources(into_folder).check(&jobs.iter().map(|job| job.output.as_path()).collect_vec())?;
        }
        let mut written = Vec::new();
        let target = self.target.open()?;
        let progress = if ranks::is_first() { progress_bar(jobs.len()) } else { ProgressBar::hidden() };
        for Job { input, output } in jobs {
            let format = Format::of(&output)?;
            let (samples, colours) =
                input.map(Picture::read).transpose()?.map(|p| (p.samples, p.colours)).unzip();
            let options =
                if format.holds_16_bits() { options.clone() } else { options.clone().sample_type(DType::U8) };
            let filtered = ranks::gather(filter.run(&target, samples.as_ref(), &options)?)?;
            drop(samples);
            let picture = Picture { samples: filtered, colours: colours.unwrap_or_default() };
            if ranks::is_first() {
                written.push(outputs::write(start(&output)?, &output, |file| {
                    picture.write(format, &self.encoding, file)
                })?);
            }
            progress.inc(1);
        }
        Ok(Replacement::commit_all(written)?)
    }

    /// Only an output that is named outright may replace its input.
    fn sources(&self, into_folder: bool) -> Sources<'_> {
        let inputs = self.inputs.iter().map(PathBuf::as_path);
        let filter = self.filter.file().map(|file| ("filter", file)).into_iter();
        if into_folder {
            Sources {
                kept: filter.chain(inputs.map(|input| ("input", input))).collect(),
                replaceable: Vec::new(),
            }
        } else {
            Sources { kept: filter.collect(), replaceable: inputs.collect() }
        }
    }

    /// Decides where each result goes, and whether that is into a folder.
    fn plan(&self) -> Result<(Vec<Job<'_>>, bool)> {
        let names_folder = self.output.is_dir() || self.output.to_string_lossy().ends_with(is_separator);
        let into_folder = self.inputs.len() > 1 || (names_folder && !self.inputs.is_empty());
        let jobs = if into_folder {
            self.jobs_in_folder()?
        } else {
            ensure!(
                !names_folder,
                "{} is a folder; with no input, name the image to write",
                self.output.display()
            );
            ensure!(
                Format::of(&self.output)? == Format::Jpeg || self.encoding.quality.is_none(),
                "--quality is for a JPEG; the format of {} has no such setting",
                self.output.display()
            );
            vec![Job { input: self.inputs.first().map(PathBuf::as_path), output: self.output.clone() }]
        };
        Ok((jobs, into_folder))
    }

    fn jobs_in_folder(&self) -> Result<Vec<Job<'_>>> {
        let folder = &self.output;
        let real = resolve(folder).with_context(|| format!("cannot write {}", folder.display()))?;
        ensure!(
            real.is_dir() || !real.exists(),
            "{} is a file, but several inputs need a folder to go into",
            folder.display()
        );
        ensure!(
            real.exists() || Format::of(folder).is_err(),
            "{} is named like an image, but the results go into a folder; choose another name, or make the folder first",
            folder.display()
        );
        let (mut jobs, mut claimed) = (Vec::new(), HashMap::new());
        for input in &self.inputs {
            input.metadata().with_context(|| format!("cannot read {}", input.display()))?;
            let name = input.file_name().with_context(|| format!("{} is not an image", input.display()))?;
            let mut output = folder.join(name);
            if Format::of(&output).is_err() {
                output.add_extension("png");
            }
            // Many file systems ignore case.
            if let Some(other) = claimed.insert(output.as_os_str().to_ascii_lowercase(), input) {
                bail!(
                    "{} and {} would both be written to {}",
                    other.display(),
                    input.display(),
                    output.display()
                );
            }
            jobs.push(Job { input: Some(input), output });
        }
        Ok(jobs)
    }
}

/// It draws on standard error, and only if that is a terminal.
fn progress_bar(images: usize) -> ProgressBar {
    if images == 1 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} images, {eta} left");
    let bar = ProgressBar::new(images as u64).with_style(style.expect("the template is valid"));
    bar.tick();
    bar.with_finish(ProgressFinish::AndClear)
}
