{% if index is defined -%}
// An entry's key is the cell of the result that it adds to.
FL_KERNEL({{ group_keys_threads }}, 1) fuselage_group_keys(const real* groups, u64 stride, u64 rows, u64 count, unsigned* keys,
        fl::FaultRecord* faults, u64 fault, const {{ index }}* starts, const {{ index }}* columns, u64 entries, u64 cols) {
    const u64 at = u64(blockIdx.x) * {{ group_keys_threads }} + threadIdx.x;
    if (at < rows) fl::checked_group(groups[at * stride], count, faults, fault);
    if (at >= entries) return;
    const real group = groups[fl::row_of_entry(starts, rows, at) * stride];
    keys[at] = unsigned(fl::checked_group(group, count, faults, fault) * cols + columns[at]);
}
{%- else -%}
FL_KERNEL({{ group_keys_threads }}, 1) fuselage_group_keys(const {{ group }}* groups, u64 stride, u64 rows, u64 count, unsigned* keys,
        fl::FaultRecord* faults, u64 fault) {
    const u64 first = u64(blockIdx.x) * {{ group_keys_threads }} * {{ keys_each }} + threadIdx.x;
    {{ group }} own[{{ keys_each }}];
    FL_FOR(i, {{ keys_each }}) own[i] = groups[fl::lesser(first + i * {{ group_keys_threads }}, rows - 1) * stride];
    FL_FOR(i, {{ keys_each }}) keys[fl::lesser(first + i * {{ group_keys_threads }}, rows - 1)] = fl::checked_group(own[i], count, faults, fault);
}
{%- endif %}
