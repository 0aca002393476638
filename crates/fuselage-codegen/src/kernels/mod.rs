//! The kinds of kernel. Each sizes its blocks and plans their shared memory within the target's limits, and then
//! writes the operator's statements.

mod cell;
mod row;
mod sparse;
mod tile;

use fuselage_plan::Template;

pub(crate) use self::cell::write_row_span;
use self::row::RowConfig;
use crate::builder::{KernelBuilder, KernelConfig};

/// Chooses the kernel for the builder's operator, and writes it.
pub(crate) fn write(builder: &mut KernelBuilder) -> KernelConfig {
    if let Some(entries) = &builder.fused.entries {
        return sparse::write(builder, entries);
    }
    match builder.fused.template {
        Template::Cell | Template::MultiAgg => match cell::Sweep::choose(builder) {
            Some(sweep) => cell::write(builder, sweep),
            None => row::write(builder, &RowConfig::choose(builder)),
        },
        Template::Tile => tile::write(builder),
        Template::Row => row::write(builder, &RowConfig::choose(builder)),
        Template::Outer | Template::Routine | Template::Library => {
            unreachable!("one has entries, and the others are not fused")
        }
    }
}
