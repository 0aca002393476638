//! Gives each stored value its memory and writes the groups out as operators.

use std::collections::{BTreeSet, HashMap};

use fuselage_ir::{Dim, Graph, Guard, InputId, Shape, Storage, Typing};

use crate::cut::Cuts;
use crate::describe::describe;
use crate::expr::{ExprId, Exprs, Kind};
use crate::group::{Group, Target};
use crate::limits::Outcome;
use crate::lower::Delivery;
use crate::memory::{Buffer, BufferId, Role, View, Window};
use crate::operator::{Fused, Operator, Product, Sink, SinkKind, Step, StepId, StepOp, Template, Work};
use crate::signature::{Layout, Placement, Signature};

/// The buffers of a plan and the place of each stored value in them.
pub(crate) struct Places<'a> {
    exprs: &'a Exprs<'a>,
    pub buffers: Vec<Buffer>,
    /// The buffers that hold the transpose of the caller's matrix.
    pub column_major: BTreeSet<BufferId>,
    inputs: HashMap<InputId, View>,
    /// The place of each delivery's value in its output.
    outputs: Vec<View>,
    values: HashMap<ExprId, View>,
    /// The deliveries that need a copy, because their value lies in an input or in another output.
    pub copies: Vec<usize>,
    names: HashMap<ExprId, String>,
}

impl<'a> Places<'a> {
    /// Makes the caller's buffers, and places the delivered values in them.
    pub fn new(
        exprs: &'a Exprs,
        graph: &Graph,
        typing: &Typing,
        signature: &Signature,
        deliveries: &[Delivery],
    ) -> Self {
        let mut places = Self {
            exprs,
            buffers: Vec::new(),
            column_major: BTreeSet::new(),
            inputs: HashMap::new(),
            outputs: Vec::new(),
            values: HashMap::new(),
            copies: Vec::new(),
            names: HashMap::new(),
        };
        for (index, (name, guard)) in graph.inputs().iter().zip(&typing.guards).enumerate() {
            if let Guard::Matrix(shape) = *guard {
                let view = places.add(Role::Input(InputId(index)), name, shape, signature.inputs[index]);
                places.inputs.insert(InputId(index), view);
            }
        }
        let outputs: Vec<View> = (graph.outputs().iter().enumerate())
            .map(|(index, (name, node))| {
                places.add(Role::Output(index), name, typing.shapes[node.0], signature.outputs[index])
            })
            .collect();
        for (index, &Delivery { output, value, transposed }) in deliveries.iter().enumerate() {
            let view = if transposed { outputs[output].transposed() } else { outputs[output] };
            places.outputs.push(view);
            if exprs[value].kind.is_given() || places.values.contains_key(&value) {
                places.copies.push(index);
            } else {
                places.values.insert(value, view);
            }
        }
        places
    }

    fn add(&mut self, role: Role, name: &str, shape: Shape, placement: Placement) -> View {
        let Placement { storage, layout, aligned } = placement;
        let shape = if layout == Layout::ColumnMajor { shape.transposed() } else { shape };
        let packed = layout == Layout::Packed;
        self.buffers.push(Buffer {
            role,
            name: name.to_owned(),
            shape,
            pattern: None,
            storage,
            packed,
            aligned,
        });
        let buffer = BufferId(self.buffers.len() - 1);
        self.column_major.extend((layout == Layout::ColumnMajor).then_some(buffer));
        View::whole(buffer, shape)
    }

    /// Where an expression in memory lies.
    pub fn view(&self, id: ExprId) -> View {
        let (base, window) = self.exprs.base(id);
        let whole = match self.exprs[base].kind {
            Kind::Input(input) => self.inputs[&input],
            _ => self.values[&base],
        };
        whole.through(window, self.exprs[id].shape)
    }

    /// The name of a value that lies in a temporary, which may hold other values at other times.
    pub fn temporary_name(&self, id: ExprId) -> Option<&str> {
        self.names.get(&id).map(String::as_str)
    }

    pub fn target(&self, target: Target, outcome: Outcome) -> View {
        match target {
            Target::Value(id) => self.view(id),
            Target::Part(id, column) => {
                let part = outcome.operands(self.exprs)[0];
                self.view(id).through(Window::from_column(column), self.exprs[part].shape)
            }
            Target::Copy(delivery) => self.outputs[delivery],
        }
    }

    /// Places the other stored values in temporaries. One whose last reader has run is used again.
    fn add_temporaries(&mut self, groups: &[Group], storage: Storage) {
        let exprs = self.exprs;
        let mut last_reader = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            let sides = group.body.computed.iter().flat_map(|&id| exprs[id].loaded_args());
            last_reader.extend(group.body.loaded.iter().chain(sides).map(|&id| (exprs.base(id).0, index)));
        }
        let mut dying: Vec<Vec<View>> = vec![Vec::new(); groups.len()];
        let mut free: HashMap<Shape, Vec<View>> = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            for target in &group.targets {
                let (Target::Value(id) | Target::Part(id, _)) = *target else { continue };
                if self.values.contains_key(&id) {
                    continue;
                }
                let name =
                    exprs.name(id).map_or_else(|| format!("tmp{}", self.names.len() + 1), str::to_owned);
                let shape = exprs[id].shape;
                let reused = free.get_mut(&shape).and_then(Vec::pop);
                let view = reused
                    .unwrap_or_else(|| self.add(Role::Temporary, &name, shape, Placement::packed(storage)));
                self.values.insert(id, view);
                self.names.insert(id, name);
                dying[last_reader.get(&id).copied().unwrap_or(groups.len() - 1)].push(view);
            }
            for view in std::mem::take(&mut dying[index]) {
                free.entry(view.shape).or_default().push(view);
            }
        }
    }
}

