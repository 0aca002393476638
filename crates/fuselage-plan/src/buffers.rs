//! Gives each stored value its memory.

use std::collections::{BTreeSet, HashMap};

use fuselage_ir::{Argument, Graph, Guard, InputId, Shape, Typing};

use crate::fuse::cut::Cuts;
use crate::fuse::group::{Destination, Group};
use crate::fuse::limits::Outcome;
use crate::plan::memory::{Buffer, BufferId, Role, Subview, View};
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::select::{Lowered, OutputBinding};
use crate::signature::{Layout, Placement};
use crate::{Operator, Origin, Pattern, PatternId};

/// The buffers of a plan and the place of each stored value in them.
pub(crate) struct BufferAssignment<'a> {
    exprs: &'a Exprs<'a>,
    pub buffers: Vec<Buffer>,
    pub patterns: Vec<Pattern>,
    /// The plan's number for each of the planner's patterns that it uses.
    pub numbers: HashMap<PatternId, PatternId>,
    /// The values of inputs for a pattern other than their own, or in a second format.
    rearranged: HashMap<(ExprId, bool), View>,
    /// The buffers that hold the transpose of the caller's matrix.
    pub column_major: BTreeSet<BufferId>,
    inputs: HashMap<InputId, View>,
    /// The place of each binding's value in its output.
    outputs: Vec<View>,
    values: HashMap<ExprId, View>,
    /// The bindings that need a copy, because their value lies in an input or in another output.
    pub copies: Vec<usize>,
    names: HashMap<ExprId, String>,
}

