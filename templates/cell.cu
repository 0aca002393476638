{% include "head.cu" %}
FL_KERNEL({{ threads }}, {{ blocks }}) {{ name }}({{ parameters }}) {
    fl::await_earlier_kernels();
    constexpr int THREADS = {{ threads }};
    using Span = fl::Span<THREADS, {{ run }}, {{ rounds }}>;
{%- for line in gathers %}
    {{ line }}
{%- endfor %}
{%- for line in once %}
    {{ line }}
{%- endfor %}
{% if flat %}
    const auto work = [&](auto span, u64 first) {
{%- for line in inner %}
        {{ line }}
{%- endfor %}
    };
    const u64 cells = rows * cols, in_runs = cells / Span::RUN * Span::RUN;
    for (u64 first = u64(blockIdx.x) * Span::CAPACITY; first < in_runs; first += u64(gridDim.x) * Span::CAPACITY) {
        work(Span{int(threadIdx.x), int(fl::lesser(in_runs - first, u64(Span::CAPACITY)))}, first);
    }
{%- if run > 1 %}
    if (blockIdx.x == 0 && in_runs < cells) {
        work(fl::Span<THREADS, 1, 1>{int(threadIdx.x), int(cells - in_runs)}, in_runs);
    }
{%- endif %}
{%- else %}
    for (u64 item = blockIdx.x; item < rows * parts; item += gridDim.x) {
        const u64 row = item / parts, part = item - row * parts;
{%- for line in outer %}
        {{ line }}
{%- endfor %}
        const auto work = [&](auto span, u64 first) {
{%- for line in inner %}
            {{ line }}
{%- endfor %}
        };
        u64 first = part * Span::CAPACITY;
{%- if run == 1 %}
        // A check of the row's end for each cell would slow whole spans down.
        for (; first + Span::CAPACITY <= cols; first += parts * Span::CAPACITY) {
            work(fl::Row<Span::CAPACITY, THREADS, 1>(threadIdx.x), first);
        }
{%- endif %}
        for (; first < cols; first += parts * Span::CAPACITY) {
            work(Span{int(threadIdx.x), int(fl::lesser(cols - first, u64(Span::CAPACITY)))}, first);
        }
{%- for line in after %}
        {{ line }}
{%- endfor %}
    }
{%- endif %}
{%- for line in last %}
    {{ line }}
{%- endfor %}
}
{% include "finish.cu" %}
