//! Copies and converts cells on the host.

use fuselage_runtime::host::copy_bytes;

use crate::Element;

/// The side of the squares in which a transpose stays in the cache.
const TRANSPOSE_BLOCK: usize = 32;

/// `to.copy_from_slice(from)`, on several threads if the slices are large. It is meant for the callbacks of
/// transfers, since one thread cannot keep up with the link to a GPU.
///
/// # Panics
/// If the lengths differ.
pub fn copy_cells<T: Element>(from: &[T], to: &mut [T]) {
    copy_bytes(bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
}

/// Converts cells in place order or, given the length of the lines of `from`, into their transpose.
pub(crate) fn convert<A: Element, B: Element>(from: &[A], to: &mut [B], transposed_width: Option<usize>) {
    let Some(width) = transposed_width else {
        return to.iter_mut().zip(from).for_each(|(to, from)| *to = B::narrow(from.widen()));
    };
    let lines = from.len() / width;
    for first in (0..lines).step_by(TRANSPOSE_BLOCK) {
        for place in 0..width {
            for line in first..lines.min(first + TRANSPOSE_BLOCK) {
                to[place * lines + line] = B::narrow(from[line * width + place].widen());
            }
        }
    }
}
