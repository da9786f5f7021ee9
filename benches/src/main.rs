//! Times Fusewire's targets and its peers on the same workloads and data, and checks their results.

mod case;
mod chart;
mod engine;
mod measure;
mod report;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use fusewire::Target;
use itertools::Itertools;

use crate::case::Case;
use crate::engine::process::COLD_START;
use crate::engine::{Compiled, Engine, Hand, Peer};
use crate::workloads::{Scale, Table, Workload};

/// Times the workloads, and checks every timed result.
#[derive(Parser)]
#[command(name = "fusewire-bench", version, args_override_self = true)]
struct Options {
    /// A target to time; it may end in `+fast` or `+reproducible` [default: every compiled target found]
    #[arg(long = "target", value_name = "T")]
    targets: Vec<String>,
    /// Also time the peers, and on a GPU hand-written OpenCL. Those that python3 lacks are installed in the folder FUSEWIRE_PEERS_VENV, or in your cache
    #[arg(long)]
    peers: bool,
    /// Also time this peer
    #[arg(long = "peer", value_name = "P", value_parser = ["numpy", "jax", "torch", "torch_compile", "numba", "halide", Hand::NAME])]
    chosen_peers: Vec<String>,
    /// Also time Fusewire's Python package on each target, with the Python that FUSEWIRE_PYTHON names, or python3
    #[arg(long, conflicts_with = "threads")]
    python: bool,
    /// Time each CPU target with each of these numbers of threads
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    threads: Vec<usize>,
    /// Draw the first and second tables' speed-ups over the best peer, as SVG. It needs a peer
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// A table to run [default: all]
    #[arg(long = "table", value_name = "TABLE")]
    tables: Vec<Table>,
    /// Write an array of {workload, engine, median_ms, first_ms, with_transfers_ms, peak_bytes}
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// A workload to run, besides any --table [default: all]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(workloads::all().map(|workload| &*workload.name().leak())))]
    only: Vec<String>,
    /// How many samples each median is taken over
    #[arg(long, value_name = "N", default_value = "7")]
    samples: NonZeroUsize,
    /// Divide each side by N and each length by its square, for a quick check whose times mean little
    #[arg(long, value_name = "N", default_value = "1")]
    shrink: NonZeroUsize,
    /// Multiply the number of elements by N
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=32))]
    grow: u8,
    /// Print each workload's plan and generated code, in place of timing it
    #[arg(long, conflicts_with_all = ["json", "chart"])]
    explain: bool,
    /// Be the new process of a workload `process/NAME`
    #[arg(long, value_name = "NAME", hide = true, requires = "targets")]
    first_result: Option<String>,
}

impl Options {
    fn wants(&self, workload: &Workload, on_gpu: bool) -> bool {
        let chosen = self.only.contains(&workload.name()) || self.tables.contains(&workload.table);
        (chosen || (self.only.is_empty() && self.tables.is_empty()))
            && !(on_gpu && workload.table == Table::Cold)
            && (on_gpu || chosen || workload.table != Table::Process)
            && (on_gpu || workload.form != "upload" || self.only.contains(&workload.name()))
    }
}

