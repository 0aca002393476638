{% include "head.cu" %}
FL_KERNEL({{ threads }}, {{ blocks }}) {{ name }}({{ parameters }}) {
    fl::await_earlier_kernels();
    constexpr int THREADS = {{ threads }}, TILE_ROWS = {{ tile_rows }};
    using Span = fl::Span<fl::WARP, {{ run }}, {{ rounds }}>;
{%- for line in gathers %}
    {{ line }}
{%- endfor %}
{%- for line in once %}
    {{ line }}
{%- endfor %}

    const u64 across = (cols + Span::CAPACITY - 1) / Span::CAPACITY, down = (rows + TILE_ROWS - 1) / TILE_ROWS;
    for (u64 item = blockIdx.x; item < across * down; item += gridDim.x) {
        const u64 top = item / across * TILE_ROWS, first = item % across * Span::CAPACITY;
        const int count = fl::lesser(rows - top, u64(TILE_ROWS));
        const Span span{int(threadIdx.x % fl::WARP), int(fl::lesser(cols - first, u64(Span::CAPACITY)))};
{%- for line in fetches %}
        {{ line }}
{%- endfor %}
        fl::commit_copies();
{%- for line in outer %}
        {{ line }}
{%- endfor %}
        fl::await_copies<0>();
        fl::sync_block();
        for (int slot = threadIdx.x / fl::WARP; slot < count; slot += THREADS / fl::WARP) {
            const u64 row = top + slot;
{%- for line in inner %}
            {{ line }}
{%- endfor %}
        }
        fl::sync_block();
    }
{%- for line in last %}
    {{ line }}
{%- endfor %}
}
{% include "finish.cu" %}
