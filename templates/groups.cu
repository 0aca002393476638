using Span = fl::Span<{{ lanes }}, {{ run }}, {{ rounds }}>;

#define FL_LEVEL_PARAMETERS const unsigned* keys, u64 items, u64 chunk, u64 width, unsigned* next_keys, double* next_sums, \
    real* target, u64 down, u64 across, u64 cells_per_row
#define FL_LEVEL fl::GroupLevel<real>{keys, items, chunk, width, next_keys, next_sums, target, down, across, unsigned(cells_per_row)}

// Groups without a row stay 0.
FL_KERNEL({{ zero_threads }}, 1) fuselage_zero(real* target, u64 down, u64 across, u64 rows, u64 cols) {
    const bool packed = (rows == 1 || down == cols) && (cols == 1 || across == 1);
    for (u64 at = u64(blockIdx.x) * {{ zero_threads }} + threadIdx.x; at < rows * cols; at += u64(gridDim.x) * {{ zero_threads }}) {
        target[packed ? at : at / cols * down + at % cols * across] = 0;
    }
}

FL_KERNEL({{ groups_threads }}, {{ groups_blocks }}) fuselage_groups(FL_LEVEL_PARAMETERS, const unsigned* order,{{ parameters }}) {
{%- for line in once %}
    {{ line }}
{%- endfor %}
    FL_LEVEL.add_up<real, Span, {{ groups_threads }}, {{ batch }}>([&](unsigned item, Span span, u64 first, real (&cells)[Span::COUNT]) {
        const u64 row = order[item];
{%- for line in each_row %}
        {{ line }}
{%- endfor %}
    });
}

FL_KERNEL({{ groups_merge_threads }}, 1) fuselage_groups_merge(FL_LEVEL_PARAMETERS, const double* sums) {
    FL_LEVEL.add_up<double, Span, {{ groups_merge_threads }}, 4>([&](unsigned item, Span span, u64 first, double (&cells)[Span::COUNT]) {
        fl::load<Span::RUN == 1 ? 1 : 2>(cells, span, sums + item * width + first, 1);
    });
}
