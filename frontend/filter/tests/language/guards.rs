//! A loop makes no trips where its value is not wanted. Unguarded, these would make 2^31 in the first column.

use fusewire::ir::graph::Operation;
use fusewire::{DType, MulticoreTarget};
use fusewire_filter::{Filter, Options};

use crate::{cpu_targets, noise, run, tabulate};

const SHAPE: [usize; 3] = [9, 5, 3];

#[test]
fn a_loop_that_is_not_reached_does_not_run() {
    let loops = [
        "sum i from 1 to floor(12.0 / col) of 1 + floor(pixel(row, i) / 2)",
        "sum i from 1 to floor(12.0 / col) of 1 + floor(red(row, i) / 2)",
        "loop n = 0 while red(row, n) < 2 atmost floor(12.0 / col) do n = n + 1 in n",
    ];
    let guards = [
        "if col > 0 then LOOP else 0",
        "if col == 0 then 0 else if row >= 0 then LOOP else 1",
        "if col > 0 and LOOP > 0 then 12 / col else 0",
        "if col == 0 or LOOP < 0 then 0 else 12 / col",
        "let skip = not (col > 0 and pixel(row, col) < 2) in if skip then 0 else LOOP",
        "if col > 0 then (sum j from row to row of LOOP) else 0",
        "sum j from 1 to min(col, 1) of LOOP",
        "(sum j from 0 to col of if j == 1 then LOOP else 0) + (sum j from 1 to row of 0)",
        "loop x = 0 while x < col atmost 1 do x = LOOP in x + (sum j from 1 to row of 0)",
    ];
    let (image, options) = (noise(SHAPE), Options::new().sample_type(DType::F32));
    let expected = tabulate(SHAPE, |_, col, _| 12i32.checked_div(col).unwrap_or(0) as f32);
    for (guard, inner, target) in itertools::iproduct!(guards, loops, &cpu_targets()) {
        let source = guard.replace("LOOP", &format!("({inner})"));
        assert_eq!(run::<f32>(target, &source, Some(&image), &options), expected, "{source} on {target:?}");
    }
}

#[test]
fn a_setting_guards_a_sum_past_the_limit() {
    let source = "if n > 0 and col >= 0 then sum i from 1 to floor(12.0 / n) of sin(i) * 0 + 1 else -1";
    let source = [source, &source.replace(" and col >= 0", "")].map(String::from);
    for (source, (n, expected)) in itertools::iproduct!(&source, [(0, -1.0), (3, 4.0)]) {
        let options = Options::new().size(1, 1).sample_type(DType::F32).set("n", n);
        assert_eq!(run::<f32>(&cpu_targets()[0], source, None, &options), [expected; 3]);
    }
}

#[test]
fn a_guard_keeps_a_loop_as_small_as_it_is() {
    let loop_shape = |source: &str| {
        let output = Filter::parse(source).unwrap().apply(Some(&noise(SHAPE)), &Options::new()).unwrap();
        let graph = MulticoreTarget::new().unwrap().explain(output).unwrap().graph;
        let found = graph.nodes().find(|(_, node)| matches!(node.operation, Operation::While(_)));
        format!("{:?}", found.unwrap().1.types[0].shape)
    };
    for sum in ["sum i from 0 to width of red(0, i)", "sum i from 0 to col of red(row, i)"] {
        let guarded = format!("if width > 1 and col > 0 and pixel(row, col) > 0.5 then {sum} else 0");
        assert_eq!(loop_shape(&guarded), loop_shape(sum));
    }
}
