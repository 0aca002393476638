//! The solvers, through their public API. Each test runs on the CPU, and on a GPU where there is one.

mod cg;
mod lu;
mod pairs;
mod roofline;

use std::env;
use std::fmt::Debug;
use std::io::Write;
use std::path::PathBuf;

use fuselage::{Device, Engine, ErrorKind, Format, Matrix, Options, Precision};
use fuselage_io::{MatrixFile, ReadOptions, Value};

/// Unlike `eprintln!`, this is shown for a test that passes.
fn say_skipped(what: &str) {
    let line = format!("{}: skipped {what}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn engines_with(options: Options) -> Vec<Engine> {
    let options = options.cache_dir("/dev/null/no-cache");
    let gpu = match Engine::with_options(&options.clone().device(Device::Cuda(0))) {
        Err(error)
            if error.kind() == ErrorKind::MissingLibrary
                && env::var("FUSELAGE_REQUIRE_GPU").as_deref() != Ok("1") =>
        {
            say_skipped("on the GPU, since there is no usable one");
            None
        }
        outcome => Some(outcome.unwrap()),
    };
    gpu.into_iter().chain([Engine::with_options(&options.device(Device::Cpu).threads(3)).unwrap()]).collect()
}

fn engines() -> Vec<Engine> {
    engines_with(Options::new())
}

fn single_engines() -> Vec<Engine> {
    engines_with(Options::new().precision(Precision::F32))
}

/// A sparse matrix from the folder of real data, if there is one.
fn real(engine: &Engine, name: &str) -> Option<Matrix> {
    let Some(folder) = env::var_os("FUSELAGE_TEST_DATA") else {
        say_skipped("since FUSELAGE_TEST_DATA is not set");
        return None;
    };
    let file = MatrixFile::new(PathBuf::from(folder).join(name)).unwrap();
    let Value::Sparse(csr) = file.read(&ReadOptions::default()).unwrap().value else {
        panic!("{name} is dense")
    };
    let (entries, (rows, cols)) = (0..csr.values().len(), csr.shape());
    let (columns, values): (Vec<_>, Vec<_>) =
        entries.map(|entry| (csr.columns().get(entry), csr.values().at(entry))).unzip();
    Some(engine.csr(rows, cols, csr.starts(), &columns, &values, Format::Auto).unwrap())
}

/// Numbers in [-1, 1) that depend on the seed alone.
fn noise(seed: u64, count: u64) -> Vec<f64> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    let states = std::iter::successors(Some(seed), next).skip(2);
    states.take(count as usize).map(|state| (state >> 11) as f64 / (1u64 << 52) as f64 - 1.0).collect()
}

fn square(engine: &Engine, cells: &[f64]) -> Matrix {
    engine.matrix(cells.len().isqrt() as u64, cells.len().isqrt() as u64, cells).unwrap()
}

fn column(engine: &Engine, cells: &[f64]) -> Matrix {
    engine.matrix(cells.len() as u64, 1, cells).unwrap()
}

fn ones(engine: &Engine, rows: u64) -> Matrix {
    column(engine, &vec![1.0; rows as usize])
}

fn cells(matrix: &Matrix) -> Vec<f64> {
    matrix.to_vec().unwrap()
}

/// The product of row-major matrices whose inner count is `inner`.
fn product(left: &[f64], right: &[f64], inner: usize) -> Vec<f64> {
    let cols = right.len() / inner;
    let cell =
        |row: &[f64], col: usize| row.iter().enumerate().map(|(k, cell)| cell * right[k * cols + col]).sum();
    left.chunks(inner).flat_map(|row| (0..cols).map(move |col| cell(row, col))).collect()
}

#[track_caller]
fn assert_near(found: &[f64], wanted: &[f64], tolerance: f64) {
    assert_eq!(found.len(), wanted.len());
    let scale = wanted.iter().fold(0.0, |most, cell| cell.abs().max(most));
    for (index, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!((found - wanted).abs() <= tolerance * scale, "cell {index} is {found}, not {wanted}");
    }
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: fuselage_solvers::Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "expected `{words}` in: {message}");
}
