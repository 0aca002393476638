//! Matrix files, read whole and from disk by rows, and then written and read again.

#![cfg_attr(fuzzing, no_main)]

// A symbolic link to the readers' tests: `cargo package` follows that, but not a `#[path]`.
mod agreement;
mod packing;

use fuselage_fuzz::{Capped, FORMAT, check_message};
use fuselage_io::{Csr, Decimal, ErrorKind, MatrixFile, ReadOptions, Value};

#[global_allocator]
static ALLOCATOR: Capped<{ 1 << 20 }> = Capped;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(
    // One thread makes the coverage of an input the same in each run.
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |bytes: &[u8]| check_input(bytes)
);

#[cfg(not(fuzzing))]
fn main() {
    fuselage_fuzz::replay(check_input);
}

fn check_input(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let file = MatrixFile::new(folder.path().join(format!("x.{}", *FORMAT))).unwrap();
    match (FORMAT.as_str(), bytes) {
        ("npy", _) => _ = check(&file, &packing::npy(bytes), &ReadOptions::default()),
        ("npz", _) => _ = check(&file, &packing::npz(bytes), &ReadOptions::default()),
        (_, [0, choices, text @ ..]) => check_text(&file, text, options(*choices)),
        _ => check_text(&file, bytes, ReadOptions::default()),
    }
}

/// Two bits for each choice.
fn options(choices: u8) -> ReadOptions<'static> {
    let [first, second, third, fourth] = [0, 2, 4, 6].map(|shift| usize::from(choices >> shift & 3));
    let mut options = ReadOptions::default();
    options.header = [None, None, Some(false), Some(true)][first];
    options.zero_based = options.header;
    options.decimal = [None, None, Some(Decimal::Point), Some(Decimal::Comma)][second];
    options.skip_columns = [&[][..], &[1], &[2], &[3, 1]][third];
    options.width = [None, Some(0), Some(3), Some(u64::MAX)][third];
    options.skip_lines = fourth as u64;
    options
}

/// One more line at the top moves the ends of all blocks, and must change nothing.
fn check_text(file: &MatrixFile, text: &[u8], mut options: ReadOptions) {
    let value = check(file, text, &options);
    // A byte-order mark counts only at the start.
    if text.first().is_some_and(u8::is_ascii) {
        std::fs::write(file.path(), [b"passed over\n", text].concat()).unwrap();
        options.skip_lines += 1;
        let moved = file.read(&options).ok().map(|contents| contents.value);
        assert_eq!(format!("{moved:?}"), format!("{value:?}"));
    }
}

fn check(file: &MatrixFile, bytes: &[u8], options: &ReadOptions) -> Option<Value> {
    std::fs::write(file.path(), bytes).unwrap();
    let whole = file.read(options);
    if let Err(error) = &whole {
        check_message(&error.to_string());
        // What memory cannot hold, the disk may.
        if error.kind() == ErrorKind::TooLarge {
            return None;
        }
    }
    agreement::assert_same(&whole, file.open(options));
    let value = whole.ok()?.value;
    if let Value::Sparse(sparse) = &value {
        Csr::new(
            value.shape().1,
            sparse.starts().to_vec(),
            sparse.columns().clone(),
            sparse.values().clone(),
        )
        .unwrap();
    }
    file.write(&value).unwrap();
    let again = file.read(&ReadOptions::default()).unwrap().value;
    assert_eq!((again.shape(), entries(&again)), (value.shape(), entries(&value)));
    Some(value)
}

/// The places and bits of the cells that are not 0, with one NaN for all.
fn entries(value: &Value) -> Vec<(u64, u64, u64)> {
    let (rows, cols) = value.shape();
    let all: Box<dyn Iterator<Item = _>> = match value {
        Value::Dense(dense) => {
            Box::new((0..rows * cols).map(|at| (at / cols, at % cols, dense.at(at / cols, at % cols))))
        }
        Value::Sparse(sparse) => Box::new((0..sparse.values().len()).map(|at| {
            let row = sparse.starts().partition_point(|&start| start <= at as u64) - 1;
            (row as u64, sparse.columns().get(at), sparse.values().at(at))
        })),
    };
    let bits = |cell: f64| if cell.is_nan() { u64::MAX } else { cell.to_bits() };
    all.filter(|entry| entry.2 != 0.0).map(|(row, col, cell)| (row, col, bits(cell))).collect()
}
