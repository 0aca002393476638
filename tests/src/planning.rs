//! Plans and kernels for the tiers that work below the public API.

use std::sync::Arc;

use fuselage_codegen::{Arch, Generator, Kernel};
use fuselage_ir::{Argument, Dim, Graph, Precision};
use fuselage_plan::{Placement, Plan, Regroup, Signature, Target, Work};

use crate::Result;
use crate::case::{Call, Case, Size, named};
use crate::data::Input;

/// The shared memory that a case with atomics may use, where a block has that much.
/// An engine allows half of that, for speed.
const ATOMIC_BYTES: u64 = 200 << 10;
/// The least row and column count of a vast case's matrices.
const VAST: u64 = 1_000_000;

/// A plan with the kernel of each of its operators; library products have none.
pub struct Compiled {
    /// The plan.
    pub plan: Plan,
    /// The kernels.
    pub kernels: Vec<Option<Kernel>>,
}

/// What a plan is made for, in the order of the graph's inputs and outputs.
pub struct Binding {
    /// The value or shape of each input.
    pub arguments: Vec<Argument>,
    /// The placement of each input.
    pub inputs: Vec<Placement>,
    /// The placement of each output.
    pub outputs: Vec<Placement>,
}

impl Binding {
    /// The binding of one call.
    pub fn new(case: &Case, graph: &Graph, call: &Call) -> Result<Self> {
        let packed = Placement::packed(case.precision.storage());
        let inputs = call.inputs_of(graph)?;
        let placement = |input: &&Input| match input {
            Input::Number(_) => packed,
            Input::Matrix(_, placement) => *placement,
            Input::Sparse(sparse) => sparse.placement(),
        };
        let target = |name: &str| named(&call.targets, name).copied().unwrap_or(packed);
        Ok(Self {
            arguments: inputs.iter().map(|input| input.argument()).collect(),
            inputs: inputs.iter().map(placement).collect(),
            outputs: graph.outputs().iter().map(|(name, _)| target(name)).collect(),
        })
    }

    /// The call on a GPU of this architecture.
    pub fn signature(&self, precision: Precision, atomics: bool, arch: Arch) -> Signature<'_> {
        let Self { arguments, inputs, outputs } = self;
        let atomic_bytes = if atomics { ATOMIC_BYTES } else { 0 };
        // These tiers launch one plan, and have no host to judge a check.
        let target = Target { atomic_bytes, regroup: Regroup::Never, ..Target::gpu(arch) };
        Signature { precision, target, arguments, inputs, outputs }
    }

    fn signature_of(&self, case: &Case, arch: Arch) -> Signature<'_> {
        let signature = self.signature(case.precision, case.atomics, arch);
        Signature { target: Target { eager_tiles: case.eager_tiles, ..signature.target }, ..signature }
    }
}

/// The plan and kernels of each call. As in an engine, a call takes an earlier plan that admits it.
pub fn compile(case: &Case, generator: &Generator, arch: Arch) -> Result<Vec<Arc<Compiled>>> {
    let graph = case.graph()?;
    let mut cache: Vec<Arc<Compiled>> = Vec::new();
    case.each_call(|_, call| {
        let binding = Binding::new(case, &graph, call)?;
        let signature = binding.signature_of(case, arch);
        if let Some(compiled) = cache.iter().find(|compiled| compiled.plan.admits(&signature)) {
            return Ok(compiled.clone());
        }
        let plan = Plan::new(&graph, &signature)?;
        assert!(plan.admits(&signature), "a plan does not admit the call that it was made for");
        let kernels = (plan.operators.iter())
            .map(|operator| operator.has_kernel().then(|| generator.kernel(&plan, operator)))
            .map(Option::transpose)
            .collect::<std::result::Result<_, _>>()?;
        let compiled = Arc::new(Compiled { plan, kernels });
        cache.push(compiled.clone());
        Ok(compiled)
    })
}

/// Checks that a plan neither holds nor visits all cells of a vast matrix.
fn check_lean(plan: &Plan, arguments: &[Argument]) -> Result {
    let is_vast = |rows: Dim, cols: Dim| rows.of(arguments).min(cols.of(arguments)) >= VAST;
    for buffer in plan.buffers.iter().filter(|buffer| is_vast(buffer.shape.rows, buffer.shape.cols)) {
        if buffer.pattern.is_none() {
            return Err(format!("{} is dense", buffer.name).into());
        }
    }
    for operator in &plan.operators {
        if matches!(&operator.work, Work::Fused(fused) if is_vast(fused.rows, fused.width())) {
            return Err(format!("every cell is visited for {}", operator.text).into());
        }
    }
    Ok(())
}

/// Checks that each call is cut into the operators that it states for `sm_90`, and that those of a vast case are lean.
pub fn check_operators(case: &Case) -> Result {
    let graph = case.graph()?;
    let check = |_, call: &Call| {
        let binding = Binding::new(case, &graph, call)?;
        let plan = Plan::new(&graph, &binding.signature_of(case, Arch(90)))?;
        if case.size == Size::Vast {
            check_lean(&plan, &binding.arguments)?;
        }
        let Some(wanted) = &call.operators else { return Ok(()) };
        let found: Vec<&str> = plan.operators.iter().map(|operator| operator.template().name()).collect();
        let fits =
            |(found, wanted): (&&str, &String)| wanted == "any" || wanted.split('|').any(|one| one == *found);
        if found.len() == wanted.len() && found.iter().zip(wanted).all(fits) {
            return Ok(());
        }
        Err(format!("the operators are {found:?}, not {wanted:?}").into())
    };
    case.each_call(check).map(drop)
}
