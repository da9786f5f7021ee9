use std::sync::Arc;

/// A kernel in a driver's own form, which spares a compile.
#[derive(Clone)]
pub struct Binary {
    key: Arc<str>,
    code: Arc<[u8]>,
}

impl Binary {
    /// Puts together again the parts of one that was stored.
    ///
    /// # Safety
    /// They are the [`key`](Binary::key) and the [`code`](Binary::code) of one binary, unchanged. A driver runs
    /// the code, and nothing can verify it.
    pub unsafe fn from_parts(key: &str, code: &[u8]) -> Binary {
        Binary { key: key.into(), code: code.into() }
    }

    /// All that it was made from: Fusewire's version, the device, the driver, the options and the whole source.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What the driver gave.
    pub fn code(&self) -> &[u8] {
        &self.code
    }
}
