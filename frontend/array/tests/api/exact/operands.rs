//! Numbers with long runs of zeros or ones, and with exponents near the ends and near each other, since those make the
//! ties, the carries and the cancellations.

/// The middle and the reach of each range of biased exponents: the ends, around 1, half way to each end, the ends of `f32`,
/// and all.
const EXPONENTS: [(i64, i64); 9] =
    [(0, 3), (2047, 3), (1023, 2), (1023, 70), (512, 30), (1535, 3), (886, 20), (1150, 2), (1023, 1023)];

pub struct Operands(fastrand::Rng);

impl Operands {
    pub fn new(seed: u64) -> Operands {
        Operands(fastrand::Rng::with_seed(seed))
    }

    fn bits(&mut self) -> u64 {
        let [low, high] = [(); 2].map(|()| self.0.u32(..64));
        let (run, noise) = ((u64::MAX >> high) & (u64::MAX << low), self.0.u64(..));
        [noise, run, !run, noise & run, noise | run, run ^ (1 << self.0.u32(..64)), 0][self.0.usize(..7)]
    }

    pub fn integers(&mut self) -> [i64; 3] {
        [self.bits() as i64, self.bits() as i64, 0]
    }

    pub fn single(&mut self) -> f32 {
        let exponent = if self.0.u8(..8) == 0 { self.0.u32(..256) } else { self.0.u32(95..160) };
        f32::from_bits(u32::from(self.0.bool()) << 31 | exponent << 23 | self.bits() as u32 >> 9)
    }

    /// As [`Operands::doubles`], and often near the subnormals.
    pub fn singles(&mut self) -> [f32; 3] {
        let mut any = || {
            let single = self.single();
            if self.0.u8(..4) == 0 { f32::from_bits(single.to_bits() & 0x8fff_ffff) } else { single }
        };
        let [x, y, z] = [any(), any(), any()];
        let mut near = |to: f32, otherwise: f32| {
            let bits = (to.to_bits() ^ u32::from(self.0.bool()) << 31)
                .wrapping_add_signed(self.0.i32(-2..3) << self.0.u32(..28));
            if self.0.u8(..3) == 0 { f32::from_bits(bits) } else { otherwise }
        };
        let y = near(x, y);
        [x, y, near(x * y, z)]
    }

    fn double(&mut self) -> u64 {
        let (middle, reach) = EXPONENTS[self.0.usize(..EXPONENTS.len())];
        let exponent = self.0.i64(middle - reach..=middle + reach).clamp(0, 2047) as u64;
        u64::from(self.0.bool()) << 63 | exponent << 52 | self.bits() >> 12
    }

    /// The second is often about as large as the first, and the third as their product.
    pub fn doubles(&mut self) -> [f64; 3] {
        let x = self.double();
        let y = if self.0.u8(..4) == 0 { self.near(x) } else { self.double() };
        let product = (f64::from_bits(x) * f64::from_bits(y)).to_bits();
        let z = if self.0.bool() { self.near(product) } else { self.double() };
        [x, y, z].map(f64::from_bits)
    }

    fn near(&mut self, bits: u64) -> u64 {
        (bits ^ u64::from(self.0.bool()) << 63).wrapping_add_signed(self.0.i64(-2..3) << self.0.u32(..58))
    }
}
