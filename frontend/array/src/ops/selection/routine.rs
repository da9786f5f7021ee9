//! Chooses how to select, by the rows' length and the device.

use fusewire_ir::{Family, Scalar};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;

use super::network::{self, Network};
use super::{from_keys, is_comparable, keys, radix};
use crate::routine::{Routine, Site};
use crate::{Array, DynArray, Edge, concatenate, cond, stack};

/// Its options are the number of leading axes that are not ranked, and whether one NaN makes all of its row's results NaN.
///
/// Its operands are the values, and arrays of ranks that have one axis before those leading ones. Each has a result of its
/// shape. With no ranks, the results are the lower and the upper middle element. A rank out of range is clamped.
pub(super) static SELECTION: Routine =
    Routine { name: "select", define, rules: super::derivative::SELECTION };

/// A network is compiled for one length, which only many rows repay.
const MANY_ROWS: usize = 1 << 10;

/// Past this many ranks in a row, one sort is less work than finding each.
pub(super) const MANY_RANKS: usize = 16;

fn define(site: &Site, operands: &[DynArray]) -> Result<Vec<DynArray>> {
    let invalid = || {
        let rule = format!("no selection has the options {:?} and takes {operands:?}", site.options);
        Error::new(ErrorKind::Invalid, rule)
    };
    let ([values, ranks @ ..], &[kept, nan_spreads @ 0..=1]) = (operands, site.options) else {
        return Err(invalid());
    };
    let (dtype, shape) = (values.dtype()?, values.shape()?);
    let (batch, row) = shape.split_at_checked(kept as usize).ok_or_else(invalid)?;
    let (rows, len) = (batch.iter().product::<usize>(), row.iter().product::<usize>());
    let suits = |ranks: &DynArray| ranks.shape().is_ok_and(|shape| shape.get(1..) == Some(batch));
    if !(is_comparable(dtype) && len <= i32::MAX as usize && ranks.iter().all(suits)) {
        return Err(invalid());
    }
    let counts: Vec<usize> = match ranks {
        [] => vec![1, 1],
        _ => ranks.iter().map(|ranks| ranks.shape().map(|shape| shape[0])).try_collect()?,
    };
    if rows == 0 || len == 0 || counts.contains(&0) {
        let nothing =
            |&count| DynArray::full([&[count], batch].concat(), Scalar::from_float(dtype, f64::NAN));
        return Ok(counts.iter().map(nothing).collect());
    }
    let (count, nan_spreads) = (counts.iter().sum::<usize>(), nan_spreads == 1 && dtype.is_float());
    let clamped = |ranks: &DynArray| ranks.typed::<i32>().clamp(0, (len - 1) as i32);
    let (ranks, middles) = (ranks.iter().map(clamped).collect_vec(), [(len - 1) / 2, len / 2]);

    // A long network is many kernels, each of which a GPU's driver is slow to compile.
    let growth = if site.capabilities.family == Family::Gpu { (len / 8).max(1).saturating_pow(2) } else { 1 };
    let is_repaid = rows / growth >= MANY_ROWS >> site.capabilities.grain_shift;
    if len <= network::MAX_LEN && count <= MANY_RANKS && is_repaid {
        let network = Network::new(values, row, nan_spreads);
        let at_each = |(ranks, count): (&Array<i32>, usize)| {
            stack((0..count).map(|place| network.at_computed(&ranks.index_axis(0, place))), 0)
        };
        return Ok(match &ranks[..] {
            [] => middles.map(|rank| network.at(rank).insert_axis(0)).to_vec(),
            _ => ranks.iter().zip(counts).map(at_each).collect(),
        });
    }
    let ranks = match &ranks[..] {
        [] => (Array::<i32>::positions([2, rows], 0) + (len - 1) as i32) / 2,
        _ => concatenate(&ranks, 0).reshape([count, rows]),
    };
    let selected =
        in_matrix(site, &values.reshape([rows, len]), &ranks.transpose(), nan_spreads)?.transpose();
    let mut start = 0;
    let part = |&count: &usize| {
        start += count;
        selected.section(0, start - count, count, 1).reshape([&[count], batch].concat())
    };
    Ok(counts.iter().map(part).collect())
}

/// The values and the ranks have a row each for each row of the result.
fn in_matrix(site: &Site, values: &DynArray, ranks: &Array<i32>, nan_spreads: bool) -> Result<DynArray> {
    #[cfg(feature = "libraries")]
    if site.has_exact_libraries() {
        return super::host::step(site, values, ranks, super::host::Goal::Select { nan_spreads });
    }
    let (dtype, len, shape) = (values.dtype()?, values.shape()?[1], ranks.shape()?);
    let is_long = len >= (2 * radix::FEW_BINS * shape[1]) >> site.capabilities.grain_shift;
    let selected = match is_long && shape[1] <= MANY_RANKS {
        true => radix::select(&keys(values), ranks)?,
        false => keys(values).sort(1).gather((Array::<i32>::positions(&shape, 0), ranks), Edge::Clamp),
    };
    let selected = from_keys(&selected, dtype);
    Ok(match nan_spreads {
        true => cond(values.is_nan().any_keepdims(1), values.constant_like(f64::NAN), selected),
        false => selected,
    })
}
