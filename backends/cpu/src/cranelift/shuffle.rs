//! Moves bytes between lanes. Reversal, interleaving, truncation and zero extension are all one operation:
//! say where each byte of the result comes from, and [`Emitter::pick`] finds the instructions.

use cranelift_codegen::ir::types::I8X16;
use cranelift_codegen::ir::{ConstantData, InstBuilder, Type, Value};
use smallvec::SmallVec;

use super::REGISTER_BYTES;
use super::emit::Emitter;
use super::registers::Parts;

/// Lanes that lie anywhere in some registers.
pub(super) struct View {
    pub sources: Parts,
    /// The first byte of each lane, counted through all the sources.
    pub positions: Vec<usize>,
}

impl View {
    pub fn packed(sources: Parts, lanes: usize, bytes: usize) -> View {
        View { sources, positions: (0..lanes).map(|lane| lane * bytes).collect() }
    }
}

/// The register and byte that each byte of a result comes from. `None` is a zero.
type Origins = [Option<(Value, u8)>; REGISTER_BYTES];

impl Emitter<'_> {
    /// Packs the low `bytes` of each lane into lanes of `ty`, with zeros above them.
    pub fn collect(&mut self, view: &View, bytes: usize, ty: Type) -> Parts {
        let lane = |&first: &usize| {
            (0..ty.lane_type().bytes() as usize).map(move |k| (k < bytes).then_some(first + k))
        };
        self.pick(&view.sources, &view.positions.iter().flat_map(lane).collect::<Vec<_>>(), ty)
    }

    /// The bytes of `lanes` groups, each with a lane of `bytes` from every field.
    pub fn interleave(&mut self, fields: &[Parts], lanes: usize, bytes: usize) -> Parts {
        match fields {
            [only] => only.clone(),
            // Two rounds of pairs are single instructions everywhere.
            [_, _, _, _] => {
                let pairs = [&fields[..2], &fields[2..]].map(|pair| self.interleave(pair, lanes, bytes));
                self.interleave(&pairs, lanes, 2 * bytes)
            }
            _ => {
                let sources: Parts = fields.iter().flatten().copied().collect();
                let (count, field_bytes) = (fields.len(), fields[0].len() * REGISTER_BYTES);
                let origin =
                    |k: usize| Some(k / bytes % count * field_bytes + k / bytes / count * bytes + k % bytes);
                self.pick(&sources, &(0..lanes * count * bytes).map(origin).collect::<Vec<_>>(), I8X16)
            }
        }
    }

    /// Registers that hold the wanted bytes of the sources, or zeros for `None`.
    pub fn pick(&mut self, sources: &[Value], wanted: &[Option<usize>], ty: Type) -> Parts {
        let origin = |byte: usize| (sources[byte / REGISTER_BYTES], (byte % REGISTER_BYTES) as u8);
        let register = |wanted: &[Option<usize>]| {
            // Unwanted bytes stay as they are in the first source, which suits the simplest instructions.
            let filler = origin(wanted[0].expect("a lane starts with data")).0;
            let origins = std::array::from_fn(|k| {
                wanted.get(k).map_or(Some((filler, k as u8)), |byte| byte.map(origin))
            });
            let picked = self.pick_register(origins);
            self.bitcast(picked, ty)
        };
        wanted.chunks(REGISTER_BYTES).map(register).collect()
    }

    fn pick_register(&mut self, origins: Origins) -> Value {
        let mut sources = SmallVec::<[Value; 4]>::new();
        for &(source, _) in origins.iter().flatten() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        if origins.contains(&None) {
            return self.merge_lookups(&sources, origins);
        }
        let bytes = origins.map(|origin| origin.expect("there is no zero"));
        let whole_words =
            (0..REGISTER_BYTES).all(|k| bytes[k] == (bytes[k & !3].0, (bytes[k & !3].1 & !3) + k as u8 % 4));
        match sources[..] {
            [only] if (0..).zip(bytes).all(|(k, (_, byte))| k == byte) => only,
            [_] | [_, _] => self.shuffle(bytes),
            _ if whole_words => {
                // Each step takes two words from one register and two from another, as x86's `shufps` does.
                let halves =
                    [0, 8].map(|half| self.shuffle(std::array::from_fn(|k| bytes[half + k / 8 * 4 + k % 4])));
                self.shuffle(std::array::from_fn(|k| (halves[k / 8], (k % 8 / 4 * 8 + k % 4) as u8)))
            }
            [first, second, ..] if self.features.two_source_shuffle => {
                let joins = |k: usize| [first, second].contains(&bytes[k].0);
                let joined =
                    self.shuffle(std::array::from_fn(|k| if joins(k) { bytes[k] } else { (first, 0) }));
                self.pick_register(std::array::from_fn(|k| {
                    Some(if joins(k) { (joined, k as u8) } else { bytes[k] })
                }))
            }
            _ => self.merge_lookups(&sources, origins),
        }
    }

    /// One shuffle of at most two registers.
    fn shuffle(&mut self, bytes: [(Value, u8); REGISTER_BYTES]) -> Value {
        let first = bytes[0].0;
        let second = bytes.iter().map(|&(source, _)| source).find(|&source| source != first);
        let mask =
            bytes.map(|(source, byte)| if source == first { byte } else { byte + REGISTER_BYTES as u8 });
        let mask = self.cursor.func.dfg.immediates.push(ConstantData::from(&mask[..]));
        let first = self.bitcast(first, I8X16);
        let second = second.map_or(first, |second| self.bitcast(second, I8X16));
        self.ins().shuffle(first, second, mask)
    }

    /// Looks up each source's bytes, with zeros elsewhere, and merges the results.
    fn merge_lookups(&mut self, sources: &[Value], origins: Origins) -> Value {
        let mut merged = None;
        for &source in sources {
            let table = origins
                .map(|origin| origin.filter(|&(from, _)| from == source).map_or(0x80, |(_, byte)| byte));
            let table = self.register_constant(I8X16, u128::from_le_bytes(table));
            let source = self.bitcast(source, I8X16);
            let found = if self.features.x86 {
                self.ins().x86_pshufb(source, table)
            } else {
                self.ins().swizzle(source, table)
            };
            merged = Some(merged.map_or(found, |merged| self.ins().bor(merged, found)));
        }
        merged.expect("there is a source")
    }
}
