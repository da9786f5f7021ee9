//! Decides which types a GPU's back end emulates.

use fusewire_ir::legalise::Emulated;
use fusewire_ir::{Capabilities, DType};

use crate::{Error, ErrorKind, Result};

/// Completes a device's types, once all its other capabilities are stated. Its [`Quirks`](crate::Quirks) must then have
/// the same [`emulated`](Capabilities::emulated) types.
///
/// For tests, `FUSEWIRE_EMULATE=f64` takes a device for one that lacks that type, and `all` for one with no
/// 64-bit type.
pub fn emulate_missing_types(capabilities: &mut Capabilities) -> Result<()> {
    let forced = std::env::var_os("FUSEWIRE_EMULATE").unwrap_or_default();
    if !["", "f64", "all"].iter().any(|&known| forced == known) {
        let message = format!("FUSEWIRE_EMULATE is {forced:?}, and must be `f64` or `all`");
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let lacks = |dtype| !capabilities.types.contains(&dtype);
    let emulated = if forced == "all" || lacks(DType::I64) {
        Emulated::AllWide
    } else if forced == "f64" || lacks(DType::F64) {
        Emulated::Doubles
    } else {
        Emulated::Nothing
    };
    capabilities.emulate(emulated);
    Ok(())
}
