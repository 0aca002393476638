{% if finishes %}
// The last pass merges the blocks' partial results in a fixed order.
FL_KERNEL(fl::FINISH_THREADS, 1) {{ name }}_finish({{ parameters }}) {
    fl::await_earlier_kernels();
{%- for line in gathers %}
    {{ line }}
{%- endfor %}
{%- for line in finishes %}
    {{ line }}
{%- endfor %}
}
{% endif -%}
