//! Estimates of what a program's instructions cost, from which blocks, tasks and prefetches get their sizes.

use std::cmp::Reverse;

use fuselage_plan::{Orientation, View};

use crate::program::{Aggregate, Fetch, Instruction, Op, Profile, Reach, Register, Store, Value, Width};

/// The cost of bringing a cell from memory, on the scale of `FuncInfo::cost`.
pub(crate) const MEMORY_COST: usize = 4;
/// The width of a tile, for comparing instructions before the shapes are known.
const TYPICAL_TILE: usize = 64;
/// A matrix or an instruction that is this many times smaller than the largest takes no part in prefetching.
const NEGLIGIBLE: usize = 32;

/// The cost of one row of an instruction: so much for each cell of some width.
fn cost(instructions: &[Instruction], aggregates: &[Aggregate], value: Value) -> (Width, usize) {
    let Instruction { op, args, size, .. } = &instructions[value];
    let operand = args.first().map_or(Width::ONE, |&arg| instructions[arg].size.width);
    match op {
        Op::Load(_) | Op::Lookup(_) => (size.width, MEMORY_COST),
        Op::Take(..) | Op::Random { .. } => (size.width, 2 * MEMORY_COST),
        Op::Map(func) => (size.width, func.info().cost as usize),
        Op::TileMatMul => (size.width, operand.of(0)),
        Op::RowMatMul if operand == Width::Tile => (operand, size.width.of(0)),
        Op::RowMatMul => (size.width, operand.of(0)),
        Op::Accumulate(_) if multiplies(op, aggregates) => (size.width, 1),
        Op::Accumulate(_) | Op::Reduce(_) => (operand, args.len()),
        _ => (size.width, 1),
    }
}

fn multiplies(op: &Op, aggregates: &[Aggregate]) -> bool {
    match *op {
        Op::Accumulate(aggregate) => matches!(aggregates[aggregate].reach, Reach::OuterAccumulate(..)),
        _ => matches!(op, Op::RowMatMul),
    }
}

/// Whether the cells of a view's rows are far apart.
fn crosses(view: &View) -> bool {
    view.orientation == Orientation::Transposed && !view.shape.is_vector()
}

pub(crate) fn profile(
    instructions: &[Instruction],
    registers: &[Register],
    stores: &[Store],
    aggregates: &[Aggregate],
) -> Profile {
    fn add(total: &mut (usize, usize), (width, each): (Width, usize)) {
        match width {
            Width::Fixed(width) => total.0 += width * each,
            Width::Tile => total.1 += each,
        }
    }
    let mut profile = Profile { widest: 1, widest_computed: 1, ..Profile::default() };
    registers.iter().filter(|size| size.per_row).for_each(|size| add(&mut profile.held, (size.width, 1)));
    for store in stores {
        profile.transposes |= crosses(&store.target);
        add(&mut profile.cost, (instructions[store.value].size.width, MEMORY_COST));
    }
    for (value, Instruction { op, size, .. }) in instructions.iter().enumerate() {
        if size.per_row || matches!(op, Op::Accumulate(_)) {
            add(&mut profile.cost, cost(instructions, aggregates, value));
            profile.multiplies |= multiplies(op, aggregates);
        } else {
            profile.packed += if matches!(op, Op::RightRows(_) | Op::SideRows(_)) { size.planes } else { 0 };
            profile.hoists_work |= size.width == Width::Tile && !matches!(op, Op::Load(_));
        }
        if size.per_row {
            profile.widest = profile.widest.max(size.width.of(0));
            if !matches!(op, Op::Load(_)) {
                profile.widest_computed = profile.widest_computed.max(size.width.of(0));
            }
            profile.transposes |= matches!(op, Op::Load(view) if crosses(view));
            profile.transposes |= matches!(op, Op::Lookup(view) if view.transposed && view.scale == (1, 1));
        }
    }
    profile
}

/// Shares out the fetching of the next block among the body's kernels, in proportion to their costs. Results are
/// fetched too, because a processor reads a line before it writes to it.
pub(crate) fn share_fetches(
    instructions: &mut [Instruction],
    body: &[Value],
    stores: &[Store],
    aggregates: &[Aggregate],
) {
    let loads = body.iter().filter_map(|&value| match instructions[value].op {
        Op::Load(view) => Some((view, value)),
        _ => None,
    });
    let mut streams: Vec<(View, Width)> = (loads
        .chain(stores.iter().map(|store| (store.target, store.value))))
    .filter(|(view, _)| view.orientation == Orientation::Plain)
    .map(|(view, value)| (view, instructions[value].size.width))
    .collect();
    let widest = streams.iter().map(|stream| stream.1.of(TYPICAL_TILE)).max().unwrap_or(0);
    streams.retain(|stream| stream.1.of(TYPICAL_TILE) * NEGLIGIBLE > widest);

    let mut carriers: Vec<(Value, usize)> = (body.iter())
        .filter(|&&value| {
            matches!(instructions[value].op, Op::Map(_) | Op::Reduce(_) | Op::RowMatMul | Op::Accumulate(_))
        })
        .map(|&value| {
            // A cheap kernel takes longer than its arithmetic suggests: it loads and stores, too.
            let (width, each) = cost(instructions, aggregates, value);
            (value, width.of(TYPICAL_TILE) * (each + 1))
        })
        .collect();
    carriers.sort_by_key(|carrier| Reverse(carrier.1));
    let heaviest = carriers.first().map_or(0, |carrier| carrier.1);
    carriers.retain(|carrier| carrier.1 * NEGLIGIBLE > heaviest);

    // Each kernel goes to the matrix that has the least time so far for its size.
    let mut shares: Vec<(usize, Vec<(Value, usize)>)> = vec![Default::default(); streams.len()];
    for carrier in carriers {
        let need = |&stream: &usize| {
            let width = streams[stream].1.of(TYPICAL_TILE);
            (shares[stream].0 / width, Reverse(width))
        };
        let Some(stream) = (0..streams.len()).min_by_key(need) else { return };
        shares[stream].0 += carrier.1;
        shares[stream].1.push(carrier);
    }
    let mut left_over: Vec<_> = streams
        .iter()
        .zip(&shares)
        .filter(|(_, share)| share.1.is_empty())
        .map(|(stream, _)| *stream)
        .collect();
    for ((view, width), (total, mut carriers)) in streams.into_iter().zip(shares) {
        carriers.sort_unstable();
        let mut done = 0;
        for (value, weight) in carriers {
            let part = (done * Fetch::WHOLE / total, (done + weight) * Fetch::WHOLE / total);
            let Instruction { op, args, .. } = &instructions[value];
            let sums_products = args.len() == 2 && !matches!(op, Op::Map(_)) && !multiplies(op, aggregates);
            let twin = left_over.iter().position(|stream| sums_products && stream.1 == width);
            let twin = twin.map(|position| left_over.remove(position).0);
            instructions[value].fetch = Some(Fetch { view, twin, width, part });
            done += weight;
        }
    }
}
