//! The tables of times, ratios and rates.

use itertools::Itertools;

use crate::engine::{Engine, Peer};
use crate::measure::{Row, Timing};
use crate::workloads::Table;

/// The most that any engine has moved, and has computed, in a second.
struct Limits {
    bytes: f64,
    operations: f64,
}

impl Limits {
    /// `None` unless both were measured.
    fn find(rows: &[Row]) -> Option<Limits> {
        let best = |names: &[&str], amount: fn(&Row) -> f64| {
            let rows = rows.iter().filter(|row| names.contains(&&*row.name));
            rows.flat_map(|row| row.timings.iter().map(move |timing| rate(amount(row), timing)))
                .reduce(f64::max)
        };
        best(&["arithmetic"], |row| row.operations)?;
        Some(Limits {
            bytes: best(&["copy"], |row| row.bytes)?,
            operations: best(&["arithmetic", "matmul"], |row| row.operations)?,
        })
    }
}

fn rate(amount: f64, timing: &Timing) -> f64 {
    amount / timing.median_ms * 1e3
}

/// A line for each workload and engine, the geometric means of each table, and what went wrong.
pub fn tables(on_gpu: bool, engines: &[&dyn Engine], rows: &[Row]) -> String {
    let mut lines = vec![format!("At {} sizes", if on_gpu { "GPU" } else { "CPU" })];
    lines.extend(engines.iter().map(|engine| format!("  {}: {}", engine.name(), engine.description())));
    let limits = Limits::find(rows);
    lines.extend(limits.iter().map(|limits| {
        format!("  limits: {:.1} GB/s, {:.0} GFLOP/s", limits.bytes / 1e9, limits.operations / 1e9)
    }));
    for rows in rows.chunk_by(|a, b| a.table == b.table) {
        lines.push(format!(
            "\n{:20}{:14}{:>10}{:>10}{:>15}{:>16}{:>9}{:>10}",
            rows[0].table.title(),
            "engine",
            "median ms",
            "first ms",
            if rows.iter().flat_map(|row| &row.timings).any(|timing| timing.with_transfers_ms.is_some()) {
                "with transfers"
            } else {
                ""
            },
            "rate",
            "of limit",
            "speed-up"
        ));
        lines.extend(rows.iter().flat_map(|row| {
            row.timings.iter().enumerate().map(|(number, timing)| line(row, number, timing, limits.as_ref()))
        }));
        let (peers, targets): (Vec<&dyn Engine>, Vec<_>) =
            engines.iter().partition(|engine| engine.is_peer());
        if rows[0].table != Table::Limits && rows[0].table != Table::Other {
            lines.extend(targets.iter().flat_map(|target| means(rows, target.name(), &peers)));
        }
    }
    for Timing { workload, engine, inaccuracy, .. } in rows.iter().flat_map(|row| &row.timings) {
        lines.extend(
            inaccuracy.iter().map(|why| format!("note: {engine} misses {workload}'s tolerance: {why}")),
        );
    }
    lines.extend(rows.iter().flat_map(|row| row.failures.clone()));
    lines.join("\n")
}

fn line(row: &Row, number: usize, timing: &Timing, limits: Option<&Limits>) -> String {
    let Timing { workload, engine, median_ms, first_ms, .. } = timing;
    let (bytes, operations) = (rate(row.bytes, timing), rate(row.operations, timing));
    let (rate, share) = match row.table {
        Table::Cold | Table::Process => (String::new(), None),
        _ if operations > 0.0 => {
            (format!("{:.0} GFLOP/s", operations / 1e9), limits.map(|limits| operations / limits.operations))
        }
        _ => (format!("{:.1} GB/s", bytes / 1e9), limits.map(|limits| bytes / limits.bytes)),
    };
    let share = share.map_or(String::new(), |share| format!("{:.0}%", share * 100.0));
    let rival = row.best_rival().filter(|_| !timing.is_rival);
    let ratio = rival
        .map_or(String::new(), |rival| format!("{:10.2} x {}", rival.median_ms / median_ms, rival.engine));
    let transfers = timing.with_transfers_ms.map_or(String::new(), |ms| format!("{ms:.2}"));
    let workload = if number == 0 { workload } else { "" };
    format!(
        "{workload:20}{engine:14}{median_ms:10.4}{first_ms:10.1}{transfers:>15}{rate:>16}{share:>9}{ratio}"
    )
}

/// A target's speed-up over the best peer of each workload, and over each peer.
fn means(rows: &[Row], target: &str, peers: &[&dyn Engine]) -> Vec<String> {
    let mean = |title: &str, rival: &dyn Fn(&Row) -> Option<f64>| {
        let ratios = rows.iter().filter_map(|row| Some(rival(row)? / row.median_ms(target)?)).collect_vec();
        let least = ratios.iter().copied().reduce(f64::min)?;
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        Some(format!(
            "{target} over {title}: {mean:.2} by geometric mean of {}, and at least {least:.2}",
            ratios.len()
        ))
    };
    let best = |row: &Row| Some(row.best_rival()?.median_ms);
    let mut lines = vec![mean("the best peer", &best)];
    if rows.iter().any(|row| row.name == "mandelbrot") {
        lines.push(mean("the best peer, but for mandelbrot", &|row| {
            best(row).filter(|_| row.name != "mandelbrot")
        }));
    }
    lines.extend(peers.iter().map(|peer| mean(peer.name(), &|row| row.median_ms(peer.name()))));
    if let Some((Peer::PACKAGE, in_rust)) = target.split_once('/') {
        lines.push(mean(in_rust, &|row| row.median_ms(in_rust)));
    }
    lines.into_iter().flatten().collect()
}
