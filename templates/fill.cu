FL_KERNEL({{ fill_threads }}, {{ fill_blocks }}) fuselage_fill(u64* words, u64 count, u64 value) {
    const u64 at = u64(blockIdx.x) * {{ fill_threads }} + threadIdx.x;
    if (at < count) words[at] = value;
}
