//! One kernel, which reads every element once, transforms each line in a tile, and writes every result once.

use fusewire_runtime::Result;

use super::chirp::{Chirp, padded_len};
use super::pair::{Pair, Part, constant, table};
use super::real::{untangle, untangling_factors};
use super::tile::{Held, Order, Share, Tile, divide, twiddles};
use super::tiling::Tiling;
use super::{Axis, factors};
use crate::fft::roots::root;
use crate::{Array, Extent, cond, parallel_for_each};

/// What is made of a line's transform.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    /// Its first `len / 2 + 1` elements.
    Half,
    /// The `len + 1` elements for the real signal whose pairs the line held.
    Untangled,
}

/// It takes `[outer, len, groups, inner]`, and gives `[outer, groups, len, inner]`. With several groups it is the first
/// step of a transform of length `len * groups`, and leaves the same to be done along the groups.
pub struct Pass<'a> {
    pub axis: Axis<'a>,
    pub groups: usize,
    pub is_inverse: bool,
    pub ending: Ending,
}

impl Pass<'_> {
    fn tile_len(&self) -> usize {
        if factors::is_smooth(self.axis.len) { self.axis.len } else { padded_len(self.axis.len) }
    }

    /// Whether its lines fit in a tile.
    pub fn fits(&self) -> bool {
        self.tile_len() <= self.axis.limits.longest(self.groups * self.axis.inner)
    }

    pub fn run<T: Part>(&self, data: &Array<T>) -> Result<Array<T>> {
        let (Axis { outer, len, inner, limits }, groups) = (self.axis, self.groups);
        let counts = [outer, groups, inner];
        let tiling = Tiling::new(self.tile_len(), counts, limits);
        let twiddles = twiddles::<T>(&tiling)?;
        let chirp = (tiling.len != len).then(|| Chirp::<T>::new(len)).transpose()?;
        let onward = (groups > 1).then(|| Onward::<T>::new(len, groups)).transpose()?;
        let (results, untangling) = match self.ending {
            Ending::Whole => (len, None),
            Ending::Half => (len / 2 + 1, None),
            Ending::Untangled => (len + 1, Some(untangling_factors::<T>(len, len / 2 + 1)?)),
        };

        let input = data.reshape([outer, len, groups, inner, 2]);
        let mut extent: [usize; 3] = std::array::from_fn(|axis| counts[axis].div_ceil(tiling.sides[axis]));
        extent[2] *= tiling.items;
        Ok(parallel_for_each(Extent::new(extent).tiled([1, 1, tiling.items]), |item| {
            let (output, tile) =
                (item.output::<T>([outer, groups, results, inner, 2]), Tile::new(item, &tiling, &twiddles));
            let read = |share: &Share, position: &Array<i32>| {
                let [outer, group, inner] = tile.in_array(share);
                Pair::read(&input, &[&outer, position, &group, &inner]).swapped_if(self.is_inverse)
            };
            let mut held = match &chirp {
                Some(chirp) => self.by_chirp(&tile, chirp, read),
                None => tile.transform(|shares| filled(shares, |share, _, position| read(share, position))),
            };
            if let Some(factors) = &untangling {
                held = self.untangled(&tile, &held, factors);
            }
            for (share, values) in &held {
                let [outer, group, inner] = tile.in_array(share);
                tile.storing(share, || {
                    for (position, value) in share.positions.iter().zip(values) {
                        let value = onward
                            .as_ref()
                            .map_or(value.clone(), |it| value.times(&it.factor(&group, position)));
                        let Pair { re, im } = value.swapped_if(self.is_inverse);
                        output.store((&outer, &group, position, &inner, 0i32), re);
                        output.store((&outer, &group, position, &inner, 1i32), im);
                    }
                });
            }
            output
        }))
    }

    /// Bluestein's method, in which the padded line never leaves the tile. Some results may be past the line's end.
    fn by_chirp<T: Part>(
        &self,
        tile: &Tile<T>,
        Chirp { chirp, spectrum }: &Chirp<T>,
        read: impl Fn(&Share, &Array<i32>) -> Pair<T>,
    ) -> Held<T> {
        // A share's later positions are in the padding for every work-item.
        let in_use = |share: &Share| self.axis.len.div_ceil(self.tile_len() / share.positions.len());
        let last = self.axis.len as i32 - 1;
        let padded = |share: &Share, number: usize, position: &Array<i32>| {
            if number >= in_use(share) {
                return Pair { re: constant(0.0), im: constant(0.0) };
            }
            let safe = position.minimum(last);
            let value = read(share, &safe).times(&Pair::read(chirp, &[&safe]));
            value.map(|part| cond(position.le(last), part, constant(0.0)))
        };
        let mut held = tile.transform(|shares| filled(shares, padded));
        update(&mut held, |value, position| value.times(&Pair::read(spectrum, &[position])).swapped_if(true));
        held = tile.transform(|shares| tile.exchange(&held, shares));
        for (share, values) in &mut held {
            values.truncate(in_use(share));
            share.positions.truncate(values.len());
        }
        update(&mut held, |value, position| {
            value.swapped_if(true).times(&Pair::read(chirp, &[&position.minimum(last)]))
        });
        held
    }

    fn untangled<T: Part>(&self, tile: &Tile<T>, tangled: &Held<T>, factors: &Array<T>) -> Held<T> {
        let half = self.axis.len as i32;
        let mut shares = tile.shares(Order::Output, self.axis.len / 2 + 1, 1);
        for Share { positions, .. } in &mut shares {
            positions.push(cond(positions[0].eq(0), 0, half - &positions[0]));
        }
        let mut held = tile.exchange(tangled, shares);
        for (Share { positions, .. }, values) in &mut held {
            let halves = [&values[0], &values[1]].map(|value| value.scaled(0.5));
            *values = untangle(halves.each_ref(), &Pair::read(factors, &[&positions[0]])).into();
            positions[1] = half - &positions[0];
        }
        held
    }
}

