//! Times a heat solver across MPI ranks, and from the latency and the bandwidth between two of them models more.
//!
//! `mpirun -n 4 scaling` uses the ranks, and `scaling --threads 4` the target `cpu` in one process.

use std::time::Instant;

use clap::Parser;
use fusewire::Result;
use fusewire::prelude::*;

/// The grid's side for strong scaling. For weak scaling, each core has half of that grid.
const SIDE: usize = 8192;
const ROW_BYTES: f64 = (4 * SIDE) as f64;
const STEPS: i32 = 20;
const RUNS: usize = 5;

#[derive(Parser)]
struct Arguments {
    /// Run in one process, on this many threads.
    #[arg(long)]
    threads: Option<usize>,
    /// The target for the ranks.
    #[arg(long, default_value = "mpi", conflicts_with = "threads")]
    target: String,
}

fn diffuse(t: &Array<f32>) -> Array<f32> {
    let [up, down, left, right] = [[-1, 0], [1, 0], [0, -1], [0, 1]].map(|by| t.shift(by, Edge::Clamp));
    t + (up + down + left + right - t * 4.0) * 0.2
}

/// The median time of one of `steps` steps, after a run that compiles.
fn seconds(
    target: &Target,
    shape: [usize; 2],
    steps: i32,
    step: fn(&Array<f32>) -> Array<f32>,
) -> Result<f64> {
    let grid = target.eval(Random::new(1).uniform::<f32>(shape))?;
    let run = |_| {
        let start = Instant::now();
        drop(target.eval(repeat(steps, &grid, |_, t| step(t)))?);
        target.finish().map(|()| start.elapsed().as_secs_f64() / f64::from(steps))
    };
    let mut times = (0..=RUNS).map(run).collect::<Result<Vec<f64>>>()?.split_off(1);
    times.sort_by(f64::total_cmp);
    Ok(times[RUNS / 2])
}

/// What an exchange adds to a step, as the evaluator makes it: cutting the halo out, MPI, and taking it in.
struct Link {
    latency: f64,
    bytes_per_second: f64,
}

impl Link {
    /// Each rank passes a row to a neighbour. The same step with no rotation accounts for the rest of the time.
    fn measure(target: &Target, ranks: usize) -> Result<Link> {
        let exchange = |columns: usize| -> Result<f64> {
            let shape = [2 * ranks * SIDE / columns, columns];
            let moved = seconds(target, shape, 4000, |t| t.rotate([1, 0]) + 1.0)?;
            Ok(moved - seconds(target, shape, 4000, |t| t + 1.0)?)
        };
        let (latency, row) = (exchange(1)?, exchange(SIDE)?);
        Ok(Link { latency, bytes_per_second: ROW_BYTES / (row - latency) })
    }

    /// A step of `work` seconds, with a halo each way and a convergence test, which is two collectives in a tree.
    fn step(&self, work: f64, ranks: f64) -> f64 {
        work + 2.0 * (self.latency + ROW_BYTES / self.bytes_per_second) + 2.0 * ranks.log2() * self.latency
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (job, cores, target) = match arguments.threads {
        Some(threads) => {
            let wide = X64Target::with_threads(threads).map(Target::from);
            (None, threads, wide.or_else(|_| MulticoreTarget::with_threads(threads).map(Target::from))?)
        }
        None => (Some(MpiJob::join()?), MpiJob::join()?.ranks(), Target::named(&arguments.target)?),
    };
    let strong = seconds(&target, [SIDE, SIDE], STEPS, diffuse)?;
    let weak = seconds(&target, [SIDE / 2 * cores, SIDE], STEPS, diffuse)?;
    let link = (job.is_some() && cores > 1).then(|| Link::measure(&target, cores)).transpose()?;
    if job.is_some_and(|job| job.rank() > 0) {
        return Ok(());
    }
    let device = target.device();
    println!(
        "{} ({}): a step takes {:.2} ms strong, {:.2} ms weak",
        device.name,
        device.description,
        strong * 1e3,
        weak * 1e3
    );
    let Some(link) = link else { return Ok(()) };
    println!("latency {:.1} µs, bandwidth {:.2} GB/s", link.latency * 1e6, link.bytes_per_second / 1e9);
    println!(
        "\nA model, not a measurement:\n\n| Ranks | Strong, ms | Efficiency | Weak, ms | Efficiency |\n|--:|--:|--:|--:|--:|"
    );
    for ranks in [4.0, 16.0, 64.0, 256.0, 1024.0] {
        let cells = [strong * cores as f64 / ranks, weak].map(|work| {
            let step = link.step(work, ranks);
            format!("{:.3} | {:.0}%", step * 1e3, 100.0 * work / step)
        });
        println!("| {ranks} | {} |", cells.join(" | "));
    }
    Ok(())
}
