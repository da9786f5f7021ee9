//! Runs a host program.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusewire_ir::Scalar;
use fusewire_ir::program::{BufferId, Launch, Step};
use itertools::Itertools;

use crate::pipeline::Plan;
use crate::pool::{Pool, Resident};
use crate::{Arguments, Backend, Data, Error, ErrorKind, Result};

/// One evaluation of a plan, with arguments that were checked against its graph and its guards.
pub(crate) struct Run<'a, B: Backend> {
    pub pool: &'a Arc<Pool<B>>,
    pub plan: &'a Plan<B>,
    pub launches: &'a AtomicU64,
    /// The contents of each buffer that is held. They start as the inputs, resident in `pool`.
    pub buffers: Vec<Option<Data>>,
}

impl<B: Backend> Run<'_, B> {
    pub fn finish(mut self, arguments: &Arguments) -> Result<Vec<Data>> {
        let (program, sizes) = (&self.plan.program, &arguments.sizes[..]);
        let host = program.host_scalars(&arguments.scalars, sizes);
        for step in &program.steps {
            match step {
                Step::Allocate(id) => {
                    let buffer = &program.buffers[*id];
                    let bytes = buffer.len.evaluate(sizes) as u128 * buffer.dtype.bytes() as u128;
                    self.buffers[*id] = Some(Arc::new(self.pool.allocate(bytes)?));
                }
                Step::Launch(launch) => self.launch(launch, &host, sizes)?,
                Step::Require(id, message) => {
                    if self.held(*id).to_vec::<u8>()? == [0] {
                        return Err(Error::new(ErrorKind::Check, message));
                    }
                }
                Step::Release(id) => self.buffers[*id] = None,
            }
        }
        Ok(program.outputs.iter().map(|&id| self.held(id).clone()).collect())
    }

    fn held(&self, id: BufferId) -> &Data {
        self.buffers[id].as_ref().expect("a verified program uses only the buffers that it holds")
    }

    fn launch(&self, launch: &Launch, host: &[Scalar], sizes: &[u64]) -> Result<()> {
        let buffers = launch.buffers.iter().map(|&id| {
            let resident = self.held(id).downcast_ref::<Resident<B>>();
            resident.and_then(Resident::buffer).expect("kernels get resident arrays that are not empty")
        });
        let scalars = launch.scalars.iter().map(|argument| argument.evaluate(host, sizes)).collect_vec();
        let (code, groups) = (&self.plan.code[launch.kernel], launch.groups.evaluate(sizes) as u64);
        self.launches.fetch_add(1, Relaxed);
        // SAFETY: the program's verifier matched the arguments to the kernel, and showed that it writes only
        // buffers that this run allocated. `Graph::check_sizes` and the guards keep its accesses in range.
        unsafe { self.pool.backend.launch(code, groups, &buffers.collect_vec(), &scalars) }
    }
}
