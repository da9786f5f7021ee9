//! Traced functions, saved ahead of time. `docs/modules.md` describes the file.

mod captured;
mod contents;
mod envelope;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use fusewire_runtime::{Error, ErrorKind, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_bytes::ByteBuf;

use crate::lazy::Build;
use crate::{Arrays, Function, Inputs, Target};

/// Named functions in one file, which runs on any target and at other sizes than those that were traced.
///
/// ```
/// # use fusewire::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("scale.fwm");
/// let scale = Function::trace((Array::from(vec![0.0f32; 8]), 1.0f32), |(a, factor)| a * factor)?;
/// let mut module = Module::new();
/// module.add("scale", &scale)?;
/// module.save(&path)?;
///
/// let module = Module::load(&path)?;
/// let results = module.entry("scale")?.call(&Target::named("cpu")?, (Array::from(vec![1.0f32, 2.0]), 10.0f32))?;
/// assert_eq!(results[0].typed::<f32>().to_vec()?, [10.0, 20.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[derive(Clone, Default)]
pub struct Module {
    entries: IndexMap<String, Function>,
    /// The code of each binary, by its key. It is not to be run until the user trusts it.
    binaries: IndexMap<String, ByteBuf>,
}

impl Module {
    /// A module with no entry points.
    pub fn new() -> Module {
        Module::default()
    }

    /// Adds an entry point, whose name must be new. Its results become a list of untyped arrays.
    ///
    /// What it computes from its captured arrays alone is computed now, on the CPU, where that is smaller than they are.
    /// A function whose own examples break its rules about sizes is refused.
    pub fn add<R: Arrays<Owned = R>>(&mut self, name: &str, function: &Function<R>) -> Result<()> {
        let function = function.to_dyn();
        let traced = function.traced();
        if let Some(rule) = traced.function.broken_without_data(traced.examples.sizes.clone()) {
            let message = format!("the entry {name:?} cannot run at the sizes of its examples: {rule}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let reduced = captured::reduced(traced)?;
        self.insert(name, reduced.map_or(function, Function::untyped))
    }

    fn insert(&mut self, name: &str, function: Function) -> Result<()> {
        if self.entries.contains_key(name) {
            return Err(Error::new(ErrorKind::Invalid, format!("the module already has an entry {name:?}")));
        }
        self.entries.insert(name.into(), function);
        Ok(())
    }

    /// The entry point with this name.
    pub fn entry(&self, name: &str) -> Result<&Function> {
        self.entries.get(name).ok_or_else(|| {
            Error::new(ErrorKind::Invalid, format!("the module has no entry {name:?}; it has {self}"))
        })
    }

    /// The entry points, in the order that they were added.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&str, &Function)> {
        self.entries.iter().map(|(name, function)| (name.as_str(), function))
    }

    /// Compiles an entry for a target and for arguments like these, and keeps the code in the module.
    ///
    /// Gives the number of kernels that it kept. That is 0 where a target has no code to save: CPU targets compile
    /// in about the time that loading would take, and of wgpu's APIs only Vulkan offers any.
    #[track_caller]
    pub fn precompile(&mut self, name: &str, target: &Target, examples: impl Inputs) -> Result<usize> {
        let (parts, bindings) =
            self.entry(name)?.fixed_parts(&Build::new("precompile"), target, &examples)?;
        let mut binaries = IndexMap::new();
        for part in &parts {
            let compiled = target.precompile(part, &bindings)?;
            binaries
                .extend(compiled.iter().map(|binary| (binary.key().into(), binary.code().to_vec().into())));
        }
        let kept = binaries.len();
        self.binaries.extend(binaries);
        Ok(kept)
    }

    /// Lets a target use the precompiled code in place of compiling, wherever Fusewire's version, the device, the
    /// driver and the kernel's whole source match. Without this call, the code is never used.
    ///
    /// # Safety
    /// The module is as [`Module::precompile`] made it. Machine code cannot be verified, and the file's checksum
    /// finds accidents only, so trust the file as you would a program.
    pub unsafe fn trust_code(&self, target: &Target) {
        for (key, code) in &self.binaries {
            // SAFETY: the caller vouches for both.
            target.evaluator().offer(&unsafe { fusewire_runtime::Binary::from_parts(key, code) });
        }
    }

    /// The bytes of the file. Captured arrays are read from their devices.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let contents = contents::encode(self)?;
        // What is past a limit of the format is refused now, rather than when it is too late.
        contents::decode(&contents).map_err(|why| {
            Error::new(ErrorKind::Unsupported, format!("the module cannot be saved: {why}"))
        })?;
        Ok(envelope::seal(&contents))
    }

    /// Reads and verifies the bytes of a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Module> {
        Module::read(bytes, "the data")
    }

    /// Writes the file. If that fails, whatever was at `path` stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::file::replace(path.as_ref(), &[&self.to_bytes()?])
    }

    /// Reads and verifies a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Module> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|error| refused(&name, envelope::unreadable(error)))?;
        Module::read(file, &name)
    }

    fn read(source: impl Read, name: &str) -> Result<Module> {
        let contents = envelope::open(source).map_err(|why| refused(name, why))?;
        contents::decode(&contents).map_err(|why| {
            refused(name, format!("is not a valid module, or needs a later version of Fusewire: {why}"))
        })
    }
}

fn refused(name: &str, why: String) -> Error {
    Error::new(ErrorKind::File, format!("{name} {why}"))
}

/// Lists the entry points and what they take.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.entries.is_empty() {
            return f.write_str("no entries");
        }
        let signatures = self.entries().map(|(name, function)| {
            format!("{}({})", name.escape_debug(), function.traced().function.signature.iter().format(", "))
        });
        write!(f, "{}", signatures.format(", "))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Module({self})")
    }
}
