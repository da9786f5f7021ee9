//! Finds a kernel's code: in memory, among the binaries that were offered, on disk, or by compiling it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusewire_ir::kernel::Kernel;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::cache::{Cache, ENTRY_WEIGHT, MAX_CACHE_WEIGHT};
use crate::disk::DiskCache;
use crate::threads::{CORES, share_out};
use crate::{Backend, Binary, Device, Result};

const MAX_OFFERED_BYTES: usize = 256 << 20;

/// A GPU driver's compiler needs much memory on each.
const MAX_THREADS: usize = 8;

/// The disk cache keeps a batch's binary once for each of its kernels.
const MAX_BATCH_KERNELS: usize = 16;

/// NVIDIA's OpenCL parses one program at a time, after 37 ms of its own, but assembles several side by side. Past this
/// many values, that overlap saves more than another start costs.
const MAX_BATCH_VALUES: usize = 2000;

/// A kernel that is not in memory, and the place for its code.
struct Wanted<'a, Code> {
    kernel: &'a Kernel,
    key: Option<String>,
    code: &'a mut Option<Arc<Code>>,
}

pub(crate) struct Compiler<B: Backend> {
    kernels: Cache<Kernel, Arc<B::Code>>,
    offered: Cache<String, Binary>,
    disk: Option<DiskCache>,
    pub compiles: AtomicU64,
    pub loads: AtomicU64,
}

impl<B: Backend> Compiler<B> {
    pub fn new() -> Compiler<B> {
        let (kernels, offered) = (Cache::new(MAX_CACHE_WEIGHT), Cache::new(MAX_OFFERED_BYTES));
        let [compiles, loads] = Default::default();
        Compiler { kernels, offered, disk: DiskCache::from_env(), compiles, loads }
    }

    /// The code of each kernel. Those that are new are compiled side by side.
    pub fn codes(&self, backend: &B, kernels: &[&Kernel]) -> Result<Vec<Arc<B::Code>>> {
        let distinct = kernels.iter().copied().unique().collect_vec();
        let mut codes = distinct.iter().map(|kernel| self.kernels.get(kernel)).collect_vec();
        let missing = distinct.iter().zip(&mut codes).filter(|(_, code)| code.is_none());
        let mut wanted = missing.map(|(kernel, code)| Wanted { kernel, key: None, code }).collect_vec();
        wanted.sort_by_key(|wanted| Reverse(wanted.kernel.types.len()));

        side_by_side(backend, wanted.iter_mut(), |wanted| {
            wanted.key = key(backend, wanted.kernel);
            if let Some(code) = wanted.key.as_ref().and_then(|key| self.load(backend, wanted.kernel, key)) {
                self.keep(wanted, code);
            }
            Ok(())
        })?;
        wanted.retain(|wanted| wanted.code.is_none());
        let most = if backend.compiles_together() { MAX_BATCH_KERNELS } else { 1 };
        side_by_side(backend, batches(wanted, most).into_iter(), |batch| self.compile(backend, batch))?;

        let found: FxHashMap<_, _> = distinct.into_iter().zip(codes).collect();
        Ok(kernels.iter().flat_map(|kernel| found[kernel].clone()).collect())
    }

    fn keep(&self, wanted: &mut Wanted<B::Code>, code: B::Code) {
        let code = wanted.code.insert(Arc::new(code)).clone();
        self.kernels.insert(wanted.kernel.clone(), code, wanted.kernel.types.len() + ENTRY_WEIGHT);
    }

    pub fn binary(&self, backend: &B, kernel: &Kernel) -> Result<Option<Binary>> {
        let Some(key) = key(backend, kernel) else { return Ok(None) };
        self.compiles.fetch_add(1, Relaxed);
        // SAFETY: the back end has just made the code for that key.
        Ok(backend.compile_binary(kernel)?.1.map(|code| unsafe { Binary::from_parts(&key, &code) }))
    }

    pub fn leak(&mut self) {
        self.kernels.leak();
    }

    pub fn clear(&self) {
        self.kernels.clear();
    }

    pub fn offer(&self, binary: &Binary) {
        self.offered.insert(binary.key().into(), binary.clone(), binary.key().len() + binary.code().len());
    }

    fn load(&self, backend: &B, kernel: &Kernel, key: &String) -> Option<B::Code> {
        // SAFETY: the whole key matches. Whoever made an offered binary vouched for it, and the disk cache is the
        // user's own and checksummed.
        let load = |binary: &[u8]| unsafe { backend.load_binary(kernel, binary) };
        let offered = self.offered.get(key).and_then(|binary| load(binary.code()));
        let code = offered.or_else(|| load(&self.disk.as_ref()?.get(key)?))?;
        self.loads.fetch_add(1, Relaxed);
        Some(code)
    }

    fn compile(&self, backend: &B, batch: Vec<Wanted<B::Code>>) -> Result<()> {
        self.compiles.fetch_add(batch.len() as u64, Relaxed);
        let (codes, binary) = match &batch[..] {
            [Wanted { kernel, key: Some(_), .. }] if self.disk.is_some() => {
                backend.compile_binary(kernel).map(|(code, binary)| (vec![code], binary))?
            }
            [only] => (vec![backend.compile(only.kernel)?], None),
            _ => backend.compile_together(&batch.iter().map(|wanted| wanted.kernel).collect_vec())?,
        };
        for (mut wanted, code) in batch.into_iter().zip_eq(codes) {
            if let (Some(disk), Some(key), Some(binary)) = (&self.disk, &wanted.key, &binary) {
                // A folder that cannot be written costs later processes a compile, and nothing else.
                _ = disk.put(key, binary);
            }
            self.keep(&mut wanted, code);
        }
        Ok(())
    }
}

fn batches<Code>(wanted: Vec<Wanted<Code>>, most_kernels: usize) -> Vec<Vec<Wanted<Code>>> {
    let (mut batches, mut values) = (Vec::<Vec<_>>::new(), 0);
    for next in wanted {
        values += next.kernel.types.len();
        match batches.last_mut() {
            Some(batch) if batch.len() < most_kernels && values <= MAX_BATCH_VALUES => batch.push(next),
            _ => {
                values = next.kernel.types.len();
                batches.push(vec![next]);
            }
        }
    }
    batches
}

fn side_by_side<T: Send>(
    backend: &impl Backend,
    jobs: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    // Software drivers compile one kernel at a time anyway.
    let Device { hardware, capabilities, .. } = backend.device();
    let most = if *hardware { CORES.min(MAX_THREADS).min(capabilities.compute_units as usize) } else { 1 };
    share_out(&mut vec![(); most.min(jobs.len()).max(1)], jobs, |(), job| work(job))
}

fn key(backend: &impl Backend, kernel: &Kernel) -> Option<String> {
    Some(format!("Fusewire {}\n{}", env!("CARGO_PKG_VERSION"), backend.binary_key(kernel)?))
}
