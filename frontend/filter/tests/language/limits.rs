//! Input up to each limit works on a test thread's small stack, and input past it is refused.

use fusewire_filter::Options;
use fusewire_filter::limits::{LOOP_NESTING, MATRIX_ENTRIES, NAME_LENGTH, NESTING, OPERATIONS, SOURCE_BYTES};

use crate::{error_of, error_with, value_of};

fn nested(open: &str, close: &str, depth: usize) -> String {
    format!("{}1{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn nesting_is_limited() {
    let forms = [
        ("(", ")"),
        ("abs(", ")"),
        ("let x = ", " in x"),
        ("if true then ", " else 0"),
        ("loop x = ", " while false atmost 0 do x = x in x"),
    ];
    for (open, close) in forms {
        assert_eq!(value_of(&nested(open, close, NESTING - 1)), 1.0);
        assert!(error_of(&nested(open, close, NESTING)).contains("limit of 256 levels"), "{open}");
    }
    // An operator's right operand is one level further in.
    assert_eq!(value_of(&nested("(", "*1+0)", NESTING - 2)), 1.0);
    for open in ["(", "-", "not ", "[1][0, "] {
        assert!(error_of(&nested(open, "", 30_000)).contains("limit of 256 levels"), "{open}");
    }
}

#[test]
fn long_runs_are_not_nesting() {
    assert_eq!(value_of(&nested("1+", "", 100_000)), 100_001.0);
    assert_eq!(value_of(&format!("let x=0 in {}x", "let x=x+1 in ".repeat(15_000))), 15_000.0);
    assert_eq!(value_of(&nested("if 1>2 then 0 else ", "", 10_000)), 1.0);
}

#[test]
fn shared_values_are_not_copied() {
    assert_eq!(
        value_of(&format!("let x = row + 1.0 in {}x", "let x = x + x in ".repeat(100))),
        2f32.powi(100)
    );
}

#[test]
fn loop_nesting_is_limited() {
    let sum = "sum i from row to 1 of ";
    assert_eq!(value_of(&nested(sum, "", LOOP_NESTING)), 4096.0);
    assert!(error_of(&nested(sum, "", LOOP_NESTING + 1)).contains("sums and loops is past the limit of 12"));
}

#[test]
fn sums_too_large_to_write_out_become_loops() {
    assert_eq!(value_of(&nested("sum i from 0 to 2 of ", "", LOOP_NESTING)), 531_441.0);
    assert_eq!(value_of(&nested("(sum i from 1 to 60 of row + i) + ", "", 200)), 200.0 * 1830.0 + 1.0);
    for source in ["sum i from 0 to 2000000000 of 1", &nested("sum i from 1 to 1000 of ", "", 3)] {
        assert!(error_of(source).contains("limit of 16777216 terms"));
    }
}

#[test]
fn sizes_are_limited() {
    assert_eq!(value_of(&nested(" ", "", SOURCE_BYTES - 1)), 1.0);
    assert!(error_of(&nested(" ", "", SOURCE_BYTES)).contains("limit of 256 KiB"));
    assert!(error_of(&"x".repeat(NAME_LENGTH + 1)).contains("limit of 64 characters"));

    let matrix = |entries: usize| format!("[{}7][row, {}]", "1 ".repeat(entries - 1), entries - 1);
    assert_eq!(value_of(&matrix(MATRIX_ENTRIES)), 7.0);
    assert!(error_of(&matrix(MATRIX_ENTRIES + 1)).contains("limit of 16384 entries"));

    assert_eq!(value_of(&nested("row+", "", OPERATIONS)), 1.0);
    assert!(error_of(&nested("row+", "", OPERATIONS + 1)).contains("limit of 10000 operations"));

    for (width, height) in [(1 << 14, (1 << 14) + 1), (usize::MAX, usize::MAX)] {
        assert!(error_with("1", &Options::new().size(width, height)).contains("268435456 pixels"));
    }
}
