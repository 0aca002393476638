//! The native methods that make and read sparse matrices.
//!
//! Java's arrays are copied whole before Rust looks at them, so another thread cannot change what was checked.

use bytemuck::Pod;
use fuselage::{Element, Engine, ErrorKind, Format, Index, Matrix};
use jni::objects::{JDoubleArray, JObject, JPrimitiveArray, JString, TypeArray};
use jni::sys::{jboolean, jdouble, jint, jlong};
use jni::{Env, EnvUnowned, jni_mangle, jni_sig, jni_str};

use crate::boundary::{Failure, Result};
use crate::handles::{Handle, Id};
use crate::interrupt::interruptible;
use crate::{convert, stack};

// The kinds of pattern, as in `SparsePattern.java`.
const CSR: jint = 0;
const TRIPLETS: jint = 1;
const BCSR: jint = 2;
const BANDED: jint = 3;

/// The fields of a Java `SparsePattern`.
struct Pattern<'a> {
    kind: jint,
    /// In blocks, for BCSR.
    shape: (u64, u64),
    format: Format,
    /// Two `long[]` if `wide`, and else two `int[]`.
    arrays: [JObject<'a>; 2],
    wide: bool,
}

impl<'a> Pattern<'a> {
    fn new(env: &mut Env<'a>, object: &JObject, format: Format) -> Result<Self> {
        let mut long = |name| env.get_field(object, name, jni_sig!("J"))?.j();
        let shape = convert::shape(long(jni_str!("rows"))?, long(jni_str!("cols"))?)?;
        let mut array = |name| env.get_field(object, name, jni_sig!("Ljava/lang/Object;"))?.l();
        let arrays = [array(jni_str!("first"))?, array(jni_str!("second"))?];
        let kind = env.get_field(object, jni_str!("kind"), jni_sig!("I"))?.i()?;
        let wide = env.get_field(object, jni_str!("wide"), jni_sig!("Z"))?.z()?;
        Ok(Self { kind, shape, format, arrays, wide })
    }

    fn matrix<T: Element + Pod + TypeArray>(
        &self,
        env: &Env,
        engine: &Engine,
        values: &JObject,
    ) -> Result<Matrix> {
        // SAFETY: the callers choose `T` by the type of `values`, and `wide` tells that of the indices.
        unsafe {
            let values = copy_of::<T>(env, values)?;
            match self.wide {
                true => self.with_indices::<jlong, u64, T>(env, engine, &values),
                false => self.with_indices::<jint, u32, T>(env, engine, &values),
            }
        }
    }

    /// # Safety
    /// The arrays are of `J`.
    unsafe fn with_indices<J, I, T>(&self, env: &Env, engine: &Engine, values: &[T]) -> Result<Matrix>
    where
        J: Pod + TypeArray + Into<i64>,
        I: Pod + Index,
        T: Element,
    {
        // SAFETY: as the caller says.
        let (first, second) =
            unsafe { (copy_of::<J>(env, &self.arrays[0])?, copy_of::<J>(env, &self.arrays[1])?) };
        if let Some(index) = first.iter().chain(&second).map(|&index| index.into()).find(|&index| index < 0) {
            return Err(Failure::new(ErrorKind::Argument, format!("an index cannot be {index}")));
        }
        let (first, second): (&[I], &[I]) = (bytemuck::cast_slice(&first), bytemuck::cast_slice(&second));
        let Self { kind, shape: (rows, cols), format, .. } = *self;
        stack::on_large_stack(|| {
            Ok(match (kind, format) {
                (CSR, _) => engine.csr(rows, cols, first, second, values, format),
                (TRIPLETS, _) => engine.triplets(rows, cols, first, second, values, format),
                (BCSR, Format::Bcsr { height, width }) => {
                    engine.bcsr((rows, cols), (height, width), first, second, values)
                }
                (BANDED, _) => engine.banded(rows, cols, first, values),
                _ => unreachable!("{kind} in {format} is not a kind of pattern"),
            }?)
        })
    }
}

