//! Moves regions of split arrays from the ranks that own them to the ranks that want them.

use fusewire_ir::graph::Value;
use fusewire_runtime::{Data, Evaluator, Result, zeroed};
use indexmap::IndexSet;
use itertools::Itertools;

use crate::execute::Run;
use crate::job::Turn;
use crate::split::{Layout, Local, Part, Region, Slot, Splitter, overlap};

/// Before any rank takes in more than this, they agree that all have the memory. With less there is no agreement,
/// and a rank that has failed sends whatever is in its buffer until the next one.
const UNANNOUNCED_BYTES: u128 = 16 << 20;

/// One rank's side of an exchange.
pub(crate) struct Transfer {
    /// Its outputs are the pieces that this rank gives, to itself too.
    cut: Local,
    piece_bytes: Vec<usize>,
    /// A rank and a piece for each message.
    sends: Vec<(usize, usize)>,
    arrivals: Vec<Arrival>,
    is_large: bool,
}

/// A region that this rank wants.
struct Arrival {
    /// Its number in the step.
    region: usize,
    bytes: usize,
    /// The product of the extents before the split axis.
    outer: usize,
    /// Each rank that has some of it, and how many bytes.
    owners: Vec<(usize, usize)>,
    own_piece: Option<usize>,
    /// Whether every rank wants it and has as much of it, so that one collective call moves it.
    is_common: bool,
}

impl Transfer {
    /// `wanted` has each rank's regions, of which those count whose slots pass `include`.
    pub fn new(
        splitter: Splitter,
        arrays: &[(Value, Layout)],
        wanted: &[Vec<Region>],
        include: impl Fn(Slot) -> bool,
    ) -> Transfer {
        let layout = |region: &Region| &arrays[region.slot].1;
        let axis = |region: &Region| layout(region).axis.expect("only a split array is fetched");
        let extent = |region: &Region| layout(region).shape[axis(region)];
        let share = |region: &Region, rank| splitter.share(extent(region), rank);
        let piece = |region: &Region, rank| {
            Some(Region { rows: overlap(&region.rows, &share(region, rank)), ..*region })
                .filter(|it| !it.rows.is_empty())
        };
        let regions_of =
            |rank: usize| wanted[rank].iter().enumerate().filter(|(_, region)| include(region.slot));
        let is_common = |region: &Region| {
            region.across == Part::Whole
                && region.rows == (0..extent(region))
                && extent(region) % splitter.ranks as i64 == 0
                && region.bytes(layout(region)) <= UNANNOUNCED_BYTES
                && wanted.iter().all(|regions| regions.contains(region))
        };
        let common = regions_of(0).map(|(_, region)| region).filter(|region| is_common(region)).collect_vec();

        let (mut pieces, mut sends) = (IndexSet::new(), Vec::new());
        for rank in (0..splitter.ranks).filter(|&rank| rank != splitter.rank) {
            let regions = regions_of(rank).filter(|(_, region)| !common.contains(region));
            let own = regions.filter_map(|(_, region)| piece(region, splitter.rank));
            sends.extend(own.map(|piece| (rank, pieces.insert_full(piece).0)));
        }
        let arrivals = regions_of(splitter.rank).map(|(number, region)| Arrival {
            region: number,
            bytes: region.bytes(layout(region)) as usize,
            outer: region.shape(layout(region))[..axis(region)].iter().product::<i64>() as usize,
            owners: (0..splitter.ranks)
                .filter_map(|rank| Some((rank, piece(region, rank)?.bytes(layout(region)) as usize)))
                .collect(),
            own_piece: piece(region, splitter.rank).map(|piece| pieces.insert_full(piece).0),
            is_common: common.contains(&region),
        });
        let arrivals = arrivals.collect();
        let taken = |rank| regions_of(rank).map(|(_, region)| region.bytes(layout(region))).sum::<u128>();
        Transfer {
            cut: Local::cutting(
                pieces.iter().map(|piece| (piece, layout(piece), share(piece, splitter.rank))),
            ),
            piece_bytes: pieces.iter().map(|piece| piece.bytes(layout(piece)) as usize).collect(),
            sends,
            arrivals,
            is_large: (0..splitter.ranks).any(|rank| taken(rank) > UNANNOUNCED_BYTES),
        }
    }

