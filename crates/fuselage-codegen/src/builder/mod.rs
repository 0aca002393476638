//! Collects a kernel's parameters and statements, and writes the statements that all templates share.

mod fault;
mod operand;
mod pattern;
mod reduction;
mod render;
mod source;
pub(crate) mod text;

use std::collections::BTreeSet;

use fuselage_ir::Precision;
use fuselage_plan::{Fused, Limits, Operator, Plan, StepId, StepOp, View, Work};

pub(crate) use self::operand::{Facts, MAX_ACCESS_BYTES, Operand};
pub(crate) use self::pattern::Field;
pub(crate) use self::reduction::Reduction;
use self::reduction::Reductions;
pub(crate) use self::render::{KernelConfig, Section};
pub(crate) use self::source::Cells;
pub(crate) use self::text::{State, Value};
use crate::launch::Parameter;

pub(crate) const WARP: u64 = Limits::WARP;
/// The registers that addresses, counters and the temporaries of one function take.
const BASE_REGISTERS: u64 = 24;
/// The instructions that a loop's body may be unrolled to. More would be slow to compile.
const MAX_UNROLLED_INSTRUCTIONS: u64 = 2400;

pub(crate) struct KernelBuilder<'a> {
    pub plan: &'a Plan,
    pub fused: &'a Fused,
    pub limits: Limits,
    /// Whether strides that are known go into the source. If not, one kernel serves all widths.
    pub specialised: bool,
    pub reductions: Reductions,
    /// The headers that statements need beyond those of the template.
    pub headers: BTreeSet<&'static str>,
    parameters: Vec<(Parameter, String, String)>,
    operands: Vec<(Operand, bool)>,
    statements: Vec<(Section, String)>,
}

impl<'a> KernelBuilder<'a> {
    /// None for a library's operator, and for a plan whose target is the CPU.
    pub fn new(plan: &'a Plan, operator: &'a Operator) -> Option<Self> {
        let Work::Fused(fused) = &operator.work else { return None };
        Self::of(plan, fused)
    }

    /// None for a plan whose target is the CPU.
    pub fn of(plan: &'a Plan, fused: &'a Fused) -> Option<Self> {
        Some(Self {
            plan,
            fused,
            limits: plan.target.limits()?,
            specialised: false,
            reductions: Reductions::default(),
            headers: BTreeSet::from(["overlap.cuh", "sums.cuh"]),
            parameters: vec![(Parameter::Count(fused.rows), "u64".to_owned(), "rows".to_owned())],
            operands: Vec::new(),
            statements: Vec::new(),
        })
    }

    pub fn real_bytes(&self) -> u64 {
        self.plan.precision.storage().bytes()
    }

    /// The longest run of cells that one instruction moves and that divides `width`. It depends on no address,
    /// so neither does the order of a sum.
    pub fn run(&self, width: u64) -> u64 {
        1 << (width | (MAX_ACCESS_BYTES / self.real_bytes())).trailing_zeros()
    }

    pub fn facts(&self, view: View) -> Facts {
        Facts::new(view, &self.plan.buffers[view.buffer.0])
    }

    pub fn loads(&self) -> impl Iterator<Item = (StepId, Facts)> {
        self.fused.steps.iter().enumerate().filter_map(|(index, step)| {
            let StepOp::Load(view) = step.op else { return None };
            Some((StepId(index), self.facts(view)))
        })
    }

    /// The most cells that a thread should work on in one unrolled body.
    pub fn max_cells(&self) -> u64 {
        (MAX_UNROLLED_INSTRUCTIONS / self.fused.inlined_instructions().sum::<u64>().max(1)).max(1)
    }

    /// An estimate of the registers of a thread that keeps so many numbers.
    pub fn registers(&self, numbers: u64) -> u64 {
        let for_functions = self.fused.inlined_instructions().max().unwrap_or(0).min(48) / 4;
        BASE_REGISTERS + (numbers + for_functions) * self.real_bytes() / 4
    }

    pub fn line(&mut self, section: Section, line: impl Into<String>) {
        self.statements.push((section, line.into()));
    }

