//! Tiers 2 and 5: cases run through the public API, on the CPU or on a GPU.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::{env, fs, thread};

use fuselage::{Device, Engine, ErrorKind, Options, Precision, Program};
use tempfile::TempDir;

use crate::case::{Call, Case, check_all};
use crate::data::Output;
use crate::upload::Uploaded;
use crate::{Result, compare, settings};

/// Names the file in which a second process leaves the digest of its results.
const DIGEST_FILE: &str = "FUSELAGE_TEST_DIGEST_FILE";

/// An engine for each precision, plain, with atomics and with eager tiles, over a kernel cache that starts empty.
pub struct Engines {
    double: [Engine; 3],
    single: [Engine; 3],
    _cache: TempDir,
}

impl Engines {
    /// The engines of the CPU.
    pub fn on_cpu(threads: usize) -> Self {
        Self::open(Options::new().device(Device::Cpu).threads(threads)).expect("the CPU engine")
    }

    /// The engines of the first GPU. Without one, it says that the test is skipped.
    pub fn on_gpu() -> Option<Self> {
        Self::unless_missing(Options::new().device(Device::Cuda(0)))
    }

    /// Engines that regroup sums of products of any size. Without the device, it says that the test is skipped.
    pub fn regrouping_eagerly(device: Device) -> Option<Self> {
        Self::unless_missing(fuselage::internal::regroup_eagerly(Options::new().device(device).threads(3)))
    }

    /// Whether the first call of a case is regrouped.
    pub fn regroups(&self, case: &Case) -> Result<bool> {
        let (engine, program) = self.compile(case)?;
        let uploaded = Uploaded::new(engine, &program, &case.calls[0])?;
        let inputs = Vec::from_iter(uploaded.values().into_iter().map(|(name, value)| (name, value.into())));
        Ok(!program.explain(&inputs)?.rewrites.is_empty())
    }

    fn unless_missing(options: Options) -> Option<Self> {
        let skip = |why: fuselage::Error| {
            assert_eq!(why.kind(), ErrorKind::MissingLibrary, "{why}");
            settings::skip("FUSELAGE_REQUIRE_GPU", why);
        };
        Self::open(options).map_err(skip).ok()
    }

    fn open(options: Options) -> fuselage::Result<Self> {
        let cache = tempfile::tempdir().expect("a temporary folder");
        let open = |precision| -> fuselage::Result<_> {
            let options = options.clone().precision(precision).cache_dir(cache.path());
            let (atomics, tiles) =
                (options.clone().allow_atomics(true), fuselage::internal::tile_eagerly(options.clone()));
            Ok([
                Engine::with_options(&options)?,
                Engine::with_options(&atomics)?,
                Engine::with_options(&tiles)?,
            ])
        };
        Ok(Self { double: open(Precision::F64)?, single: open(Precision::F32)?, _cache: cache })
    }

    /// The engine without atomics of each precision.
    pub fn deterministic(&self) -> impl Iterator<Item = &Engine> {
        [&self.double[0], &self.single[0]].into_iter()
    }

    pub(crate) fn compile(&self, case: &Case) -> Result<(&Engine, Program)> {
        let engines = if case.precision == Precision::F64 { &self.double } else { &self.single };
        let engine = &engines[if case.eager_tiles { 2 } else { usize::from(case.atomics) }];
        Ok((engine, engine.compile_graph(case.graph()?)))
    }

    /// Runs `cases`, each with one program for all its calls, and panics if any fails.
    pub fn check(&self, cases: &[Case]) {
        check_all(cases, |_, case| {
            let (engine, program) = self.compile(case)?;
            let check = |_, call: &Call| {
                let results = Uploaded::new(engine, &program, call)?.run(case);
                compare::check_outcome(case, program.graph(), call, results)
            };
            case.each_call(check).map(drop)
        });
    }

    /// A digest of the bits of every result of `cases`. Each call is run so many times, and must not vary.
    pub fn digest(&self, cases: &[Case], runs: usize) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        for case in cases {
            let (engine, program) = self.compile(case)?;
            let repeat = |_, call: &Call| {
                let uploaded = Uploaded::new(engine, &program, call)?;
                let bits = |Output { data, .. }: &Output| {
                    (0..data.rows * data.cols).map(|at| data.at(at).to_bits()).collect()
                };
                let run = || -> Result<Vec<Vec<u64>>> { Ok(uploaded.run(case)?.iter().map(bits).collect()) };
                let first = run()?;
                for _ in 1..runs {
                    assert!(run()? == first, "{} varies from run to run", case.name);
                }
                Ok(first)
            };
            case.each_call(repeat)?.hash(&mut hasher);
        }
        Ok(hasher.finish())
    }
}

/// Runs the current test again in a second process, and checks that it arrives at the same `digest`.
pub fn assert_same_in_another_process(digest: u64) -> Result {
    if let Some(file) = env::var_os(DIGEST_FILE) {
        return Ok(fs::write(file, digest.to_string())?);
    }
    let (file, thread) = (tempfile::NamedTempFile::new()?, thread::current());
    let test = thread.name().ok_or("the test's thread has no name")?;
    let second =
        Command::new(env::current_exe()?).args(["--exact", test]).env(DIGEST_FILE, file.path()).output()?;
    assert!(second.status.success(), "{}", String::from_utf8_lossy(&second.stdout));
    assert_eq!(fs::read_to_string(file)?, digest.to_string(), "two processes give different bits");
    Ok(())
}