    /// Puts each region that arrives in its place in `fetched`. An error is one that all ranks have agreed on.
    pub fn run(&self, run: &mut Run, slots: &[Option<Data>], fetched: &mut [Option<Data>]) -> Result<()> {
        if self.sends.is_empty() && self.arrivals.is_empty() && !self.is_large {
            return Ok(());
        }
        let bytes =
            self.piece_bytes.iter().sum::<usize>() + self.arrivals.iter().map(|it| it.bytes).sum::<usize>();
        let mut buffer = if self.is_large {
            let buffer = run.attempt(|_| zeroed(bytes));
            run.agree("allocate", 0)?;
            buffer.expect("no rank has failed")
        } else {
            // Fresh memory would cost more in page faults than a halo does to send.
            std::mem::take(&mut run.spare)
        };
        buffer.resize(bytes.max(buffer.len()), 0);
        let mut rest = &mut buffer[..];
        let mut room = |bytes: usize| rest.split_off_mut(..bytes).expect("the buffer holds it all");
        let mut pieces = self.piece_bytes.iter().map(|&bytes| room(bytes)).collect_vec();
        let mut regions = self.arrivals.iter().map(|arrival| room(arrival.bytes)).collect_vec();
        run.attempt(|run| {
            let cut = run.evaluate(&self.cut, slots, &[], &[], false)?;
            cut.iter().zip(&mut pieces).try_for_each(|(piece, bytes)| piece.read(bytes))
        });
        self.send(&mut run.turn, &pieces, &mut regions);
        for (arrival, bytes) in self.arrivals.iter().zip(regions) {
            fetched[arrival.region] = run.attempt(|run| arrival.upload(run.local, bytes));
        }
        if !self.is_large {
            run.spare = buffer;
        }
        Ok(())
    }

    fn send(&self, turn: &mut Turn, pieces: &[&mut [u8]], regions: &mut [&mut [u8]]) {
        let mut receives = Vec::new();
        for (arrival, region) in self.arrivals.iter().zip(regions) {
            // Every rank lists its regions in the order of their slots, so these calls match.
            if let (true, Some(own)) = (arrival.is_common, arrival.own_piece) {
                turn.all_gather(pieces[own], region);
                continue;
            }
            let mut rest = &mut **region;
            for &(owner, bytes) in &arrival.owners {
                let room = rest.split_off_mut(..bytes).expect("the pieces fill the region");
                match arrival.own_piece.filter(|_| owner == turn.job.rank()) {
                    Some(own) => room.copy_from_slice(pieces[own]),
                    None => receives.push((owner, room)),
                }
            }
        }
        let sends = self.sends.iter().map(|&(rank, piece)| (rank, &*pieces[piece])).collect_vec();
        turn.exchange(&sends, &mut receives);
    }
}

impl Arrival {
    /// The pieces lie one after another, which is row-major order only if no long axis comes before the split one.
    fn upload(&self, local: &dyn Evaluator, mut pieces: &[u8]) -> Result<Data> {
        if self.outer == 1 || self.owners.len() == 1 {
            return local.upload(pieces);
        }
        let (mut whole, mut columns) = (zeroed::<u8>(self.bytes)?, 0..0);
        for &(_, bytes) in &self.owners {
            columns = columns.end..columns.end + bytes / self.outer;
            for row in whole.chunks_mut(self.bytes / self.outer) {
                let piece = pieces.split_off(..columns.len()).expect("the pieces fill the region");
                row[columns.clone()].copy_from_slice(piece);
            }
        }
        local.upload(&whole)
    }
}
