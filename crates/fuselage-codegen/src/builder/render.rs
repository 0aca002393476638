//! Renders a builder's statements into a template, and gives the kernel with its launch recipe.

use std::collections::BTreeSet;

use tera::{Context, Tera};

use super::{KernelBuilder, text};
use crate::launch::{Grid, Items, Parameter, PiecePass, Recipe};
use crate::{Kernel, Pass, Resources};

/// As in `reduce.cuh`.
const FINISH_THREADS: u64 = 256;

macro_rules! sections {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)+) => {
        /// A place in a template where statements go.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Section { $($(#[$doc])* $variant,)+ }

        /// Each section with the name of its variable in the templates.
        const SECTIONS: &[(Section, &str)] = &[$((Section::$variant, $name),)+];
    };
}

sections! {
    /// Before and after all loops.
    Once "once", Last "last",
    /// In a sweep: before, in and after the inner loop.
    Outer "outer", Inner "inner", After "after",
    /// The copies of a tile to shared memory, and back.
    Fetches "fetches", Flushes "flushes",
    /// The work on one row.
    EachRow "each_row",
    /// For a sparse row: before and in the loop over its entries, and in a second loop that scatters them.
    RowStart "row_start", RowEntries "row_entries", Scattered "scattered",
    /// For a piece of a long sparse row: before, in and after the loop over its entries.
    PieceStart "piece_start", PieceEntries "piece_entries", PieceEnd "piece_end",
}

/// The template that was chosen for an operator, and the sizes of its blocks.
pub(crate) struct KernelConfig {
    /// The template's file.
    pub template: &'static str,
    /// A sentence on how the kernel works.
    pub summary: String,
    pub headers: Vec<&'static str>,
    pub threads: u64,
    pub shared_bytes: u64,
    /// The blocks that fit on one multiprocessor.
    pub resident: u64,
    pub persistent: bool,
    pub items: Items,
    pub pieces: Option<PiecePass>,
    /// The template's own variables.
    pub numbers: Vec<(&'static str, u64)>,
}

impl KernelBuilder<'_> {
    fn name(&self) -> String {
        format!("fuselage_{}", self.fused.template.name())
    }

    /// The entry points, in the order in which they run.
    fn passes(&self, config: &KernelConfig) -> Vec<Pass> {
        let pass = |suffix: &str, threads: u64, cluster: u64, shared_bytes: u64| Pass {
            entry: self.name() + suffix,
            threads: threads as u32,
            cluster: cluster as u32,
            shared_percent: self.limits.shared_percent(config.resident, shared_bytes),
            shared_bytes: shared_bytes as u32,
            starts_early: false,
        };
        let pieces = config.pieces.map(|pieces| pass("_pieces", pieces.threads, 1, 0));
        let main = pass("", config.threads, config.items.cluster(), config.shared_bytes);
        let state_bytes = self.reductions.partials.iter().map(|partials| partials.state_bytes).max();
        let finish = state_bytes.map(|bytes| pass("_finish", FINISH_THREADS, 1, FINISH_THREADS * bytes));
        pieces.into_iter().chain([main]).chain(finish).collect()
    }

    pub fn resources(&self, config: &KernelConfig) -> Resources {
        let passes = self.passes(config);
        let max = |count: fn(&Pass) -> u32| passes.iter().map(count).max().map_or(0, u64::from);
        Resources {
            template: config.template,
            shared_bytes: max(|pass| pass.shared_bytes),
            threads: max(|pass| pass.threads),
            cluster: max(|pass| pass.cluster),
            parameter_bytes: 8 * self.parameters.len() as u64,
        }
    }

    fn parameter_list(&self) -> String {
        let parameters = self.parameters.iter().map(|(_, c_type, name)| format!("\n        {c_type} {name}"));
        parameters.collect::<Vec<_>>().join(",")
    }

    /// Gives a routine's template the variables `parameters`, `once` and `each_row`, and the headers that they need.
    /// Returns the sources of those parameters.
    pub fn hand_over(self, context: &mut Context, headers: &mut BTreeSet<&'static str>) -> Vec<Parameter> {
        let (once, each_row): (Vec<_>, Vec<_>) =
            self.statements.iter().partition(|line| line.0 == Section::Once);
        let once = self.reductions.declarations.iter().chain(once.iter().map(|line| &line.1));
        context.insert("once", &once.collect::<Vec<_>>());
        context.insert("each_row", &each_row.iter().map(|line| &line.1).collect::<Vec<_>>());
        context.insert("parameters", &self.parameter_list());
        headers.extend(&self.headers);
        self.parameters.into_iter().map(|(parameter, ..)| parameter).collect()
    }

    pub fn render(self, templates: &Tera, script: &str, config: KernelConfig) -> Result<Kernel, tera::Error> {
        let mut context = Context::new();
        context.insert("script", &script.lines().map(text::comment).collect::<Vec<_>>());
        context.insert("kind", self.fused.template.name());
        context.insert("template", config.template);
        context.insert("summary", &config.summary);
        context.insert("headers", &config.headers.iter().chain(&self.headers).collect::<BTreeSet<_>>());
        context.insert("real", text::storage(self.plan.precision.storage()));
        context.insert("name", &self.name());
        context.insert("parameters", &self.parameter_list());
        context.insert("gathers", &self.reductions.declarations);
        context.insert("finishes", &self.reductions.finishes);
        for (key, number) in
            [("threads", config.threads), ("blocks", config.resident)].iter().chain(&config.numbers)
        {
            context.insert(*key, number);
        }
        for &(section, name) in SECTIONS {
            let lines = self.statements.iter().filter(|line| line.0 == section).map(|line| &line.1);
            context.insert(name, &lines.collect::<Vec<_>>());
        }

        let KernelConfig { items, resident, persistent, pieces, .. } = config;
        let source = templates.render(config.template, &context)?;
        let mut passes = self.passes(&config);
        passes.iter_mut().for_each(|pass| pass.starts_early = opens_with_wait(&source, &pass.entry));
        Ok(Kernel {
            source,
            name: self.name(),
            passes,
            parameters: self.parameters.into_iter().map(|(parameter, ..)| parameter).collect(),
            recipe: Recipe::Grid(Grid {
                rows: self.fused.rows,
                cols: self.fused.width(),
                pattern: self.fused.entries.as_ref().map(|entries| entries.pattern),
                items,
                resident,
                persistent,
                pieces,
                piece_bytes: self.reductions.piece_bytes,
                partials: self.reductions.partials,
            }),
        })
    }
}

/// Whether an entry point's first statement is the wait of `overlap.cuh`. A user's template may lack it.
fn opens_with_wait(source: &str, entry: &str) -> bool {
    let body = source.split_once(&format!(" {entry}(\n")).and_then(|(_, rest)| rest.split_once('{'));
    body.is_some_and(|(_, body)| body.trim_start().starts_with("fl::await_earlier_kernels();"))
}
