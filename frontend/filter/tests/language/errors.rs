//! Faulty filters get a message that names the cause, and a caret under the place.

use fusewire::Array;
use fusewire_filter::{Filter, Options};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{error_of, error_with, noise};

#[test]
fn each_fault_is_named_and_marked() {
    // The source, what the carets are under, and part of the message.
    let cases = [
        ("", "", "expected an expression, but found the end"),
        ("1 + # nothing", " ", "expected an expression"),
        ("(1 + 2", "", "expected `)`"),
        ("1 2", "2", "expected an operator"),
        ("1 $ 2", "$", "unexpected character '$'"),
        ("true && true", "&", "write `and`"),
        ("2x", "2x", "not a number"),
        ("2147483648", "2147483648", "too large for an int"),
        ("1e39", "1e39", "too large for a float"),
        ("let in = 1 in 2", "in", "expected a name"),
        ("if row = 1 then 1 else 0", "=", "write `==`"),
        ("if true then 1", "", "expected `else`"),
        ("1 + colour", "colour", "unknown name `colour`"),
        ("(let x = 1 in x) + x", "x", "unknown name `x`"),
        ("if true then 1 else nothing", "nothing", "unknown name"),
        ("red + 1", "red", "is a function"),
        ("tan(1)", "tan", "unknown function `tan`"),
        ("1 + min(1)", "min(1)", "takes 2 arguments, not 1"),
        ("red(row / 2.0, col)", "row / 2.0", "`floor` makes an int"),
        ("sum i from 0 to 2.5 of i", "2.5", "expected an int"),
        ("if 1 then 2 else 3", "1", "expected a bool, but this is an int"),
        ("if true then 2 else false", "false", "an earlier branch is an int"),
        ("1 + (2 < 3)", "(2 < 3)", "expected a number for `+`, but this is a bool"),
        ("if 1 < 2 < 3 then 1 else 0", "1 < 2", "expected a number for `<`"),
        ("row > 1", "row > 1", "must give a number"),
        ("[1 2] * 2", "[1 2]", "a 1 by 2 matrix"),
        ("row[0, 0]", "row", "expected a matrix"),
        ("[1 2 | 3][0, 0]", "3", "length is 1, but the first row's is 2"),
        ("[1 - 2][0, 0]", "-", "not arithmetic"),
        ("[1-2][0, 0]", "-", "not arithmetic"),
        ("[][0, 0]", "]", "expected a number"),
        ("[1 2][0, 7]", "7", "the index 7 is outside"),
        ("rgba(1, 1, 1, 1) / 2", "rgba(1, 1, 1, 1)", "can only end a filter"),
        ("let c = rgba(1, 1, 1, 1) in c", "rgba(1, 1, 1, 1)", "can only end a filter"),
        ("1 - blend(pixel(0, 0))", "blend(pixel(0, 0))", "can only end a filter"),
        ("let p = pixel(0, 0) in blend(p)", "blend(p)", "calls of `pixel` inside it"),
        ("1 + param a = 1 in a", "param", "only at the start"),
        ("param a = 1 in param a = 2 in a", "a", "twice"),
        ("loop x = 0 while true do x = 1 in x", "do", "expected `atmost`"),
        ("loop x = 0 while true atmost 3 do y = 1 in x", "y", "not one of this loop's variables"),
        ("loop x = 0 while true atmost 3 do x = x + 0.5 in x", "x + 0.5", "start it as a float"),
    ];
    for (source, marked, cause) in cases {
        let error = error_of(source);
        let [message, line, carets] = error.lines().collect::<Vec<_>>()[..] else { panic!("{error}") };
        let under: String =
            line.chars().zip(carets.chars()).filter(|pair| pair.1 == '^').map(|pair| pair.0).collect();
        assert!(message.contains(cause) && line == source && under == marked, "{error}");
    }
}

