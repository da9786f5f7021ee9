//! What goes wrong on one rank is an error on all, and leaves none waiting.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use fusewire::ir::graph::Graph;
use fusewire::prelude::*;
use fusewire::runtime::{Arguments, Data, Evaluator};
use fusewire::{Device, Error, ErrorKind, Explanation, Passes, Result, Stats};

use crate::threads::{MEMORY, across, across_cpus, on_ranks};
use crate::{diffuse, numbers};

/// A target whose evaluation of some number fails.
struct Faulty {
    sound: Target,
    countdown: AtomicI32,
    fail: fn() -> Error,
}

impl Evaluator for Faulty {
    fn device(&self) -> &Device {
        self.sound.device()
    }

    fn import(&self, data: &Data) -> Result<Data> {
        self.sound.evaluator().import(data)
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        match self.countdown.fetch_sub(1, Relaxed) {
            0 => Err((self.fail)()),
            _ => self.sound.evaluator().evaluate(graph, arguments, passes),
        }
    }

    fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation> {
        self.sound.evaluator().explain(graph, arguments, passes)
    }

    fn finish(&self) -> Result<()> {
        self.sound.finish()
    }

    fn stats(&self) -> Stats {
        self.sound.stats()
    }
}

fn lost() -> Error {
    Error::new(ErrorKind::Device, "the device was lost")
}

/// The errors of three ranks, of which rank 1 fails at its evaluation `at`. They then go on to other work.
fn with_fault(at: i32, fail: fn() -> Error, program: impl Fn() -> Array<f32> + Sync) -> Vec<Option<Error>> {
    on_ranks(3, 64, |job| {
        let countdown = AtomicI32::new(if job.rank() == 1 { at } else { -1 });
        let faulty = Target::new(Faulty { sound: Target::named("cpu").unwrap(), countdown, fail });
        let error = across(job, &faulty).eval(program()).err();
        let total = across_cpus(job).eval(Array::<i32>::positions([100], 0).sum(..));
        assert_eq!(total.unwrap().to_scalar().unwrap(), 4950);
        error
    })
}

#[test]
fn a_fault_at_any_point_reaches_every_rank() {
    let program = || {
        let start = numbers(&[9, 8]).cast::<f32>() + 1.0;
        let smooth = repeat(2, start, |_, t| {
            let t = repeat_while(2, t, |t| t.max(..).gt(0.0), |t| diffuse(t, Edge::Wrap));
            // Wrong rows from the failed rank may make this index fail its check.
            let index = (t.rotate([3, 0]).min(..).gt(0.0).cast::<i32>() - 1).insert_axis(0);
            t * Array::from(vec![1.0f32]).take(0, &index, Edge::Error)
        });
        smooth.cumsum(0).transpose()
    };
    let told = vec![Some(Error::new(ErrorKind::Device, "rank 1: the device was lost")); 3];
    let mut outcomes = (0..).map(|at| with_fault(at, lost, program));
    let faults = outcomes.by_ref().take_while(|errors| *errors != [None, None, None]);
    assert!(faults.inspect(|errors| assert_eq!(*errors, told)).count() > 30);
}

#[test]
fn a_fault_ends_a_loop_that_would_run_for_hours() {
    let program = || repeat(i32::MAX, numbers(&[9, 8]).cast::<f32>(), |_, t| diffuse(t, Edge::Clamp));
    let panicked = Some(Error::new(ErrorKind::Internal, "rank 1: it panicked: a bug"));
    assert_eq!(with_fault(5, || panic!("a bug"), program), vec![panicked; 3]);
}

#[test]
fn a_fault_before_a_large_exchange_stops_it() {
    let program =
        || Array::<i32>::positions([5 << 20], 0).cast::<f32>().cumsum(0).take(0, &numbers(&[3]), Edge::Clamp);
    for at in 0..4 {
        let errors = with_fault(at, lost, program);
        assert!(
            errors.iter().all(|error| error.as_ref().is_some_and(|it| it.kind() == ErrorKind::Device)),
            "{errors:?}"
        );
    }
}

fn all_fail_with(kind: ErrorKind, cause: &str, errors: Vec<Error>) {
    for error in errors {
        assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
    }
}

#[test]
fn an_index_that_is_out_of_range_on_one_rank_fails_on_all() {
    let errors = on_ranks(3, 64, |job| {
        let indices = Array::<i32>::positions([100], 0) + 1;
        across_cpus(job).eval(numbers(&[100]).take(0, &indices, Edge::Error)).unwrap_err()
    });
    all_fail_with(ErrorKind::Check, "an index is out of range", errors);
}

#[test]
fn ranks_with_different_programs_are_told_so() {
    let programs: [fn(usize) -> Array<i32>; 4] = [
        |rank| if rank == 2 { numbers(&[100]) + 1 } else { numbers(&[100]) * 1 },
        |rank| numbers(&[100 + rank]),
        |rank| numbers(&[100]) + rank as i32,
        |rank| numbers(&[100]) + Array::from(vec![rank as i32]),
    ];
    for program in programs {
        let errors = on_ranks(3, 64, |job| across_cpus(job).eval(program(job.rank())).unwrap_err());
        all_fail_with(ErrorKind::Invalid, "the ranks are running different programs", errors);
    }
}

#[test]
fn a_rank_that_reads_alone_is_told_that_the_others_have_ended() {
    let errors = on_ranks(3, 64, |job| {
        let doubled = across_cpus(job).eval(numbers(&[100]) * 2).unwrap();
        if job.rank() == 0 { doubled.to_vec().unwrap_err() } else { job.end(Ok(())).unwrap_err() }
    });
    all_fail_with(ErrorKind::Invalid, "rank 1 has ended", errors);
}

#[test]
fn an_error_of_the_program_itself_ends_the_job() {
    let errors = on_ranks(3, 64, |job| {
        let outcome = match job.rank() {
            2 => Err(Error::new(ErrorKind::File, "no such file")),
            _ => across_cpus(job).eval(numbers(&[100]).sum(..)).map(drop),
        };
        [job.end(outcome).unwrap_err(), across_cpus(job).eval(numbers(&[100]) * 2).unwrap_err()]
    });
    all_fail_with(ErrorKind::File, "rank 2: no such file", errors.concat());
}

#[test]
fn a_gather_that_cannot_fit_is_refused_before_any_work() {
    let errors = on_ranks(3, 64, |job| {
        let local = Target::open("cpu").unwrap();
        let keys = Random::new(1).bits([MEMORY as usize / 2]);
        let error = across(job, &local).eval(keys.cumsum(0).sort(0)).unwrap_err();
        assert_eq!(local.stats().launches, 0);
        error
    });
    all_fail_with(ErrorKind::OutOfMemory, "sort gathers all of", errors);
}

#[test]
fn a_generated_array_that_cannot_fit_on_every_rank_is_refused() {
    let errors = on_ranks(3, 64, |job| {
        let sums = Random::new(1).bits([MEMORY as usize / 8 / 64, 64]).cumsum(1);
        let rows = sums.take(0, &Array::from(vec![5, 1]), Edge::Clamp);
        across(job, &Target::open("cpu").unwrap()).eval(rows).unwrap_err()
    });
    all_fail_with(ErrorKind::OutOfMemory, "is computed whole on each rank", errors);
}

#[test]
fn ranks_with_different_large_arrays_are_told_so() {
    let errors = on_ranks(3, 64, |job| {
        let own = Array::from(vec![job.rank() as i32; 5000]);
        across(job, &Target::open("cpu").unwrap()).eval(own + 1).unwrap_err()
    });
    all_fail_with(ErrorKind::Invalid, "different programs", errors);
}
