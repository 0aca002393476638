//! The native methods of `Matrix`.

use std::ops::Range;

use fuselage::{ErrorKind, Matrix};
use jni::objects::JObject;
use jni::sys::{jboolean, jdouble, jint, jlong};
use jni::{EnvUnowned, jni_mangle};

use crate::boundary::{Failure, Result};
use crate::cells::{Cells, with_cell};
use crate::convert::{self, ORDERS, STORAGES};
use crate::handles::{Handle, Id};
use crate::interrupt::interruptible;

/// The facts are in the order of `Matrix.Fact`.
#[jni_mangle("io.fuselage.Matrix")]
pub fn native_fact(env: EnvUnowned, _: JObject, matrix: Handle<Matrix>, fact: jint) -> jlong {
    matrix.call(env, |_, matrix| {
        let facts = [
            matrix.rows() as jlong,
            matrix.cols() as jlong,
            convert::ordinal(&STORAGES, matrix.storage()),
            convert::ordinal(&ORDERS, matrix.order()),
            matrix.pitch() as jlong,
            matrix.address() as jlong,
            matrix.entries().map_or(-1, |entries| entries as jlong),
        ];
        Ok(facts[fact as usize])
    })
}

#[jni_mangle("io.fuselage.Matrix")]
pub fn native_share(env: EnvUnowned, _: JObject, matrix: Handle<Matrix>, transposed: jboolean) -> Id {
    matrix.call(env, |_, matrix| {
        matrix.register(if transposed { matrix.transposed() } else { Matrix::clone(&matrix) })
    })
}

#[jni_mangle("io.fuselage.Matrix")]
pub fn native_copy_from(env: EnvUnowned, _: JObject, matrix: Handle<Matrix>, source: Handle<Matrix>) {
    matrix.on_large_stack(env, |matrix| Ok(matrix.copy_from(&*source.get()?)?));
}

#[jni_mangle("io.fuselage.Matrix")]
pub fn native_scalar(env: EnvUnowned, _: JObject, matrix: Handle<Matrix>) -> jdouble {
    matrix.call(env, |_, matrix| Ok(interruptible(|| matrix.scalar())?))
}

/// The rows that `cells` cover. The transfer checks that the matrix has them.
fn rows_of(matrix: &Matrix, first_row: jlong, cells: &Cells) -> Result<Range<u64>> {
    let (first, count, cols) = (convert::count("the first row", first_row)?, cells.count, matrix.cols());
    if !count.is_multiple_of(cols) {
        return Err(Failure::new(ErrorKind::Shape, format!("{count} cells are not whole rows of {cols}")));
    }
    Ok(first..first + count / cols.max(1))
}

#[jni_mangle("io.fuselage.Matrix")]
pub fn native_read<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    matrix: Handle<Matrix>,
    first_row: jlong,
    cells: JObject<'a>,
) {
    matrix.call(env, |env, matrix| {
        let cells = Cells::new(env, cells)?;
        let rows = rows_of(&matrix, first_row, &cells)?;
        Ok(interruptible(
            || with_cell!(cells, T => matrix.read_rows_with::<T>(rows, |first, piece| cells.drain(env, first, piece))),
        )?)
    });
}

#[jni_mangle("io.fuselage.Matrix")]
pub fn native_write<'a>(
    env: EnvUnowned<'a>,
    _: JObject,
    matrix: Handle<Matrix>,
    first_row: jlong,
    cells: JObject<'a>,
) {
    matrix.call(env, |env, matrix| {
        let cells = Cells::new(env, cells)?;
        let rows = rows_of(&matrix, first_row, &cells)?;
        Ok(interruptible(
            || with_cell!(cells, T => matrix.write_rows_with::<T>(rows, |first, piece| cells.fill(env, first, piece))),
        )?)
    });
}
