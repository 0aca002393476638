//! The kernels of routines. A routine's source is a few templates in a row, each with some entry points.
//! Its launches are a [`Sequence`], which follows from the sizes of a call.

mod factors;
mod groups;
mod modules;
mod product;
mod scan;
mod select;
mod sequence;
mod sort;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use fuselage_ir::{Routine, Selection, Storage, any_factorisation, any_quantile};
use fuselage_plan::{FaultId, Frame, Limits, Operator, Plan, Work};
use tera::{Context, Tera};

pub use self::modules::{ANALYSIS_THREADS, Module};
pub use self::sequence::{Dispatch, LibraryCall, Sequence};
pub use self::sort::{MAX_KEYS, Sort};
use crate::builder::text;
use crate::launch::Recipe;
use crate::{Kernel, Pass, Resources};

const FILL_THREADS: u64 = 256;
/// The most that the parameters of an entry point take, beside those of generated statements.
const FIXED_PARAMETER_BYTES: u64 = 8 * 18;

/// The type of a sort's keys, or of the whole numbers that a scan adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unsigned {
    /// 32 bits.
    U32,
    /// 64 bits.
    U64,
}

impl Unsigned {
    fn as_wide_as(real: Storage) -> Self {
        if real.bytes() == 4 { Self::U32 } else { Self::U64 }
    }

    /// The size of one.
    pub fn bytes(self) -> u64 {
        if self == Self::U32 { 4 } else { 8 }
    }

    fn c_type(self) -> &'static str {
        if self == Self::U32 { "unsigned" } else { "u64" }
    }
}

/// Adds a routine's launches for one call.
#[derive(Clone)]
pub(crate) struct Launches(pub Arc<AddLaunches>);

type AddLaunches = dyn Fn(&Frame, &mut Sequence) + Send + Sync;

impl Launches {
    pub fn new(add: impl Fn(&Frame, &mut Sequence) + Send + Sync + 'static) -> Self {
        Self(Arc::new(add))
    }
}

impl fmt::Debug for Launches {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Launches")
    }
}

/// The source of a routine, before it is rendered.
pub(crate) struct Source {
    /// The type of the cells.
    real: Storage,
    pub limits: Limits,
    /// The templates, in order. The last is the routine's own.
    parts: Vec<&'static str>,
    headers: BTreeSet<&'static str>,
    passes: Vec<Pass>,
    variables: Context,
    /// The size of the parameters that generated statements need.
    parameter_bytes: u64,
    /// The keys that a block of its sort takes; 0 if it has none.
    sort_tile: u64,
}

/// The source and launches of an operator, if it is a routine that runs as kernels.
pub(crate) fn write(plan: &Plan, operator: &Operator) -> Option<(Source, Launches)> {
    let mut source = Source::new(plan.precision.storage(), plan.target.limits()?);
    if let Work::SparseProduct(product, _) = operator.work {
        let launches = product::write(&mut source, plan, product);
        return Some((source, launches));
    }
    let Work::Routine(call) = &operator.work else { return None };
    let launches = match call.routine {
        any_quantile!() => select::quantiles(&mut source, plan, call, Selection::of(call.routine)),
        Routine::Grouping(count) => groups::grouping(&mut source, plan, call, count),
        Routine::GroupSums => groups::sums(&mut source, plan, call)?,
        Routine::EntrySums => groups::entry_sums(&mut source, plan, call)?,
        Routine::Kept => scan::kept(&mut source, plan, call),
        Routine::Lu | Routine::LuSolve { .. } | Routine::Eigen | any_factorisation!() => {
            factors::write(&mut source, call)
        }
        Routine::Order => sort::order(&mut source, plan, call),
        Routine::Cumsum | Routine::Cumprod | Routine::Cummin | Routine::Cummax => {
            scan::cumulate(&mut source, call)
        }
    };
    Some((source, launches))
}

/// The first two arguments of `fl::raise`.
fn fault_parameters(frame: &Frame, fault: Option<FaultId>) -> [u64; 2] {
    fault.map_or([0; 2], |fault| [frame.faults.record, frame.fault_number(fault)])
}

