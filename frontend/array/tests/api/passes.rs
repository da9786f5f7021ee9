//! Each pass changes a graph that it should, can be switched off, and can be joined by a user's.

use fusewire::ir::Op;
use fusewire::ir::graph::{Graph, Operation};
use fusewire::prelude::*;
use fusewire::{Pass, Passes};

use crate::ramp;

/// How many nodes of the optimised graph apply `op`.
fn count(array: &Array<f32>, passes: Passes, op: Op) -> usize {
    let target = Target::named("multicore").unwrap().with_passes(passes);
    let expected = Target::named("reference").unwrap().eval(array).unwrap().to_vec().unwrap();
    assert_eq!(target.eval(array).unwrap().to_vec().unwrap(), expected);
    let mut found = 0;
    target
        .explain(array)
        .unwrap()
        .graph
        .for_each_node(&mut |node| found += usize::from(node.operation == Operation::Map(op)));
    found
}

#[test]
fn each_pass_removes_what_it_should() {
    let (a, constant) = (ramp([10]), Array::<f32>::constant);
    let cases = [
        ("fold", &a + constant(2.0) * constant(3.0), Op::Mul, 0, 1),
        ("simplify", &a * constant(1.0) + &a, Op::Mul, 0, 1),
        ("simplify", for_each(2, &a, |_, x| x / 4.0), Op::Div, 0, 1),
        ("cse", a.sqrt() + a.sqrt(), Op::Sqrt, 1, 2),
        ("dce", cond(Array::constant(true), &a, a.sqrt()) + &a, Op::Sqrt, 0, 1),
        ("dce", repeat(3, (&a, &a, &a), |_, (x, y, z)| (x + y, y + y, z.sqrt() + x)).0, Op::Sqrt, 0, 1),
        ("dce", repeat(3, (&a, &a), |_, (x, y)| (x + y, y.sqrt())).0, Op::Sqrt, 1, 1),
        ("dce", repeat(3, (&a, &a), |_, (x, y)| (x + a.sqrt(), y + y)).1, Op::Sqrt, 0, 1),
    ];
    for (pass, array, op, with, without) in cases {
        assert_eq!(count(&array, Passes::default(), op), with, "with {pass}");
        assert_eq!(count(&array, Passes::default().without(pass).unwrap(), op), without, "without {pass}");
    }
}

#[test]
fn a_loop_is_checked_though_the_passes_find_no_use_for_it() {
    let table = Array::from(vec![1, 2, 3]);
    let walk =
        |trips, start: &Array<i32>| repeat(trips, start, |trip, sum| sum + table.gather(trip, Edge::Error));
    let programs = |trips| {
        let unused = walk(trips, &table) * Array::constant(0) + &table;
        [unused, repeat(2, (&table, &table), |_, (kept, other)| (kept.clone(), walk(trips, other))).0]
    };
    for target in ["reference", "multicore"].map(|name| Target::named(name).unwrap()) {
        for (right, wrong) in programs(3).iter().zip(programs(4)) {
            assert_eq!(target.eval(right).unwrap().to_vec().unwrap(), [1, 2, 3]);
            assert!(target.eval(wrong).unwrap_err().kind().is_failed_check());
        }
    }
}

#[test]
fn identities_that_fail_for_nan_or_signed_zeros_are_not_used() {
    let (a, zero) = (Array::from(vec![f32::INFINITY, -0.0]), Array::constant(0.0));
    let [product, difference, sum] =
        [&a * &zero, &a - &a.clone(), &a + &zero].map(|array| array.to_vec().unwrap());
    assert!(
        product[0].is_nan()
            && product[1].is_sign_negative()
            && difference[0].is_nan()
            && sum[1].is_sign_positive()
    );
}

struct Rewrite(&'static str, Op);

impl Pass for Rewrite {
    fn name(&self) -> &str {
        self.0
    }

    /// Replaces `x + x`.
    fn run(&self, graph: &Graph) -> Graph {
        graph.rebuild(|new, node, operands| {
            (node.operation == Operation::Map(Op::Add) && operands[0] == operands[1]).then(|| {
                let two = new.add(Operation::Const(2.0f32.into()), &[], node.types[0].clone());
                new.add(Operation::Map(self.1), &[operands[0], two], node.types[0].clone())
            })
        })
    }
}

#[test]
fn a_user_can_add_a_pass_and_a_faulty_one_is_named() {
    let a = ramp([10]);
    let passes = Passes::default().with(Rewrite("double", Op::Mul));
    assert_eq!(passes.names().collect::<Vec<_>>(), ["fold", "simplify", "cse", "dce", "double", "fuse"]);
    assert_eq!(count(&(&a + &a), passes.clone(), Op::Mul), 1);
    assert_eq!(count(&(&a + &a), passes.without("double").unwrap(), Op::Mul), 0);

    let faulty =
        Target::named("multicore").unwrap().with_passes(Passes::default().with(Rewrite("faulty", Op::Shl)));
    assert!(faulty.eval(&a + &a).unwrap_err().to_string().contains("pass `faulty`"));
    assert!(Passes::default().without("flod").unwrap_err().to_string().contains("fold, simplify"));
}

#[test]
fn only_the_fast_passes_leave_a_product_unrounded() {
    let (x, square) = (Array::from(vec![4097.0f32; 5]), Array::from(vec![16_785_408.0f32; 5]));
    let errors = [&x * &x - &square, &square - &x * &x, -&square + &x * &x];
    // Both share the caches, whose keys must tell them apart.
    let exact = Target::open("cpu").unwrap();
    for (target, wanted) in [(exact.clone(), [0.0; 3]), (exact.with_passes(Passes::fast()), [1.0, -1.0, 1.0])]
    {
        assert_eq!(target.eval(&errors).unwrap().map(|error| error.to_vec().unwrap()[4]), wanted);
    }
}
