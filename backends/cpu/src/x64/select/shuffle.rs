//! Moves bytes between lanes. Reversal, interleaving and its inverse are all one operation: say where each byte
//! of the result comes from, and [`Selector::pick`] finds the instructions.

use smallvec::{SmallVec, smallvec};

use super::{Parts, Selector, XMM};
use crate::x64::Level;
use crate::x64::form::{Class, Instruction, Operand, Value};
use crate::x64::opcodes::{Opcode, vector};

/// Lanes that lie anywhere in some registers.
pub(super) struct View {
    pub sources: Parts,
    /// The first byte of each lane, counted through all the sources.
    pub positions: Vec<usize>,
}

/// The register that each piece of a result comes from, and its number there. `None` may be anything.
type Origins = SmallVec<[Option<(Value, u8)>; 16]>;

/// What `vpshufb` turns into a zero.
const NO_BYTE: u8 = 0x80;

fn sources_of(origins: &[Option<(Value, u8)>]) -> Parts {
    let mut sources = Parts::new();
    for &(source, _) in origins.iter().flatten() {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

impl Selector<'_> {
    /// The registers of `len` bytes from `start` on. `len` is a power of two that divides `start`.
    pub(super) fn span(&mut self, parts: &[Value], start: usize, len: usize) -> Parts {
        let (first, within) = (start / self.register_bytes, start % self.register_bytes);
        if len >= self.register_bytes {
            return parts[first..first + len / self.register_bytes].into();
        }
        let (mut value, piece) = (parts[first], len.max(XMM));
        if within >= piece {
            let size = (within + len).next_power_of_two();
            let extract = Instruction::new(vector::extract(piece, within / piece), size, Operand::None);
            value = self.pure(Class::Vector, Instruction { reg: Some(value), ..extract });
        }
        if !within.is_multiple_of(XMM) {
            let shift = vector::SHIFT_BYTES_DOWN.imm8((within % XMM) as u8);
            value = self.pure(Class::Vector, Instruction::new(shift, XMM, value));
        }
        smallvec![value]
    }

    /// Joins registers that each hold `bytes` into whole ones.
    pub(super) fn concatenate(&mut self, mut pieces: Parts, mut bytes: usize) -> Parts {
        while pieces.len() > 1 && bytes < self.register_bytes {
            self.fit(2 * bytes);
            pieces =
                pieces.chunks(2).map(|pair| self.binary(vector::append(bytes), pair[0], pair[1])).collect();
            bytes *= 2;
        }
        pieces
    }

    /// Packs `bytes` from each position into lanes of `size`, with zeros above them.
    pub(super) fn collect(&mut self, view: &View, bytes: usize, size: usize) -> Parts {
        let lane = |&first: &usize| (0..size).map(move |k| (k < bytes).then_some(first + k));
        self.pick(&view.sources, &view.positions.iter().flat_map(lane).collect::<Vec<_>>())
    }

    /// Transposes the words of four whole registers, in each 16 bytes.
    pub(super) fn transpose(&mut self, [a, b, c, d]: [Value; 4]) -> [Value; 4] {
        self.width = self.register_bytes;
        let mut shuffle =
            |(words, first, second)| self.binary(vector::SHUFFLE_WORDS.imm8(words), first, second);
        let [a, b, c, d] = [(0x44, a, b), (0xee, a, b), (0x44, c, d), (0xee, c, d)].map(&mut shuffle);
        [(0x88, a, c), (0xdd, a, c), (0x88, b, d), (0xdd, b, d)].map(shuffle)
    }

    /// The bytes of `lanes` groups, each with a lane of `bytes` from every field.
    pub(super) fn interleave(&mut self, fields: &[Parts], lanes: usize, bytes: usize) -> Parts {
        match fields {
            [only] => only.clone(),
            [_, _, _, _] if bytes == 4 && !self.avx512 && lanes * bytes >= self.register_bytes => {
                let block = |k: usize| {
                    let [a, b, c, d] = self.transpose(std::array::from_fn(|field| fields[field][k]));
                    [(0x20, a, b), (0x20, c, d), (0x31, a, b), (0x31, c, d)].map(|(halves, low, high)| {
                        self.binary(vector::PERMUTE_HALVES.imm8(halves), low, high)
                    })
                };
                (0..fields[0].len()).flat_map(block).collect()
            }
            // Two rounds of pairs never need more than two sources.
            [_, _, _, _] => {
                let pairs = [&fields[..2], &fields[2..]].map(|pair| self.interleave(pair, lanes, bytes));
                self.interleave(&pairs, lanes, 2 * bytes)
            }
            _ => {
                let sources: Parts = fields.iter().flatten().copied().collect();
                let (count, field_bytes) = (fields.len(), fields[0].len() * self.register_bytes);
                let origin =
                    |k: usize| Some(k / bytes % count * field_bytes + k / bytes / count * bytes + k % bytes);
                self.pick(&sources, &(0..lanes * count * bytes).map(origin).collect::<Vec<_>>())
            }
        }
    }

    /// Registers that hold the wanted bytes of the sources, or zeros for `None`.
    pub(super) fn pick(&mut self, sources: &[Value], wanted: &[Option<usize>]) -> Parts {
        let size = self.register_bytes;
        let origin = |byte: &Option<usize>| {
            byte.map(|byte| (sources[byte >> size.ilog2()], (byte & (size - 1)) as u8))
        };
        let register = |wanted: &[Option<usize>]| {
            self.pick_bytes(&wanted.iter().map(origin).collect::<SmallVec<[_; 64]>>())
        };
        wanted.chunks(size).map(register).collect()
    }

    /// Here `None` is a zero.
    fn pick_bytes(&mut self, bytes: &[Option<(Value, u8)>]) -> Value {
        let reach =
            bytes.iter().flatten().map(|&(_, byte)| usize::from(byte) + 1).fold(bytes.len(), usize::max);
        self.fit(reach.max(2 * XMM));
        let word_of = |origin: Option<(Value, u8)>| origin.map(|(source, byte)| (source, byte / 4));
        let is_whole = |word: &[Option<(Value, u8)>]| {
            (0..)
                .zip(word)
                .all(|(k, &byte)| byte.is_some_and(|it| it.1 % 4 == k) && word_of(byte) == word_of(word[0]))
        };
        if bytes.chunks(4).all(is_whole) {
            return self.pick_words(bytes.chunks(4).map(|word| word_of(word[0])).collect());
        }
        if self.level == Level::Avx512WithBytes && !bytes.contains(&None) {
            return self.permute(vector::PERMUTE_TWO_BY_BYTES, 1, bytes.into());
        }
        // Bytes move only within 16, so the words that hold them are brought there first, four at a time.
        let needed = |lane: &[Option<(Value, u8)>]| {
            let mut words: SmallVec<[_; 16]> = lane.iter().filter_map(|&byte| word_of(byte)).collect();
            words.sort_unstable_by_key(|&(source, word)| (source.0, word));
            words.dedup();
            words
        };
        let needed: SmallVec<[_; 4]> = bytes.chunks(XMM).map(needed).collect();
        let rounds = needed.iter().map(|words| words.len().div_ceil(4)).max().unwrap_or(0);
        let round = |round: usize| {
            let words: Origins =
                (0..needed.len() * 4).map(|k| needed[k / 4].get(4 * round + k % 4).copied()).collect();
            let table = self.table(bytes.iter().enumerate().map(|(k, &origin)| {
                let near = words[k / XMM * 4..][..4].iter().position(|&word| word == word_of(origin));
                near.zip(origin).map_or(NO_BYTE, |(word, (_, byte))| 4 * word as u8 + byte % 4)
            }));
            let brought = self.pick_words(words);
            self.binary(vector::LOOK_UP_BYTES, brought, table)
        };
        let found: Parts = (0..rounds).map(round).collect();
        found.into_iter().reduce(|a, b| self.binary(vector::OR, a, b)).expect("a lane starts with data")
    }

    fn indices(&mut self, bytes: usize, indices: impl Iterator<Item = u8>) -> Value {
        self.table(indices.flat_map(|index| [index, 0, 0, 0].into_iter().take(bytes)))
    }

    /// Merges one source after another with AVX-512's permutation of two registers, whose pieces have `bytes`.
    fn permute(&mut self, code: Opcode, bytes: usize, mut origins: Origins) -> Value {
        let sources = sources_of(&origins);
        let second = (self.width / bytes) as u8;
        sources.iter().skip(usize::from(sources.len() > 1)).fold(sources[0], |merged, &source| {
            let index = |origin: &Option<(Value, u8)>| {
                origin.map_or(0, |(from, k)| if from == source { second + k } else { k })
            };
            let indices = self.indices(bytes, origins.iter().map(index));
            let result = self.pure(
                Class::Vector,
                Instruction { tied: Some(merged), ..self.instruction(code, Some(indices), source) },
            );
            for (k, origin) in (0..).zip(&mut origins) {
                if origin.is_some_and(|(from, _)| from == merged || from == source) {
                    *origin = Some((result, k));
                }
            }
            result
        })
    }

    /// Blends the sources whose wanted words lie in different places, so that one permutation serves them all.
    fn overlay(&mut self, words: &mut Origins) {
        let places = |words: &Origins, source: Value| {
            words
                .iter()
                .flatten()
                .filter(|word| word.0 == source)
                .fold(0u8, |places, word| places | 1 << word.1)
        };
        let mut layers = Parts::new();
        for source in sources_of(words) {
            let own = places(words, source);
            let Some(layer) = layers.iter_mut().find(|layer| places(words, **layer) & own == 0) else {
                layers.push(source);
                continue;
            };
            let blended = self.binary(vector::BLEND_WORDS.imm8(own), *layer, source);
            words
                .iter_mut()
                .flatten()
                .filter(|word| [*layer, source].contains(&word.0))
                .for_each(|word| word.0 = blended);
            *layer = blended;
        }
    }

    fn pick_words(&mut self, mut words: Origins) -> Value {
        if !self.avx512 {
            self.overlay(&mut words);
        }
        let sources = sources_of(&words);
        if self.avx512 && sources.len() > 1 {
            return self.permute(vector::PERMUTE_TWO_BY_WORDS, 4, words);
        }
        let mut merged = None;
        for source in sources {
            let own =
                || (0u8..).zip(&words).map(|(k, word)| (k, word.filter(|it| it.0 == source).map(|it| it.1)));
            let moved = if own().all(|(k, from)| from.is_none_or(|from| from == k)) {
                source
            } else {
                let indices = self.indices(4, own().map(|(_, from)| from.unwrap_or(0)));
                self.binary(vector::PERMUTE_WORDS, indices, source)
            };
            let chosen = || own().filter(|(_, from)| from.is_some()).map(|(k, _)| 1 << k).sum();
            merged = Some(
                merged.map_or(moved, |merged| self.binary(vector::BLEND_WORDS.imm8(chosen()), merged, moved)),
            );
        }
        merged.expect("there is a source")
    }
}
