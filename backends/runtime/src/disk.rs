//! Compiled kernels that outlast the process, one to a file. Whatever goes wrong here is only a miss.
//!
//! An entry is a CRC-32 of the rest, the key, a zero byte and the code.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use itertools::Itertools;
use parking_lot::Mutex;

use crate::draft::Draft;

const MAX_BYTES: u64 = 256 << 20;

/// No entry counts as less than this, which bounds their number too.
const MIN_ENTRY_BYTES: u64 = 64 << 10;

/// Entries have this extension even while they are written. No other file is ever removed.
const EXTENSION: &str = "fusewire-kernel";

pub(crate) struct DiskCache {
    folder: PathBuf,
    max_bytes: u64,
    /// How much more may be written before the folder is measured again.
    allowance: Mutex<u64>,
}

impl DiskCache {
    /// `FUSEWIRE_CACHE` names the folder, or is `off`.
    pub fn from_env() -> Option<DiskCache> {
        let folder = match std::env::var_os("FUSEWIRE_CACHE").filter(|setting| !setting.is_empty()) {
            Some(setting) if setting == "off" => return None,
            Some(folder) => folder.into(),
            None => dirs::cache_dir()?.join("fusewire").join("kernels"),
        };
        Some(DiskCache::new(folder, MAX_BYTES))
    }

    fn new(folder: PathBuf, max_bytes: u64) -> DiskCache {
        DiskCache { folder, max_bytes, allowance: Mutex::new(0) }
    }

    fn path(&self, key: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        hasher.write(key.as_bytes());
        self.folder.join(format!("{:016x}.{EXTENSION}", hasher.finish()))
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.path(key);
        let (file, mut entry) = (path.is_file().then(|| File::open(&path))?.ok()?, Vec::new());
        file.take(self.max_bytes).read_to_end(&mut entry).ok()?;
        let (checksum, rest) = entry.split_first_chunk()?;
        let code = rest.strip_prefix(key.as_bytes())?.strip_prefix(&[0])?;
        // The entries that were used longest ago are removed first. Windows sets times only through a handle that can write.
        _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        (u32::from_le_bytes(*checksum) == crc32fast::hash(rest)).then(|| code.to_vec())
    }

    pub fn put(&self, key: &str, code: &[u8]) -> io::Result<()> {
        let rest = [key.as_bytes(), &[0], code].concat();
        let mut folder = fs::DirBuilder::new();
        // What is found here is run, so no other user may write it.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;
        let draft = Draft::new(&self.folder, &format!(".{EXTENSION}"))?;
        let mut file = draft.file();
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        file.write_all(&crc32fast::hash(&rest).to_le_bytes())?;
        file.write_all(&rest)?;
        let bytes = file.metadata()?.len().max(MIN_ENTRY_BYTES);
        draft.persist(&self.path(key))?;

        let mut allowance = self.allowance.lock();
        *allowance = match allowance.checked_sub(bytes) {
            Some(left) => left,
            None => {
                let margin = self.max_bytes / 16;
                self.trim(self.max_bytes - margin).map(|()| margin)?
            }
        };
        Ok(())
    }

    fn trim(&self, max_bytes: u64) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.filter_map(|entry| {
            let path = entry.ok()?.path();
            let metadata = (path.extension()? == EXTENSION).then(|| path.metadata())?.ok()?;
            Some((metadata.modified().ok()?, metadata.len().max(MIN_ENTRY_BYTES), path))
        });
        let mut kept = 0;
        for (_, bytes, path) in entries.sorted().rev() {
            if kept + bytes <= max_bytes {
                kept += bytes;
            } else {
                // Another process may have been first.
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_damaged_cut_or_foreign_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path().join("new"), MAX_BYTES);
        cache.put("source", b"code").unwrap();
        assert_eq!(cache.get("source").unwrap(), b"code");
        let entry = fs::read(cache.path("source")).unwrap();
        for at in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &entry[..at]] {
                fs::write(cache.path("source"), damaged).unwrap();
                assert_eq!(cache.get("source"), None, "byte {at}");
            }
        }
        for other in ["sourc", "sauces"] {
            fs::write(cache.path(other), &entry).unwrap();
            assert_eq!(cache.get(other), None);
        }
    }

    #[test]
    fn the_least_recently_used_entries_go_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let notes = folder.path().join("notes.txt");
        fs::write(&notes, vec![0; 4 << 20]).unwrap();
        let cache = DiskCache::new(folder.path().into(), 32 * MIN_ENTRY_BYTES);
        for number in 0..100 {
            let key = number.to_string();
            cache.put(&key, b"code").unwrap();
            let file = File::options().write(true).open(cache.path(&key)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number)).unwrap();
            assert!(cache.get("0").is_some());
            assert!(fs::read_dir(folder.path()).unwrap().count() <= 33);
        }
        assert!(notes.exists() && cache.get("99").is_some() && cache.get("50").is_none());
    }
}
