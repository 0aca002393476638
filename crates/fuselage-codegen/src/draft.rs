//! A kernel in the making: its parameters, and the statements that all templates write alike.

use std::collections::{BTreeMap, BTreeSet};

use fuselage_ir::{Dim, Func, Precision};
use fuselage_plan::{EntryOp, Fused, Plan, StepId, StepOp, View};
use tera::{Context, Tera};

use crate::gather::{FINISH_THREADS, Gathers};
use crate::operand::{Facts, Operand, WIDEST_ACCESS};
use crate::recipe::{Grid, Items, Parameter, PiecePass};
use crate::{Arch, Kernel, Pass, text};

/// The registers that addresses, counters and the temporaries of one function take.
const BASE_REGISTERS: u64 = 24;
/// The instructions that a loop's body may be unrolled to. More would be slow to compile.
const UNROLLED_INSTRUCTIONS: u64 = 2400;

const LOOKUP_INSTRUCTIONS: u64 = 100;

/// A step's value as statements name it.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    /// Its cell `i`.
    pub cell: String,
    /// A lane's cells as an array.
    pub array: String,
}

impl Value {
    pub fn number(text: String) -> Self {
        Self { array: format!("{{{text}}}"), cell: text }
    }

    pub fn array(name: &str) -> Self {
        Self { cell: format!("{name}[i]"), array: name.to_owned() }
    }
}

/// The cell `i` of a function of these operands.
pub(crate) fn apply<'a>(func: Func, args: impl Iterator<Item = &'a Value>) -> String {
    args.enumerate()
        .fold(func.info().c.to_owned(), |text, (index, arg)| text.replace(&format!("${index}"), &arg.cell))
}

/// What a template's writer decided.
pub(crate) struct Outline {
    pub template: &'static str,
    /// A sentence on how the kernel works.
    pub summary: String,
    pub headers: Vec<&'static str>,
    pub threads: u64,
    pub shared_bytes: u64,
    pub resident: u64,
    pub persistent: bool,
    pub items: Items,
    pub pieces: Option<PiecePass>,
    /// The template's own numbers.
    pub numbers: Vec<(&'static str, u64)>,
}

pub(crate) struct Draft<'a> {
    pub plan: &'a Plan,
    pub fused: &'a Fused,
    pub arch: Arch,
    /// Whether strides that are known go into the source. If not, one kernel serves all widths.
    pub specialised: bool,
    pub gathers: Gathers,
    /// The headers that statements need beyond those of the template.
    pub headers: BTreeSet<&'static str>,
    parameters: Vec<(Parameter, String, String)>,
    operands: Vec<(Operand, bool)>,
    sections: BTreeMap<&'static str, Vec<String>>,
}

/// The places in the templates where statements go.
const SECTIONS: [&str; 14] = [
    "once",
    "outer",
    "inner",
    "after",
    "each_row",
    "fetches",
    "flushes",
    "last",
    "row_start",
    "row_entries",
    "scattered",
    "piece_start",
    "piece_entries",
    "piece_end",
];

impl<'a> Draft<'a> {
    pub fn new(plan: &'a Plan, fused: &'a Fused, arch: Arch) -> Self {
        Self {
            plan,
            fused,
            arch,
            specialised: false,
            gathers: Gathers::default(),
            headers: BTreeSet::new(),
            parameters: vec![(Parameter::Count(fused.rows), "u64".to_owned(), "rows".to_owned())],
            operands: Vec::new(),
            sections: SECTIONS.into_iter().map(|section| (section, Vec::new())).collect(),
        }
    }

    pub fn real_bytes(&self) -> u64 {
        self.plan.precision.storage().bytes()
    }

    /// The longest run of cells that one instruction moves and that divides `width`. It depends on no address,
    /// so neither does the order of a sum.
    pub fn run(&self, width: u64) -> u64 {
        1 << (width | (WIDEST_ACCESS / self.real_bytes())).trailing_zeros()
    }

    pub fn facts(&self, view: View) -> Facts {
        Facts::new(view, &self.plan.buffers[view.buffer.0])
    }

    pub fn loads(&self) -> impl Iterator<Item = (StepId, Facts)> {
        self.fused.steps.iter().enumerate().filter_map(|(index, step)| match step.op {
            StepOp::Load(view) => Some((StepId(index), self.facts(view))),
            _ => None,
        })
    }

    fn costs(&self) -> impl Iterator<Item = u64> {
        let on_entries =
            self.fused.entries.iter().flat_map(|entries| &entries.steps).map(|step| match step.op {
                EntryOp::Map(func) => func.info().cost.into(),
                EntryOp::Lookup(_) => LOOKUP_INSTRUCTIONS,
                _ => 0,
            });
        let on_rows = self.fused.steps.iter().map(|step| match step.op {
            StepOp::Map(func) => func.info().cost.into(),
            StepOp::Lookup(_) => LOOKUP_INSTRUCTIONS,
            _ => 0,
        });
        on_rows.chain(on_entries)
    }

    /// The most cells that a thread should work on in one unrolled body.
    pub fn most_cells(&self) -> u64 {
        (UNROLLED_INSTRUCTIONS / self.costs().sum::<u64>().max(1)).max(1)
    }

