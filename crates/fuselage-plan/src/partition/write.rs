//! Sorts the work into passes, and writes the graph of each step.

use std::collections::{BTreeMap, HashMap, HashSet};

use fuselage_ir::{Axis, Builder, Error, Expr, NodeId, Op, Precision};

use super::carry::{self, Total};
use super::forms::{Form, Forms, Need, Placed, Recipe};
use super::states::State;
use super::{Carry, Pass, Request, Split, Stage, Taken};

/// The work of one pass.
#[derive(Default)]
struct Scan {
    /// Needs whose recipe is to reduce or to gather.
    wholes: Vec<(Need, Recipe)>,
    /// Positions of outputs.
    results: Vec<usize>,
}

impl Scan {
    /// The blocks that it computes.
    fn roots(&self, forms: &Forms) -> Vec<Need> {
        let operands = self.wholes.iter().flat_map(|(_, recipe)| recipe.operands()).copied();
        operands
            .chain(self.results.iter().map(|&output| (forms.graph.outputs()[output].1, Form::Rows)))
            .collect()
    }
}

/// A whole value that a step gives to later ones, and whether it is stored transposed, for cutting by columns.
type Export = (NodeId, bool);

struct Writer<'a> {
    forms: &'a Forms<'a>,
    precision: Precision,
    split: Split,
    taken: HashSet<String>,
    /// For each need, the node that it is ultimately for.
    reasons: HashMap<Need, NodeId>,
    exports: HashMap<Export, String>,
    /// The exports that are named, but that no step computes yet.
    pending: Vec<Export>,
    /// The result that earlier passes computed for a node: the first matrix of its state, or its gathered blocks.
    scanned: HashMap<NodeId, String>,
}

pub(super) fn write(forms: &Forms, request: &Request) -> Result<Split, Error> {
    let graph = forms.graph;
    let root = |(&(_, id), taken): (&(String, NodeId), &Taken)| match (taken, forms[id].natural) {
        (Taken::InBlocks, _) | (Taken::AsItComes, Form::Rows) => (id, Form::Rows),
        _ => (id, Form::Whole),
    };
    let roots: Vec<Need> = graph.outputs().iter().zip(request.outputs).map(root).collect();
    let needs = forms.walk(&roots, |_, _| true);
    let mut writer = Writer::new(forms, request.signature.precision, reasons(forms, &roots, &needs));
    writer.split.pinned = forms.window_inputs(&needs);
    writer.split.outputs = graph.outputs().iter().map(|(name, _)| writer.fresh(name)).collect();
    let mut starts = Vec::new();
    for ((_, rows), scan) in scans(forms, &roots, needs, request.results_last) {
        let mut totals = carry::totals(forms, &scan.roots(forms));
        for total in &mut totals {
            total.names = (writer.name(total.id, "before"), writer.name(total.id, "here"));
            starts.push((total.names.0.clone(), total.agg.over_nothing()));
        }
        let depths = totals.iter().filter(|_| request.results_last).map(|total| total.depth + 1).max();
        let seeds = (0..depths.unwrap_or(0)).map(|depth| writer.seed(rows, &totals, depth));
        let mut passes = seeds.collect::<Result<Vec<_>, _>>()?;
        passes.push(writer.pass(rows, &scan, &totals)?);
        writer.export_pending()?;
        writer.split.steps.extend(passes.into_iter().map(|pass| Stage::Pass(Box::new(pass))));
    }
    let mut last = Vec::new();
    for (output, &root) in roots.iter().enumerate().filter(|(_, (_, form))| *form == Form::Whole) {
        // Gathered rows are an output as they are, without a second copy.
        if let Recipe::Collect((id, Form::Rows)) = forms.recipe(root)
            && !writer.split.outputs.contains(&writer.scanned[&id])
        {
            writer.split.outputs[output] = writer.scanned[&id].clone();
        } else {
            last.push(((root.0, false), writer.split.outputs[output].clone()));
        }
    }
    writer.split.reasons.extend(last.iter().map(|((id, _), name)| (name.clone(), *id)));
    writer.whole(&last)?;
    writer.split.numbers.append(&mut starts);
    Ok(writer.split)
}

