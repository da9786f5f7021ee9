//! Cuts element-wise work on strided arrays into lines, as long as they can be, for a loop to run along.

use smallvec::SmallVec;

use super::Elements;
use super::memory::width;

/// A result and up to three operands.
const MAX_ARRAYS: usize = 4;
/// Calling a loop costs about as much as this many elements do.
const SHORT_LINE: usize = 8;

/// The result comes first. Strides count elements.
pub struct Line {
    pub len: usize,
    pub starts: [*mut u8; MAX_ARRAYS],
    pub strides: [isize; MAX_ARRAYS],
}

#[derive(Clone, Copy)]
struct Level {
    len: usize,
    strides: [isize; MAX_ARRAYS],
    done: usize,
}

/// Visits each element of the first array once, in no particular order. The others must broadcast to its shape.
pub fn walk(arrays: &[Elements], visit: &mut dyn FnMut(&Line)) {
    // The innermost comes first.
    let mut levels = SmallVec::<[Level; 4]>::new();
    for (back, axis) in arrays[0].axes.iter().rev().enumerate() {
        let mut strides = [0; MAX_ARRAYS];
        for (stride, array) in strides.iter_mut().zip(arrays) {
            if let Some(own) = array.axes.iter().nth_back(back).filter(|own| own.extent != 1) {
                assert!(own.extent == axis.extent, "the shapes broadcast");
                *stride = own.stride;
            }
        }
        match levels.last_mut() {
            _ if axis.extent == 0 => return,
            _ if axis.extent == 1 => {}
            Some(inner) if inner.strides.map(|stride| stride * inner.len as isize) == strides => {
                inner.len *= axis.extent;
            }
            _ => levels.push(Level { len: axis.extent, strides, done: 0 }),
        }
    }
    if matches!(levels[..], [inner, outer, ..] if inner.len < SHORT_LINE && outer.len > 2 * inner.len) {
        levels.swap(0, 1);
    }
    let mut line = Line { len: 1, starts: [std::ptr::null_mut(); MAX_ARRAYS], strides: [0; MAX_ARRAYS] };
    line.starts.iter_mut().zip(arrays).for_each(|(start, array)| *start = array.start());
    let Some((inner, outer)) = levels.split_first_mut() else { return visit(&line) };
    (line.len, line.strides) = (inner.len, inner.strides);
    for level in &mut *outer {
        level
            .strides
            .iter_mut()
            .zip(arrays)
            .for_each(|(stride, array)| *stride *= width(array.dtype) as isize);
    }
    'lines: loop {
        visit(&line);
        for level in &mut *outer {
            level.done += 1;
            let is_finished = level.done == level.len;
            let steps = if is_finished { 1 - level.len as isize } else { 1 };
            for (start, stride) in line.starts.iter_mut().zip(level.strides) {
                *start = start.wrapping_offset(stride * steps);
            }
            if !is_finished {
                continue 'lines;
            }
            level.done = 0;
        }
        return;
    }
}
