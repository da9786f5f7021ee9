//! A compiled kernel, whose arguments are state that the driver keeps in it.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use fusewire_ir::{DType, Scalar};
use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::{CL_INVALID_GLOBAL_WORK_SIZE, CL_SUCCESS, ClError, DLOPEN_FUNCTION_NOT_AVAILABLE};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, ClMem};
use opencl3::program::Program;

use crate::cut_loops::Flag;
use crate::devices::Found;
use crate::dialect::{EntryPoint, Ptx};
use crate::health::{Health, Held};

/// A compiled kernel.
pub struct Code {
    kernel: Held<Kernel>,
    /// The slot and the type of the argument that numbers a range's first group.
    first_group: (u32, DType),
    pub(crate) group_size: usize,
    pub(crate) max_group_size: u32,
    pub(crate) reports_cut_loops: bool,
    /// A bit for each power of two, set once a launch of about that many work-items has run.
    pub(crate) sizes_run: u64,
}

impl Code {
    /// Finds a function in a program, and sets the arguments that no launch changes.
    pub(crate) fn new(
        program: &Program,
        function: &EntryPoint,
        (found, health): (&Found, &Arc<Health>),
        cut_flag: Option<&Flag>,
    ) -> opencl3::Result<Code> {
        let kernel = health.hold(Kernel::create(program, &function.name)?, 0);
        let first_group = function.zeros.end + function.constants.len() as u32;
        // SAFETY: the arguments have the order and the types that `EntryPoint` states.
        unsafe {
            function.zeros.clone().try_for_each(|slot| kernel.set_arg(slot, &0u32))?;
            for (constant, slot) in function.constants.iter().zip(function.zeros.end..) {
                kernel.set_arg(slot, &constant.bits())?;
            }
            if let Some(flag) = cut_flag.filter(|_| function.reports_cut_loops) {
                kernel.set_arg(first_group + 1, &flag.argument())?;
            }
        }
        // NVIDIA's driver may give 256 for a kernel that runs in larger groups. It fits the registers to the stated size.
        let limit = (found.ptx == Ptx::None).then(|| kernel.get_work_group_size(found.handle.id()));
        Ok(Code {
            max_group_size: limit.and_then(|limit| limit.ok()?.try_into().ok()).unwrap_or(u32::MAX),
            kernel,
            first_group: (first_group, function.index_type),
            group_size: function.group_size as usize,
            reports_cut_loops: function.reports_cut_loops,
            sizes_run: 0,
        })
    }

    /// Enqueues one range. It asks for no event, as opencl3 always does: one costs about as much as the launch.
    ///
    /// # Safety
    /// The arguments are [set](Code::set_arguments), and suit these groups.
    pub(crate) unsafe fn enqueue(&self, queue: &CommandQueue, groups: Range<u64>) -> opencl3::Result<()> {
        let items =
            usize::try_from(groups.end - groups.start).ok().and_then(|it| it.checked_mul(self.group_size));
        let items = items.ok_or(ClError(CL_INVALID_GLOBAL_WORK_SIZE))?;
        let (slot, dtype) = self.first_group;
        // SAFETY: that argument has this type.
        unsafe { self.set_scalar(slot, Scalar::from_bits(dtype, groups.start))? };
        let (queue, kernel, size) = (queue.get(), self.kernel.get(), &self.group_size);
        let status = cl3::load_library().as_ref().ok().and_then(|library| {
            library.clEnqueueNDRangeKernel(
                queue,
                kernel,
                1,
                ptr::null(),
                &items,
                size,
                0,
                ptr::null(),
                ptr::null_mut(),
            )
        });
        match status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
            CL_SUCCESS => Ok(()),
            error => Err(ClError(error)),
        }
    }

    /// # Safety
    /// As for [`Backend::launch`](fusewire_runtime::Backend::launch).
    pub(crate) unsafe fn set_arguments(
        &self,
        buffers: &[&Held<Buffer<u8>>],
        scalars: &[Scalar],
    ) -> opencl3::Result<()> {
        // SAFETY: the function takes a pointer for each buffer, and then each scalar.
        unsafe {
            buffers
                .iter()
                .zip(0..)
                .try_for_each(|(buffer, slot)| self.kernel.set_arg(slot, &buffer.get()))?;
            scalars
                .iter()
                .zip(buffers.len() as u32..)
                .try_for_each(|(&scalar, slot)| self.set_scalar(slot, scalar))
        }
    }

    /// # Safety
    /// The argument has the scalar's width.
    unsafe fn set_scalar(&self, slot: u32, scalar: Scalar) -> opencl3::Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match scalar.dtype().bytes() {
                1 => self.kernel.set_arg(slot, &(scalar.bits() as u8)),
                2 => self.kernel.set_arg(slot, &(scalar.bits() as u16)),
                4 => self.kernel.set_arg(slot, &(scalar.bits() as u32)),
                _ => self.kernel.set_arg(slot, &scalar.bits()),
            }
        }
    }
}