/// The passes, by the number of rounds that must come before them and by their row count.
fn scans(
    forms: &Forms,
    roots: &[Need],
    needs: Vec<(Need, Recipe)>,
    results_last: bool,
) -> BTreeMap<(usize, u64), Scan> {
    let (mut rounds, mut scans) = (HashMap::<Need, usize>::new(), BTreeMap::<_, Scan>::new());
    for (need, recipe) in needs {
        let mut round = recipe.operands().iter().map(|operand| rounds[operand]).max().unwrap_or(0);
        if let Recipe::Reduce(_) | Recipe::Collect(_) = recipe {
            scans.entry((round, forms.length(recipe.operands()[0]))).or_default().wholes.push((need, recipe));
            round += 1;
        }
        rounds.insert(need, round);
    }
    for (output, &root) in roots.iter().enumerate().filter(|(_, (_, form))| *form == Form::Rows) {
        let (round, rows) = (if results_last { usize::MAX } else { rounds[&root] }, forms.length(root));
        scans.entry((round, rows)).or_default().results.push(output);
    }
    scans
}

/// Finds the node that an error should name for each need: the nearest reader that is in its natural form.
fn reasons(forms: &Forms, roots: &[Need], needs: &[(Need, Recipe)]) -> HashMap<Need, NodeId> {
    let mut reasons: HashMap<Need, NodeId> = roots.iter().map(|&root| (root, root.0)).collect();
    for &((id, form), ref recipe) in needs.iter().rev() {
        if form == Form::Rows && matches!(forms.node(id).op, Op::Input(_)) {
            // An input's blocks come from its source, and do not need it whole.
            continue;
        }
        let reason = if form == forms[id].natural { id } else { *reasons.get(&(id, form)).unwrap_or(&id) };
        recipe.operands().iter().for_each(|&operand| _ = reasons.entry(operand).or_insert(reason));
    }
    reasons
}

impl<'a> Writer<'a> {
    fn new(forms: &'a Forms<'a>, precision: Precision, reasons: HashMap<Need, NodeId>) -> Self {
        let (steps, numbers, offset, block_rows, outputs, split_reasons, pinned) = Default::default();
        let split = Split { steps, numbers, offset, block_rows, outputs, reasons: split_reasons, pinned };
        let (taken, (exports, pending, scanned)) =
            (forms.graph.inputs().iter().cloned().collect(), Default::default());
        let mut writer = Self { forms, precision, split, taken, reasons, exports, pending, scanned };
        (writer.split.offset, writer.split.block_rows) =
            (writer.fresh("rows.before"), writer.fresh("rows.here"));
        for (index, node) in forms.graph.nodes().iter().enumerate() {
            let Op::Input(input) = node.op else { continue };
            let (id, name) = (NodeId(index), &forms.graph.inputs()[input.0]);
            writer.exports.insert((id, false), name.clone());
            writer.explain(name, id);
        }
        writer
    }

    fn fresh(&mut self, wanted: &str) -> String {
        let mut names =
            [wanted.to_owned()].into_iter().chain((2..).map(|number| format!("{wanted}.{number}")));
        names.find(|name| self.taken.insert(name.clone())).expect("there are endless numbers")
    }

    /// A new name for a part of a node.
    fn name(&mut self, id: NodeId, part: &str) -> String {
        let node = self.forms.node(id);
        let own = match (&node.name, node.op) {
            (_, Op::Input(input)) => self.forms.graph.inputs()[input.0].clone(),
            (Some(name), _) => name.clone(),
            (_, Op::MatMul) => "product".to_owned(),
            (_, op @ (Op::Aggregate(..) | Op::Routine(_) | Op::Top(_))) => op.spelling().to_owned(),
            _ => format!("value{}", id.0),
        };
        self.fresh(&format!("{own}.{part}"))
    }