/// Each of the workloads that are prepared together holds up to 2 GiB.
const MAX_PREPARED: usize = 8;

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(form) = &options.first_result {
        let workload = workloads::all().find(|workload| workload.form == form).context("no such workload")?;
        return Compiled::print_first_result(&options.targets[0], &workload.case(&Scale::Cold)?);
    }
    let with_peers = options.peers || options.chosen_peers.iter().any(|name| name != Hand::NAME);
    ensure!(options.chart.is_none() || with_peers, "--chart needs a peer other than `hand`");
    let is_drawn = |workload: Workload| chart::draws(workload.table) && options.wants(&workload, false);
    ensure!(
        options.chart.is_none() || workloads::all().any(is_drawn),
        "--chart needs a workload of the first or second table"
    );
    for path in [&options.json, &options.chart].into_iter().flatten() {
        // A run takes minutes, which a wrong path would waste.
        let opened = fs::File::options().append(true).create(true).open(path);
        opened.with_context(|| format!("cannot write {}", path.display()))?;
    }
    for (name, value) in COLD_START {
        // SAFETY: no other thread exists yet.
        unsafe { env::set_var(name, value) };
    }
    let in_python = options.tables.iter().filter(|table| table.is_in_python()).collect_vec();
    for &table in &in_python {
        // The loops lose steps, and the other tables' arrays lose elements.
        let share = (options.shrink.get() as f64).powi(if *table == Table::Loops { -1 } else { -2 });
        let named = options.targets.iter().map(String::as_str);
        for target in named.chain(options.targets.is_empty().then_some("cpu")) {
            Peer::print_table(table.title(), target, options.samples.get(), share)?;
        }
    }
    if options.only.is_empty() && !in_python.is_empty() && in_python.len() == options.tables.len() {
        return Ok(());
    }
    let (targets, mut rows) = (targets(&options)?, Vec::new());
    for on_gpu in [false, true] {
        let mut engines = targets
            .iter()
            .filter(|target| target.on_gpu() == on_gpu)
            .map(|target| target as &dyn Engine)
            .collect_vec();
        if engines.is_empty() {
            continue;
        }
        let plain = engines.iter().filter(|target| options.python && !target.name().ends_with("+fast"));
        let packages: Vec<Peer> = plain.map(|&target| Peer::start_package(target)).try_collect()?;
        engines.extend(packages.iter().map(|package| package as &dyn Engine));
        let with_hand =
            (options.peers && on_gpu) || options.chosen_peers.iter().any(|name| name == Hand::NAME);
        let hand = with_hand
            .then(|| Hand::new(on_gpu))
            .and_then(|hand| hand.inspect_err(|why| eprintln!("`hand` is left out: {why}")).ok());
        engines.extend(hand.iter().map(|hand| hand as &dyn Engine));
        let peers = if with_peers { Peer::start_all(on_gpu, &options.chosen_peers)? } else { Vec::new() };
        engines.extend(peers.iter().map(|peer| peer as &dyn Engine));
        let scale = Scale::Times {
            on_gpu,
            elements: f64::from(options.grow) / (options.shrink.get() as f64).powi(2),
        };
        let chosen = workloads::all().filter(|workload| options.wants(workload, on_gpu)).collect_vec();
        if options.explain {
            for workload in chosen {
                let case = workload.case(&scale)?;
                for target in targets.iter().filter(|target| target.on_gpu() == on_gpu) {
                    println!("{} on {}\n{}", workload.name(), target.name(), target.explain(&case)?);
                }
            }
            continue;
        }
        let mut own = Vec::new();
        // At a GPU's sizes it takes far longer to prepare a workload than to time it.
        for together in
            chosen.chunks(if on_gpu { thread::available_parallelism()?.get().min(MAX_PREPARED) } else { 1 })
        {
            for (workload, case) in together.iter().zip(prepare(together, &scale)?) {
                own.push(measure::row(workload, &case, &engines, options.samples)?);
            }
        }
        println!("{}", report::tables(on_gpu, &engines, &own));
        rows.extend(own);
    }
    let timings = rows.iter().flat_map(|row| &row.timings).collect_vec();
    for (path, text) in
        [(&options.json, serde_json::to_string_pretty(&timings)? + "\n"), (&options.chart, chart::svg(&rows))]
    {
        if let Some(path) = path {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    let failures: usize = rows.iter().map(|row| row.failures.len()).sum();
    ensure!(failures == 0, "{failures} of the runs failed");
    Ok(())
}

fn prepare(workloads: &[Workload], scale: &Scale) -> Result<Vec<Case>> {
    thread::scope(|scope| {
        let threads = workloads.iter().map(|workload| scope.spawn(|| workload.case(scale))).collect_vec();
        threads.into_iter().map(|thread| thread.join().expect("a workload does not panic")).collect()
    })
}

fn targets(options: &Options) -> Result<Vec<Compiled>> {
    let mut names = options.targets.clone();
    if names.is_empty() {
        names.extend(
            Target::available().into_iter().map(|device| device.name).filter(|name| name != "reference"),
        );
    }
    let threads = if options.threads.is_empty() {
        vec![None]
    } else {
        options.threads.iter().copied().unique().map(Some).collect()
    };
    names
        .iter()
        .unique()
        .cartesian_product(threads)
        .map(|(name, threads)| Compiled::new(name, threads))
        .collect()
}
