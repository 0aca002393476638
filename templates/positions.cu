// The last place is for the count of all cells that are not 0.
FL_KERNEL({{ mark_threads }}, 1) fuselage_mark(const real* mask, u64 stride, u64 cells, unsigned* places) {
    const u64 at = u64(blockIdx.x) * {{ mark_threads }} + threadIdx.x;
    if (at <= cells) places[at] = at < cells && mask[at * stride] != 0;
}

FL_KERNEL({{ positions_threads }}, 1) fuselage_positions(const unsigned* places, u64 cells, {{ position }}* target, u64 stride, u64 count) {
    const u64 at = u64(blockIdx.x) * {{ positions_threads }} + threadIdx.x;
    if (at >= cells) return;
    const u64 place = places[at + 1] > places[at] ? places[at] : places[cells] + (at - places[at]);
    if (place < count) target[place * stride] = at + 1;
}