    /// Records why the value of this name, which stands for a node, is held whole.
    fn explain(&mut self, name: &str, id: NodeId) {
        self.split
            .reasons
            .extend(self.reasons.get(&(id, Form::Whole)).map(|&reason| (name.to_owned(), reason)));
    }

    /// A count is a number and no literal, so that kernels serve other counts and sparsity stays as it was.
    fn count(&mut self, b: &Builder, count: u64) -> Expr {
        let known = self.split.numbers.iter().position(|(_, value)| *value == count as f64);
        let position = known.unwrap_or_else(|| {
            let name = self.fresh("count");
            self.split.numbers.push((name, count as f64));
            self.split.numbers.len() - 1
        });
        b.input(&self.split.numbers[position].0)
    }

    fn export(&mut self, export: Export) -> String {
        if !self.exports.contains_key(&export) {
            let name = self.name(export.0, if export.1 { "transposed" } else { "whole" });
            self.explain(&name, export.0);
            self.exports.insert(export, name);
            self.pending.push(export);
        }
        self.exports[&export].clone()
    }

    fn export_pending(&mut self) -> Result<(), Error> {
        let pending = std::mem::take(&mut self.pending);
        let named: Vec<_> =
            pending.into_iter().filter_map(|export| self.exports.remove_entry(&export)).collect();
        self.whole(&named)?;
        self.exports.extend(named);
        Ok(())
    }

    fn state(&self, id: NodeId, operand: Need) -> State {
        let (op, facts) = (self.forms.node(id).op, self.forms[operand.0]);
        let width = match (op, operand.1) {
            (Op::Aggregate(_, Axis::All), Form::Rows) => facts.cols,
            (Op::Aggregate(_, Axis::All), _) => facts.rows,
            _ => 1,
        };
        State {
            op,
            shape: (self.forms[id].rows, self.forms[id].cols),
            width,
            sparse: facts.sparse,
            compensated: self.precision == Precision::F64 && matches!(op, Op::Aggregate(..)),
        }
    }

    fn apply(&self, b: &Builder, id: NodeId, operands: &[Expr]) -> Expr {
        match self.forms.node(id).op {
            Op::Literal(value) => b.literal(value),
            Op::Input(input) => b.input(&self.forms.graph.inputs()[input.0]),
            op => b.call(op.spelling(), operands),
        }
    }

    /// Adds a step that computes some whole values under these names.
    fn whole(&mut self, outputs: &[(Export, String)]) -> Result<(), Error> {
        if outputs.is_empty() {
            return Ok(());
        }
        let builder = Builder::new();
        let (b, forms, mut made) = (&builder, self.forms, HashMap::<Need, Expr>::new());
        let roots: Vec<Need> = outputs.iter().map(|&((id, _), _)| (id, Form::Whole)).collect();
        let is_new = |id: NodeId| !self.exports.contains_key(&(id, false));
        for (need, recipe) in
            forms.walk(&roots, |(id, _), recipe| matches!(recipe, Recipe::Apply(_)) && is_new(id))
        {
            let id = need.0;
            let expr = match (self.exports.get(&(id, false)), recipe) {
                (Some(name), _) => b.input(name),
                (_, Recipe::Count(count)) => self.count(b, count),
                (_, Recipe::Collect((_, form))) => turned(b, b.input(&self.scanned[&id]), form),
                // States are dense.
                (_, Recipe::Reduce(_)) if forms[id].sparse => {
                    b.call("sparse", &[b.input(&self.scanned[&id])])
                }
                (_, Recipe::Reduce(_)) => b.input(&self.scanned[&id]),
                (_, recipe) => self.apply(b, id, &lookup(&made, &recipe)),
            };
            made.insert(need, expr);
        }
        for &((id, transposed), ref name) in outputs {
            b.output(
                name,
                turned(b, made[&(id, Form::Whole)], if transposed { Form::Columns } else { Form::Rows }),
            );
        }
        self.split.steps.push(Stage::Whole(builder.finish()?));
        Ok(())
    }