/// `element` gets a share, and the number and the position of one of its elements.
fn filled<T: Part>(shares: Vec<Share>, element: impl Fn(&Share, usize, &Array<i32>) -> Pair<T>) -> Held<T> {
    let fill = |share: Share| {
        let values =
            share.positions.iter().enumerate().map(|(number, position)| element(&share, number, position));
        let values = values.collect();
        (share, values)
    };
    shares.into_iter().map(fill).collect()
}

fn update<T: Part>(held: &mut Held<T>, change: impl Fn(Pair<T>, &Array<i32>) -> Pair<T>) {
    for (share, values) in held {
        values
            .iter_mut()
            .zip(&share.positions)
            .for_each(|(value, position)| *value = change(value.clone(), position));
    }
}

/// The twiddle factors between this pass and the next. One table would be as large as the line that they share, so a
/// factor is the product of two: one for the group's run, and one for its place in the run.
struct Onward<T: Part> {
    run: usize,
    of_run: Array<T>,
    in_run: Array<T>,
}

impl<T: Part> Onward<T> {
    fn new(len: usize, groups: usize) -> Result<Onward<T>> {
        let run = groups.isqrt().next_power_of_two();
        let factors = |count: usize, step: usize| {
            table(count * len, |at| root(at / len * step * (at % len), len * groups))
                .map(|all| all.reshape([count, len, 2]))
        };
        Ok(Onward { run, of_run: factors(groups.div_ceil(run), run)?, in_run: factors(run, 1)? })
    }

    fn factor(&self, group: &Array<i32>, position: &Array<i32>) -> Pair<T> {
        let [run, place] = divide(group, self.run);
        Pair::read(&self.of_run, &[&run, position]).times(&Pair::read(&self.in_run, &[&place, position]))
    }
}
