//! A driver may allow a compiled kernel smaller groups than its device allows in general.

use fusewire::ir::kernel::Kernel;
use fusewire::prelude::*;
use fusewire::runtime::{Backend, Pipeline};
use fusewire::{Device, ErrorKind, Result, Scalar};
use fusewire_conformance::{Checked, CheckedBuffer};

/// A GPU that says so only once it has compiled the kernel.
struct Cramped(Checked);

const LIMIT: u32 = 48;

impl Backend for Cramped {
    type Buffer = CheckedBuffer;
    type Code = (<Checked as Backend>::Code, u32);

    fn device(&self) -> &Device {
        self.0.device()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Self::Code> {
        Ok((self.0.compile(kernel)?, kernel.group_size))
    }

    fn max_group_size(&self, _: &Self::Code) -> u32 {
        LIMIT
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        self.0.listing(kernel)
    }

    fn allocate(&self, bytes: usize) -> Result<CheckedBuffer> {
        self.0.allocate(bytes)
    }

    fn assign(&self, buffer: &mut CheckedBuffer, bytes: usize) {
        self.0.assign(buffer, bytes);
    }

    fn write(&self, buffer: &mut CheckedBuffer, bytes: &[u8]) -> Result<()> {
        self.0.write(buffer, bytes)
    }

    fn read(&self, buffer: &CheckedBuffer, bytes: &mut [u8]) -> Result<()> {
        self.0.read(buffer, bytes)
    }

    unsafe fn launch(
        &self,
        (code, group_size): &Self::Code,
        groups: u64,
        buffers: &[&CheckedBuffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        assert!(*group_size <= LIMIT, "a group of {group_size} was launched");
        // SAFETY: the caller's promise.
        unsafe { self.0.launch(code, groups, buffers, scalars) }
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }
}

fn cramped() -> Target {
    Target::new(Pipeline::new(Cramped(Checked::named("checked:gpu").unwrap())))
}

#[test]
fn work_is_scheduled_again_with_groups_that_fit() {
    let numbers = Array::from((0..5000).collect::<Vec<i32>>());
    let (doubled, total) = cramped().eval((&numbers * 2, numbers.sum(0))).unwrap();
    assert_eq!(doubled.to_vec().unwrap(), (0..5000).map(|k| k * 2).collect::<Vec<_>>());
    assert_eq!(total.to_scalar(), Ok(4999 * 5000 / 2));
}

#[test]
fn a_tile_that_does_not_fit_is_refused_with_the_limit() {
    let numbered = |tile: usize| {
        let out = parallel_for_each(Extent::new([192]).tiled([tile]), |item| {
            let (out, [local]) = (item.output::<i32>([192]), item.local());
            item.barrier();
            out.store(item.global(), local);
            out
        });
        cramped().eval(out)?.to_vec()
    };
    assert_eq!(numbered(48).unwrap(), (0..192).map(|k| k % 48).collect::<Vec<_>>());
    let error = numbered(64).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("48"), "{error}");
}
