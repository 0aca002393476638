{% include "head.cu" %}
FL_KERNEL({{ threads }}, {{ blocks }}) {{ name }}({{ parameters }}) {
    fl::await_earlier_kernels();
    constexpr int THREADS = {{ threads }}, ROWS = {{ lane_rows }}, COUNT = {{ lane_cells }};
    using Band = fl::Band<real, ROWS, COUNT, THREADS / fl::WARP, {% if whole_rows %}true{% else %}false{% endif %}>;
{%- for line in gathers %}
    {{ line }}
{%- endfor %}
{%- for line in once %}
    {{ line }}
{%- endfor %}

    for (u64 item = blockIdx.x; item < Band::count(rows) * parts; item += gridDim.x) {
        const Band band(item, rows, cols, parts);
{%- for line in outer %}
        {{ line }}
{%- endfor %}
        const auto work = [&](auto span, u64 first) {
            using Span = decltype(span);
{%- for line in fetches %}
            {{ line }}
{%- endfor %}
{%- if stages %}
            fl::sync_block();
{%- endif %}
{%- for line in inner %}
            {{ line }}
{%- endfor %}
        };
        u64 first = band.begin;
        for (; first + Band::WIDTH <= band.end; first += Band::WIDTH) work(Band::Whole{}, first);
{%- if edge %}
        if (first < band.end) work(Band::Edge{band.width_from(first)}, first);
{%- endif %}
{%- for line in after %}
        {{ line }}
{%- endfor %}
{%- if stages %}
        fl::sync_block();
{%- endif %}
    }
{%- for line in last %}
    {{ line }}
{%- endfor %}
}
{% include "finish.cu" %}
