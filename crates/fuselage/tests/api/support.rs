//! What the tests share.

use std::fmt::Debug;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use fuselage::{Device, Engine, ErrorKind, Matrix, Options, Result};
use fuselage_cuda::Nvrtc;

const CHILD: &str = "FUSELAGE_TEST_CHILD";

/// Says that a test is skipped, or fails it if skips are forbidden.
pub fn skip<T>(why: impl std::fmt::Display) -> Option<T> {
    assert!(env::var("FUSELAGE_REQUIRE_GPU").as_deref() != Ok("1"), "FUSELAGE_REQUIRE_GPU=1, but {why}");
    // Unlike `eprintln!`, this is shown for a test that passes.
    let line = format!("skipped {}: {why}\n", thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

pub fn gpu() -> Option<Device> {
    match Engine::with_options(&options(Device::Cuda(0))) {
        Ok(engine) => Some(engine.device()),
        Err(error) if error.kind() == ErrorKind::MissingLibrary => skip("there is no usable GPU"),
        Err(error) => panic!("{error}"),
    }
}

pub fn nvrtc() -> Option<Nvrtc> {
    let setting = env::var_os("FUSELAGE_CUDA_PATH").map(PathBuf::from);
    Nvrtc::find(setting.as_deref(), None).map_or_else(skip, Some)
}

/// Options whose cache can hold nothing, so that tests neither read nor fill the user's.
pub fn options(device: Device) -> Options {
    Options::new().device(device).cache_dir("/dev/null/no-cache")
}

pub fn engine(device: Device) -> Engine {
    Engine::with_options(&options(device)).unwrap()
}

/// 1, 2, 3 and so on.
pub fn counting(count: u64) -> Vec<f64> {
    (1..=count).map(|cell| cell as f64).collect()
}

pub fn cells(matrix: &Matrix) -> Vec<f64> {
    matrix.to_vec().unwrap()
}

/// The cells of the only output of a script whose input is `X`.
pub fn apply(engine: &Engine, script: &str, x: &Matrix) -> Vec<f64> {
    cells(engine.compile(script).unwrap().run(&[("X", x.into())]).unwrap().iter().next().unwrap().1)
}

#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

/// In a process that [`child`] started, the folder that it was given.
pub fn child_folder() -> Option<PathBuf> {
    env::var_os(CHILD).map(PathBuf::from)
}

/// A command that runs one test again in a new process.
pub fn child(test: &str, folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test]).env(CHILD, folder).stdout(Stdio::piped());
    command
}

#[track_caller]
pub fn assert_child_passes(child: Child) {
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}
