//! Copies between the pieces of a transfer and the Java memory that a `Cells` object describes.
//!
//! Rust calls back for each piece once the device is done with it, so an array is held only during a copy.

use std::slice;

use fuselage::internal::copy_cells;
use fuselage::{Element, Storage, bf16, f16};
use jni::errors::Result;
use jni::objects::{JObject, JPrimitiveArray, ReleaseMode, TypeArray};
use jni::sys::jint;
use jni::{Env, jni_sig, jni_str};

/// From this size a piece is copied from the array's address, since the JVM's own copy goes cell by cell on one thread.
const CRITICAL_BYTES: usize = 64 << 10;

/// The fields of a Java `Cells`.
pub struct Cells<'a> {
    object: JObject<'a>,
    /// A `double[]` or a `float[]`, as the storage says, or null if the cells are in a buffer that has none.
    array: JObject<'a>,
    offset: usize,
    pub count: u64,
    pub storage: Storage,
    /// Set once the JVM has answered a request to pin the array with a copy of it.
    is_copied: std::cell::Cell<bool>,
}

impl<'a> Cells<'a> {
    pub fn new(env: &mut Env<'a>, object: JObject<'a>) -> Result<Self> {
        let array = env.get_field(&object, jni_str!("array"), jni_sig!("Ljava/lang/Object;"))?.l()?;
        let mut int = |name| env.get_field(&object, name, jni_sig!("I"))?.i();
        let (offset, count) = (int(jni_str!("offset"))? as usize, int(jni_str!("count"))? as u64);
        let storage = crate::convert::storage(int(jni_str!("storage"))?);
        Ok(Self { object, array, offset, count, storage, is_copied: false.into() })
    }

    /// Fills `piece` with the cells from `first` on.
    pub fn fill<T: Cell>(&self, env: &mut Env, first: u64, piece: &mut [T]) -> fuselage::Result<()> {
        let outcome = match self.array.is_null() {
            true => self.in_java(env, first, piece, true),
            false => T::fill(env, self, self.offset + first as usize, piece),
        };
        outcome.map_err(crate::boundary::stop)
    }

    /// Overwrites the cells from `first` on with `piece`.
    pub fn drain<T: Cell>(&self, env: &mut Env, first: u64, piece: &[T]) -> fuselage::Result<()> {
        let outcome = match self.array.is_null() {
            true => self.in_java(env, first, std::ptr::from_ref(piece).cast_mut(), false),
            false => T::drain(env, self, self.offset + first as usize, piece),
        };
        outcome.map_err(crate::boundary::stop)
    }

    /// Pins the array and calls `copy` with the address of `length` cells from `start` on. Returns false, without
    /// that call, if the part is small or the JVM does not pin. The garbage collector may wait meanwhile.
    ///
    /// # Safety
    /// `copy` must make no JNI call, and wait for no Java thread.
    unsafe fn with_pinned<T: TypeArray>(
        &self,
        env: &Env,
        array: &JPrimitiveArray<T>,
        (start, length): (usize, usize),
        mode: ReleaseMode,
        copy: impl FnOnce(*mut T),
    ) -> Result<bool> {
        if length * size_of::<T>() < CRITICAL_BYTES || self.is_copied.get() {
            return Ok(false);
        }
        // SAFETY: the caller vouches for `copy`, which is all that runs in the critical section. The guard is used
        // only for its pointer, so no reference covers the parts of the array that other threads may be using.
        let whole = unsafe { array.get_elements_critical(env, mode) }?;
        if whole.is_copy() {
            // Writing it back would undo what other threads have written to the rest of the array.
            whole.discard();
            self.is_copied.set(true);
            return Ok(false);
        }
        assert!(start + length <= whole.len());
        copy(whole.as_ptr().wrapping_add(start));
        Ok(true)
    }

    /// Lets Java copy a direct buffer. There a closed arena or a truncated mapped file is an exception, not a crash.
    fn in_java<T>(&self, env: &mut Env, first: u64, piece: *mut [T], fill: bool) -> Result<()> {
        env.with_local_frame(jni::DEFAULT_LOCAL_FRAME_CAPACITY, |env| {
            // SAFETY: `Cells.copy` keeps no reference to the buffer, and writes to it only if `fill` is true.
            let bytes = unsafe { env.new_direct_byte_buffer(piece.cast(), piece.len() * size_of::<T>()) }?;
            let arguments = [(first as jint).into(), (&bytes).into(), fill.into()];
            let signature = jni_sig!("(ILjava/nio/ByteBuffer;Z)V");
            env.call_method(&self.object, jni_str!("copy"), signature, &arguments).map(drop)
        })
    }
}

/// A type of cell, and the copies to and from a Java array of it.
pub trait Cell: Element {
    fn fill(_: &Env, _: &Cells, _start: usize, _piece: &mut [Self]) -> Result<()> {
        unreachable!("Java has no array of {:?}", Self::STORAGE)
    }

    fn drain(_: &Env, _: &Cells, _start: usize, _piece: &[Self]) -> Result<()> {
        unreachable!("Java has no array of {:?}", Self::STORAGE)
    }
}

impl Cell for f16 {}
impl Cell for bf16 {}

macro_rules! primitive_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn fill(env: &Env, java: &Cells, start: usize, piece: &mut [Self]) -> Result<()> {
                // SAFETY: `Cells` pairs this storage with this type of array only.
                let array = unsafe { JPrimitiveArray::<Self>::from_raw(env, java.array.as_raw()) };
                let (length, mode) = (piece.len(), ReleaseMode::NoCopyBack);
                // SAFETY: `copy_cells` only copies, on threads that are not Java's. The pinned cells are within the
                // array. Other threads may read them too, and the Java API forbids writing them during the call.
                let is_done = unsafe {
                    java.with_pinned(env, &array, (start, length), mode, |cells| {
                        copy_cells(slice::from_raw_parts(cells, length), piece)
                    })
                }?;
                if is_done {
                    return Ok(());
                }
                array.get_region(env, start as jint, piece)
            }

            fn drain(env: &Env, java: &Cells, start: usize, piece: &[Self]) -> Result<()> {
                // SAFETY: as above.
                let array = unsafe { JPrimitiveArray::<Self>::from_raw(env, java.array.as_raw()) };
                let (length, mode) = (piece.len(), ReleaseMode::CopyBack);
                // SAFETY: as above, and the Java API forbids any other use of the cells that a call overwrites.
                let is_done = unsafe {
                    java.with_pinned(env, &array, (start, length), mode, |cells| {
                        copy_cells(piece, slice::from_raw_parts_mut(cells, length))
                    })
                }?;
                if is_done {
                    return Ok(());
                }
                array.set_region(env, start as jint, piece)
            }
        }
    )*};
}
primitive_cells!(f64, f32);

/// Evaluates `$body` with `$T` as the type of the cells.
macro_rules! with_cell {
    ($cells:expr, $T:ident => $body:expr) => {
        with_cell!(@arms $cells, $T, $body, F64 f64, F32 f32, F16 fuselage::f16, Bf16 fuselage::bf16)
    };
    (@arms $cells:expr, $T:ident, $body:expr, $($storage:ident $type:ty),*) => {
        match $cells.storage {
            $(fuselage::Storage::$storage => {
                type $T = $type;
                $body
            })*
            other => unreachable!("Java has no {other:?}"),
        }
    };
}
pub(crate) use with_cell;
