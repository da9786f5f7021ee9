//! Arrays as a distributed evaluator takes and gives them.

use std::ops::Range;
use std::sync::Arc;

use fusewire_ir::passes::Passes;
use fusewire_runtime::{Arguments, Data, Error, ErrorKind, Evaluator, HostData, Result, Storage};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::job::{Job, fingerprint, guarded};
use crate::split::{Layout, Local, Part, Region};

/// A share comes to the host in pieces of about this size, where it is only passing through.
const PIECE_BYTES: usize = 16 << 20;

/// A result of which each rank has a share.
pub(crate) struct Split {
    pub job: Arc<Job>,
    pub local: Arc<dyn Evaluator>,
    /// Its split axis is the first that is longer than 1.
    pub layout: Layout,
    pub share: Data,
}

impl Layout {
    /// A rank's indices of the split axis, and where they lie among the bytes.
    fn share(&self, job: &Job, rank: usize) -> (Range<i64>, Range<usize>) {
        let extent = self.shape[self.axis.expect("it is split")];
        let (rows, row_bytes) = (job.splitter.share(extent, rank), (self.bytes() / extent as u128) as usize);
        (rows.clone(), rows.start as usize * row_bytes..rows.end as usize * row_bytes)
    }
}

impl Storage for Split {
    fn size(&self) -> usize {
        self.layout.bytes() as usize
    }

    /// Every rank must read, since each has a share to give.
    fn read(&self, mut bytes: &mut [u8]) -> Result<()> {
        let mut turn = self.job.turn()?;
        let shares = (0..self.job.ranks()).map(|rank| {
            let len = self.layout.share(&self.job, rank).1.len();
            (rank, bytes.split_off_mut(..len).expect("the destination has the array's size"))
        });
        let mut shares = shares.collect_vec();
        let (_, own) = shares.remove(self.job.rank());
        turn.agree(("read", &self.layout), guarded(|| self.share.read(own)))?;
        shares.retain(|(_, share)| !share.is_empty());
        let others = (0..self.job.ranks()).filter(|&rank| rank != self.job.rank() && !own.is_empty());
        turn.exchange(&others.map(|rank| (rank, &*own)).collect_vec(), &mut shares);
        Ok(())
    }
}

impl Job {
    /// Gives `write` the bytes of an array that it falls to this rank to write, with their offsets. That is its
    /// share, or all of an array that is not split if this is the first rank. Nothing is sent.
    pub fn write_own(&self, data: &Data, mut write: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let data = data.downcast_ref::<Imported>().map_or(data, |imported| &imported.data);
        let Some(Split { local, layout, share, .. }) = data.downcast_ref::<Split>() else {
            return if self.rank() == 0 { write(0, data.to_host()?.bytes()) } else { Ok(()) };
        };
        let (rows, bytes) = layout.share(self, self.rank());
        let row_bytes = bytes.len() / rows.clone().count().max(1);
        let step = (PIECE_BYTES / row_bytes.max(1)).max(1);
        for (number, first) in rows.clone().step_by(step).enumerate() {
            let piece =
                Region { slot: 0, rows: first..rows.end.min(first + step as i64), across: Part::Whole };
            let Local { graph, sizes, .. } = Local::cutting([(&piece, layout, rows.clone())].into_iter());
            let arguments = Arguments { arrays: vec![share.clone()], scalars: Vec::new(), sizes };
            let piece = local.evaluate(&graph, &arguments, &Passes::default())?.remove(0);
            write(bytes.start + number * step * row_bytes, piece.to_host()?.bytes())?;
        }
        Ok(())
    }
}

/// The few bytes of a large array by which the ranks see that they have the same one.
pub fn sample_ranges(size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..size).step_by(size.div_ceil(16).max(1)).map(move |start| start..size.min(start + 64))
}

/// An array in a file, of which a rank reads only the rows that it needs.
pub struct Unread {
    size: usize,
    digest: u64,
    read: Box<dyn Fn(Option<Range<usize>>) -> Result<HostData> + Send + Sync>,
}

impl Unread {
    /// `read` gives some indices of the first axis that is longer than 1, or else all `size` bytes. `sample` is
    /// the file's bytes at the [`sample_ranges`], which the ranks compare.
    pub fn new(
        size: usize,
        sample: &[u8],
        read: impl Fn(Option<Range<usize>>) -> Result<HostData> + Send + Sync + 'static,
    ) -> Unread {
        Unread { size, digest: fingerprint(sample), read: Box::new(read) }
    }
}

impl Storage for Unread {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self, bytes: &mut [u8]) -> Result<()> {
        (self.read)(None)?.read(bytes)
    }
}

/// An array that each rank has, or can read, all of. Only a graph tells its shape, and so what a rank's share is.
pub(crate) struct Imported {
    pub data: Data,
    latest: Mutex<Option<Taken>>,
}

/// A rank's share of an argument, on its device.
#[derive(Clone)]
pub(crate) struct Taken {
    layout: Layout,
    pub share: Data,
    /// For an array from the host, something to compare between the ranks.
    pub digest: Option<u64>,
}

impl Imported {
    pub fn new(data: Data) -> Imported {
        Imported { data, latest: Mutex::default() }
    }
}

impl Storage for Imported {
    fn size(&self) -> usize {
        self.data.size()
    }

    fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.data.read(bytes)
    }
}

/// Sends nothing. An array that is split must be this job's.
pub(crate) fn take(job: &Job, local: &dyn Evaluator, data: &Data, layout: &Layout) -> Result<Taken> {
    let taken = |share, digest| Taken { layout: layout.clone(), share, digest };
    if let Some(imported) = data.downcast_ref::<Imported>() {
        let mut latest = imported.latest.lock();
        let known = latest.take().filter(|taken| taken.layout == *layout);
        let known = latest.insert(known.map_or_else(|| take(job, local, &imported.data, layout), Ok)?);
        return Ok(Taken { share: local.import(&known.share)?, ..known.clone() });
    }
    if let Some(split) = data.downcast_ref::<Split>() {
        let own = |layout: &Layout| layout.axis.map(|axis| layout.shape[axis]);
        if own(&split.layout) != own(layout) {
            let message =
                format!("an array was split in the shape {:?}, not {:?}", split.layout.shape, layout.shape);
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        return Ok(taken(local.import(&split.share)?, None));
    }
    let share = layout.axis.map(|_| layout.share(job, job.rank()));
    let data: Data = match (data.downcast_ref::<Unread>(), share) {
        (Some(unread), Some((rows, _))) => {
            let own: Data = Arc::new((unread.read)(Some(rows.start as usize..rows.end as usize))?);
            return Ok(taken(local.import(&own)?, Some(unread.digest)));
        }
        (Some(unread), None) => Arc::new((unread.read)(None)?),
        (None, Some((_, bytes))) => {
            let sample = |host: &HostData| {
                fingerprint(sample_ranges(host.bytes().len()).map(|range| &host.bytes()[range]).collect_vec())
            };
            return Ok(taken(
                local.upload(&data.to_host()?.bytes()[bytes])?,
                data.downcast_ref().map(sample),
            ));
        }
        (None, None) => data.clone(),
    };
    let compared = data.downcast_ref::<HostData>().filter(|_| job.ranks() > 1);
    Ok(taken(local.import(&data)?, compared.map(|host| fingerprint(host.bytes()))))
}
