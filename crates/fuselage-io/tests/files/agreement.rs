//! A file read whole, against the same file read from disk by rows. The fuzzer uses this too.

use fuselage_io::{Contents, Error, Opened, Stored, Value};

/// Every cell, by rows.
pub fn rows(value: &Value) -> Vec<Vec<f64>> {
    let (rows, cols) = value.shape();
    let row = |row: u64| match value {
        Value::Dense(dense) => (0..cols).map(|col| dense.at(row, col)).collect(),
        Value::Sparse(sparse) => {
            let mut cells = vec![0.0; cols as usize];
            for entry in sparse.starts()[row as usize] as usize..sparse.starts()[row as usize + 1] as usize {
                cells[sparse.columns().get(entry) as usize] = sparse.values().at(entry);
            }
            cells
        }
    };
    (0..rows).map(row).collect()
}

/// Larger matrices are not spelt out cell by cell.
const MAX_CELLS: u64 = if cfg!(fuzzing) { 1 << 10 } else { 1 << 20 };

fn assert_same_rows(whole: &Value, stored: &Stored) {
    let (height, width) = whole.shape();
    assert_eq!(stored.peek().shape, (height, width));
    if let Value::Sparse(_) = whole {
        assert_eq!(format!("{:?}", stored.read(0..height).unwrap()), format!("{whole:?}"));
    }
    if height.max(1).saturating_mul(width.max(1)) < MAX_CELLS {
        let blocks = [0..height / 3, height / 3..height].map(|block| rows(&stored.read(block).unwrap()));
        assert_eq!(format!("{:?}", blocks.concat()), format!("{:?}", rows(whole)));
    }
}

/// Checks that a file that is left on disk holds what it holds in memory, or is refused as well.
pub fn assert_same(whole: &Result<Contents, Error>, opened: Result<Opened, Error>) {
    match (whole, opened) {
        (Ok(whole), Ok(opened)) => {
            assert_same_rows(&whole.value, &opened.value);
            assert_eq!((&whole.notes, whole.labels.is_some()), (&opened.notes, opened.labels.is_some()));
            if let Some((whole, stored)) = whole.labels.clone().zip(opened.labels) {
                assert_same_rows(&Value::Dense(whole), &stored);
            }
        }
        (Err(whole), Err(opened)) => assert_eq!(whole.line(), opened.line(), "{whole}, but {opened}"),
        (whole, opened) => panic!("{whole:?}, but {opened:?}"),
    }
}
