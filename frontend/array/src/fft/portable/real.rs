//! Real signals.
//!
//! One of even length is read as half as many complex numbers. Their transform holds those of the even and the odd
//! elements, tangled together, and elements `k` and `half - k` of it give the same two of the result. One of odd length
//! takes a complex transform: two lines could share it, but each would then suffer the other's errors and NaNs.

use fusewire_runtime::Result;

use super::Axis;
use super::pair::{Pair, Part, constant, table};
use super::pass::Ending;
use crate::fft::roots::root;
use crate::{Array, cond};

/// The first `count` factors for [`untangle`], for a signal that is twice as long as `half`.
pub fn untangling_factors<T: Part>(half: usize, count: usize) -> Result<Array<T>> {
    table(count, |k| root(2 * k + half, 4 * half))
}

/// Twice the elements `k` and `half - k` of the result, so callers halve first, lest that overflow. With the conjugate
/// factor it tangles them instead.
pub fn untangle<T: Part>([low, high]: [&Pair<T>; 2], factor: &Pair<T>) -> [Pair<T>; 2] {
    let (even, odd) = (low + &high.conj(), (low - &high.conj()).times(factor));
    [&even + &odd, (&even - &odd).conj()]
}

impl<T: Part> Pair<T> {
    /// The same numbers, with no imaginary part where a mask holds.
    fn real_where(&self, mask: &Array<bool>) -> Pair<T> {
        Pair { re: self.re.clone(), im: cond(mask, constant(0.0), &self.im) }
    }
}

impl Axis<'_> {
    pub(super) fn real_forward<T: Part>(self, signal: &Array<T>) -> Result<Array<T>> {
        let (half, spectrum) = (self.with_len(self.len / 2), self.with_len(self.len / 2 + 1));
        if self.len.is_multiple_of(2) {
            let pairs = signal.reshape([self.outer, half.len, 2, self.inner]).permute([0, 1, 3, 2]);
            return half.complex(&pairs, false, Ending::Untangled);
        }
        let signal = Pair { re: signal.clone(), im: constant(0.0) };
        let result = spectrum.split(&self.complex(&signal.joined(), false, Ending::Half)?);
        Ok(result.real_where(&spectrum.positions().eq(0)).joined())
    }

    /// The spectrum of a real signal, from the transform of its pairs along this axis.
    pub(super) fn untangled<T: Part>(self, tangled: &Array<T>) -> Result<Array<T>> {
        let (tangled, k, half) =
            (self.split(tangled), self.with_len(self.len + 1).positions(), self.len as i32);
        let [low, high] = [k.clone(), half - &k].map(|at| self.pick(&tangled, &cond(at.eq(half), 0, &at)));
        let factors = untangling_factors::<T>(self.len, self.len + 1)?;
        let [result, _] = untangle([&low.scaled(0.5), &high.scaled(0.5)], &Pair::of(&factors.insert_axis(1)));
        Ok(result.joined())
    }

    /// The imaginary parts of the first element, and of the last for an even length, are taken as 0.
    pub(super) fn real_inverse<T: Part>(self, spectrum: &Array<T>) -> Result<Array<T>> {
        let (half, spectrum) = (self.with_len(self.len / 2), self.with_len(self.len / 2 + 1).split(spectrum));
        if !self.len.is_multiple_of(2) {
            let k = self.positions();
            let Pair { re, im } = self.pick(&spectrum, &k.minimum(self.len as i32 - &k));
            let whole = Pair { re, im: cond(k.le(half.len as i32), &im, -&im) }.real_where(&k.eq(0));
            return Ok(self.split(&self.complex(&whole.joined(), true, Ending::Whole)?).re);
        }
        let from = |start: usize, step: isize| {
            spectrum.map(|part| part.section(1, start, half.len, step)).real_where(&half.positions().eq(0))
        };
        let factors = untangling_factors::<T>(half.len, half.len)?;
        let [tangled, _] =
            untangle([&from(0, 1), &from(half.len, -1)], &Pair::of(&factors.insert_axis(1)).conj());
        let pairs = half.complex(&tangled.joined(), true, Ending::Whole)?;
        Ok(pairs.reshape([self.outer, half.len, self.inner, 2]).permute([0, 1, 3, 2]))
    }
}
