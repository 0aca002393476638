//! Files that are read and written in blocks of rows.

use std::fs;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use fuselage_io::{Cells, Csr, Dense, Indices, MatrixFile, Order, ReadOptions, Value};

use crate::agreement::{assert_same, rows};

/// Some rows of a 7 x 4 matrix whose last column and third row are empty.
fn block(rows: std::ops::Range<u64>, is_sparse: bool) -> Value {
    let cell = |row: u64, col: u64| {
        if col == 3 || row == 2 || col == row % 3 { 0.0 } else { (row * 4 + col) as f32 + 0.5 }
    };
    if !is_sparse {
        let cells = (0..4).flat_map(|col| rows.clone().map(move |row| cell(row, col))).collect();
        return Value::Dense(
            Dense::new(rows.end - rows.start, 4, Order::ColumnMajor, Cells::F32(cells)).unwrap(),
        );
    }
    let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows {
        for col in (0..4).filter(|&col| cell(row, col) != 0.0) {
            columns.push(col as u32);
            values.push(cell(row, col));
        }
        starts.push(columns.len() as u64);
    }
    Value::Sparse(Csr::new(4, starts, Indices::U32(columns), Cells::F32(values)).unwrap())
}

#[test]
fn every_format_can_be_written_in_blocks() {
    let folder = tempfile::tempdir().unwrap();
    for extension in ["npy", "csv", "tsv.gz", "mtx", "mtx.gz", "npz", "svm", "svm.gz"] {
        for is_sparse in [false, true] {
            let file = MatrixFile::new(folder.path().join(format!("x.{extension}"))).unwrap();
            let mut writer = file.writer(7).unwrap();
            [0..0, 0..2, 2..3, 3..7]
                .into_iter()
                .for_each(|rows| writer.push(&block(rows, is_sparse)).unwrap());
            writer.finish().unwrap().commit().unwrap();
            let read = file.read(&ReadOptions::default());
            assert_same(&read, file.open(&ReadOptions::default()));
            assert_eq!(rows(&read.unwrap().value), rows(&block(0..7, false)), "{extension}");
        }
    }
}

#[test]
fn a_writer_with_the_wrong_rows_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = MatrixFile::new(folder.path().join("x.npz")).unwrap().writer(5).unwrap();
    writer.push(&block(0..3, true)).unwrap();
    for wrong in [block(3..6, true), block(3..5, false)] {
        assert!(writer.push(&wrong).unwrap_err().to_string().contains("does not continue"));
    }
    assert!(writer.finish().unwrap_err().to_string().contains("3 of 5 rows"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn any_cells_of_any_rows_can_be_read() {
    let folder = tempfile::tempdir().unwrap();
    let file = MatrixFile::new(folder.path().join("x.npy")).unwrap();
    file.write(&block(0..7, false)).unwrap();
    let stored = file.open(&ReadOptions::default()).unwrap().value;
    let Value::Dense(part) = block(3..6, false) else { unreachable!() };
    let Cells::F32(all) = part.cells() else { unreachable!() };
    for (first, end) in (0..=12).flat_map(|end| (0..=end).map(move |first| (first, end))) {
        assert_eq!(
            stored.cells(3..6, first as u64..end as u64).unwrap(),
            Cells::F32(all[first..end].to_vec())
        );
    }
    assert!(stored.read(6..8).is_err() && stored.cells(3..6, 0..13).is_err());
}

#[test]
fn shuffled_entries_are_merged_from_several_runs() {
    let count = 140_000u64;
    let entry = |at: u64| (at * 7919 % 997, at * 104_729 % 61, at % 13);
    let lines: String = (0..count)
        .map(entry)
        .map(|(row, col, value)| format!("{} {} 0.{value}\n", row + 70, col + 1))
        .collect();
    let text = format!("%%MatrixMarket matrix coordinate real skew-symmetric\n1100 1100 {count}\n{lines}");
    assert_eq!(crate::read("x.mtx", text).unwrap().value.shape(), (1100, 1100));
}

#[test]
fn a_file_that_is_written_to_while_it_is_open_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = MatrixFile::new(folder.path().join("x.npy")).unwrap();
    let writable = || fs::File::options().write(true).open(file.path()).unwrap();
    let overwrite = || writable().write_all_at(&[1], 130).unwrap();
    let restore_time = || writable().set_modified(UNIX_EPOCH).unwrap();
    let overwrite_unseen = || {
        // The pause passes a tick of the file system's clock.
        sleep(Duration::from_millis(30));
        overwrite();
        restore_time();
    };
    let changes: [(&dyn Fn(), bool); 4] = [
        (&overwrite, true),
        (&|| writable().set_len(130).unwrap(), true),
        (&overwrite_unseen, true),
        // A new file takes over the name, and the open one stays as it was.
        (&|| file.write(&block(0..2, false)).unwrap(), false),
    ];
    for (change, is_refused) in changes {
        file.write(&block(0..7, false)).unwrap();
        restore_time();
        let stored = file.open(&ReadOptions::default()).unwrap().value;
        change();
        match stored.read(0..7) {
            Ok(value) => assert!(!is_refused && value == block(0..7, false)),
            Err(error) => assert!(is_refused && error.to_string().contains("changed"), "{error}"),
        }
    }

    file.write(&block(0..7, false)).unwrap();
    restore_time();
    let (mut options, progress) = (ReadOptions::default(), |_, _| overwrite());
    options.progress = Some(&progress);
    crate::assert_refused(file.read(&options), "changed");
}
