//! Ways to write a length as a product.

/// The largest prime that has a butterfly. Its code grows as its square.
const MAX_PRIME: usize = 31;

/// The prime factors that have butterflies, in rising order, and what they leave.
pub fn small_primes(mut len: usize) -> (Vec<usize>, usize) {
    let mut primes = Vec::new();
    for factor in 2..=MAX_PRIME {
        while len.is_multiple_of(factor) {
            primes.push(factor);
            len /= factor;
        }
    }
    (primes, len)
}

pub fn is_smooth(len: usize) -> bool {
    small_primes(len).1 == 1
}

/// A smooth length as a few factors of like size, largest first. None but a prime is over the limit.
pub fn balanced(len: usize, limit: usize) -> Vec<usize> {
    let primes = small_primes(len).0;
    let share_out = |count: usize| {
        let mut factors = vec![1; count];
        for &prime in primes.iter().rev() {
            let least = factors.iter_mut().min()?;
            *least = Some(*least * prime).filter(|&factor| factor <= limit || factor == prime)?;
        }
        factors.sort_unstable_by(|a, b| b.cmp(a));
        Some(factors)
    };
    (1..).find_map(share_out).expect("at worst each prime is a factor")
}
