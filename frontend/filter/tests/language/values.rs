//! What each form means.

use fusewire::DType;
use fusewire_filter::{Options, Setting};

use crate::{TARGETS, cpu_targets, run, tabulate, value_of};

/// Each case is run folded, and again with `@`, which marks some operands, making them depend on the pixel.
fn assert_values(cases: &[(&str, f32)]) {
    for (source, expected) in cases {
        for marker in ["0 + ", "row + "] {
            let source = source.replace('@', marker);
            let found = value_of(&source);
            assert!((found - expected).abs() <= 1e-6 * expected.abs(), "{source} is {found}, not {expected}");
        }
    }
}

#[test]
fn operators_have_the_usual_precedence() {
    assert_values(&[
        ("1 + (@2) * 3", 7.0),
        ("(@1 + 2) * 3", 9.0),
        ("(@10) - 4 - 3", 3.0),
        ("(@64) / 4 / 2", 8.0),
        ("2 * (@3) + 4 * 5 - 6", 20.0),
        ("-(@2) + 5", 3.0),
        ("(@2) - -3 * - -2", 8.0),
        ("if true or (@1) > 2 and false then 1 else 2", 1.0),
        ("if not (@1) == 2 and 3 >= 4 then 1 else 2", 2.0),
        ("if (@1) + 1 <= 2 == (3 != 4) then 1 else 2", 1.0),
        ("if (@2) < 2 or (@2) > 2 then 1 else if (@2) >= 2.0 then 2 else 3", 2.0),
        ("# a comment\r\n.5 + 1. + # another\r 2.5e1 + 5E-1", 27.0),
    ]);
}

#[test]
fn ints_truncate_wrap_and_widen() {
    assert_values(&[
        ("(@7) / 2", 3.0),
        ("(@-7) / 2", -3.0),
        ("(@-7) % 3", -1.0),
        ("(@7) / 2.0", 3.5),
        ("(@7) / 2 * 1.0", 3.0),
        ("(@7.5) % 2", 1.5),
        ("(@7) / 0 + (@7) % 0", 0.0),
        ("if (@2147483647) + 1 == -2147483648 then 1 else 2", 1.0),
        ("(if (@1) == 1 then 7 else 0.5) / 2", 3.5),
        ("floor(@-2.5)", -3.0),
        ("floor(@7.9) / 2", 3.0),
        ("floor(@16777217) - 16777216", 1.0),
        ("max(@7, 1) / 2 + abs(@-3) / 2", 4.0),
        ("min(@7, 9.0) / 2", 3.5),
    ]);
}

#[test]
fn functions_agree_with_the_standard_library() {
    assert_values(&[
        ("sqrt(@2)", 2f32.sqrt()),
        ("exp(@1.5)", 1.5f32.exp()),
        ("log(@10)", 10f32.ln()),
        ("sin(@1)", 1f32.sin()),
        ("cos(@pi)", -1.0),
        ("pow(@2, -3)", 0.125),
        ("atan2(@1, -2)", 1f32.atan2(-2.0)),
    ]);
}

#[test]
fn binders_are_operands_that_reach_right() {
    assert_values(&[
        ("2 * let x = @3 in x + 1", 8.0),
        ("2 * if (@1) < 2 then 3 else 4 + 100", 6.0),
        ("2 * sum i from @1 to 3 of i + 1", 18.0),
        ("-let x = @3 in x + 1", -4.0),
        ("let x = @1 in let x = x + 1 in (let x = 10 in x) + x", 12.0),
        ("let i = 100 in (sum i from @1 to 2 of i) + i", 103.0),
        ("let row = 5 in let red = 2 in row * red", 10.0),
    ]);
}

