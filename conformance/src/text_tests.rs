//! IR text, on the graphs that the suite generates.

use fastrand::Rng;
use fusewire::Target;
use fusewire::ir::graph::Graph;
use itertools::Itertools;
use proptest::strategy::ValueTree;

use crate::generate::Generated;
use crate::matrix::{Matrix, cells};
use crate::oracle::expect;
use crate::{Suite, Trial, Verdict};

/// Those with small inputs, so that this is quick.
fn trials(cases: u64) -> impl Iterator<Item = Trial> {
    let target = Target::named("reference").unwrap();
    (0..cases).filter_map(move |number| {
        let case = Suite::new(3).case(&target, number).current();
        (case.shape.iter().product::<usize>() < 300).then(|| {
            let program = Generated::new(&case, &target.device().capabilities);
            let expectation = expect(target.device(), |oracle| oracle.eval(&program.outputs)).unwrap();
            Trial::new(
                &expectation.program,
                &["cse".into(), "fuse".into()][..number as usize % 3],
                case.twinned,
            )
        })
    })
}

#[test]
fn every_operation_reads_back_as_it_was_printed() {
    let mut matrix = Matrix::default();
    for trial in trials(1500) {
        let optimised = fusewire::Passes::default().run(trial.graph(), |_, _| {}).unwrap();
        for graph in [trial.graph(), &optimised] {
            assert_eq!(graph.to_string().parse::<Graph>().as_ref(), Ok(graph), "{graph}");
        }
        assert_eq!(trial.to_string().parse::<Trial>().as_ref(), Ok(&trial), "{trial}");
        matrix.record(cells(trial.graph()), Verdict::Passed);
    }
    assert_eq!(matrix.gaps(fusewire::DType::PLAIN), [""; 0]);
}

fn mutate(rng: &mut Rng, text: &str) -> String {
    const ODD: &[&str] = &[
        "0",
        "1",
        "2",
        "-",
        "4294967295",
        "18446744073709551615",
        "9223372036854775808",
        "\n",
        "{",
        "}",
        "\"",
        "\\u{",
        "é",
        "\0",
        "//",
        "%",
        "#",
        ".",
        ",",
        "*n0",
        "div(",
        "[]",
    ];
    let chunks = text.chars().chunk_by(|c| c.is_alphanumeric().then_some(c.is_ascii_digit()).ok_or(*c));
    let mut pieces = chunks.into_iter().map(|(_, chunk)| chunk.collect::<String>()).collect_vec();
    for _ in 0..rng.usize(1..4) {
        let [at, other] = [(); 2].map(|()| rng.usize(..pieces.len()));
        // A piece of the same sort often leaves text that parses, and so reaches the verifier.
        let sort = |piece: &str| piece.chars().next().map(|c| (c.is_alphabetic(), c.is_ascii_digit()));
        let alike = pieces[other..].iter().find(|piece| sort(piece) == sort(&pieces[at])).cloned();
        pieces[at] = match rng.u8(..8) {
            0 => String::new(),
            1 | 2 => ODD[rng.usize(..ODD.len())].into(),
            3 => pieces[other..].iter().take(30).join(""),
            _ => alike.unwrap_or_default(),
        };
    }
    pieces.concat()
}

#[test]
fn damaged_text_is_refused_with_its_place_or_is_a_valid_graph() {
    let (mut rng, mut accepted, mut refused) = (Rng::with_seed(1), 0, 0);
    for trial in trials(400) {
        let (text, with_inputs) = (trial.graph().to_string(), format!("{trial:.3}").replace(", ...", ""));
        for _ in 0..60 {
            let damaged = mutate(&mut rng, &text);
            match damaged.parse::<Graph>() {
                Ok(graph) => accepted += usize::from(graph.to_string().parse::<Graph>().unwrap() == graph),
                Err(error) => refused += usize::from(error.to_string().starts_with("line ")),
            }
        }
        (0..10).for_each(|_| _ = mutate(&mut rng, &with_inputs).parse::<Trial>());
        assert_eq!((accepted + refused) % 60, 0, "{text}");
    }
    assert!(accepted > 500 && refused > 5000, "{accepted} and {refused}");
}
