use std::env::consts::{ARCH, OS};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::value_parser;
use fusewire::Target;
use fusewire::file::Replacement;
use fusewire_conformance::{Failure, Report, Suite, Tally};
use indicatif::ProgressBar;

use super::{names_ranks, print, target_name};
use crate::outputs;

/// More would seldom show another fault.
const MAX_FAILURES: usize = 3;

/// Each step compiles a program, which takes some drivers a second.
const SHRINK_STEPS: usize = 30;

/// How long after the limit the last cases may take without a word.
const GRACE: Duration = Duration::from_secs(30);

const OVERDUE: &str = "still waiting for the driver, which may take minutes to compile one case; \
                       if it never ends, press Ctrl-C and put these lines in a bug report";

/// Checks a target's results on random programs, and saves any failure for a bug report.
#[derive(clap::Args)]
pub struct Check {
    /// cpu, auto, or a name from `fusewire targets` [default: $FUSEWIRE_TARGET, or else auto].
    #[arg(long, value_name = "T")]
    target: Option<String>,

    /// Start no more cases after this long.
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,

    /// The seed of the cases [default: a new one].
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Where to save failures.
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    save: PathBuf,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let name = target_name(self.target).unwrap_or("auto".into());
        // Ranks would stop at different cases, and then wait for one another.
        ensure!(!names_ranks(&name), "`check` runs on one device: name the ranks' own target, not `{name}`");
        let device = Target::named(&name)?.device().clone();
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(0) >> 32);
        // A driver may end the process, so what a bug report needs is printed first.
        let (seconds, description) = (self.seconds, &device.description);
        print(&format!(
            "checking {} ({description}) for {seconds} s, with seed {seed}\n{}",
            device.name,
            system()
        ))?;

        let limit = Duration::from_secs(seconds.into());
        let suite = Suite::new(seed).cases(0..u64::MAX).time_limit(limit);
        let suite = suite.max_failures(MAX_FAILURES).shrink_steps(SHRINK_STEPS).on_failure(|case, _| {
            // Standard output's failure is reported with the outcome.
            _ = print(&format!("case {case} has failed"));
        });
        let spinner = ProgressBar::new_spinner();
        spinner.enable_steady_tick(Duration::from_millis(200));
        let warn = || _ = spinner.suspend(|| print(OVERDUE));
        let report = warn_if_late(limit + GRACE, warn, || suite.run_named(&name));
        spinner.finish_and_clear();
        conclude(&report?, &self.save)
    }
}

/// A driver cannot be stopped while it compiles, so the user can only be told.
fn warn_if_late<T>(patience: Duration, warn: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            if ended.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                warn();
            }
        });
        work()
    })
}

fn system() -> String {
    format!("Fusewire {} on {OS}, {ARCH}", env!("CARGO_PKG_VERSION"))
}

fn conclude(report: &Report, folder: &Path) -> Result<()> {
    let Tally { cases, unsupported, exact, bounded, .. } = report.passed;
    let (passed, failed) = (cases - unsupported, report.failures.len());
    print(&format!(
        "{passed} cases passed, {failed} failed, and {unsupported} were past the device's limits"
    ))?;
    print(&format!("{exact} elements were checked exactly, and {bounded} within bounds"))?;
    // All are shown before any is saved, in case the folder cannot be written.
    for Failure { case, mismatch, .. } in &report.failures {
        print(&format!("case {case}: {}", mismatch.lines().next().unwrap_or_default()))?;
    }
    for failure in &report.failures {
        print(&format!("saved {}", save(report, failure, folder)?.display()))?;
    }
    if failed > 0 {
        bail!("`{}` failed the check: please attach what was saved to a bug report", report.device.name);
    }
    Ok(())
}

/// Writes the program that failed, as the suite replays it, under comments that say where and how it failed.
fn save(report: &Report, failure: &Failure, folder: &Path) -> Result<PathBuf> {
    let (Report { device, seed, .. }, case) = (report, failure.case);
    let name = device.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let path = folder.join(format!("fusewire-{name}-{seed}-{case}.fwir"));
    let outcome = if failure.trial.is_some() { &failure.mismatch } else { &failure.description };
    let notes = format!(
        "Case {case} of seed {seed} failed on {} ({})\n{}\n{:?}\n\n{outcome}",
        device.name,
        device.description,
        system(),
        device.capabilities
    );
    let written = outputs::write(Replacement::making_folders(&path)?, &path, |file| {
        notes.lines().try_for_each(|line| writeln!(file, "// {line}"))?;
        Ok(failure.trial.iter().try_for_each(|trial| write!(file, "{trial}"))?)
    })?;
    Replacement::commit_all(vec![written])?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use fusewire::ir::graph::Graph;
    use fusewire::runtime::{Arguments, Data, Evaluator};
    use fusewire::{Device, Explanation, Passes, Stats};
    use fusewire_conformance::Trial;

    use super::*;

    /// A device that runs nothing, and says nothing of it.
    struct Idle(Target);

    impl Evaluator for Idle {
        fn device(&self) -> &Device {
            self.0.device()
        }

        fn import(&self, data: &Data) -> fusewire::Result<Data> {
            Ok(data.clone())
        }

        fn evaluate(
            &self,
            graph: &Graph,
            arguments: &Arguments,
            passes: &Passes,
        ) -> fusewire::Result<Vec<Data>> {
            let results = self.0.evaluator().evaluate(graph, arguments, passes)?;
            results.iter().map(|data| self.upload(&vec![0; data.size()])).collect()
        }

        fn explain(
            &self,
            graph: &Graph,
            arguments: &Arguments,
            passes: &Passes,
        ) -> fusewire::Result<Explanation> {
            self.0.evaluator().explain(graph, arguments, passes)
        }

        fn finish(&self) -> fusewire::Result<()> {
            Ok(())
        }

        fn stats(&self) -> Stats {
            self.0.stats()
        }
    }

    #[test]
    fn only_work_that_is_late_gets_a_warning() {
        let (sender, warnings) = mpsc::channel();
        let warn = || sender.send(()).unwrap();
        warn_if_late(Duration::from_secs(600), warn, || ());
        assert!(warnings.try_recv().is_err());
        assert_eq!(
            warn_if_late(Duration::ZERO, warn, || warnings.recv_timeout(Duration::from_secs(600))),
            Ok(())
        );
    }

    #[test]
    fn a_wrong_device_fails_and_what_is_saved_fails_again_there_alone() {
        Target::register("idle", || Ok(Target::new(Idle(Target::named("reference")?)))).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let save = folder.path().join("new");
        let check = Check { target: Some("idle".into()), seconds: 600, seed: Some(1), save: save.clone() };
        assert!(check.run().unwrap_err().to_string().contains("bug report"));
        let saved =
            std::fs::read_dir(save).unwrap().map(|entry| std::fs::read_to_string(entry.unwrap().path()));
        let saved: Vec<String> = saved.collect::<Result<_, _>>().unwrap();
        assert_eq!(saved.len(), MAX_FAILURES);
        for text in saved {
            assert!(text.contains("of seed 1 failed on") && text.contains(&system()), "{text}");
            let trial: Trial = text.parse().unwrap();
            assert!(trial.mismatch(&Target::named("idle").unwrap()).unwrap().is_some(), "{text}");
            assert_eq!(trial.mismatch(&Target::named("reference").unwrap()), Ok(None));
        }
    }
}