#[test]
fn the_caret_allows_for_tabs_line_ends_and_wide_characters() {
    let expected =
        "line 3, column 7: unknown name `é`; define it with `let`, or set it\n 日本 + é\n        ^";
    for end in ["\n", "\r\n", "\r"] {
        assert_eq!(error_of(&["let 日本 = 1 in # ü", "", "\t日本 + é", "+ 1"].join(end)), expected);
    }
    assert_eq!(error_of("\u{feff}1 + ?"), error_of("1 + ?"));
    assert!(!error_of("1 + \u{1b}[2J").contains('\u{1b}'));
}

#[test]
fn a_long_line_is_cut_around_the_caret() {
    for (before, after) in [(0, 500), (500, 0), (500, 500), (24, 25), (25, 25), (26, 500), (500, 25)] {
        let error = error_of(&format!("{}?{}", "é + ".repeat(before), " + é".repeat(after)));
        let [_, line, carets] = error.lines().collect::<Vec<_>>()[..] else { panic!("{error}") };
        assert_eq!(line.chars().count(), (4 * (before + after) + 1).min(200), "{error}");
        assert_eq!(line.chars().nth(carets.len() - 1), Some('?'), "{error}");
    }
}

#[test]
fn a_setting_must_exist_and_have_its_type() {
    let source = "param taps = 3 in taps * gain";
    let options = Options::new().set("gain", 1);
    let unknown = error_with(source, &options.clone().set("tap", 1));
    assert_eq!(unknown, "the filter has no setting named `tap`; it has gain, taps");
    assert!(error_with(source, &options.set("taps", 2.5)).contains("`taps` is an int, but it is set to 2.5"));
    assert!(error_with("width", &Options::new().set("width", 1)).contains("no setting named `width`"));
}

#[test]
fn an_image_must_be_there_and_be_an_image() {
    let filter = Filter::parse("1 - red(row, col)").unwrap();
    let missing = filter.apply(None, &Options::new().size(2, 2)).unwrap_err();
    assert_eq!(
        (missing.message(), missing.span()),
        ("this reads the input image, but there is none", Some(4..17))
    );
    let ints = Array::from_vec(vec![0i32; 3], [1, 1, 3]).unwrap().to_dyn();
    for (image, cause) in [(noise([2, 2, 2]), "3 or 4"), (noise([0, 2, 3]), "2x0"), (ints, "not i32")] {
        assert!(filter.apply(Some(&image), &Options::new()).unwrap_err().message().contains(cause));
    }
}

/// Expressions that parse, with no regard for types.
fn any_expression() -> impl Strategy<Value = String> {
    let leaves =
        vec!["0", "2", "-1", "0.5", "true", "row", "col", "width", "x", "[1 2 | 3 4]", "pixel(row, col)"];
    let forms = vec![
        "(A + B)",
        "(A * B)",
        "(A % B)",
        "(A == B)",
        "(A < B)",
        "(A and B)",
        "(-A)",
        "(not A)",
        "floor(A)",
        "max(A, B)",
        "sqrt(A)",
        "alpha(A, B)",
        "rgb(A, B, C)",
        "rgba(A, B, C, A)",
        "(A)[B, C]",
        "(if A then B else C)",
        "(if row < 1 then A else B)",
        "(let x = A in B)",
        "(sum x from max(A, -2) to min(B, 3) of C)",
        "(loop x = A while col < 2 atmost 2 do x = B in C)",
    ];
    prop::sample::select(leaves).prop_map(String::from).prop_recursive(4, 12, 3, move |inner| {
        (prop::sample::select(forms.clone()), [inner.clone(), inner.clone(), inner])
            .prop_map(|(form, [a, b, c])| form.replace('A', &a).replace('B', &b).replace('C', &c))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// An error from the array library would have no place in the source.
    #[test]
    fn a_filter_compiles_or_has_an_error_with_a_place(source in any_expression(), cut in 0..400usize) {
        let source = format!("let x = 1 in {source}");
        for source in [&source[..], &source[..cut.min(source.len())]] {
            let result = Filter::parse(source).and_then(|filter| filter.apply(Some(&noise([2, 3, 3])), &Options::new()));
            if let Err(error) = result {
                prop_assert!(error.span().is_some(), "{source}: {error}");
            }
        }
    }
}