/// # Safety
/// `array` is a Java array of `T`.
unsafe fn copy_of<T: Pod + TypeArray>(env: &Env, array: &JObject) -> Result<Vec<T>> {
    // SAFETY: as the caller says.
    let array = unsafe { JPrimitiveArray::<T>::from_raw(env, array.as_raw()) };
    let length = array.len(env)?;
    let mut copy = bytemuck::try_zeroed_vec(length).map_err(|()| {
        Failure::new(ErrorKind::OutOfMemory, format!("out of memory: no room for a copy of {length} numbers"))
    })?;
    array.get_region(env, 0, &mut copy)?;
    Ok(copy)
}

/// `values` is a `float[]` if `narrow`, and else a `double[]`.
#[jni_mangle("io.fuselage.Engine")]
pub fn native_sparse(
    env: EnvUnowned,
    _: JObject,
    engine: Handle<Engine>,
    pattern: JObject,
    format: JString,
    values: JObject,
    narrow: jboolean,
) -> Id {
    engine.call(env, |env, engine| {
        let format = convert::parse(env, &format)?;
        let pattern = Pattern::new(env, &pattern, format)?;
        engine.register(
            match narrow {
                true => pattern.matrix::<f32>(env, &engine, &values),
                false => pattern.matrix::<f64>(env, &engine, &values),
            }
            .map_err(Failure::suggest_streaming)?,
        )
    })
}

#[jni_mangle("io.fuselage.Engine")]
pub fn native_multiply_add(
    env: EnvUnowned,
    _: JObject,
    engine: Handle<Engine>,
    r: Handle<Matrix>,
    a: jdouble,
    matrix: Handle<Matrix>,
    x: Handle<Matrix>,
    b: jdouble,
    y: Handle<Matrix>,
) {
    engine.on_large_stack(env, |engine| {
        let (r, matrix, x, y) = (r.get()?, matrix.get()?, x.get()?, y.get()?);
        Ok(engine.multiply_add(&r, a, &matrix, &x, b, &y)?)
    });
}

/// Empty for a dense matrix.
#[jni_mangle("io.fuselage.Matrix")]
pub fn native_format<'a>(env: EnvUnowned<'a>, _: JObject, matrix: Handle<Matrix>) -> JString<'a> {
    matrix.call(env, |env, matrix| {
        Ok(JString::new(env, matrix.format().map(|format| format.to_string()).unwrap_or_default())?)
    })
}

/// # Safety
/// The indices are arrays of `J`.
unsafe fn read<J: Pod + TypeArray, I: Pod + Index>(
    env: &Env,
    matrix: &Matrix,
    indices: [&JObject; 2],
    values: &JDoubleArray,
) -> Result<()> {
    let csr = interruptible(|| matrix.to_csr::<I, f64>())?;
    for (array, numbers) in indices.into_iter().zip([&csr.starts, &csr.columns]) {
        // SAFETY: as the caller says.
        let array = unsafe { JPrimitiveArray::<J>::from_raw(env, array.as_raw()) };
        array.set_region(env, 0, bytemuck::cast_slice(numbers))?;
    }
    Ok(values.set_region(env, 0, &csr.values)?)
}

/// The indices are `long[]` if `wide`, and else `int[]`. Java has checked their lengths, and that the numbers fit.
#[jni_mangle("io.fuselage.Matrix")]
pub fn native_read_csr(
    env: EnvUnowned,
    _: JObject,
    matrix: Handle<Matrix>,
    starts: JObject,
    columns: JObject,
    values: JDoubleArray,
    wide: jboolean,
) {
    matrix.call(env, |env, matrix| {
        // SAFETY: `wide` tells the type of the arrays.
        unsafe {
            match wide {
                true => read::<jlong, u64>(env, &matrix, [&starts, &columns], &values),
                false => read::<jint, u32>(env, &matrix, [&starts, &columns], &values),
            }
        }
    });
}
