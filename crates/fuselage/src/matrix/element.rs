//! The types of cells on the host.

use fuselage_ir::Storage;
use half::{bf16, f16};

mod sealed {
    pub trait Cell: fuselage_sparse::Number {}
}

/// A type of cell: `f64`, `f32`, [`f16`](struct@f16) or [`bf16`].
pub trait Element: sealed::Cell {
    /// The storage of a matrix of such cells.
    const STORAGE: Storage;
}

macro_rules! element {
    ($type:ty, $storage:ident) => {
        impl Element for $type {
            const STORAGE: Storage = Storage::$storage;
        }
        impl sealed::Cell for $type {}
    };
}
element!(f64, F64);
element!(f32, F32);
element!(f16, F16);
element!(bf16, Bf16);

/// Evaluates `$body` with `$S` as the type of cell that a storage has.
macro_rules! with_element {
    ($storage:expr, $S:ident => $body:expr) => {
        with_element!(@arms $storage, $S, $body, F64 f64, F32 f32, F16 half::f16, Bf16 half::bf16)
    };
    (@arms $storage:expr, $S:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $storage {
            $(fuselage_ir::Storage::$variant => {
                type $S = $type;
                $body
            })*
            other => unreachable!("{other:?} has no type of cell"),
        }
    };
}
pub(crate) use with_element;
