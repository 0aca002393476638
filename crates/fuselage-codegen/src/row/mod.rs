//! Kernels in which a group of lanes owns a row and keeps it in registers.
//!
//! `needs` finds which vectors are spread over the group and which every lane holds whole, `shape` sizes the
//! group and its tiles, and `statements` writes the body.

mod needs;
mod shape;
mod statements;

use crate::draft::{Draft, Outline};
use crate::recipe::Items;

pub(crate) use shape::suits_cellwise;

pub(crate) fn write(draft: &mut Draft) -> Outline {
    draft.specialised = true;
    let shape = shape::choose(draft);
    let shared_bytes = statements::write(draft, &shape);
    let owner =
        if shape.lanes == 1 { "A thread owns".to_owned() } else { format!("{} lanes own", shape.lanes) };
    let route = if shape.stages > 0 { ", which comes through shared memory" } else { "" };
    Outline {
        template: "row.cu",
        summary: format!("{owner} a row{route}."),
        headers: ["rows.cuh"].into_iter().chain((shape.stages > 0).then_some("tiles.cuh")).collect(),
        threads: shape.threads,
        shared_bytes,
        resident: draft.arch.resident_blocks(shape.threads, shape.registers, shared_bytes),
        persistent: shape.persistent,
        items: Items::Rows { rows: shape.tile_rows(), turns: shape.turns },
        numbers: vec![
            ("lanes", shape.lanes),
            ("tile_rows", shape.tile_rows()),
            ("stages", shape.stages),
            ("unroll", 1),
        ],
    }
}
