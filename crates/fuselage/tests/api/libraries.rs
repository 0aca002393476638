//! Machines that lack a driver or a library.

use fuselage::ErrorKind::MissingLibrary;
use fuselage::{Arch, Compiler, Description, Device, Emit, Engine, Graph, Options, diagnose};

use crate::support::*;

fn compile(options: &Options, emit: Emit) -> fuselage::Result<Vec<fuselage::Artifact>> {
    Compiler::new(options)?.compile(
        &Graph::parse("exp(k)")?,
        &[("k", Description::number(1.0))],
        Arch(90),
        emit,
    )
}

#[test]
fn auto_says_why_it_is_on_the_cpu_and_cuda_never_falls_back() {
    let empty = tempfile::tempdir().unwrap();
    let options = |device| options(device).cuda_path(empty.path());
    let engine = Engine::with_options(&options(Device::Auto)).unwrap();
    let reason = engine.fallback_reason().unwrap();
    assert!(engine.device() == Device::Cpu && reason.contains("To fix it"), "{reason}");
    assert_fails(Engine::with_options(&options(Device::Cuda(0))), MissingLibrary, reason);
}

#[test]
fn without_nvrtc_source_is_emitted_and_the_rest_names_the_remedy() {
    let empty = tempfile::tempdir().unwrap();
    let options = options(Device::Auto).cuda_path(empty.path());
    assert_eq!(compile(&options, Emit::Cu).unwrap().len(), 1);
    assert_fails(compile(&options, Emit::Cubin), MissingLibrary, "pip install nvidia-cuda-nvrtc");
    let diagnosis = diagnose(&options);
    assert!(
        !diagnosis.gpu_ready() && diagnosis.to_string().contains("pip install nvidia-cuda-nvrtc"),
        "{diagnosis}"
    );
    assert!(diagnosis.checks.iter().all(|check| check.ok != check.remedy.is_some()));
}

#[test]
fn nvrtc_without_its_builtins_names_the_remedy() {
    if let Some(folder) = child_folder() {
        return match compile(&options(Device::Auto).cuda_path(folder), Emit::Cubin) {
            // The system's loader has a copy of its own, so nothing is missing.
            Ok(artifacts) => assert!(artifacts[0].bytes.starts_with(b"\x7fELF")),
            failure => assert_fails(failure, MissingLibrary, "its builtins, libnvrtc-builtins.so"),
        };
    }
    let (Some(nvrtc), folder) = (nvrtc(), tempfile::tempdir().unwrap()) else { return };
    std::os::unix::fs::symlink(nvrtc.file(), folder.path().join(nvrtc.file().file_name().unwrap())).unwrap();
    // Builtins that this process has loaded would be found again.
    assert_child_passes(
        child("libraries::nvrtc_without_its_builtins_names_the_remedy", folder.path()).spawn().unwrap(),
    );
}

#[test]
fn a_machine_with_a_gpu_is_diagnosed_as_ready() {
    let Some(device) = gpu() else { return };
    let diagnosis = diagnose(&options(device));
    assert!(
        diagnosis.gpu_ready() && diagnosis.to_string().contains(engine(device).device_name()),
        "{diagnosis}"
    );
    assert_fails(
        Engine::with_options(&options(Device::Cuda(999))),
        fuselage::ErrorKind::Argument,
        "cuda:999",
    );
}
