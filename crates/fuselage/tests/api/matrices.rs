//! Making, reading and writing matrices.

use std::cell::Cell;

use fuselage::ErrorKind::*;
use fuselage::{Device, Error, Order, Storage, bf16, f16, interruptible};

use crate::support::*;

on_each_device!(
    every_type_and_order_reads_back_by_rows,
    blocks_of_rows_leave_the_other_rows_alone,
    transfers_of_many_pieces_keep_every_cell,
    empty_matrices_work,
    wrong_sizes_are_refused,
    a_callback_may_fail_or_use_the_same_matrix,
    an_interrupted_wait_leaves_the_engine_usable,
    a_copy_stays_on_the_device,
);

fn every_type_and_order_reads_back_by_rows(device: Device) {
    let (engine, six) = (engine(device), counting(6));
    let halves: Vec<_> = six.iter().map(|&cell| f16::from_f64(cell)).collect();
    let brains: Vec<_> = six.iter().map(|&cell| bf16::from_f64(cell)).collect();
    for matrix in [
        engine.matrix(2, 3, &six),
        engine.matrix(2, 3, &halves),
        engine.matrix(2, 3, &brains),
        engine.matrix_in(Order::ColumnMajor, 2, 3, &[1f32, 4.0, 2.0, 5.0, 3.0, 6.0]),
    ] {
        let matrix = matrix.unwrap();
        assert_eq!(cells(&matrix), six);
        assert_eq!(matrix.to_vec::<f16>().unwrap(), halves);
        assert_eq!(cells(&matrix.transposed()), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        assert_eq!((matrix.transposed().address(), matrix.address() % 64), (matrix.address(), 0));
        assert_eq!(apply(&engine, "rowSums(X)", &matrix), [6.0, 15.0]);
    }
}

fn blocks_of_rows_leave_the_other_rows_alone(device: Device) {
    let engine = engine(device);
    for matrix in
        [engine.zeros(4, 2, Storage::F64).unwrap(), engine.zeros(2, 4, Storage::F32).unwrap().transposed()]
    {
        matrix.write_rows(1, &counting(4)).unwrap();
        assert_eq!(cells(&matrix), [0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 0.0, 0.0]);
        let mut row = [0.0; 2];
        matrix.read_rows(2, &mut row).unwrap();
        assert_eq!(row, [3.0, 4.0]);
    }
}

fn transfers_of_many_pieces_keep_every_cell(device: Device) {
    let engine = engine(device);
    for (rows, cols) in [(6503, 1001), (2, 2_500_001)] {
        let (given, before) = (counting(rows * cols), engine.statistics());
        let filled = engine.matrix_with(rows, cols, |first, piece: &mut [f64]| {
            piece.iter_mut().zip(first + 1..).for_each(|(cell, value)| *cell = value as f64);
            Ok(())
        });
        assert!(cells(&filled.unwrap()) == given);
        let after = engine.statistics();
        assert_eq!(
            (after.uploads - before.uploads, after.download_bytes - before.download_bytes),
            (1, 8 * rows * cols)
        );
        let column_major = engine.zeros(cols, rows, Storage::F32).unwrap().transposed();
        column_major.write_rows(0, &given).unwrap();
        assert!(cells(&column_major) == given);
        assert_eq!(cells(&column_major.transposed())[..2], [1.0, cols as f64 + 1.0]);
    }
}

fn empty_matrices_work(device: Device) {
    let engine = engine(device);
    assert_eq!(apply(&engine, "colSums(X)", &engine.matrix::<f64>(0, 3, &[]).unwrap()), [0.0; 3]);
    assert!(cells(&engine.zeros(1 << 62, 0, Storage::F64).unwrap().transposed()).is_empty());
}

fn wrong_sizes_are_refused(device: Device) {
    let engine = engine(device);
    assert_fails(engine.zeros(1 << 32, 1 << 32, Storage::F32), Limit, "4294967296 x 4294967296");
    assert_fails(engine.zeros(1 << 25, 1 << 25, Storage::F32), OutOfMemory, "limit");
    assert_eq!(engine.statistics().live_bytes, 0);
    assert_fails(engine.matrix(2, 2, &[1.0]), Shape, "4 cells");
    let matrix = engine.zeros(2, 2, Storage::F64).unwrap();
    assert_fails(matrix.write_rows(0, &[1.0]), Shape, "whole rows");
    assert_fails(matrix.write_rows(2, &[1.0; 2]), Shape, "not within");
    assert_fails(matrix.read_rows(u64::MAX, &mut [1.0; 2]), Shape, "not within");
    assert_fails(matrix.scalar(), Shape, "2 x 2");
}

fn a_callback_may_fail_or_use_the_same_matrix(device: Device) {
    let matrix = engine(device).matrix(1, 2, &[1.0, 2.0]).unwrap();
    assert_fails(
        matrix.write_rows_with::<f64>(0..1, |_, _| Err(Error::new(Io, "cut short"))),
        Io,
        "cut short",
    );
    matrix.read_rows_with::<f64>(0..1, |_, row| matrix.write_rows(0, &[row[1], row[0]])).unwrap();
    assert_eq!(cells(&matrix), [2.0, 1.0]);
}

fn an_interrupted_wait_leaves_the_engine_usable(device: Device) {
    let (engine, given) = (engine(device), counting(5_000_000));
    let matrix = engine.matrix(5_000_000, 1, &given).unwrap();
    let polls = Cell::new(0);
    let third_poll = move || polls.replace(polls.get() + 1) >= 2;
    assert_fails(
        interruptible(third_poll, || matrix.read_rows_with::<f64>(0..5_000_000, |_, _| Ok(()))),
        Interrupted,
        "interrupted",
    );
    interruptible(|| false, || engine.synchronize()).unwrap();
    assert!(interruptible(|| false, || cells(&matrix)) == given);
}

fn a_copy_stays_on_the_device(device: Device) {
    let engine = engine(device);
    let (from, to) = (engine.matrix(2, 3, &counting(6)).unwrap(), engine.zeros(2, 3, Storage::F64).unwrap());
    to.copy_from(&from).unwrap();
    assert_eq!(engine.statistics().downloads, 0);
    assert_eq!(cells(&to), counting(6));
    assert_fails(to.copy_from(&from.transposed()), Shape, "3 x 2");
}
