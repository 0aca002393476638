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

    const u64 strips = (cols + Span::CAPACITY - 1) / Span::CAPACITY;
    for (u64 item = blockIdx.x; item < strips * parts; item += gridDim.x) {
        const u64 part = item / strips, first = (item - part * strips) * Span::CAPACITY;
        const Span span{int(threadIdx.x), int(fl::lesser(cols - first, u64(Span::CAPACITY)))};
{%- for line in outer %}
        {{ line }}
{%- endfor %}
#pragma unroll 2
        for (u64 row = part; row < rows; row += parts) {
{%- for line in inner %}
            {{ line }}
{%- endfor %}
        }
{%- for line in after %}
        {{ line }}
{%- endfor %}
    }
{%- for line in last %}
    {{ line }}
{%- endfor %}
}
{% include "finish.cu" %}
