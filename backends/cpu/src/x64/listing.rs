//! Disassembles machine code, so that `explain` shows what really runs.

use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use super::encode::{Image, POOL_ENTRY};

pub fn listing(image: &Image) -> String {
    let (pool, code) = image.bytes.split_at(image.entry);
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let mut text = String::new();
    for instruction in Decoder::with_ip(64, code, image.entry as u64, DecoderOptions::NONE) {
        _ = write!(text, "{:5x}  ", instruction.ip());
        formatter.format(&instruction, &mut text);
        if instruction.is_ip_rel_memory_operand() {
            let (words, _) = pool[instruction.ip_rel_memory_address() as usize..][..POOL_ENTRY].as_chunks();
            let [first, second] = [words[0], words[1]].map(u32::from_le_bytes);
            let repeats = words.iter().all(|word| *word == words[0]);
            _ = if repeats {
                write!(text, "  ; {first:#x}")
            } else {
                write!(text, "  ; {first:#x}, {second:#x}, ...")
            };
        }
        text.push('\n');
    }
    text
}
