//! The algebraic optimiser. It regroups sums of products, such as `U %*% t(V) %*% x`, where that saves time.
//!
//! Each node that ends a stretch of linear work is expanded into index notation (`term`), and contracted again in
//! the cheapest way (`contract`). The new form is taken if its plan is enough faster (`price`). Nodes are visited
//! operands first, so a reader knows what its operands cost at best. `check` guards NaN and Inf.

mod check;
mod choice;
mod contract;
mod price;
mod term;

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use fuselage_ir::{Agg, Argument, Axis, Dim, Func, NodeId, Op, Shape, TypedGraph};

pub use self::check::Check;
use self::check::TermBound;
pub(crate) use self::choice::Choice;
use self::price::Boundary;
use self::term::{Policy, Term};
use crate::Signature;

/// The part of its time that a sum of products must keep at most, for a new form to be worth other rounding.
const MAX_TIME_SHARE: f64 = 5.0 / 6.0;
/// Longer stretches of linear work are cut, so that planning takes linear time.
const MAX_OPERATIONS: usize = 40;

/// Whether sums of products are computed in another order than the written one, where that is faster.
/// It is written `checked`, `always` or `never`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Regroup {
    /// They are, and the call waits for a check of their operands. If the other order could change a NaN or an
    /// infinity, the written one gives the result. Calls that may not wait run as written.
    #[default]
    Checked,
    /// They are, with no check and no wait. NaN and Inf may then fall differently.
    Always,
    /// They run as written.
    Never,
}

impl Regroup {
    const NAMES: [(&str, Self); 3] =
        [("checked", Self::Checked), ("always", Self::Always), ("never", Self::Never)];
}

impl FromStr for Regroup {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::NAMES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        known
            .map(|(_, mode)| mode)
            .ok_or_else(|| format!("`{text}` is not a way to regroup: use checked, always or never"))
    }
}

impl fmt::Display for Regroup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].0)
    }
}

/// A graph with some sums of products in another form.
pub(crate) struct Regrouped {
    /// If there is a check, its last output is the magnitudes.
    pub graph: TypedGraph,
    /// A sentence for each rewrite.
    pub rewrites: Vec<String>,
    pub check: Option<Check>,
}

/// What the optimiser knows of a written node.
#[derive(Clone, Copy, Default)]
struct Facts {
    /// The operations of the linear work that it ends, or 0 if it is not linear work.
    operations: usize,
    has_product: bool,
    /// How often it is read, not counting the transposes through which it is.
    uses: usize,
    /// Whether it is computed however its readers are regrouped.
    is_needed: bool,
    /// Whether something other than a product reads it.
    ends_chain: bool,
}

impl Facts {
    fn is_linear(self) -> bool {
        self.operations > 0
    }

    fn is_shared(self) -> bool {
        self.has_product && (self.uses > 1 || self.is_needed)
    }
}

