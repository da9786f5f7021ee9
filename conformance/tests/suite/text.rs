//! IR text as people write it, and as they get it wrong.

use fusewire::ir::graph::Graph;
use fusewire_conformance::Trial;

#[test]
fn numbering_comments_and_line_endings_make_no_difference() {
    let clean =
        "%0: f32[n0] = input 0\n%1: f32[] = const NaN:ffc00001\n%2: f32[n0] = sub %1, %0\nreturn %2\n";
    let untidy = "\u{feff}// A difference\r\n\r\n%7 :f32[ n0 ]=input 0\r\n\t%3: f32[] = const NaN:ffc00001 // odd\r\n\
                  %9: f32[n0] = sub %3,%7\r\nreturn %9";
    assert_eq!(untidy.parse::<Graph>().unwrap().to_string(), clean);
}

#[test]
fn a_message_keeps_every_character() {
    let text = format!("%0: bool[] = const true\ncheck %0 {:?}\nreturn \n", "\"a\\b\" // é\n\u{7f}\0'");
    assert_eq!(text.parse::<Graph>().unwrap().to_string(), text);
}

#[test]
fn an_error_has_a_line_a_column_and_a_cause() {
    let errors = [
        ("%1: f32[n0] = sine %0", "line 2, column 15: expected an operation, not `sine`"),
        ("%1: f128[n0] = neg %0", "line 2, column 5: expected an element type, not `f128[n0]`"),
        ("%1: f32[n0] = neg %1", "line 2, column 19: %1 is not an earlier node of this graph"),
        ("%1: f32[n0] = neg %0.1", "line 2, column 19: %0 has no result 1"),
        ("%0: f32[n0] = neg %0", "line 2, column 1: %0 is defined twice"),
        ("%1: i32[n0] = neg %0", "line 2, column 15: it gives f32[n0], not i32[n0]"),
        ("%1: u8[] = const 256", "line 2, column 18: expected a value of u8, not `256`"),
        ("%1: f32[n0 = neg %0", "line 2, column 12: expected `]`, not `=`"),
        (
            "%1: f32[n0] = neg %0",
            "line 2, column 21: expected a node, `check` or `return`, but the text ends",
        ),
    ];
    for (line, message) in errors {
        assert_eq!(
            format!("%0: f32[n0] = input 0\n{line}").parse::<Graph>().unwrap_err().to_string(),
            message
        );
    }
}

#[test]
fn a_trial_says_what_is_wrong_with_its_arguments() {
    let errors = [
        ("sizes 2\ninput 0 = 1, 300", "line 2: `300` is no u8"),
        ("sizes 2\ninput 1 = 1", "line 2: the graph has no input 1"),
        ("sizes 2\n", "no value is given for input 0"),
        ("\ninput 0 = 1", "n0 uses a size that was not given"),
        ("sizes 99999999999\ninput 0 = 1", "a trial's limit is 16777216"),
        ("size 2\n", "line 1: `size 2` is not an argument"),
    ];
    for (header, message) in errors {
        let error = format!("{header}\n%0: u8[n0] = input 0\nreturn %0").parse::<Trial>().unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
fn length_is_no_obstacle_and_nesting_is_limited() {
    let read = || {
        let chain: String = (0..100_000).map(|k| format!("%{}: i8[] = neg %{k}\n", k + 1)).collect();
        assert_eq!(
            format!("%0: i8[] = const 1\n{chain}return %100000").parse::<Graph>().unwrap().len(),
            100_001
        );
        let kernel = "%0: i8[1] = kernel[1] in tiles [1] {\nreturn\nregisters i32, i32\n";
        let nested =
            [("%0: i8[", "min(1, ", 128), ("", "%0: i8[] = while {\n", 16), (kernel, "if #0 {\n", 32)];
        for (start, opening, limit) in nested {
            let error = format!("{start}{}", opening.repeat(100_000)).parse::<Graph>().unwrap_err();
            assert!(error.to_string().ends_with(&format!("nested more than {limit} deep")), "{error}");
        }
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(read).unwrap().join().unwrap();
}

#[test]
fn the_manuals_graphs_are_as_they_print() {
    let blocks: Vec<&str> =
        include_str!("../../../docs/ir-text.md").split("```").skip(1).step_by(2).collect();
    assert_eq!(blocks.len(), 2);
    for text in blocks.iter().map(|block| block.trim_start_matches("text\n")) {
        assert_eq!(text.parse::<Graph>().unwrap().to_string(), text);
    }
}
