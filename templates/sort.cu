using Key = {{ key }};

#define FL_SORT_PARAMETERS const Key* keys, u64 stride, u64 numbers, const unsigned* payload, u64 count, u64 shift, u64 mask, \
    Key* sorted_keys, void* sorted_payload, u64 position_bytes, u64 position_stride, unsigned* counts
#define FL_SORT_INPUT {keys, stride, bool(numbers), payload, unsigned(count), int(shift), Key(mask)}
#define FL_SORT_OUTPUT {sorted_keys, sorted_payload, int(position_bytes), position_stride}

FL_KERNEL({{ sort_few_threads }}, 1) fuselage_sort_few(FL_SORT_PARAMETERS) {
    fl::sort_by_counting<Key, {{ sort_few_threads }}>(FL_SORT_INPUT, FL_SORT_OUTPUT);
}
{%- if sort_items is defined %}

using RadixPass = fl::RadixPass<Key, {{ sort_threads }}, {{ sort_items }}>;

FL_KERNEL({{ sort_count_threads }}, {{ sort_count_blocks }}) fuselage_sort_count(FL_SORT_PARAMETERS) {
    RadixPass::count(FL_SORT_INPUT, counts);
}

FL_KERNEL({{ sort_threads }}, {{ sort_blocks }}) fuselage_sort(FL_SORT_PARAMETERS) {
    RadixPass::scatter(FL_SORT_INPUT, FL_SORT_OUTPUT, counts);
}
{%- endif %}