/// Finds the linear work of a graph: products, the matrices that have a structure for a product to exploit, and
/// linear operations on these. Anything else, such as `w * X` or `A + B`, is an operand that stays as written.
fn analyse(graph: &TypedGraph) -> Vec<Facts> {
    let mut facts = vec![Facts::default(); graph.nodes().len()];
    for id in graph.ids() {
        let node = &graph[id];
        let args = || node.args.iter().map(|&arg| (&graph[arg], facts[arg.0]));
        let continues = args().any(|(_, arg)| arg.is_linear());
        let densifies = !node.sparse && args().any(|(arg, _)| arg.sparse);
        // A product under a sparse mask is computed only at the mask's entries, which no other form beats. And the
        // square of a difference is not multiplied out, which would lose its digits.
        let scales = args().any(|(arg, _)| arg.shape.is_vector());
        let stays = !scales && (node.sparse || args().all(|(_, arg)| arg.is_linear()));
        let is_linear = match node.op {
            _ if node.shape.is_empty() || args().any(|(arg, _)| arg.shape.is_empty()) => false,
            Op::MatMul => true,
            Op::Top(_) => false,
            Op::Fill | Op::Cbind => !node.sparse && node.shape != Shape::SCALAR,
            Op::Diag => continues || node.sparse && node.shape != Shape::SCALAR,
            Op::Map(Func::Add | Func::Sub) | Op::Dense => continues || densifies,
            Op::Map(Func::Mul) => continues && !stays,
            Op::Map(Func::Div) => facts[node.args[0].0].is_linear() && graph[node.args[1]].shape.is_vector(),
            Op::Map(Func::Neg) | Op::Aggregate(Agg::Sum | Agg::Mean, _) | Op::Transpose | Op::Columns => {
                continues
            }
            Op::Rows
            | Op::Gather
            | Op::Replace
            | Op::Rbind
            | Op::Rev
            | Op::Reshape
            | Op::LowerTri
            | Op::UpperTri
            | Op::Sparse
            | Op::Table
            | Op::Philox => false,
            Op::Map(_)
            | Op::Aggregate(..)
            | Op::Input(_)
            | Op::Literal(_)
            | Op::Nrow
            | Op::Ncol
            | Op::Routine(_)
            | Op::SqDist
            | Op::Grad
            | Op::Detach
            | Op::Variable
            | Op::AsScalar
            | Op::Trace
            | Op::Seq => false,
        };
        let operations = 1 + args().map(|(_, arg)| arg.operations).sum::<usize>();
        if is_linear && operations <= MAX_OPERATIONS {
            let has_product = node.op == Op::MatMul || args().any(|(_, arg)| arg.has_product);
            facts[id.0] = Facts { operations, has_product, ..Facts::default() };
        }
    }
    for (_, output) in &graph.outputs {
        facts[output.0] = Facts { is_needed: true, ends_chain: true, ..facts[output.0] };
    }
    for id in graph.ids().rev() {
        let (reader, op) = (facts[id.0], graph[id].op);
        for arg in &graph[id].args {
            let arg = &mut facts[arg.0];
            let through = if op == Op::Transpose {
                reader
            } else {
                Facts { uses: 1, ends_chain: op != Op::MatMul, ..Facts::default() }
            };
            arg.uses += through.uses;
            arg.is_needed |= through.is_needed || !reader.is_linear();
            arg.ends_chain |= through.ends_chain;
        }
    }
    facts
}

/// Whether the graph has a product and more linear work beside it, so that sizes may decide its form.
pub(crate) fn has_choices(graph: &TypedGraph) -> bool {
    analyse(graph).iter().any(|facts| facts.has_product && facts.operations > 1)
}

/// A node's new form.
struct Rewrite {
    written: NodeId,
    form: NodeId,
    terms: Vec<Term>,
}

struct Regrouper<'a> {
    written: &'a TypedGraph,
    signature: &'a Signature<'a>,
    /// The call's arguments, with each row count's class.
    arguments: &'a [Argument],
    facts: Vec<Facts>,
    /// Every form that has been tried.
    graph: TypedGraph,
    /// For each written node so far, its best form in `graph`.
    current: Vec<NodeId>,
    /// The share of stored cells of each node of `graph`.
    densities: Vec<f64>,
    boundaries: HashMap<NodeId, Boundary>,
    /// The number of indices made so far.
    indices: usize,
}

/// The graph with its sums of products regrouped, if any is worth it.
pub(crate) fn regroup(written: &TypedGraph, signature: &Signature) -> Option<Regrouped> {
    if signature.target.regroup == Regroup::Never {
        return None;
    }
    let arguments: Vec<Argument> = signature.arguments.iter().map(choice::rounded).collect();
    let mut graph = TypedGraph::default();
    graph.inputs.clone_from(&written.inputs);
    let (facts, (current, densities, boundaries, indices)) = (analyse(written), Default::default());
    Regrouper {
        written,
        signature,
        arguments: &arguments,
        facts,
        graph,
        current,
        densities,
        boundaries,
        indices,
    }
    .run()
}

