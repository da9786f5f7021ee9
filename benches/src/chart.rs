//! Draws each target's speed-up over the best peer, as bars on a logarithmic scale.

use itertools::Itertools;

use crate::measure::Row;
use crate::workloads::Table;

const COLOURS: [&str; 4] = ["#1f6feb", "#d97706", "#15803d", "#9333ea"];

/// In pixels: where a speed-up of 1 is, how far each doubling goes, and the height of a bar.
const PARITY: f64 = 260.0;
const DOUBLING: f64 = 70.0;
const BAR: usize = 13;

fn text(x: f64, y: usize, style: &str, words: impl std::fmt::Display) -> String {
    format!(r#"<text x="{x:.0}" y="{y}" {style}>{words}</text>"#)
}

pub fn draws(table: Table) -> bool {
    matches!(table, Table::First | Table::Second)
}

/// An SVG picture of the two main tables.
pub fn svg(rows: &[Row]) -> String {
    let rows = rows.iter().filter(|row| draws(row.table)).collect_vec();
    let own = rows.iter().flat_map(|row| &row.timings).filter(|timing| !timing.is_rival);
    let targets = own.map(|timing| &timing.engine).unique().zip(COLOURS.into_iter().cycle()).collect_vec();
    let mut shapes = vec![text(10.0, 20, r#"font-weight="bold""#, "Times the speed of the best peer")];
    for (number, (target, colour)) in (0..).zip(&targets) {
        shapes.push(text(
            PARITY + 20.0 + 90.0 * f64::from(number),
            20,
            &format!(r#"fill="{colour}""#),
            target,
        ));
    }
    let mut y = 36;
    for (row, rival) in rows.iter().filter_map(|row| Some((row, row.best_rival()?))) {
        shapes.push(text(10.0, y + BAR - 2, "", format_args!("{} ({})", row.name, rival.engine)));
        for (median_ms, colour) in
            targets.iter().filter_map(|(target, colour)| Some((row.median_ms(target)?, colour)))
        {
            let ratio = rival.median_ms / median_ms;
            let end = PARITY + ratio.log2().clamp(-1.0, 5.0) * DOUBLING;
            let (left, width) = (end.min(PARITY), (end - PARITY).abs());
            shapes.push(format!(
                r#"<rect x="{left:.0}" y="{y}" width="{width:.0}" height="{}" fill="{colour}"/>"#,
                BAR - 2
            ));
            shapes.push(text(
                end.max(PARITY) + 5.0,
                y + BAR - 3,
                r#"font-size="10""#,
                format_args!("{ratio:.2}"),
            ));
            y += BAR;
        }
        y += 6;
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{y}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{}
<path d="M{PARITY} 30V{y}" stroke="#444"/>
</svg>
"##,
        shapes.join("\n")
    )
}