    /// The pass whose states are the totals at one depth.
    fn seed(&mut self, rows: u64, totals: &[Total], depth: usize) -> Result<Pass, Error> {
        let (b, own) = (Builder::new(), Vec::from_iter(totals.iter().filter(|total| total.depth == depth)));
        let roots = Vec::from_iter(own.iter().map(|total| (self.forms.node(total.id).args[0], Form::Rows)));
        let Block { made, cuts, skipped, carry, .. } = self.block(&b, &roots, totals)?;
        own.iter().zip(&roots).for_each(|(total, root)| b.output(&total.names.0, total.of(&b, made[root])));
        let (states, merge) = (own.iter().map(|total| total.names.clone()).collect(), carry::merge(&own)?);
        let (gathered, results) = Default::default();
        Ok(Pass {
            rows,
            block: b.finish()?,
            cuts,
            skipped,
            states,
            merge,
            carry,
            is_seed: true,
            gathered,
            results,
        })
    }

    fn pass(&mut self, rows: u64, scan: &Scan, totals: &[Total]) -> Result<Pass, Error> {
        let (b, merger, outputs) = (Builder::new(), Builder::new(), self.forms.graph.outputs());
        let result = |output: usize| (outputs[output].1, Form::Rows);
        let Block { made, cuts, skipped, rows: block_rows, carry } =
            self.block(&b, &scan.roots(self.forms), totals)?;

        let (mut states, mut gathered, mut results) = (Vec::new(), Vec::new(), Vec::new());
        let (before, here) = (merger.input(&self.split.offset), merger.input(&self.split.block_rows));
        for &((id, _), ref recipe) in &scan.wholes {
            let (first, operands) = (recipe.operands()[0], lookup(&made, recipe));
            let name = if let Recipe::Collect(_) = recipe {
                let name = self.name(id, "gathered");
                b.output(&name, turned(&b, operands[0], first.1));
                self.explain(&name, id);
                gathered.push_mut(name).clone()
            } else {
                let (state, earlier) = (self.state(id, first), states.len());
                let start = match state.picks() {
                    true => self.forms.pick(
                        &b,
                        id,
                        &operands,
                        [b.input(&self.split.offset), block_rows],
                        self.precision,
                    ),
                    false => state.start(&b, &operands, block_rows),
                };
                for (part, expr) in state.parts().iter().zip(start) {
                    let name = self.name(id, part);
                    b.output(&name, expr);
                    self.split.reasons.push((name.clone(), id));
                    states.push((name.clone(), self.fresh(&format!("{name}.next"))));
                }
                let own = &states[earlier..];
                let (old, new): (Vec<_>, Vec<_>) =
                    own.iter().map(|(old, new)| (merger.input(old), merger.input(new))).unzip();
                let merged = state.merge(&merger, (&old, before), (&new, here));
                own.iter().zip(merged).for_each(|((name, _), expr)| merger.output(name, expr));
                own[0].0.clone()
            };
            self.scanned.insert(id, name);
        }
        for &output in &scan.results {
            b.output(results.push_mut(self.split.outputs[output].clone()), made[&result(output)]);
        }
        let merge = (!states.is_empty()).then(|| merger.finish()).transpose()?;
        Ok(Pass {
            rows,
            block: b.finish()?,
            cuts,
            skipped,
            states,
            merge,
            carry,
            is_seed: false,
            gathered,
            results,
        })
    }

