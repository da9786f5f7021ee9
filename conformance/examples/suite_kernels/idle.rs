//! A back end that hands each kernel to a compiler, and runs none.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fusewire::ir::kernel::Kernel;
use fusewire::runtime::{Backend, Pipeline};
use fusewire::{Device, Error, ErrorKind, Result, Scalar, Target};
use fusewire_conformance::Suite;

/// It is given each kernel with a number of its own.
pub trait Compiler: Fn(usize, &Kernel) -> Result<()> + Send + Sync + 'static {}
impl<F: Fn(usize, &Kernel) -> Result<()> + Send + Sync + 'static> Compiler for F {}

/// The suite catches panics, so a failure is a kernel that was offered and not accepted.
#[derive(Default)]
struct Counts {
    offered: AtomicUsize,
    accepted: AtomicUsize,
}

struct Idle<C> {
    device: Device,
    compiler: C,
    counts: Arc<Counts>,
}

/// The number of kernels that the suite's cases have on such a device, if there are some and the compiler took all.
pub fn compile_all(suite: Suite, device: Device, compiler: impl Compiler) -> Result<usize> {
    let counts = Arc::<Counts>::default();
    let target = Target::new(Pipeline::new(Idle { device, compiler, counts: counts.clone() }));
    // Nothing is computed, so the verdicts mean nothing.
    suite.max_failures(usize::MAX).shrink_steps(0).run(&target);
    let failure = |why: String| Err(Error::new(ErrorKind::Device, why));
    match (counts.offered.load(Relaxed), counts.accepted.load(Relaxed)) {
        (0, _) => failure("the cases have no kernels".into()),
        (offered, accepted) if accepted < offered => {
            failure(format!("{} of {offered} kernels failed", offered - accepted))
        }
        (offered, _) => Ok(offered),
    }
}

impl<C: Compiler> Backend for Idle<C> {
    type Buffer = ();
    type Code = ();

    fn device(&self) -> &Device {
        &self.device
    }

    fn compile(&self, kernel: &Kernel) -> Result<()> {
        let number = self.counts.offered.fetch_add(1, Relaxed);
        (self.compiler)(number, kernel).inspect_err(|error| eprintln!("{kernel}\n{error}"))?;
        self.counts.accepted.fetch_add(1, Relaxed);
        Ok(())
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        Ok(kernel.to_string())
    }

    fn allocate(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn write(&self, (): &mut (), _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read(&self, (): &(), bytes: &mut [u8]) -> Result<()> {
        bytes.fill(0);
        Ok(())
    }

    unsafe fn launch(&self, (): &(), _: u64, _: &[&()], _: &[Scalar]) -> Result<()> {
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use fusewire::ir::{Capabilities, Family};

    use super::*;

    fn outcome(cases: u64, compiler: impl Compiler) -> Result<usize> {
        let device = Device::new("idle", "idle", false, Capabilities::new(Family::Gpu));
        compile_all(Suite::new(1).cases(0..cases).small(true), device, compiler)
    }

    #[test]
    fn one_refusal_or_panic_fails_the_run_and_so_does_having_no_kernels() {
        assert!(outcome(5, |_, _: &Kernel| Ok(())).unwrap() > 1);
        let refuses = |number, _: &Kernel| match number {
            1 => Err(Error::new(ErrorKind::Unsupported, "refused")),
            _ => Ok(()),
        };
        let panics = |number, _: &Kernel| if number == 1 { panic!("crashed") } else { Ok(()) };
        for failed in [outcome(5, refuses), outcome(5, panics)] {
            assert!(failed.unwrap_err().to_string().starts_with("1 of "));
        }
        assert!(outcome(0, |_, _: &Kernel| Ok(())).is_err());
    }
}
