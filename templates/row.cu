{% include "head.cu" %}
FL_KERNEL({{ threads }}, {{ blocks }}) {{ name }}({{ parameters }}) {
    fl::await_earlier_kernels();
    constexpr int THREADS = {{ threads }}, LANES = {{ lanes }}, TILE_ROWS = {{ tile_rows }};
    const int lane = threadIdx.x % LANES, group = threadIdx.x / LANES;
{%- for line in gathers %}
    {{ line }}
{%- endfor %}
{%- for line in once %}
    {{ line }}
{%- endfor %}
{% if stages > 0 %}
    // While one tile is worked on, the next STAGES - 1 are on their way to shared memory.
    constexpr int STAGES = {{ stages }};
    const u64 stride = u64(gridDim.x) * TILE_ROWS;
    u64 ahead = u64(blockIdx.x) * TILE_ROWS;
    for (int filling = 0, filled = 1;; ahead += stride, filling = (filling + 1) % STAGES) {
        if (ahead < rows) {
            const int count = fl::lesser(rows - ahead, u64(TILE_ROWS));
{%- for line in fetches %}
            {{ line }}
{%- endfor %}
        }
        fl::commit_copies();
        if (filled < STAGES) {
            ++filled;
            continue;
        }
        const u64 first = ahead - (STAGES - 1) * stride;
        if (first >= rows) break;
        const int count = fl::lesser(rows - first, u64(TILE_ROWS)), stage = (filling + 1) % STAGES;
        fl::await_copies<STAGES - 1>();
        fl::sync_block();
#pragma unroll {{ unroll }}
        for (int turn = 0; turn < TILE_ROWS; turn += THREADS / LANES) {
            // Groups past the last row repeat it, so that every lane takes part in the shuffles.
            const bool live = turn + group < count;
            const int slot = live ? turn + group : count - 1;
            const u64 row = first + slot;
{%- for line in each_row %}
            {{ line }}
{%- endfor %}
        }
        fl::sync_block();
{%- for line in flushes %}
        {{ line }}
{%- endfor %}
    }
{%- else %}
    for (u64 first = u64(blockIdx.x) * TILE_ROWS; first < rows; first += u64(gridDim.x) * TILE_ROWS) {
        // Groups past the last row repeat it, so that every lane takes part in the shuffles.
        const bool live = first + group < rows;
        const u64 row = live ? first + group : rows - 1;
{%- for line in each_row %}
        {{ line }}
{%- endfor %}
    }
{%- endif %}
{%- for line in last %}
    {{ line }}
{%- endfor %}
}
{% include "finish.cu" %}
