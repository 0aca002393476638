//! Gives each stored value its memory.

use std::collections::{BTreeSet, HashMap};

use fuselage_ir::{Argument, Guard, InputId, Shape, TypedGraph, TypedInput};

use crate::fuse::cut::Cuts;
use crate::fuse::group::{Destination, Group};
use crate::fuse::in_place::{overwritten_sums, share_memory};
use crate::plan::memory::{Buffer, BufferId, Role, View};
use crate::select::expr::{ExprId, Exprs, Kind};
use crate::select::{OutputBinding, Selection};
use crate::signature::{Layout, Placement};
use crate::{Operator, Origin, Pattern, PatternId, SparseBuffer};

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
}

impl<'a> BufferAssignment<'a> {
    /// Makes the caller's buffers, and places the delivered values in them.
    pub fn new(selection: &'a Selection, cuts: &Cuts, graph: &TypedGraph) -> Self {
        let Selection { exprs, bindings, input_patterns, output_patterns } = selection;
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
        };
        for (index, TypedInput { name, guard, .. }) in graph.inputs.iter().enumerate() {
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
        let outputs: Vec<View> = (graph.outputs.iter().enumerate())
            .map(|(index, (name, node))| {
                places.add(
                    Role::Output(index),
                    name,
                    graph[*node].shape,
                    signature.output(index),
                    output_patterns[index],
                )
            })
            .collect();
        for (index, &OutputBinding { output, value, transposed }) in bindings.iter().enumerate() {
            let view = if transposed { outputs[output].transposed() } else { outputs[output] };
            places.outputs.push(view);
            if exprs[value].kind.is_given() || exprs[value].is_exact || places.values.contains_key(&value) {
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

    /// An expression's entries, in CSR order.
    pub fn sparse_buffer(&self, id: ExprId) -> SparseBuffer {
        let pattern = self.exprs[id].entries.expect("the expression has entries");
        SparseBuffer { pattern: self.numbers[&pattern], values: self.entry_values(id, false) }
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

    pub fn target(&self, target: Destination) -> View {
        match target {
            Destination::Value(id) => self.view(id),
            Destination::Part(id, place, shape) => self.view(id).through(place, shape),
            Destination::Copy(binding) => self.outputs[binding],
        }
    }

    /// Puts the other stored values in temporaries. The slot of one whose last reader has run is used again.
    pub fn add_temporaries(&mut self, groups: &mut Vec<Group>) {
        let exprs = self.exprs;
        let mut owners = share_memory(exprs, groups, |id| self.values.contains_key(&id));
        for (sums, value) in overwritten_sums(exprs, groups) {
            let owner = owners.get(&value).copied().unwrap_or(value);
            if !self.values.contains_key(&sums) {
                owners.entry(sums).or_insert(owner);
            }
        }
        let mut last_reader = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            last_reader.extend(group.body.reads(exprs).map(|id| (exprs.base(id).0, index)));
        }
        // A slot is known by its number, its latest value and the cells of its largest one.
        let mut dying: Vec<Vec<(usize, ExprId, f64)>> = vec![Vec::new(); groups.len()];
        let (mut free, mut slots, mut count) = (Vec::<(usize, ExprId, f64)>::new(), 0.., 0);
        for (index, group) in groups.iter().enumerate() {
            for target in &group.targets {
                let (Destination::Value(id) | Destination::Part(id, ..)) = *target else { continue };
                let id = owners.get(&id).copied().unwrap_or(id);
                if self.values.contains_key(&id) {
                    continue;
                }
                count += 1;
                let name = exprs.name(id).map_or_else(|| format!("tmp{count}"), str::to_owned);
                let (shape, pattern, cells) = (exprs[id].shape, exprs[id].entries, exprs.cells(id));
                // A much larger slot is left for a value that needs it. A smaller one grows.
                let fitting = (0..free.len()).filter(|&at| free[at].2 <= 2.0 * cells);
                let best = fitting.max_by_key(|&at| {
                    let (_, old, size) = free[at];
                    ((exprs[old].shape, exprs[old].entries) == (shape, pattern), size as u64)
                });
                let (slot, _, size) = match best {
                    Some(at) => free.remove(at),
                    None => (slots.next().expect("the range has no end"), id, 0.0),
                };
                let view = self.add(
                    Role::Temporary { slot },
                    &name,
                    shape,
                    Placement::packed(exprs.storage(id)),
                    pattern,
                );
                self.values.insert(id, view);
                dying[last_reader.get(&id).copied().unwrap_or(groups.len() - 1)].push((
                    slot,
                    id,
                    size.max(cells),
                ));
            }
            free.append(&mut dying[index]);
        }
        for (old, owner) in owners {
            self.values.insert(old, self.values[&owner]);
        }
    }
}

/// The output that each buffer may reuse: one of its size with these arguments, which is first written after the
/// buffer's last use. Only dense temporaries reuse an output, and those that reuse the same one have one slot.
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
    let mut outputs: Vec<(usize, &Buffer, usize, Option<Role>)> = dense()
        .filter_map(|(_, buffer, (first, _))| {
            if let Role::Output(output) = buffer.role { Some((output, buffer, first, None)) } else { None }
        })
        .collect();
    let mut reused = vec![None; buffers.len()];
    for (id, temporary, (_, last)) in dense().filter(|(_, buffer, _)| buffer.role.slot().is_some()) {
        let fitting = outputs.iter_mut().filter(|(_, output, first, tenant)| {
            *first > last
                && size(output) == size(temporary)
                && tenant.is_none_or(|role| role == temporary.role)
        });
        if let Some((output, .., tenant)) = fitting.min_by_key(|(.., tenant)| tenant.is_none()) {
            (reused[id], *tenant) = (Some(*output), Some(temporary.role));
        }
    }
    reused
}
