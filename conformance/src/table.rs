//! Several targets' reports side by side.

use std::fmt;

use fusewire::DType;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::{Report, Verdict};

/// The matrix of operation by type by target. It prints as text.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a>(pub &'a [Report]);

impl Table<'_> {
    fn operations(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|report| report.passed.matrix.operations()).sorted().dedup()
    }

    /// The matrix, the counts and the failures as JSON.
    pub fn to_json(&self) -> String {
        format!(
            "{:#}\n",
            json!({ "targets": self.0.iter().map(|report| self.describe(report)).collect_vec() })
        )
    }

    fn describe(&self, report: &Report) -> Value {
        let row = |operation: &str| {
            let cell = |&dtype: &DType| {
                Some((dtype.to_string(), report.verdict(operation, dtype)?.sign_and_name().1.into()))
            };
            (operation.to_owned(), Value::Object(DType::PLAIN.iter().filter_map(cell).collect()))
        };
        let (tally, failures) = (&report.passed, report.failures.iter());
        json!({
            "name": report.device.name,
            "device": report.device.description,
            "seed": report.seed,
            "cases": {
                "passed": tally.cases - tally.unsupported,
                "failed": report.failures.len(),
                "not supported": tally.unsupported,
            },
            "elements": { "exact": tally.exact, "within an interval": tally.bounded, "not checked": tally.unchecked },
            "failures": failures.map(|it| json!({ "case": it.case, "description": it.description })).collect_vec(),
            "never generated": report.never_generated(),
            "matrix": self.operations().map(row).collect::<Map<_, _>>(),
        })
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let legend = Verdict::LEGEND.iter().map(|(_, sign, name)| format!("{sign} {name}"));
        writeln!(f, "{}, . not defined", legend.format(", "))?;
        writeln!(f, "one sign for each of {}\n", DType::PLAIN.iter().format(" "))?;
        let mut line = |title: &str, column: &dyn Fn(&Report) -> String| {
            let width = |report: &Report| report.device.name.len().max(DType::PLAIN.len());
            let columns = self.0.iter().map(|report| format!("{:1$}", column(report), width(report)));
            writeln!(f, "{title:18} {}", columns.format("  ").to_string().trim_end())
        };
        line("", &|report| report.device.name.clone())?;
        self.operations().try_for_each(|operation| {
            line(operation, &|report| {
                let sign = |&dtype| report.verdict(operation, dtype).map_or('.', |it| it.sign_and_name().0);
                DType::PLAIN.iter().map(sign).collect()
            })
        })
    }
}