#[test]
fn sums_are_inclusive_whether_written_out_or_not() {
    assert_values(&[
        ("sum i from @-2 to 4 of i", 7.0),
        ("sum i from @3 to 3 of i", 3.0),
        ("1 + (sum i from @3 to 2 of 0.5) / 2", 1.0),
        ("1 + sum i from @2000000000 to -2000000000 of 1", 1.0),
        ("sum i from @2147483646 to 2147483647 of 1", 2.0),
        ("(sum i from @1 to 2 of i) / 2", 1.0),
        ("sum i from @1 to 1000 of i", 500_500.0),
        ("sum i from @1 to 4 of sum j from i to 4 of i * j", 65.0),
        ("sum i from 1 to 60 of sum j from 1 to 60 of sum k from 1 to 60 of (@i) + j - 2 * k + 1", 216_000.0),
    ]);
}

#[test]
fn matrices_hold_signed_floats() {
    assert_values(&[
        ("[1 0 -1][@0, 2]", -1.0),
        ("let m = [1 2 3 | 4 +5 -6.5] in m[@1, 2] + m[0, @1]", -4.5),
        ("[7][@0, 0] / 2", 3.5),
        ("let m = [1 2 | 3 4] in sum i from @-2 to 3 of sum j from -2 to 3 of m[i, j]", 10.0),
        ("let a = [1 2] in let b = [3 4] in (if (@1) == 2 then a else b)[0, 1]", 4.0),
    ]);
}

#[test]
fn a_loop_updates_its_variables_together() {
    assert_values(&[
        ("loop a = @0, b = 1 while true atmost 10 do a = b, b = a + b in a", 55.0),
        (
            "loop n = @27, steps = 0 while n != 1 atmost 1000 do steps = steps + 1, \
          n = if n % 2 == 0 then n / 2 else 3 * n + 1 in steps",
            111.0,
        ),
        ("loop x = @1, same = 5 while x < 100 atmost @3 do x = x * same in x + same", 130.0),
        ("loop x = @1 while true atmost -1 do x = 2 in x", 1.0),
        ("loop x = @0.5, go = true while go atmost 9 do x = 7, go = false in x / 2", 3.5),
        ("loop x = @0 while x < 20 atmost 99 do x = x + sum i from 0 to x of 1 in x", 31.0),
        ("sum i from @1 to 3 of loop x = 1, n = 0 while n < i atmost 9 do x = 2 * x, n = n + 1 in x", 14.0),
    ]);
}

#[test]
fn bounds_and_indices_may_vary_by_pixel() {
    let source =
        "let m = [1 2 3 | 4 5 6] in rgb(sum i from row to col of i, m[row, col - 1], 100 * height + width)";
    let expected = tabulate([3, 9, 3], |row, col, channel| match channel {
        0 => (row..=col).sum::<i32>() as f32,
        1 if row < 2 && (1..4).contains(&col) => (3 * row + col) as f32,
        1 => 0.0,
        _ => 309.0,
    });
    for target in TARGETS.iter() {
        let options = Options::new().size(9, 3).sample_type(DType::F32);
        assert_eq!(run::<f32>(target, source, None, &options), expected, "{target:?}");
    }
}

#[test]
fn settings_replace_defaults_and_bind_free_names() {
    let source = "param a = -1.0 in param n = 2 in param on = false in \
                  if on then a / 2 + free / 2 + sum i from 1 to n of 100 else a";
    let base = Options::new().size(1, 1).sample_type(DType::F32).set("free", 21);
    let set = base.clone().set("a", 3).set("on", true);
    for target in cpu_targets() {
        assert_eq!(run::<f32>(&target, source, None, &base)[0], -1.0);
        assert_eq!(run::<f32>(&target, source, None, &set)[0], 211.5);
        assert_eq!(run::<f32>(&target, source, None, &set.clone().set("n", 70).set("free", 21.0))[0], 7012.0);
    }
}

#[test]
fn settings_parse_as_the_language_spells_them() {
    for (text, value) in
        [("3", Setting::from(3)), (" -3 ", (-3).into()), ("+.5", 0.5.into()), ("true", true.into())]
    {
        assert_eq!(text.parse::<Setting>().unwrap(), value);
    }
    for text in ["", "abc", "1,5", "1 2", "nan", "1e99", "99999999999", "--1"] {
        assert!(text.parse::<Setting>().is_err(), "{text}");
    }
}