pub(crate) fn assemble(
    exprs: &Exprs,
    graph: &Graph,
    cuts: &Cuts,
    groups: &[Group],
    places: &mut Places,
) -> Vec<Operator> {
    places.add_temporaries(groups, exprs.precision().storage());
    let operator = |group: &Group| {
        let work = match group.product(exprs) {
            Some(id) => {
                let [left, right, target] =
                    [exprs[id].args[0], exprs[id].args[1], id].map(|id| places.view(id));
                Work::Product(Product { left, right, target })
            }
            None => Work::Fused(fuse(group, exprs, places)),
        };
        let (text, cuts) = describe(group, exprs, graph, cuts, places);
        Operator { work, text, cuts }
    };
    groups.iter().map(operator).collect()
}

fn fuse(group: &Group, exprs: &Exprs, places: &Places) -> Fused {
    // A row aggregate that is only stored is a sink of the Cell template, which has no use for whole rows.
    let mut body = group.body.clone();
    let read: BTreeSet<ExprId> =
        body.computed.iter().flat_map(|&id| exprs[id].fused_args()).copied().collect();
    for outcome in &mut body.outcomes {
        if let Outcome::Store(id) = *outcome
            && matches!(exprs[id].kind, Kind::Reduce(_))
            && !read.contains(&id)
            && body.computed.remove(&id)
        {
            *outcome = Outcome::Gather(id);
        }
    }
    let at_hand = |id: &ExprId| body.computed.contains(id) || body.loaded.contains(id);
    let cellwise = body.is_cellwise(exprs)
        && body.outcomes.iter().flat_map(|outcome| outcome.operands(exprs)).all(at_hand);
    let body = if cellwise { &body } else { &group.body };

    let members: Vec<ExprId> = body.computed.union(&body.loaded).copied().collect();
    let step_of = |id: &ExprId| StepId(members.binary_search(id).expect("a body holds its operands"));
    let mut steps: Vec<Step> = Vec::with_capacity(members.len());
    for &id in &members {
        let computed = body.computed.contains(&id);
        let op = if computed { step_op(id, exprs, places) } else { StepOp::Load(places.view(id)) };
        let args: Vec<StepId> =
            if computed { exprs[id].fused_args().iter().map(step_of).collect() } else { Vec::new() };
        let per_row = match op {
            StepOp::Load(view) => view.shape.rows != Dim::ONE,
            StepOp::RowIndex => true,
            _ => args.iter().any(|arg| steps[arg.0].per_row),
        };
        let name = match (exprs[exprs.base(id).0].kind, op) {
            (Kind::Input(_), StepOp::Load(view)) => Some(places.buffers[view.buffer.0].name.as_str()),
            _ => exprs.name(id),
        };
        steps.push(Step { op, args, width: exprs[id].shape.cols, per_row, name: name.map(str::to_owned) });
    }

    let sink = |(outcome, target): (&Outcome, &Target)| {
        let operands: Vec<StepId> = outcome.operands(exprs).iter().map(step_of).collect();
        let kind = match *outcome {
            Outcome::Store(_) => SinkKind::Store(operands[0]),
            Outcome::Gather(id) => match exprs[id].kind {
                Kind::Reduce(agg) | Kind::Rows(agg) => SinkKind::Rows(agg, operands[0]),
                Kind::Columns(agg) => SinkKind::Columns(agg, operands[0]),
                Kind::Full(agg) => SinkKind::Full(agg, operands[0]),
                _ => SinkKind::Cross(operands[0], operands[1]),
            },
        };
        Sink { kind, target: places.target(*target, *outcome) }
    };
    let sinks: Vec<Sink> = body.outcomes.iter().zip(&group.targets).map(sink).collect();
    let template = match sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Full(..))) {
        _ if !cellwise => Template::Row,
        true if sinks.len() > 1 => Template::MultiAgg,
        _ => Template::Cell,
    };
    Fused { template, rows: group.rows, entries: None, steps, sinks }
}

fn step_op(id: ExprId, exprs: &Exprs, places: &Places) -> StepOp {
    match exprs[id].kind {
        Kind::Literal(bits) => StepOp::Literal(f64::from_bits(bits)),
        Kind::Number(input) => StepOp::Number(input),
        Kind::Count(Dim::Fixed(count)) => StepOp::Literal(count as f64),
        Kind::Count(dim) => StepOp::Count(dim),
        Kind::RowIndex => StepOp::RowIndex,
        Kind::ColumnIndex => StepOp::ColumnIndex,
        Kind::Map(func) => StepOp::Map(func),
        Kind::Repeat => StepOp::Repeat,
        Kind::Reduce(agg) => StepOp::Reduce(agg),
        Kind::Project => StepOp::Project(places.view(exprs[id].args[1])),
        Kind::Slice(first) => StepOp::Slice(first),
        Kind::Concat => StepOp::Concat,
        kind => unreachable!("{kind:?} is loaded, not computed"),
    }
}
