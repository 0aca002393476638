//! Running totals in blocks: each is that of its block, joined with the total of all rows before.

use std::collections::HashMap;

use fuselage_ir::{Agg, Axis, Builder, Error, Expr, Graph, NodeId, Op};

use super::forms::{Form, Forms, Need, Recipe, carried};

/// A running total that one pass carries.
pub(super) struct Total {
    pub id: NodeId,
    pub agg: Agg,
    /// The most running totals that lead to its operand, one through the other.
    pub depth: usize,
    /// The names of the total of the earlier rows, and of the block's own.
    pub names: (String, String),
}

/// The running totals that the blocks of `roots` need, with no names yet.
pub(super) fn totals(forms: &Forms, roots: &[Need]) -> Vec<Total> {
    let (mut depths, mut totals) = (HashMap::<Need, usize>::new(), Vec::new());
    for ((id, form), recipe) in forms.walk(roots, |(_, form), _| form != Form::Whole) {
        let known = recipe.operands().iter().filter_map(|operand| depths.get(operand).copied());
        let mut depth = known.max().filter(|_| form != Form::Whole).unwrap_or(0);
        if let (Some(agg), Form::Rows, Recipe::Apply(_)) = (carried(forms.node(id).op), form, recipe) {
            totals.push(Total { id, agg, depth, names: Default::default() });
            depth += 1;
        }
        depths.insert((id, form), depth);
    }
    totals
}

impl Total {
    /// The total of a block's rows.
    pub fn of(&self, b: &Builder, block: Expr) -> Expr {
        b.call(Op::Aggregate(self.agg, Axis::Columns).spelling(), &[block])
    }

    /// `later`, joined with the total of the rows before.
    pub fn after(&self, b: &Builder, later: Expr) -> Expr {
        b.call(self.agg.definition().join.info().spelling, &[b.input(&self.names.0), later])
    }
}

/// The graph that joins the two names of each total, if there are any.
pub(super) fn merge(totals: &[&Total]) -> Result<Option<Graph>, Error> {
    let b = Builder::new();
    totals.iter().for_each(|total| b.output(&total.names.0, total.after(&b, b.input(&total.names.1))));
    (!totals.is_empty()).then(|| b.finish()).transpose()
}
