//! Making sparse matrices and reading them back.

use fuselage::ErrorKind::*;
use fuselage::{Borrowed, Device, Engine, Format, Storage, bf16, f16};

use crate::support::*;

on_each_device!(
    entries_are_sorted_and_summed_on_entry,
    blocks_and_diagonals_are_read_as_documented,
    a_wide_matrix_is_read_in_pieces,
    arrays_on_the_device_are_copied_and_checked,
    auto_converts_only_large_matrices,
    bad_arrays_and_formats_are_refused,
    a_lack_of_memory_names_the_sparse_matrix,
    a_sparse_matrix_cannot_be_written,
    a_transpose_is_made_once_and_freed_with_its_matrix,
);

fn entries_are_sorted_and_summed_on_entry(device: Device) {
    let engine = engine(device);
    let values = [1.0, 2.0, 4.0, -0.0];
    let made = [
        engine.csr(3, 3, &[0u32, 3, 3, 4], &[2, 0, 2, 1], &values, Format::Auto),
        engine.csr(3, 3, &[0u64, 3, 3, 4], &[2, 0, 2, 1], &values.map(f16::from_f64), Format::Banded),
        engine.triplets(3, 3, &[0u32, 0, 0, 2], &[2, 0, 2, 1], &values.map(bf16::from_f64), Format::Csr),
    ];
    for matrix in made.map(Result::unwrap) {
        let csr = matrix.to_csr::<u32, f32>().unwrap();
        assert_eq!(
            (csr.starts, csr.columns, csr.values),
            (vec![0, 2, 2, 3], vec![0, 2, 1], vec![2.0, 5.0, 0.0])
        );
        assert_eq!((matrix.is_sparse(), matrix.entries()), (true, Some(3)));
        assert_eq!(cells(&matrix), [2.0, 0.0, 5.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(cells(&matrix.transposed()), [2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 5.0, 0.0, 0.0]);
    }
    assert_eq!(engine.csr::<u32, f64>(1, 1, &[0, 0], &[], &[], Format::Auto).unwrap().scalar().unwrap(), 0.0);
}

fn blocks_and_diagonals_are_read_as_documented(device: Device) {
    let engine = engine(device);
    let blocks = engine.bcsr((1, 2), (2, 3), &[0u32, 1], &[1], &counting(6)).unwrap();
    assert_eq!(cells(&blocks), [0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 0.0, 0.0, 0.0, 4.0, 5.0, 6.0]);
    assert_eq!(blocks.transposed().format(), Some(Format::Bcsr { height: 3, width: 2 }));
    let band = engine.banded(2, 3, &[0u32, 1, 3], &[f64::NAN, 1.0, 2.0, 3.0, 4.0, f64::NAN]).unwrap();
    assert_eq!((cells(&band), band.entries()), (vec![2.0, 0.0, 4.0, 1.0, 3.0, 0.0], Some(4)));
}

fn a_wide_matrix_is_read_in_pieces(device: Device) {
    let places = [0u32, 50_000, 99_999];
    let matrix = engine(device).triplets(3, 100_000, &[0, 1, 2], &places, &counting(3), Format::Csr).unwrap();
    let mut rows = vec![f32::NAN; 200_000];
    matrix.read_rows(1, &mut rows).unwrap();
    assert_eq!((rows[50_000], rows[199_999], rows.iter().sum::<f32>()), (2.0, 3.0, 5.0));
    assert_fails(matrix.read_rows(2, &mut rows), Shape, "not within");
}

fn arrays_on_the_device_are_copied_and_checked(device: Device) {
    let engine = engine(device);
    let make = |starts: [u32; 3], columns: [u32; 3]| {
        let [starts, columns] =
            [starts, columns].map(|indices| engine.matrix(3, 1, &indices.map(f32::from_bits)).unwrap());
        let (values, before) = (engine.matrix(3, 1, &counting(3)).unwrap(), engine.statistics().upload_bytes);
        let memory = Borrowed::new(values.address(), 3, 1, Storage::F64);
        // SAFETY: the three matrices outlive the call, and nothing else uses them.
        let made = unsafe {
            engine.csr_from_device::<u32>((2, 3), starts.address(), columns.address(), memory, Format::Auto)
        };
        assert!(device == Device::Cpu || engine.statistics().upload_bytes == before);
        values.write_rows(0, &[0.0; 3]).and(made)
    };
    assert_eq!(cells(&make([0, 2, 3], [0, 2, 1]).unwrap()), [1.0, 0.0, 2.0, 0.0, 3.0, 0.0]);
    assert_eq!(cells(&make([0, 0, 3], [2, 0, 2]).unwrap()), [0.0, 0.0, 0.0, 2.0, 0.0, 4.0]);
    assert_fails(make([0, 2, 3], [0, 3, 1]), Argument, "column index 3 at position 1");
    assert_fails(make([0, 7, 3], [0, 2, 1]), Argument, "fall from 7 to 3");
}

fn auto_converts_only_large_matrices(device: Device) {
    let engine = engine(device);
    let sell = Format::Sell { chunk: 32, sigma: 1 };
    let columns: [fn(u32) -> u32; 2] = [|row| row, |row| row / 2];
    for (rows, column, on_gpu) in [
        (1 << 20, columns[0], Format::Csr),
        (1 << 24, columns[0], Format::Banded),
        (1 << 25, columns[1], sell),
    ] {
        let rows = if device == Device::Cpu { 1000 } else { rows };
        let (starts, columns) = (Vec::from_iter(0..=rows), Vec::from_iter((0..rows).map(column)));
        let a = engine
            .csr(rows.into(), rows.into(), &starts, &columns, &vec![2.0; rows as usize], Format::Auto)
            .unwrap();
        assert_eq!(a.format(), Some(if device == Device::Cpu { Format::Csr } else { on_gpu }));
        assert_eq!(apply(&engine, "sum(t(X) %*% rowSums(X))", &a), [4.0 * f64::from(rows)]);
    }
}

fn bad_arrays_and_formats_are_refused(device: Device) {
    let engine = engine(device);
    let one = |col: u32, format| engine.csr(1, 2, &[0, 1], &[col], &[1.0], format);
    assert_fails(one(2, Format::Auto), Argument, "out of range");
    assert_fails(one(0, Format::Sell { chunk: 4, sigma: 6 }), Argument, "multiple");
    assert_fails(one(0, Format::Bcsr { height: 1 << 30, width: 1 << 30 }), Limit, "use csr");
    assert_fails(engine.csr(1, 1 << 32, &[0u32, 1], &[0], &[1.0], Format::Csr), Limit, "64-bit");
    assert_fails(engine.banded(2, 2, &[1u32, 0], &[1.0; 4]), Argument, "ascend");
    assert_fails(engine.bcsr((1, 1), (2, 2), &[0u32, 1], &[0], &[1.0; 3]), Argument, "3 values");
    let vast = engine.csr(1, 1 << 60, &[0u64, 1], &[1 << 59], &[1.0], Format::Auto).unwrap();
    assert_fails(vast.to_vec::<f64>(), OutOfMemory, "do not fit");
    assert_fails(vast.to_csr::<u32, f64>(), Argument, "64-bit");
    assert_fails(vast.transposed().to_csr::<u64, f64>(), OutOfMemory, "does not fit");
}

fn a_lack_of_memory_names_the_sparse_matrix(device: Device) {
    let engine = Engine::with_options(&options(device).memory_limit(1 << 20)).unwrap();
    let column = |rows: u32, format| {
        let (places, zeros) = (Vec::from_iter(0..rows), vec![0; rows as usize]);
        engine.triplets(rows.into(), 2, &places, &zeros, &vec![1.0; rows as usize], format)
    };
    let padded =
        "a sparse 1000 x 2 matrix of 1000 entries, which the format banded holds again in 1000000 cells";
    assert_fails(column(1000, Format::Banded), OutOfMemory, padded);
    for rows in [100_000, 300_000] {
        assert_fails(column(rows, Format::Csr), OutOfMemory, &format!("(for a sparse {rows} x 2 matrix"));
    }
    assert_eq!(engine.statistics().live_bytes, 0);
}

fn a_sparse_matrix_cannot_be_written(device: Device) {
    let engine = engine(device);
    let sparse = engine.csr(1, 1, &[0u32, 1], &[0], &[1.0], Format::Auto).unwrap();
    let dense = engine.zeros(1, 1, Storage::F64).unwrap();
    let into = engine.compile("R = X + 1").unwrap().run_into(&[("X", (&dense).into())], &[("R", &sparse)]);
    for outcome in [sparse.write_rows(0, &[2.0]), sparse.copy_from(&dense), dense.copy_from(&sparse), into] {
        assert_fails(outcome, Argument, "dense()");
    }
    assert_fails(dense.to_csr::<u32, f64>(), Argument, "dense");
}

fn a_transpose_is_made_once_and_freed_with_its_matrix(device: Device) {
    use rayon::prelude::*;
    let engine = engine(device);
    let matrix = engine.csr(1, 2, &[0u32, 1], &[1], &[7.0], Format::Csr).unwrap();
    let before = engine.statistics();
    (0..16).into_par_iter().for_each(|_| assert_eq!(cells(&matrix.transposed()), [0.0, 7.0]));
    // One step for the pattern and one for the values.
    assert_eq!(engine.statistics().analyses, before.analyses + 2);
    drop(matrix);
    assert_eq!(engine.statistics().live_bytes, 0);
}

#[test]
fn formats_are_spelled_with_or_without_their_sizes() {
    let spellings =
        [("SELL", "sell:32:1024"), ("sell:8:1", "sell:8:1"), ("bcsr:2x3", "bcsr:2x3"), ("auto", "auto")];
    for (given, printed) in spellings {
        assert_eq!(given.parse::<Format>().unwrap().to_string(), printed);
    }
    assert_fails("coo".parse::<Format>(), Argument, "not a sparse format");
    assert_fails("bcsr:0x2".parse::<Format>(), Argument, "no cells");
}