    /// Writes the work on one block.
    fn block(&mut self, b: &Builder, roots: &[Need], totals: &[Total]) -> Result<Block, Error> {
        let forms = self.forms;
        // Sizes need numbers as numbers, and a transpose is free inside a product. Other whole values are made once.
        let is_local = |(id, form): Need| {
            form != Form::Whole || forms[id].is_number || forms.node(id).op == Op::Transpose
        };
        let needs = forms.walk_placed(
            roots,
            |need, recipe| is_local(need) && !matches!(recipe, Recipe::Cut(_)),
            true,
        );
        let (mut made, mut cuts, mut skips) = (HashMap::<Placed, Expr>::new(), Vec::new(), Vec::new());
        for &(placed @ ((id, form), skipped), _) in
            needs.iter().filter(|(_, recipe)| matches!(recipe, Recipe::Cut(_)))
        {
            // Only a matrix can be cut, and the transpose of a number is one.
            let transposed = form == Form::Columns || forms[id].is_number;
            let (block, whole) = (self.name(id, "block"), self.export((id, transposed)));
            made.insert(placed, turned(b, b.input(&block), form));
            cuts.push((block, whole));
            skips.push(skipped);
        }
        // Unlike a number, the row count of an input lets one plan serve blocks of many sizes.
        let rows = match cuts.first() {
            Some((block, _)) => b.call("nrow", &[b.input(block)]),
            None => b.input(&self.split.block_rows),
        };
        let mut carried = Vec::new();
        for (placed @ (need @ (id, form), skipped), recipe) in needs {
            let operands = || Vec::from_iter(recipe.placed_operands(skipped).map(|operand| made[&operand]));
            let expr = match recipe {
                Recipe::Cut(_) => continue,
                _ if !is_local(need) => b.input(&self.export((id, false))),
                Recipe::Count(count) => self.count(b, count),
                Recipe::Window(..) => operands()[0],
                Recipe::Generate(_) => {
                    let (mut before, one) = (b.input(&self.split.offset), b.literal(1.0));
                    if skipped > 0 {
                        before = b.add(before, self.count(b, skipped));
                    }
                    match (forms.node(id).op, form, &operands()[..]) {
                        (Op::Fill, Form::Rows, &[value, cols]) => b.call("matrix", &[value, rows, cols]),
                        (Op::Fill, _, &[value, height]) => b.call("matrix", &[value, height, rows]),
                        (Op::Replace, _, &[x, value, first, last]) => {
                            b.call("[<-", &[x, value, one, rows, first, last])
                        }
                        (Op::Philox, _, &[cols, first, ref key @ ..]) => {
                            b.call("philox", &[&[rows, cols, b.add(first, before)], key].concat())
                        }
                        (_, _, numbers) => {
                            let (steps, by) =
                                (b.add(b.sub(b.call("seq", &[one, rows]), one), before), numbers.get(1));
                            b.add(
                                numbers[0],
                                b.mul(steps, by.copied().unwrap_or_else(|| b.literal(forms[id].step))),
                            )
                        }
                    }
                }
                _ if let Some(total) = totals.iter().find(|total| (total.id, Form::Rows) == need) => {
                    let operands = operands();
                    b.output(&total.names.1, total.of(b, operands[0]));
                    carried.push_mut(total).after(b, self.apply(b, id, &operands))
                }
                _ => self.apply(b, id, &operands()),
            };
            made.insert(placed, expr);
        }
        let made = roots.iter().map(|&root| (root, made[&(root, 0)])).collect();
        let totals = carried.iter().map(|total| total.names.clone()).collect();
        Ok(Block {
            made,
            cuts,
            skipped: skips,
            rows,
            carry: carry::merge(&carried)?.map(|merge| Carry { totals, merge }),
        })
    }
}

struct Block {
    made: HashMap<Need, Expr>,
    cuts: Vec<(String, String)>,
    skipped: Vec<u64>,
    rows: Expr,
    carry: Option<Carry>,
}

fn lookup(made: &HashMap<Need, Expr>, recipe: &Recipe) -> Vec<Expr> {
    recipe.operands().iter().map(|operand| made[operand]).collect()
}

/// Only rows are cut and gathered, so columns pass through a transpose.
fn turned(b: &Builder, value: Expr, form: Form) -> Expr {
    if form == Form::Columns { b.t(value) } else { value }
}
