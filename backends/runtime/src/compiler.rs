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
        let mut found: FxHashMap<&Kernel, _> = kernels.iter().map(|&kernel| (kernel, None)).collect();
        found.iter_mut().for_each(|(kernel, code)| *code = self.kernels.get(kernel));
        let mut missing = found.iter_mut().filter(|(_, code)| code.is_none()).collect_vec();
        missing.sort_by_key(|(kernel, _)| Reverse(kernel.types.len()));
        // Software drivers compile one kernel at a time anyway.
        let Device { hardware, capabilities, .. } = backend.device();
        let threads = match missing.len() {
            count @ 2.. if *hardware => {
                CORES.min(count).min(MAX_THREADS).min(capabilities.compute_units as usize)
            }
            _ => 1,
        };
        share_out(&mut vec![(); threads.max(1)], missing.into_iter(), |(), (kernel, code)| {
            *code = Some(self.new_code(backend, kernel)?);
            Ok(())
        })?;
        Ok(kernels.iter().flat_map(|kernel| found[kernel].clone()).collect())
    }

    fn new_code(&self, backend: &B, kernel: &Kernel) -> Result<Arc<B::Code>> {
        let key = key(backend, kernel);
        let code = match key.as_ref().and_then(|key| self.load(backend, kernel, key)) {
            Some(code) => code,
            None => self.compile(backend, kernel, key)?,
        };
        let code = Arc::new(code);
        self.kernels.insert(kernel.clone(), code.clone(), kernel.types.len() + ENTRY_WEIGHT);
        Ok(code)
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

    fn compile(&self, backend: &B, kernel: &Kernel, key: Option<String>) -> Result<B::Code> {
        self.compiles.fetch_add(1, Relaxed);
        let Some((disk, key)) = self.disk.as_ref().zip(key) else { return backend.compile(kernel) };
        let (code, binary) = backend.compile_binary(kernel)?;
        // A folder that cannot be written costs later processes a compile, and nothing else.
        _ = binary.map(|binary| disk.put(&key, &binary));
        Ok(code)
    }
}

fn key(backend: &impl Backend, kernel: &Kernel) -> Option<String> {
    Some(format!("Fusewire {}\n{}", env!("CARGO_PKG_VERSION"), backend.binary_key(kernel)?))
}
