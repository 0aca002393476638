//! Tier 3: NVRTC compiles every kernel of the suite. It needs no GPU.

use std::collections::HashSet;
use std::env;
use std::path::PathBuf;
use std::sync::Mutex;

use fuselage_codegen::{Arch, Generator, Kernel};
use fuselage_cuda::Nvrtc;
use fuselage_tests::case::{Case, Tier, check_all};
use fuselage_tests::host::machine::MODULES;
use fuselage_tests::suite::Half;
use fuselage_tests::{Result, planning, settings};

/// The other architectures get one case in so many. It is odd, so that both precisions are among them.
const SAMPLE_STEP: usize = 15;

fn find_nvrtc() -> Option<Nvrtc> {
    let folder = env::var_os("FUSELAGE_CUDA_PATH").map(PathBuf::from);
    Nvrtc::find(folder.as_deref(), None).map_err(|why| settings::skip("FUSELAGE_REQUIRE_NVRTC", why)).ok()
}

fn compile(nvrtc: &Nvrtc, generator: &Generator, kernel: &Kernel, arch: Arch) -> Result {
    let cubin = nvrtc.compile(&kernel.name, &kernel.source, generator.headers(), arch)?.cubin;
    for pass in &kernel.passes {
        let symbol = format!("\0{}\0", pass.entry).into_bytes();
        assert!(cubin.windows(symbol.len()).any(|bytes| bytes == symbol), "no entry {}", pass.entry);
    }
    Ok(())
}

fn compile_all(cases: &[Case], arch: Arch) {
    let Some(nvrtc) = find_nvrtc() else { return };
    let generator = Generator::new(None).expect("the embedded templates");
    let seen = Mutex::new(HashSet::new());
    check_all(cases, |_, case| {
        let plans = planning::compile(case, &generator, arch)?;
        for kernel in plans.iter().flat_map(|compiled| compiled.kernels.iter().flatten()) {
            if seen.lock().expect("the set of sources").insert(kernel.code().to_owned()) {
                compile(&nvrtc, &generator, kernel, arch)?;
            }
        }
        Ok(())
    });
}

fn sample(half: Half, first: usize) -> Vec<Case> {
    crate::suite_for(Tier::Nvrtc, half).into_iter().skip(first).step_by(SAMPLE_STEP).collect()
}

#[test]
fn suite_compiles_for_sm_90() {
    compile_all(&crate::suite_for(Tier::Nvrtc, Half::Dense), Arch(90));
}

#[test]
fn a_sample_compiles_for_sm_75() {
    compile_all(&sample(Half::Dense, 0), Arch(75));
}

#[test]
fn a_sample_compiles_for_sm_120() {
    compile_all(&sample(Half::Dense, 1), Arch(120));
}

#[test]
fn sparse_suite_compiles_for_sm_90() {
    compile_all(&crate::suite_for(Tier::Nvrtc, Half::Sparse), Arch(90));
}

#[test]
fn sparse_samples_compile_for_sm_75_and_sm_120() {
    compile_all(&sample(Half::Sparse, 0), Arch(75));
    compile_all(&sample(Half::Sparse, 1), Arch(120));
}

#[test]
fn sparse_analysis_compiles_for_sm_75_and_sm_90() -> Result {
    let (Some(nvrtc), generator) = (find_nvrtc(), Generator::new(None)?) else { return Ok(()) };
    let mut all = MODULES.into_iter().flat_map(|module| [Arch(75), Arch(90)].map(|arch| (module, arch)));
    all.try_for_each(|(module, arch)| compile(&nvrtc, &generator, &generator.module(module, arch)?, arch))
}
