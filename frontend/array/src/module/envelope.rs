//! The header of a module's file: what it is, its format, and the length and checksum of its contents.

use std::io::{self, Read};

const MAGIC: &[u8; 8] = b"FUSEWIRE";
const FORMAT: u32 = 1;

pub(super) fn seal(contents: &[u8]) -> Vec<u8> {
    let (length, checksum) = (contents.len() as u64, crc32fast::hash(contents));
    [&MAGIC[..], &FORMAT.to_le_bytes(), &length.to_le_bytes(), &checksum.to_le_bytes(), contents].concat()
}

/// Gives the contents. An error is the rest of a sentence that starts with the file's name.
pub(super) fn open(mut file: impl Read) -> Result<Vec<u8>, String> {
    if up_to(&mut file, MAGIC.len() as u64)? != MAGIC {
        return Err("is not a Fusewire module".into());
    }
    match u32::from_le_bytes(field(&mut file)?) {
        FORMAT => {}
        0 => return Err("is damaged: there is no format 0".into()),
        later => {
            return Err(format!(
                "is a module of format {later}, from a later version of Fusewire; this one reads format {FORMAT}"
            ));
        }
    }
    let (length, checksum) = (u64::from_le_bytes(field(&mut file)?), u32::from_le_bytes(field(&mut file)?));
    let contents = up_to(&mut file, length.saturating_add(1))?;
    match contents.len() as u64 {
        read if read < length => {
            Err(format!("is damaged: it is cut off after {read} of {length} bytes of contents"))
        }
        read if read > length => Err("is damaged: it goes on past its end".into()),
        _ if crc32fast::hash(&contents) != checksum => Err("is damaged: its checksum does not match".into()),
        _ => Ok(contents),
    }
}

pub(super) fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}

/// Memory grows with what is read, and not with `limit`.
fn up_to(file: &mut impl Read, limit: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

fn field<const N: usize>(file: &mut impl Read) -> Result<[u8; N], String> {
    up_to(file, N as u64)?.try_into().map_err(|_| "is damaged: it is cut off in its header".into())
}
