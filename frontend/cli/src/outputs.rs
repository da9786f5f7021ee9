//! Writes a command's results, and keeps them off the files that it reads.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use fusewire::file::{Identity, Replacement, ensure_distinct};

/// The files that a command reads.
pub struct Sources<'a> {
    /// No result may replace these. Each comes with what it is, such as "module".
    pub kept: Vec<(&'static str, &'a Path)>,
    /// A result may replace one of these if it is given the same name, and not by way of a link.
    pub replaceable: Vec<&'a Path>,
}

impl Sources<'_> {
    /// Refuses outputs that would replace a source or one another, however they are spelled.
    pub fn check(&self, outputs: &[&Path]) -> Result<()> {
        ensure_distinct(outputs.iter().copied())?;
        let mut written = HashMap::new();
        for &output in outputs {
            written.insert(Identity::of(output)?, output);
        }
        let replacing = |source: &Path| written.get(&Identity::of(source).ok()?).copied();
        for &(role, source) in &self.kept {
            if let Some(output) = replacing(source) {
                bail!("writing {} would replace the {role} {}", output.display(), source.display());
            }
        }
        for &source in &self.replaceable {
            let is_named = |output| self.replaceable.iter().any(|named| have_one_name(named, output));
            if let Some(output) = replacing(source).filter(|output| !is_named(output)) {
                let (output, source) = (output.display(), source.display());
                bail!("writing {output} would replace the input {source}; if you mean to, give -o {source}");
            }
        }
        Ok(())
    }
}

/// Whether they are the same name in the same folder.
fn have_one_name(a: &Path, b: &Path) -> bool {
    let folder = |path: &Path| Identity::of(&Path::new(".").join(path.parent()?)).ok();
    a.file_name() == b.file_name() && folder(a) == folder(b)
}

/// Fills the draft of `output`, which is then ready to be committed.
pub fn write(
    mut replacement: Replacement,
    output: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<Replacement> {
    let mut file = BufWriter::new(replacement.file());
    let written = fill(&mut file).and_then(|()| Ok(file.flush()?));
    drop(file);
    written.with_context(|| format!("cannot write {}", output.display()))?;
    replacement.finish()?;
    Ok(replacement)
}