impl Regrouper<'_> {
    fn run(mut self) -> Option<Regrouped> {
        let (written, mut rewrites, mut flops) = (self.written, Vec::new(), Vec::<f64>::new());
        for id in written.ids() {
            let (node, facts) = (&written[id], self.facts[id.0]);
            let mut form = self.graph.push_like(node, |arg| self.current[arg.0], |dim| dim);
            self.current.push(form);
            let below: f64 = node.args.iter().map(|arg| flops[arg.0]).sum();
            flops.push(if facts.is_linear() { below + self.cost(form).flops() } else { 0.0 });

            let is_large = flops[id.0] >= self.signature.target.rates.min_regrouped_flops as f64;
            let is_root = facts.has_product && !node.sparse && (facts.ends_chain || facts.is_shared());
            let is_sum = !matches!(
                node.op,
                Op::Transpose | Op::Cbind | Op::Fill | Op::Map(Func::Mul | Func::Div | Func::Neg)
            );
            let rewrite = if is_large && is_root && is_sum { self.best_form(id) } else { None };
            if let Some(rewrite) = &rewrite {
                (form, self.current[id.0]) = (rewrite.form, rewrite.form);
                self.graph.suggest_name(form, node.name.clone());
            }
            if node.op != Op::Transpose && !facts.is_linear() {
                self.boundaries.insert(form, Boundary::Operand);
            } else if node.op != Op::Transpose && (facts.is_shared() || rewrite.is_some()) {
                let share = if facts.is_needed { 0.0 } else { 1.0 / facts.uses as f64 };
                self.boundaries.entry(form).or_insert(Boundary::Result { share, time: None });
            }
            rewrites.extend(rewrite);
        }
        if rewrites.is_empty() { None } else { self.finish(rewrites) }
    }

    fn best_form(&mut self, id: NodeId) -> Option<Rewrite> {
        let (before, shape) = (self.current[id.0], self.written[id].shape);
        let free = [self.index(shape.rows), self.index(shape.cols)];
        let (mut tried, mut best, mut limit) = (vec![before], None, None);
        let (estimate, first_index, mut expansions) = (self.estimate(before), self.indices, Vec::new());
        for (sums, shared) in [(false, false), (true, false), (false, true), (true, true)] {
            // With the same names for indices, equal expansions are seen to be equal.
            self.indices = first_index;
            let expansion = self.expand(id, free, Policy { sums, shared, in_product: false });
            let Some(terms) = expansion.filter(|terms| !expansions.contains(terms)) else { continue };
            expansions.push(terms.clone());
            let Some(value) = self.sum(&terms, free) else { continue };
            if tried.contains(&value) || self.estimate(value) >= estimate {
                continue;
            }
            tried.push(value);
            let form = self.spread(value, free);
            // A reader of `dense(A)` follows the entries of `A` if it can, so the price is that of `A`.
            let mut roots = vec![if self.graph[form].op == Op::Dense { value } else { form }];
            let mut time = 0.0;
            if self.is_checked() {
                roots.extend(
                    self.factors(&terms)
                        .concat()
                        .into_iter()
                        .map(|factor| self.magnitude(factor))
                        .collect::<Vec<_>>(),
                );
                time += self.signature.target.rates.wait_bytes as f64;
            }
            time += self.price(&roots);
            if time <= *limit.get_or_insert_with(|| MAX_TIME_SHARE * self.price(&[before])) {
                (best, limit) = (Some(Rewrite { written: id, form, terms }), Some(time));
            }
        }
        best
    }

    fn is_checked(&self) -> bool {
        self.signature.target.regroup == Regroup::Checked
    }

    /// The cells that each term multiplies, as nodes with no transpose on top.
    fn factors(&mut self, terms: &[Term]) -> Vec<Vec<NodeId>> {
        let mut node = |factor: &term::Factor| {
            let id = factor.sliced(&mut self.graph).node;
            if self.graph[id].op == Op::Transpose { self.graph[id].args[0] } else { id }
        };
        terms.iter().map(|term| term.factors.iter().map(&mut node).collect()).collect()
    }

    /// The largest magnitude among a node's cells.
    fn magnitude(&mut self, id: NodeId) -> NodeId {
        let node = &self.graph[id];
        if matches!(node.op, Op::Cbind | Op::Fill) && !self.is_operand(id) {
            let parts: Vec<NodeId> = node.args.clone().into_iter().map(|part| self.magnitude(part)).collect();
            return parts
                .into_iter()
                .reduce(|a, b| self.graph.map(Func::Max, &[a, b]))
                .expect("it has a part");
        }
        let sizes = self.graph.map(Func::Abs, &[id]);
        if self.graph[id].shape == Shape::SCALAR {
            sizes
        } else {
            self.graph.aggregate(Agg::Max, Axis::All, sizes)
        }
    }

    fn is_operand(&self, id: NodeId) -> bool {
        matches!(self.boundaries.get(&id), Some(Boundary::Operand))
    }

    fn finish(mut self, mut rewrites: Vec<Rewrite>) -> Option<Regrouped> {
        let written = self.written;
        let mut outputs: Vec<_> =
            written.outputs.iter().map(|(name, id)| (name.clone(), self.current[id.0])).collect();
        let mut roots: Vec<NodeId> = outputs.iter().map(|output| output.1).collect();
        let mut live = self.graph.reachable(&roots, |_| false);
        live.sort_unstable();
        rewrites.retain(|rewrite| live.binary_search(&rewrite.form).is_ok());

        let (mut check, mut measured) = (Check::default(), Vec::new());
        for Rewrite { terms, .. } in
            rewrites.iter().filter(|_| self.signature.target.regroup == Regroup::Checked)
        {
            let mut position = |factor: NodeId| {
                measured.iter().position(|&known| known == factor).unwrap_or_else(|| {
                    measured.push(factor);
                    measured.len() - 1
                })
            };
            let bound = |(factors, term): (Vec<NodeId>, &Term)| TermBound {
                factors: factors.into_iter().map(&mut position).collect(),
                counts: term.summed.iter().map(|index| index.count).collect::<Vec<Dim>>(),
            };
            check.sums.push(self.factors(terms).into_iter().zip(terms).map(bound).collect());
        }
        if !measured.is_empty() {
            check.factors = measured.iter().map(|&factor| self.graph.label(factor)).collect();
            let magnitudes: Vec<NodeId> = measured.iter().map(|&factor| self.magnitude(factor)).collect();
            let row = self.graph.apply(Op::Cbind, &magnitudes);
            // The magnitude of a sparse scalar is sparse, and the host reads a dense row.
            roots.push(self.graph.apply(Op::Dense, &[row]));
            outputs.push(("magnitudes".to_owned(), roots[roots.len() - 1]));
        }

        // Prices know nothing of readers, which may fuse the written form better. So the whole must gain too.
        let mut as_written = Vec::new();
        for node in written.nodes() {
            as_written.push(self.graph.push_like(node, |arg| as_written[arg.0], |dim| dim));
        }
        let written_roots: Vec<NodeId> = written.outputs.iter().map(|(_, id)| as_written[id.0]).collect();
        let [before, after] = [written_roots, roots].map(|roots| {
            let nodes = self.graph.reachable(&roots, |_| false);
            self.planned_time(&roots, &nodes, &[])
        });
        if rewrites.is_empty() || after >= before {
            return None;
        }
        let describe = |Rewrite { written: id, form, .. }: &Rewrite| {
            format!("`{}` is computed as `{}`", written.text(*id), self.graph.text(*form))
        };
        let rewrites = rewrites.iter().map(describe).collect();
        self.graph.outputs = outputs;
        Some(Regrouped {
            graph: self.graph.pruned(),
            rewrites,
            check: (!measured.is_empty()).then_some(check),
        })
    }
}
