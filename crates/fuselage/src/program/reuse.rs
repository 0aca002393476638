//! Lets a temporary lie in a new output that is first written after the temporary's last use.

use fuselage_ir::Argument;
use fuselage_plan::{Buffer, Plan, Role};

/// For each buffer, the position of the output that it may lie in. No output takes in two. The two have one
/// size with these arguments, which a call with other row counts must check again.
pub(crate) fn hosts(plan: &Plan, arguments: &[Argument]) -> Vec<Option<usize>> {
    let size = |Buffer { shape, storage, .. }: &Buffer| {
        (shape.rows.of(arguments), shape.cols.of(arguments), *storage)
    };
    let mut uses = vec![None; plan.buffers.len()];
    for (index, operator) in plan.operators.iter().enumerate() {
        for view in operator.reads().into_iter().chain(operator.writes()) {
            uses[view.buffer.0].get_or_insert((index, index)).1 = index;
        }
    }
    let dense = || {
        let buffers =
            plan.buffers.iter().zip(&uses).enumerate().filter(|(_, (buffer, _))| buffer.pattern.is_none());
        buffers.filter_map(|(id, (buffer, span))| Some((id, buffer, (*span)?)))
    };
    let mut vacant: Vec<(usize, &Buffer, usize)> = dense()
        .filter_map(|(_, buffer, (first, _))| match buffer.role {
            Role::Output(output) => Some((output, buffer, first)),
            _ => None,
        })
        .collect();
    let mut hosts = vec![None; plan.buffers.len()];
    for (id, guest, (_, last)) in dense().filter(|(_, buffer, _)| buffer.role == Role::Temporary) {
        let fits = |&(_, host, first): &(_, &Buffer, _)| first > last && size(host) == size(guest);
        hosts[id] = vacant.iter().position(fits).map(|at| vacant.swap_remove(at).0);
    }
    hosts
}
