//! Kernels in which a group of lanes owns a row and keeps it in registers.
//!
//! `needs` finds which vectors are spread over the group, `config` sizes the group and the block, `shared` lays out
//! their shared memory, and `statements` writes the body.

mod config;
mod needs;
mod shared;
mod statements;

pub(super) use self::config::{RowConfig, suits_cellwise};
pub(super) use self::needs::{Form, Needs};
use self::shared::SharedLayout;
use crate::builder::{KernelBuilder, KernelConfig};
use crate::launch::Items;

pub(super) fn write(builder: &mut KernelBuilder, config: &RowConfig) -> KernelConfig {
    builder.specialised = true;
    let shared = SharedLayout::new(builder, config);
    statements::write(builder, config, &shared);
    let &RowConfig { lanes, threads, stages, turns, unroll, registers, persistent, .. } = config;
    let (rows, blocks) = (config.tile_rows(), config.blocks());
    let owner = if lanes == 1 { "A thread owns".to_owned() } else { format!("{lanes} lanes own") };
    let (template, header, route) = match &builder.fused.entries {
        Some(_) => ("entries.cu", "entries.cuh", " and its stored entries"),
        None if stages > 0 => ("row.cu", "tiles.cuh", ", which comes through shared memory"),
        None if blocks > 1 => ("row_clusters.cu", "clusters.cuh", ", in a cluster of blocks"),
        None => ("row.cu", "rows.cuh", ""),
    };
    let of_tiles = [("tile_rows", rows), ("stages", stages), ("unroll", unroll)];
    KernelConfig {
        template,
        summary: format!("{owner} a row{route}."),
        headers: vec!["rows.cuh", header],
        threads,
        shared_bytes: shared.bytes,
        resident: builder.limits.resident_blocks(threads, registers, shared.bytes),
        persistent,
        items: if blocks == 1 { Items::Rows { rows, turns } } else { Items::ClusterRows { blocks } },
        pieces: None,
        numbers: [("lanes", lanes), ("cluster", blocks)].into_iter().chain(of_tiles).collect(),
    }
}
