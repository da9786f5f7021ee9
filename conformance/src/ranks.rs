//! Under an `mpi` target every rank runs the suite, and all must run the same cases in the same order.

pub fn are_used(targets: &[String]) -> bool {
    targets.iter().any(|name| name.split([':', '+']).next() == Some("mpi"))
}

/// The first rank's seed, and whether this is that rank.
pub fn share(targets: &[String], seed: u64) -> fusewire::Result<(u64, bool)> {
    match are_used(targets) {
        #[cfg(feature = "mpi")]
        true => {
            let job = fusewire::MpiJob::join()?;
            let bytes = job.broadcast(&seed.to_ne_bytes())?.try_into().expect("every rank gives a seed");
            Ok((u64::from_ne_bytes(bytes), job.rank() == 0))
        }
        _ => Ok((seed, true)),
    }
}