impl Source {
    /// The entry points of [`Sequence::sort`].
    pub fn of_sort(key: Unsigned, limits: Limits) -> Self {
        let mut source = Self::new(Storage::F64, limits);
        sort::write(&mut source, key, false);
        source
    }

    /// The entry points of [`Sequence::exclusive_scan`].
    pub fn of_scan(cell: Unsigned, limits: Limits) -> Self {
        let mut source = Self::new(Storage::F64, limits);
        scan::Scan::write_unsigned(&mut source, cell);
        source
    }

    fn new(real: Storage, limits: Limits) -> Self {
        let (parts, headers, passes, variables) = Default::default();
        Self { real, limits, parts, headers, passes, variables, parameter_bytes: 0, sort_tile: 0 }
    }

    /// Adds a template, and the header that it needs.
    fn part(&mut self, template: &'static str, header: &'static str) {
        self.parts.push(template);
        self.headers.insert(header);
    }

    /// Gives a variable of the templates its text.
    fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.insert(name.to_owned(), &value.to_string());
    }

    /// Declares an entry point, and gives how many of its blocks fit on a multiprocessor. For `fuselage_scan`, the
    /// templates get the variables `scan_threads` and `scan_blocks`.
    fn entry(&mut self, entry: &str, threads: u64, registers: u64, shared_bytes: u64) -> u64 {
        let (stem, resident) = (
            entry.trim_start_matches("fuselage_"),
            self.limits.resident_blocks(threads, registers, shared_bytes),
        );
        self.set(&format!("{stem}_threads"), threads);
        self.set(&format!("{stem}_blocks"), resident);
        self.passes.push(Pass {
            entry: entry.to_owned(),
            threads: threads as u32,
            cluster: 1,
            shared_percent: self.limits.shared_percent(resident, shared_bytes),
            shared_bytes: shared_bytes as u32,
            starts_early: false,
        });
        resident
    }

    /// Adds the entry point that [`Sequence::filled`] launches.
    fn fill(&mut self) {
        if !self.parts.contains(&"fill.cu") {
            self.part("fill.cu", "numbers.cuh");
            self.entry("fuselage_fill", FILL_THREADS, 32, 0);
        }
    }

    fn template(&self) -> &'static str {
        self.parts.last().expect("a routine has a template")
    }

    pub fn resources(&self) -> Resources {
        let max = |count: fn(&Pass) -> u32| self.passes.iter().map(count).max().map_or(0, u64::from);
        Resources {
            template: self.template(),
            shared_bytes: max(|pass| pass.shared_bytes),
            threads: max(|pass| pass.threads),
            cluster: 1,
            parameter_bytes: FIXED_PARAMETER_BYTES + self.parameter_bytes,
        }
    }

    pub fn render(self, templates: &Tera, script: &str, launches: Launches) -> Result<Kernel, tera::Error> {
        let (template, mut context) = (self.template(), self.variables);
        context.insert("script", &script.lines().map(text::comment).collect::<Vec<_>>());
        context.insert("kind", "routine");
        context.insert("template", template);
        context.insert("summary", "The sizes of a call decide which entry points run.");
        context.insert("headers", &self.headers);
        context.insert("real", text::storage(self.real));
        let texts = ["head.cu"].iter().chain(&self.parts).map(|part| templates.render(part, &context));
        Ok(Kernel {
            name: format!("fuselage_{}", template.trim_end_matches(".cu")),
            source: texts.collect::<Result<Vec<_>, _>>()?.join("\n"),
            passes: self.passes,
            parameters: Vec::new(),
            recipe: Recipe::Sequence { launches, sort_tile: self.sort_tile },
        })
    }
}

impl Sequence {
    /// The address of so many more 8-byte words of scratch memory, which a launch sets to `value`.
    fn filled(&mut self, words: u64, value: u64) -> u64 {
        let address = self.reserve(8 * words);
        self.push("fuselage_fill", words.div_ceil(FILL_THREADS), &[address, words, value]);
        address
    }
}