impl<'a> BufferAssignment<'a> {
    /// Makes the caller's buffers, and places the delivered values in them.
    pub fn new(lowered: &'a Lowered, cuts: &Cuts, graph: &Graph, typing: &Typing) -> Self {
        let Lowered { exprs, bindings, input_patterns, output_patterns } = lowered;
        let signature = exprs.signature;
        let walked = exprs.ids().filter(|id| cuts.needed[id.index()]).map(|id| exprs[id].entries);
        let given = input_patterns.iter().chain(output_patterns).copied();
        let (patterns, numbers) = exprs.patterns.keep(walked.chain(given).flatten());
        let mut places = Self {
            exprs,
            buffers: Vec::new(),
            patterns,
            numbers,
            rearranged: HashMap::new(),
            column_major: BTreeSet::new(),
            inputs: HashMap::new(),
            outputs: Vec::new(),
            values: HashMap::new(),
            copies: Vec::new(),
            names: HashMap::new(),
        };
        for (index, (name, guard)) in graph.inputs().iter().zip(&typing.guards).enumerate() {
            if let Guard::Matrix(shape) = *guard {
                let view = places.add(
                    Role::Input(InputId(index)),
                    name,
                    shape,
                    signature.inputs[index],
                    input_patterns[index],
                );
                places.inputs.insert(InputId(index), view);
            }
        }
        let outputs: Vec<View> = (graph.outputs().iter().enumerate())
            .map(|(index, (name, node))| {
                places.add(
                    Role::Output(index),
                    name,
                    typing.shapes[node.0],
                    signature.outputs[index],
                    output_patterns[index],
                )
            })
            .collect();
        for (index, &OutputBinding { output, value, transposed }) in bindings.iter().enumerate() {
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

    fn add(
        &mut self,
        role: Role,
        name: &str,
        shape: Shape,
        placement: Placement,
        pattern: Option<PatternId>,
    ) -> View {
        let Placement { storage, layout, aligned } =
            if pattern.is_some() { Placement::packed(placement.storage) } else { placement };
        let shape = if layout == Layout::ColumnMajor { shape.transposed() } else { shape };
        let packed = layout == Layout::Packed;
        self.buffers.push(Buffer {
            role,
            name: name.to_owned(),
            shape,
            pattern: pattern.map(|pattern| self.numbers[&pattern]),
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
        let (base, subview) = self.exprs.base(id);
        let whole = match self.exprs[base].kind {
            Kind::Input(input) => {
                let mut copies =
                    [false, true].into_iter().filter_map(|formatted| self.rearranged.get(&(base, formatted)));
                let is_own = self.exprs[base]
                    .entries
                    .is_none_or(|pattern| self.exprs.patterns[pattern].origin == Origin::Input(input));
                *copies.next().filter(|_| !is_own).unwrap_or(&self.inputs[&input])
            }
            _ => self.values[&base],
        };
        whole.through(subview, self.exprs[id].shape)
    }

    /// The buffer of an expression's entries, in CSR order or in its pattern's second format.
    pub fn entry_values(&self, id: ExprId, formatted: bool) -> BufferId {
        if formatted { self.rearranged[&(id, true)].buffer } else { self.view(id).buffer }
    }

    /// Asks for a sparse input's values in the order in which `id` reads them, if that is not their own.
    pub fn rearrange(&mut self, id: ExprId, formatted: bool) {
        let (Kind::Input(input), Some(pattern)) = (self.exprs[id].kind, self.exprs[id].entries) else {
            return;
        };
        let transposed = self.exprs.patterns[pattern].origin != Origin::Input(input);
        if (transposed || formatted) && !self.rearranged.contains_key(&(id, formatted)) {
            let Buffer { name, storage, .. } = self.buffers[self.inputs[&input].buffer.0].clone();
            let name = if transposed { format!("t({name})") } else { name };
            let (role, shape) = (Role::Rearranged { input, transposed, formatted }, self.exprs[id].shape);
            let view = self.add(role, &name, shape, Placement::packed(storage), Some(pattern));
            self.rearranged.insert((id, formatted), view);
        }
    }

    /// The name of a value that lies in a temporary, which may hold other values at other times.
    pub fn temporary_name(&self, id: ExprId) -> Option<&str> {
        self.names.get(&id).map(String::as_str)
    }

    pub fn target(&self, target: Destination, outcome: Outcome) -> View {
        match target {
            Destination::Value(id) => self.view(id),
            Destination::Part(id, column) => {
                let part = outcome.operands(self.exprs)[0];
                self.view(id).through(Subview::from_column(column), self.exprs[part].shape)
            }
            Destination::Copy(binding) => self.outputs[binding],
        }
    }

    /// BufferAssignment the other stored values in temporaries. One whose last reader has run is used again.
    pub fn add_temporaries(&mut self, groups: &[Group]) {
        let (exprs, storage) = (self.exprs, self.exprs.precision().storage());
        let mut last_reader = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            let sides = group.body.computed.iter().flat_map(|&id| exprs[id].loaded_args());
            last_reader.extend(group.body.loaded.iter().chain(sides).map(|&id| (exprs.base(id).0, index)));
        }
        let mut dying: Vec<Vec<ExprId>> = vec![Vec::new(); groups.len()];
        let mut free: HashMap<(Shape, Option<PatternId>), Vec<View>> = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            for target in &group.targets {
                let (Destination::Value(id) | Destination::Part(id, _)) = *target else { continue };
                if self.values.contains_key(&id) {
                    continue;
                }
                let name =
                    exprs.name(id).map_or_else(|| format!("tmp{}", self.names.len() + 1), str::to_owned);
                let (shape, pattern) = (exprs[id].shape, exprs[id].entries);
                let reused = free.get_mut(&(shape, pattern)).and_then(Vec::pop);
                let view = reused.unwrap_or_else(|| {
                    self.add(Role::Temporary, &name, shape, Placement::packed(storage), pattern)
                });
                self.values.insert(id, view);
                self.names.insert(id, name);
                dying[last_reader.get(&id).copied().unwrap_or(groups.len() - 1)].push(id);
            }
            for id in std::mem::take(&mut dying[index]) {
                free.entry((exprs[id].shape, exprs[id].entries)).or_default().push(self.values[&id]);
            }
        }
    }
}

/// The output that each buffer may reuse: one of its size with these arguments, which is first written after the
/// buffer's last use. Only dense temporaries reuse an output, and at most one temporary reuses each.
pub(crate) fn reusable_outputs(
    buffers: &[Buffer],
    operators: &[Operator],
    arguments: &[Argument],
) -> Vec<Option<usize>> {
    let size = |Buffer { shape, storage, .. }: &Buffer| {
        (shape.rows.of(arguments), shape.cols.of(arguments), *storage)
    };
    let mut live_ranges = vec![None; buffers.len()];
    for (index, operator) in operators.iter().enumerate() {
        for view in operator.reads().into_iter().chain(operator.writes()) {
            live_ranges[view.buffer.0].get_or_insert((index, index)).1 = index;
        }
    }
    let dense = || {
        let all =
            buffers.iter().zip(&live_ranges).enumerate().filter(|(_, (buffer, _))| buffer.pattern.is_none());
        all.filter_map(|(id, (buffer, range))| Some((id, buffer, (*range)?)))
    };
    let mut unclaimed: Vec<(usize, &Buffer, usize)> = dense()
        .filter_map(|(_, buffer, (first, _))| match buffer.role {
            Role::Output(output) => Some((output, buffer, first)),
            _ => None,
        })
        .collect();
    let mut reused = vec![None; buffers.len()];
    for (id, temporary, (_, last)) in dense().filter(|(_, buffer, _)| buffer.role == Role::Temporary) {
        let fits = |&(_, output, first): &(_, &Buffer, _)| first > last && size(output) == size(temporary);
        reused[id] = unclaimed.iter().position(fits).map(|at| unclaimed.swap_remove(at).0);
    }
    reused
}
