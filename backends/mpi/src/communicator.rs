/// How the ranks of a job reach one another. A rank makes one call at a time, and all make their calls in one order.
///
/// No call can fail: a broken link or a dead rank ends the whole job, as it does in MPI.
pub trait Communicator: Send + Sync + 'static {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn ranks(&self) -> usize;

    /// The machine that this rank is on.
    fn host(&self) -> Host;

    /// Replaces each word with its greatest value on any rank.
    fn max(&self, words: &mut [u64]);

    /// Fills `all` with each rank's bytes in turn. They have one length, which is not 0.
    fn all_gather(&self, own: &[u8], all: &mut [u8]);

    /// Sends to some other ranks and receives from some, all at once. Between two ranks, the messages and the
    /// buffers match in order and in length. None is empty.
    fn exchange(&self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]);
}

/// A machine that some ranks share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    /// The lowest rank on it.
    pub first_rank: usize,
    /// The bytes of memory that it has.
    pub memory: u64,
}