    /// The registers of a thread that keeps so many numbers.
    pub fn registers(&self, numbers: u64) -> u64 {
        let for_functions = self.costs().max().unwrap_or(0).min(48) / 4;
        BASE_REGISTERS + (numbers + for_functions) * self.real_bytes() / 4
    }

    pub fn line(&mut self, section: &'static str, line: String) {
        self.sections.entry(section).or_default().push(line);
    }

    /// The name of a parameter, which is declared at its first use.
    pub fn parameter(&mut self, parameter: Parameter, c_type: &str, name: String) -> String {
        let is_same =
            |(known, _, known_name): &(Parameter, String, String)| *known == parameter && *known_name == name;
        if !self.parameters.iter().any(is_same) {
            self.parameters.push((parameter, c_type.to_owned(), name.clone()));
        }
        name
    }

    pub fn operand(&mut self, view: View, written: bool) -> Operand {
        if let Some((known, _)) =
            self.operands.iter().find(|known| (known.0.facts.view, known.1) == (view, written))
        {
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
        let name = text::identifier(self.fused.steps[id.0].name.as_deref(), format!("arg{}", id.0));
        match self.fused.steps[id.0].op {
            StepOp::Literal(value) => text::literal(value, self.plan.precision),
            StepOp::ScalarArg(input) => {
                format!("real({})", self.parameter(Parameter::Number(input), "double", name))
            }
            StepOp::DimSize(dim) => format!("real({})", self.parameter(Parameter::Count(dim), "u64", name)),
            StepOp::Map(func) => apply(func, args.iter()),
            StepOp::Broadcast => args[0].cell.clone(),
            op => unreachable!("{op:?} depends on the template"),
        }
    }

    /// Defines a step as `cell`: one number, or an array in the given layout.
    pub fn define(
        &mut self,
        section: &'static str,
        id: StepId,
        name: &str,
        layout: Option<&str>,
        cell: String,
    ) -> Value {
        match layout {
            None if matches!(self.fused.steps[id.0].op, StepOp::Literal(_)) => Value::number(cell),
            None => {
                self.line(section, format!("const real {name} = {cell};"));
                Value::number(name.to_owned())
            }
            Some(layout) => {
                self.fill(section, name, layout, format!("FL_FOR(i, {layout}.COUNT) {name}[i] = {cell};"))
            }
        }
    }

    /// Declares an array in the given layout, and fills it by `statement`.
    pub fn fill(&mut self, section: &'static str, name: &str, layout: &str, statement: String) -> Value {
        self.line(section, format!("real {name}[{layout}.COUNT];"));
        self.line(section, statement);
        Value::array(name)
    }

    pub fn render(self, templates: &Tera, script: &str, outline: Outline) -> Result<Kernel, tera::Error> {
        let name = format!("fuselage_{}", self.fused.template.name());
        let declare = |(_, c_type, name): &(Parameter, String, String)| format!("\n        {c_type} {name}");
        let mut context = Context::new();
        context.insert("script", &script.lines().map(text::comment).collect::<Vec<_>>());
        context.insert("template", outline.template);
        context.insert("summary", &outline.summary);
        let headers: BTreeSet<&str> = outline.headers.into_iter().chain(self.headers).collect();
        context.insert("headers", &headers);
        context.insert("real", if self.plan.precision == Precision::F64 { "double" } else { "float" });
        context.insert("name", &name);
        context.insert("parameters", &self.parameters.iter().map(declare).collect::<Vec<_>>().join(","));
        context.insert("gathers", &self.gathers.declarations);
        context.insert("finishes", &self.gathers.finishes);
        for (key, number) in
            [("threads", outline.threads), ("blocks", outline.resident)].iter().chain(&outline.numbers)
        {
            context.insert(*key, number);
        }
        for (section, lines) in &self.sections {
            context.insert(*section, lines);
        }

        let pass = |entry: String, threads: u64, shared: u64| Pass {
            entry,
            threads: threads as u32,
            cluster: 1,
            shared_percent: self.arch.shared_percent(outline.resident, shared),
            shared_bytes: shared as u32,
        };
        let pieces = outline.pieces.map(|pieces| pass(format!("{name}_pieces"), pieces.threads, 0));
        let main = Pass {
            cluster: outline.items.cluster() as u32,
            ..pass(name.clone(), outline.threads, outline.shared_bytes)
        };
        let mut passes: Vec<Pass> = pieces.into_iter().chain([main]).collect();
        if !self.gathers.partials.is_empty() {
            passes.push(pass(
                format!("{name}_finish"),
                FINISH_THREADS,
                FINISH_THREADS * self.gathers.largest_state,
            ));
        }
        let cols: Dim = self.fused.width();
        let Outline { items, resident, persistent, pieces, .. } = outline;
        Ok(Kernel {
            source: templates.render(outline.template, &context)?,
            name,
            passes,
            parameters: self.parameters.into_iter().map(|(parameter, ..)| parameter).collect(),
            grid: Grid {
                rows: self.fused.rows,
                cols,
                items,
                resident,
                persistent,
                pieces,
                piece_bytes: self.gathers.piece_bytes,
                partials: self.gathers.partials,
            },
        })
    }
}
