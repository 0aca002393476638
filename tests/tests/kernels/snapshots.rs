//! The CUDA source and launch sizes for a spread of scripts. A refactoring must leave them as they are.

use fuselage_codegen::{Arch, Generator};
use fuselage_tests::{planning, suite};

#[test]
fn generated_kernels_are_as_recorded() {
    let generator = Generator::new(None).unwrap();
    for case in suite::parse("", include_str!("snapshots.txt")).unwrap() {
        let compiled = planning::compile(&case, &generator, Arch(90)).unwrap();
        let mut text = String::new();
        for kernel in compiled[0].kernels.iter().flatten() {
            for pass in &kernel.passes {
                let (entry, threads, shared) = (&pass.entry, pass.threads, pass.shared_bytes);
                text += &format!("// {entry}: {threads} threads, {shared} bytes of shared memory\n");
            }
            text += &kernel.source;
        }
        let name = case.name.trim_start_matches(": ").replace(' ', "_");
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(name, text);
        });
    }
}
