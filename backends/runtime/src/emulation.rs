//! Decides which types a GPU's back end emulates.

use fusewire_ir::legalise::Emulated;
use fusewire_ir::{Capabilities, DType};

/// Completes a device's types, once all its other capabilities are stated. Its [`Quirks`](crate::Quirks) must then have
/// the same [`emulated`](Capabilities::emulated) types.
///
/// For tests, `FUSEWIRE_EMULATE=f64` takes a device for one that lacks that type, and any other value for one with no
/// 64-bit type.
pub fn emulate_missing_types(capabilities: &mut Capabilities) {
    let forced = std::env::var_os("FUSEWIRE_EMULATE").filter(|setting| !setting.is_empty());
    let has = |dtype| capabilities.types.contains(&dtype);
    let emulated = match forced {
        _ if !has(DType::I64) => Emulated::AllWide,
        Some(setting) if setting != "f64" => Emulated::AllWide,
        None if has(DType::F64) => Emulated::Nothing,
        _ => Emulated::Doubles,
    };
    capabilities.emulate(emulated);
}
