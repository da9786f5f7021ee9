use std::ops::Range;
use std::time::Duration;

use fusewire_ir::kernel::Kernel;
use fusewire_ir::{Capabilities, Scalar};

use crate::{Error, ErrorKind, HostData, Result};

/// A device and its limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// The name that opens this very target, such as `multicore` or `opencl:1`.
    pub name: String,
    /// What the device calls itself.
    pub description: String,
    /// False for software that stands in for a GPU, such as PoCL or lavapipe.
    pub hardware: bool,
    /// What it can do.
    pub capabilities: Capabilities,
}

impl Device {
    /// Describes a device.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        hardware: bool,
        capabilities: Capabilities,
    ) -> Device {
        Device { name: name.into(), description: description.into(), hardware, capabilities }
    }
}

/// The code of some kernels, and a binary that holds them all, if the driver has one.
pub type Batch<Code> = (Vec<Code>, Option<Vec<u8>>);

/// Emits and launches kernels. It owns no algorithm: [`Pipeline`](crate::Pipeline) makes an evaluator of it.
///
/// Many threads may call it at once. Writes, launches and reads take effect in the order of their calls,
/// though they may be queued. A buffer or some code may be dropped while queued work still uses it.
pub trait Backend: Send + Sync + 'static {
    /// Device memory.
    type Buffer: Send + Sync + 'static;
    /// A compiled kernel. Dropping it frees the code.
    type Code: Send + Sync + 'static;

    /// The device and its limits.
    fn device(&self) -> &Device;

    /// Whether a child of `fork` may use it. If not, [`Pipeline`](crate::Pipeline) gives errors there, and
    /// neither calls it nor drops anything of its own.
    fn survives_fork(&self) -> bool {
        true
    }

    /// Whether the device has failed for good, so that only a new back end can use it. This does not wait.
    fn is_lost(&self) -> bool {
        false
    }

    /// Compiles a verified kernel that is within the capabilities.
    fn compile(&self, kernel: &Kernel) -> Result<Self::Code>;

    /// The largest group that compiled code can run in, where its registers allow less than the capabilities do. If the
    /// kernel's is larger, the work is scheduled again.
    fn max_group_size(&self, _code: &Self::Code) -> u32 {
        u32::MAX
    }

    /// All that a kernel's binary depends on: device, driver, options and source. `None` if there are no binaries.
    fn binary_key(&self, _kernel: &Kernel) -> Option<String> {
        None
    }

    /// Compiles as [`Backend::compile`] does, and also gives a binary for later processes, if the driver has one.
    fn compile_binary(&self, kernel: &Kernel) -> Result<(Self::Code, Option<Vec<u8>>)> {
        Ok((self.compile(kernel)?, None))
    }

    /// Whether the driver is slow to start a compile, so that several kernels should share one.
    fn compiles_together(&self) -> bool {
        false
    }

    /// The code of each of several different kernels, and one binary from which any of them can be loaded.
    fn compile_together(&self, kernels: &[&Kernel]) -> Result<Batch<Self::Code>> {
        Ok((kernels.iter().map(|kernel| self.compile(kernel)).collect::<Result<_>>()?, None))
    }

    /// A kernel's code from its binary, unless the driver refuses that.
    ///
    /// # Safety
    /// This back end gave the binary for a kernel with the same [`Backend::binary_key`].
    unsafe fn load_binary(&self, _kernel: &Kernel, _binary: &[u8]) -> Option<Self::Code> {
        None
    }

    /// The source or assembly that [`Backend::compile`] makes of a kernel.
    fn listing(&self, kernel: &Kernel) -> Result<String>;

    /// Allocates memory with no defined contents. `bytes` is a positive multiple of 64.
    fn allocate(&self, bytes: usize) -> Result<Self::Buffer>;

    /// Tells that a buffer, new or reused, now stands for an array of `bytes` with no defined contents.
    /// Only a back end that checks accesses needs to know.
    fn assign(&self, _buffer: &mut Self::Buffer, _bytes: usize) {}

    /// A read-only buffer that uses the host's data in place, if the device can.
    fn share(&self, _data: &HostData) -> Option<Self::Buffer> {
        None
    }

    /// The first `len` bytes of a buffer that has been written, if the host can read them in place.
    fn on_host<'a>(&self, _buffer: &'a Self::Buffer, _len: usize) -> Option<&'a [u8]> {
        None
    }

    /// The same for a buffer from [`Backend::allocate`] that is about to be written.
    fn on_host_mut<'a>(&self, _buffer: &'a mut Self::Buffer, _len: usize) -> Option<&'a mut [u8]> {
        None
    }

    /// Copies bytes, which are not empty, to the start of a buffer that is large enough.
    fn write(&self, buffer: &mut Self::Buffer, bytes: &[u8]) -> Result<()>;

    /// Waits for earlier work, then fills `bytes`, which are not empty, from the start of a buffer.
    /// If that work failed, this is an error.
    fn read(&self, buffer: &Self::Buffer, bytes: &mut [u8]) -> Result<()>;

    /// Runs `groups` groups, of which there is at least one. One that takes long may [give up](crate::check_interrupt).
    ///
    /// # Safety
    /// The buffers and scalars match the kernel's, and every access that it makes with them is in range.
    /// A buffer that it writes came from [`Backend::allocate`], and is in no other use during the call.
    unsafe fn launch(
        &self,
        code: &Self::Code,
        groups: u64,
        buffers: &[&Self::Buffer],
        scalars: &[Scalar],
    ) -> Result<()>;

    /// Whether long launches should be [cut into parts](Backend::launch_part), since a watchdog may reset the device.
    fn cuts_launches(&self) -> bool {
        false
    }

    /// Runs only some of a launch's groups, of which there is at least one. A back end that
    /// [cuts launches](Backend::cuts_launches) must have this.
    ///
    /// # Safety
    /// As for [`Backend::launch`], with at least `groups.end` groups.
    unsafe fn launch_part(
        &self,
        code: &Self::Code,
        groups: Range<u64>,
        buffers: &[&Self::Buffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        if groups.start > 0 {
            return Err(Error::new(ErrorKind::Unsupported, "the back end cannot run a part of a launch"));
        }
        // SAFETY: the caller's promise.
        unsafe { self.launch(code, groups.end, buffers, scalars) }
    }

    /// Waits for all earlier work, and reports whether it failed.
    fn finish(&self) -> Result<()>;

    /// As [`Backend::finish`], but gives false if the work is not done in about this time. A back end that queues work
    /// needs it for its waits to be [interruptible](crate::interruptible).
    fn finish_within(&self, _time: Duration) -> Result<bool> {
        self.finish().map(|()| true)
    }

    /// Tells that large buffers were dropped. A driver that would put off freeing them should do it now.
    fn reclaim(&self) {}
}
