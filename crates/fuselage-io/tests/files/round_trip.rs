//! What is written reads back, and a write that fails harms nothing.

use std::fs;

use fuselage_io::{Cells, Csr, Dense, Indices, MatrixFile, Order, ReadOptions, Staged, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{read, rows};

fn row(cells: Cells) -> Value {
    Value::Dense(Dense::new(1, cells.len() as u64, Order::RowMajor, cells).unwrap())
}

fn matrices() -> impl Strategy<Value = Value> {
    let cell =
        prop_oneof![Just(0.0), any::<u64>().prop_map(f64::from_bits), -2000f64..2000.0, Just(f64::INFINITY)];
    let order = prop_oneof![Just(Order::RowMajor), Just(Order::ColumnMajor)];
    (1..6u64, 1..6u64, order, prop::collection::vec(cell, 25)).prop_map(|(rows, cols, order, mut cells)| {
        cells.truncate((rows * cols) as usize);
        Value::Dense(Dense::new(rows, cols, order, Cells::F64(cells)).unwrap())
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_format_gives_back_the_same_bits(matrix in matrices()) {
        let folder = tempfile::tempdir().unwrap();
        let mut value = matrix.clone();
        // In this order, each format is written from a dense and from a sparse value where it can be.
        for name in ["npy", "csv", "tsv.gz", "mtx", "npz", "mtx.gz", "svm", "npz", "csv", "libsvm.gz", "npy"] {
            let file = MatrixFile::new(folder.path().join(format!("x.{name}"))).unwrap();
            file.write(&value).unwrap();
            value = file.read(&ReadOptions::default()).unwrap().value;
            prop_assert_eq!(format!("{:?}", rows(&value)), format!("{:?}", rows(&matrix)), "{}", name);
        }
    }

    #[test]
    fn text_of_likely_pieces_is_read_or_refused(pieces in prop::collection::vec("[0-3,;.:\"#%a \t\r\n-]{0,9}", 60)) {
        for text in pieces.chunks(2).map(|pair| pair.join("\n")) {
            let market = format!("%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n{text}");
            for (name, text) in [("x.csv", &text), ("x.tsv", &text), ("x.svm", &text), ("x.mtx", &market)] {
                match read(name, text) {
                    Ok(contents) => prop_assert!(contents.value.shape().0 > 0, "{:?}", text),
                    Err(error) => prop_assert!(error.to_string().contains(name)),
                }
            }
        }
    }
}

#[test]
fn numbers_are_written_as_their_shortest_text() {
    let folder = tempfile::tempdir().unwrap();
    let file = MatrixFile::new(folder.path().join("x.csv")).unwrap();
    let text = |cells| file.write(&row(cells)).map(|()| fs::read_to_string(file.path()).unwrap()).unwrap();
    let cells = vec![0.333_686_299_013_588_37, 3.0, -0.0, 1e300, f64::NAN, f64::NEG_INFINITY];
    assert_eq!(text(Cells::F64(cells)), "0.33368629901358837,3,-0,1e300,NaN,-Inf\n");
    assert_eq!(text(Cells::F32(vec![0.1])), "0.1\n");
}

#[test]
fn a_failed_or_dropped_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let file = MatrixFile::new(folder.path().join("x.npy")).unwrap();
    fs::write(file.path(), "old").unwrap();
    let too_wide = Csr::new(1 << 60, vec![0, 0], Indices::U64(Vec::new()), Cells::F64(Vec::new())).unwrap();
    assert!(file.write(&Value::Sparse(too_wide)).is_err());
    drop(file.stage(&row(Cells::F64(vec![1.0]))).unwrap());
    assert_eq!(fs::read_to_string(file.path()).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert!(Staged::probe(folder.path()).is_err() && Staged::probe(&folder.path().join("no/x.npy")).is_err());
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (target, link) = (folder.path().join("target"), folder.path().join("link"));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    Staged::new(&link, b"new").unwrap().commit().unwrap();
    assert_eq!(fs::read_to_string(&target).unwrap(), "new");
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_cut_gzip_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = MatrixFile::new(folder.path().join("x.csv.gz")).unwrap();
    file.write(&row(Cells::F64((0..500).map(f64::from).collect()))).unwrap();
    let bytes = fs::read(file.path()).unwrap();
    for length in [5, bytes.len() / 2, bytes.len() - 1] {
        crate::assert_refused(read("x.csv.gz", &bytes[..length]), "cut short");
    }
}
