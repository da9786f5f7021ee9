//! The table of times and ratios.

use itertools::Itertools;

use crate::engine::Engine;
use crate::measure::{Row, Timing};
use crate::workloads::Baseline;

/// A line for each workload and engine, the geometric means against the first peer, and what went wrong.
pub fn table(on_gpu: bool, engines: &[&dyn Engine], rows: &[Row]) -> String {
    let peer = engines.iter().find(|engine| engine.is_peer()).map(|peer| peer.name());
    let mut lines = vec![format!("At {} sizes", if on_gpu { "GPU" } else { "CPU" })];
    lines.extend(engines.iter().map(|engine| format!("  {}: {}", engine.name(), engine.description())));
    lines.push(format!(
        "\n{:15}{:12}{:>11}{:>11}{:>10}",
        "workload", "engine", "median ms", "first ms", "speed-up"
    ));
    for row in rows {
        let baseline = if row.workload.baseline == Baseline::Reference { Some("reference") } else { peer };
        for (number, Timing { workload, engine, median_ms, first_ms, .. }) in row.timings.iter().enumerate() {
            let workload = if number == 0 { workload } else { &"" };
            let ratio =
                baseline.and_then(|baseline| Some(versus(speed_up(row, engine, baseline)?, baseline)));
            let ratio = ratio.unwrap_or_default();
            lines.push(format!("{workload:15}{engine:12}{median_ms:11.3}{first_ms:11.1}{ratio}"));
        }
    }
    lines.push(String::new());
    for (engine, peer) in engines.iter().map(|engine| engine.name()).cartesian_product(peer) {
        let logarithms = rows.iter().filter_map(|row| speed_up(row, engine, peer)).map(f64::ln).collect_vec();
        if !logarithms.is_empty() {
            let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
            let title = format!("geometric mean of {} on {engine}", logarithms.len());
            lines.push(format!("{title:49}{}", versus(mean, peer)));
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

fn speed_up(row: &Row, engine: &str, baseline: &str) -> Option<f64> {
    let median = |name| Some(row.timings.iter().find(|timing| timing.engine == name)?.median_ms);
    (engine != baseline).then_some(median(baseline)? / median(engine)?)
}

fn versus(ratio: f64, baseline: &str) -> String {
    format!("{ratio:10.2} x {baseline}")
}
