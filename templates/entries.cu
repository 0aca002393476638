{% include "head.cu" %}
{% if long_rows -%}
// The first pass works on the pieces of long rows, and leaves their states in scratch memory.
FL_KERNEL({{ piece_threads }}, {{ piece_blocks }}) {{ name }}_pieces({{ parameters }}) {
    fl::await_earlier_kernels();
    constexpr int LANES = {{ piece_lanes }}, TAKERS = {{ piece_takers }}, BATCH = {{ piece_batch }};
    const int lane = threadIdx.x % LANES;
{%- for line in gathers %}
    {{ line }}
{%- endfor %}
    const u64 item = (u64(blockIdx.x) * {{ piece_threads }} + threadIdx.x) / LANES;
    const bool live = item < piece_count;
    const u64 row = pieces[live ? 2 * item : 0], piece = pieces[live ? 2 * item + 1 : 1];
    const u64 start = csr.starts[row], skipped = piece * fl::PIECE;
    auto line = csr.line(row, skipped);
    if (!live) line.length = 0;
{%- for line in piece_start %}
    {{ line }}
{%- endfor %}
    for (int k = 0; k < length; k += TAKERS * BATCH) {
        const auto batch = fl::batch<TAKERS, BATCH>(line, lane < TAKERS ? k + lane : length);
{%- for line in piece_entries %}
        {{ line }}
{%- endfor %}
    }
{%- for line in piece_end %}
    {{ line }}
{%- endfor %}
}

{% endif -%}
FL_KERNEL({{ threads }}, {{ blocks }}) {{ name }}({{ parameters }}) {
    fl::await_earlier_kernels();
    constexpr int THREADS = {{ threads }}, TILE_ROWS = {{ tile_rows }};
    // Of the LANES of a row, the first TAKERS take BATCH entries at a time.
    constexpr int LANES = {{ lanes }}, TAKERS = {{ takers }}, BATCH = {{ batch }};
    const int lane = threadIdx.x % LANES, group = threadIdx.x / LANES;
{%- for line in gathers %}
    {{ line }}
{%- endfor %}
{%- for line in once %}
    {{ line }}
{%- endfor %}

    for (u64 first = u64(blockIdx.x) * TILE_ROWS; first < rows; first += u64(gridDim.x) * TILE_ROWS) {
        // Groups past the last row repeat it, so that every lane takes part in the shuffles.
        const bool live = first + group < rows;
        const u64 slot = live ? first + group : rows - 1, row = pattern.row_in(slot), skipped = 0;
        auto line = pattern.line(slot);
{%- if long_rows %}
        const bool is_long = csr.length(row) > fl::PIECE;
        if (!live || is_long) line.length = 0;
{%- else %}
        if (!live) line.length = 0;
{%- endif %}
{%- for line in row_start %}
        {{ line }}
{%- endfor %}
#pragma unroll 1
        for (int k = 0; k < length; k += TAKERS * BATCH) {
            const auto batch = fl::batch<TAKERS, BATCH>(line, lane < TAKERS ? k + lane : length);
{%- for line in row_entries %}
            {{ line }}
{%- endfor %}
        }
{%- for line in each_row %}
        {{ line }}
{%- endfor %}
{%- if scattered %}
#pragma unroll 1
        for (int k = 0; k < length; k += TAKERS * BATCH) {
            const auto batch = fl::batch<TAKERS, BATCH>(line, lane < TAKERS ? k + lane : length);
{%- for line in scattered %}
            {{ line }}
{%- endfor %}
        }
{%- endif %}
    }
{%- for line in last %}
    {{ line }}
{%- endfor %}
}
{% include "finish.cu" %}
