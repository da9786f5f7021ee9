use crate::legalise::{Emulated, FloatFlaws};
use crate::{DType, Op};

/// Which schedules suit a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// Groups of one work-item, with long loops over lanes.
    Cpu,
    /// Many work-items, each with little to do.
    Gpu,
}

/// How a device's float arithmetic may depart from IEEE's. The default is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rounding {
    /// Whether a product may go into a sum without being rounded.
    pub contracts: bool,
    /// Whether arithmetic may take a subnormal operand or result for zero.
    pub flushes_subnormals: bool,
    /// The largest error of a quotient, in halves of a unit in the last place; 0 if it is correctly rounded.
    pub divide_half_ulps: u32,
    /// The same for a square root.
    pub sqrt_half_ulps: u32,
}

/// What a device can do. Shared code reads this, and never asks a target's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Capabilities {
    /// Which schedules suit it.
    pub family: Family,
    /// The element types that it computes with.
    pub types: Vec<DType>,
    /// Those of them that the back end [makes of words](crate::legalise::emulate_wide_types), which is far slower.
    pub emulated: Emulated,
    /// How far its float arithmetic may be from IEEE's.
    pub rounding: Rounding,
    /// Whether every result must have the bits that all other reproducible targets give.
    pub reproducible: bool,
    /// What a reproducible program must then make up for. A back end leaves it to the pipeline, which tries the device.
    #[doc(hidden)]
    pub flaws: FloatFlaws,
    /// Cores or multiprocessors. On a CPU the order of no total depends on it, so results do not either.
    pub compute_units: u32,
    /// The most buffers that a kernel can bind.
    pub max_buffers: usize,
    /// The most scalars that a kernel can take.
    pub max_scalars: usize,
    /// The most work-items in a group.
    pub max_group_size: u32,
    /// The most bytes in one group's shared arrays.
    pub max_shared_bytes: usize,
    /// The least that an element of a shared array takes, whatever its type.
    pub shared_element_bytes: usize,
    /// Whether it can compare and exchange an element of a shared array. Schedules need that only for speed.
    pub shared_compare_exchange: bool,
    /// The types besides `i32` and `u32` to which it can add atomically, in a buffer. That too is only for speed.
    pub atomic_sum_types: Vec<DType>,
    /// Whether storing part of a 32-bit word is slow, as after [`widen_narrow_types`](crate::legalise::widen_narrow_types).
    pub stores_whole_words: bool,
    /// Whether long loops should [poll](crate::kernel::Inst::Poll), so that a launch can be abandoned in one.
    pub polls_loops: bool,
    /// Whether kernels should have [`Prefetch`](crate::kernel::Inst::Prefetch) instructions.
    pub prefetches: bool,
    /// Whether a GPU's barriers [can order](crate::kernel::Kernel::barriers_order_buffers) a group's accesses to buffers.
    /// Light loops then need no launch for each trip.
    pub barriers_order_buffers: bool,
    /// Whether large transforms and factorisations should go to the host's [libraries](crate::graph::Library).
    pub calls_libraries: bool,
    /// The most bytes in one buffer.
    pub max_buffer_bytes: u64,
    /// How many work-items with consecutive ids can [shuffle](crate::kernel::Inst::Shuffle) values: a power of
    /// two, which is 1 if the device has no such instruction.
    pub subgroup_size: u32,
    /// Whether it has matrix units that [multiply tiles](crate::kernel::Inst::MultiplyTiles) of `f64`, at least as
    /// fast as it does other arithmetic in `f32`.
    pub multiplies_tiles: bool,
    /// Whether it can [widen](Op::Widen) and [narrow](Op::Narrow) halves, and multiply tiles of them.
    pub has_half_units: bool,
    /// The bytes in one of a CPU's vector registers.
    pub vector_bytes: u32,
    /// The number of those registers.
    pub vector_registers: u32,
    /// Halves the sizes at which schedules split their work this many times, so that a test can reach every path
    /// with small arrays. It is 0 on real devices, and at 20 all those sizes are as small as they get.
    pub grain_shift: u32,
}

impl Capabilities {
    /// Limits that are usual for a family, with every plain element type. A back end then states its own.
    pub fn new(family: Family) -> Capabilities {
        let cpu = family == Family::Cpu;
        Capabilities {
            family,
            types: DType::PLAIN.to_vec(),
            emulated: Emulated::Nothing,
            rounding: Rounding::default(),
            reproducible: false,
            flaws: FloatFlaws::default(),
            compute_units: 1,
            max_buffers: if cpu { 128 } else { 8 },
            max_scalars: if cpu { 512 } else { 64 },
            max_group_size: if cpu { 1 } else { 256 },
            max_shared_bytes: if cpu { 128 << 10 } else { 16 << 10 },
            shared_element_bytes: if cpu { 1 } else { 4 },
            shared_compare_exchange: true,
            atomic_sum_types: Vec::new(),
            stores_whole_words: false,
            polls_loops: false,
            prefetches: false,
            barriers_order_buffers: false,
            calls_libraries: false,
            max_buffer_bytes: if cpu { isize::MAX as u64 } else { 128 << 20 },
            subgroup_size: 1,
            multiplies_tiles: false,
            has_half_units: false,
            vector_bytes: 16,
            vector_registers: 16,
            grain_shift: 0,
        }
    }

    /// Offers these types through emulation, in place of any that the device has, and gives up what that cannot do.
    pub fn emulate(&mut self, emulated: Emulated) {
        let offered = |dtype: &DType| self.types.contains(dtype) || emulated.includes(*dtype);
        self.types = DType::PLAIN.iter().copied().filter(offered).collect();
        self.atomic_sum_types.retain(|&dtype| !emulated.includes(dtype));
        if emulated != Emulated::Nothing {
            self.multiplies_tiles = false;
            // A scalar may take two arguments.
            self.max_scalars /= 2;
        }
        if emulated.includes(DType::I64) {
            self.max_buffer_bytes = self.max_buffer_bytes.min((1 << 31) - 64);
        }
        self.emulated = emulated;
    }

    /// Whether its own instructions work on a type.
    pub fn has_natively(&self, dtype: DType) -> bool {
        self.types.contains(&dtype) && !self.emulated.includes(dtype)
    }

    /// Whether each operation on a type of float is a long function.
    pub(crate) fn has_long_arithmetic(&self, dtype: DType) -> bool {
        (dtype == DType::F64 && self.emulated.includes(dtype)) || self.flaws.of(dtype).splits_mul_add
    }

    /// What one element takes of [`max_shared_bytes`](Capabilities::max_shared_bytes).
    pub fn shared_bytes(&self, dtype: DType) -> usize {
        dtype.bytes().max(self.shared_element_bytes)
    }

    /// The widest signed integer that it has.
    pub(crate) fn widest_index(&self) -> DType {
        if self.types.contains(&DType::I64) { DType::I64 } else { DType::I32 }
    }

    /// The longest row that a team can scan in its registers, by shuffles.
    pub(crate) fn max_team_scan(&self) -> i64 {
        i64::from(self.subgroup_size).pow(2)
    }

    /// Whether one atomic does a scatter's update, for elements that are no 32-bit integers.
    pub(crate) fn sums_atomically(&self, op: Option<Op>, dtype: DType) -> bool {
        op == Some(Op::Add) && self.atomic_sum_types.contains(&dtype)
    }

    /// A size at which work is split. At 2 or more, each split leaves less work than there was.
    pub(crate) fn grain(&self, usual: i64) -> i64 {
        usual.checked_shr(self.grain_shift).unwrap_or(0).max(2)
    }
}