    /// The name of a parameter, which is declared at its first use.
    pub fn parameter(&mut self, parameter: Parameter, c_type: &str, name: impl Into<String>) -> String {
        let name = name.into();
        if !self.parameters.iter().any(|known| known.0 == parameter && known.2 == name) {
            self.parameters.push((parameter, c_type.to_owned(), name.clone()));
        }
        name
    }

    pub fn operand(&mut self, view: View, written: bool) -> Operand {
        let is_same = |known: &&(Operand, bool)| (known.0.facts.view, known.1) == (view, written);
        if let Some((known, _)) = self.operands.iter().find(is_same) {
            return known.clone();
        }
        let (facts, buffer) = (self.facts(view), &self.plan.buffers[view.buffer.0]);
        let index = self.operands.len();
        let name = |role: &str| text::identifier(Some(&buffer.name), format!("{role}{index}"));
        let cell_type = text::storage(buffer.storage);
        let c_type = format!("{}{cell_type}*", if written { "" } else { "const " });
        let pointer =
            self.parameter(Parameter::Address(view), &c_type, name(if written { "out" } else { "in" }));
        let mut stride = |known: Option<u64>, parameter: Parameter, role: &str| match known {
            Some(stride) if stride <= 1 || self.specialised && stride <= i32::MAX as u64 => {
                stride.to_string()
            }
            _ => self.parameter(parameter, "u64", name(role)),
        };
        let row_stride = stride(facts.row_stride, Parameter::RowStride(view), "down");
        let col_stride = stride(facts.col_stride, Parameter::ColumnStride(view), "across");
        let operand = Operand { facts, pointer, cell_type, row_stride, col_stride };
        self.operands.push((operand.clone(), written));
        operand
    }

    pub fn step_name(&self, id: StepId) -> String {
        text::identifier(self.fused.steps[id.0].name.as_deref(), id.0)
    }

    /// The cell `i` of a step that needs no memory and no other lane, given its operands.
    pub fn cellwise(&mut self, id: StepId, args: &[Value]) -> String {
        use StepOp::*;
        let name = text::identifier(self.fused.steps[id.0].name.as_deref(), format!("arg{}", id.0));
        match self.fused.steps[id.0].op {
            Literal(value) => text::literal(value, self.plan.precision),
            ScalarArg(input) => {
                format!("real({})", self.parameter(Parameter::Number(input), "double", name))
            }
            DimSize(dim) => format!("real({})", self.parameter(Parameter::Count(dim), "u64", name)),
            Map(func) => text::apply(func, args.iter()),
            Broadcast => args[0].cell(),
            Load(_)
            | Take(_)
            | Random { .. }
            | Lookup(_)
            | RowIndex
            | ColumnIndex
            | Reduce(_)
            | RowMatMul(_)
            | Slice(_)
            | Concat
            | TileMatMul { .. }
            | EntryReduce(..)
            | Spmm(..) => unreachable!("each template writes these in its own way"),
        }
    }

    /// Whether `fl::divide` is the faster way to divide many cells by this step's one number. The compiler does better
    /// with a literal.
    pub fn shares_reciprocal(&self, divisor: StepId) -> bool {
        self.plan.precision == Precision::F64 && !matches!(self.fused.steps[divisor.0].op, StepOp::Literal(_))
    }

    /// Defines a step as `cell`: one number, or an array in the given layout.
    pub fn define(
        &mut self,
        section: Section,
        id: StepId,
        name: &str,
        layout: Option<&str>,
        cell: String,
    ) -> Value {
        match layout {
            None if matches!(self.fused.steps[id.0].op, StepOp::Literal(_)) => Value::Number(cell),
            None => {
                self.line(section, format!("const real {name} = {cell};"));
                Value::Number(name.to_owned())
            }
            Some(layout) => {
                self.fill(section, name, layout, format!("FL_FOR(i, {layout}.COUNT) {name}[i] = {cell};"))
            }
        }
    }

    /// Declares an array in the given layout, and fills it by `statement`.
    pub fn fill(&mut self, section: Section, name: &str, layout: &str, statement: String) -> Value {
        self.line(section, format!("real {name}[{layout}.COUNT];"));
        self.line(section, statement);
        Value::Array(name.to_owned())
    }
}
