//! Finds the values that must go to memory whatever it costs, so that each result on its own fits one operator.

use fuselage_ir::Dim;

use crate::expr::{ExprId, Exprs, Kind};
use crate::limits::{self, Body, Outcome};
use crate::lower::Delivery;

/// Work on a row too wide for the chip is redone for every row that it is broadcast to. This much is free.
const CHEAP_INSTRUCTIONS: u64 = 8;

pub(crate) struct Cuts {
    /// Whether each expression is needed by an output.
    pub needed: Vec<bool>,
    /// For each expression, the number of needed expressions that read it.
    pub readers: Vec<u32>,
    /// For each expression that an operator writes, why.
    pub stored: Vec<Option<&'static str>>,
}

impl Cuts {
    /// Whether readers in other operators load the expression rather than compute it.
    pub fn in_memory(&self, id: ExprId, exprs: &Exprs) -> bool {
        self.stored[id.index()].is_some() || exprs[id].kind.is_given()
    }

    pub fn store(&mut self, id: ExprId, exprs: &Exprs, why: &'static str) {
        if !exprs[id].kind.is_given() {
            self.stored[id.index()].get_or_insert(why);
        }
    }
}

pub(crate) fn cut(exprs: &Exprs, deliveries: &[Delivery]) -> Cuts {
    let mut cuts =
        Cuts { needed: Vec::new(), readers: vec![0; exprs.len()], stored: vec![None; exprs.len()] };
    let mut needed = vec![false; exprs.len()];
    for delivery in deliveries {
        needed[delivery.value.index()] = true;
        cuts.store(delivery.value, exprs, "it is an output");
    }
    for id in exprs.ids().rev() {
        if !needed[id.index()] {
            continue;
        }
        for arg in &exprs[id].args {
            needed[arg.index()] = true;
            cuts.readers[arg.index()] += 1;
        }
        if let Some(why) = never_fused(exprs[id].kind) {
            cuts.store(id, exprs, why);
        }
        for &arg in exprs[id].loaded_args().iter().filter(|&&arg| exprs[arg].kind.is_fusable()) {
            cuts.store(arg, exprs, reads_from_memory(exprs[id].kind));
        }
    }

    // A cone is all that a reader would compute and load in order to fuse an expression.
    let mut cones = vec![Body::default(); exprs.len()];
    let mut unread = cuts.readers.clone();
    for id in exprs.ids().filter(|id| needed[id.index()]) {
        if exprs[id].kind != Kind::Join && !exprs[id].fused_args().is_empty() || exprs[id].kind.is_fusable() {
            cones[id.index()] = fit(id, exprs, &cones, &mut cuts);
        }
        for arg in &exprs[id].args {
            unread[arg.index()] -= 1;
            if unread[arg.index()] == 0 {
                cones[arg.index()] = Body::default();
            }
        }
    }
    Cuts { needed, ..cuts }
}

fn never_fused(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Rows(_) => Some("its rows are too wide for the chip, so its readers take another pass"),
        Kind::Columns(_) | Kind::Full(_) | Kind::Cross | Kind::Scatter => {
            Some("it is complete only after the last row")
        }
        Kind::Product => Some("both sides of the product are wide, so a library computes it"),
        Kind::Join => Some("it is a wide cbind, which is written part by part"),
        _ => None,
    }
}

fn reads_from_memory(reader: Kind) -> &'static str {
    match reader {
        Kind::Product => "a library product reads it",
        Kind::Project => "a product needs all of it for each row",
        Kind::Gather | Kind::Dot | Kind::EntryProject(_) => {
            "it is fetched for each stored entry of a sparse value"
        }
        Kind::Lookup(_) => "it is sparse, and is searched cell by cell",
        _ => "it is read transposed or in part",
    }
}

/// The cone of `id`, after storing as few and as small operands as make it fit one operator.
fn fit(id: ExprId, exprs: &Exprs, cones: &[Body], cuts: &mut Cuts) -> Body {
    let args = exprs[id].fused_args();
    let broadcasts =
        |arg: ExprId| exprs[arg].shape.rows != exprs[id].shape.rows && exprs[id].kind.is_fusable();
    for &arg in args.iter().filter(|&&arg| broadcasts(arg)) {
        let (cone, width) = (&cones[arg.index()], exprs[arg].shape.cols);
        let hoisted = width == Dim::ONE || limits::row_fits(width, exprs.precision());
        if !cone.is_cellwise(exprs) || !hoisted && cone.instructions(exprs) > CHEAP_INSTRUCTIONS {
            cuts.store(arg, exprs, "it is one row, computed once for all the rows that use it");
        }
    }

    let cone = |cuts: &Cuts, also_stored: Option<ExprId>| {
        let mut body = Body::default();
        for &arg in args {
            if cuts.in_memory(arg, exprs) || also_stored == Some(arg) {
                body.loaded.insert(arg);
            } else {
                body.absorb(&cones[arg.index()]);
            }
        }
        match Outcome::of(id, exprs) {
            Outcome::Store(_) => _ = body.computed.insert(id),
            gather => body.outcomes.push(gather),
        }
        body
    };
    loop {
        let body = cone(cuts, None);
        let Some(why) = body.excess(exprs) else { return body };
        let mut open: Vec<ExprId> = args
            .iter()
            .copied()
            .filter(|&arg| !cuts.in_memory(arg, exprs) && !exprs[arg].fused_args().is_empty())
            .collect();
        let size = |arg: &ExprId| cones[arg.index()].computed.len();
        open.sort_by_key(|arg| std::cmp::Reverse(size(arg)));
        let enough =
            (open.iter().copied()).filter(|&arg| cone(cuts, Some(arg)).excess(exprs).is_none()).min_by(
                |&a, &b| (exprs.bytes(a) / size(&a) as f64).total_cmp(&(exprs.bytes(b) / size(&b) as f64)),
            );
        match enough.or(open.first().copied()) {
            Some(arg) => cuts.store(arg, exprs, why),
            None => return body,
        }
    }
}
