#define FL_SELECT_PARAMETERS const real* first, u64 cells, u64 down, u64 across, u64 run, u64 run_step, \
    const real* probabilities, u64 queries, u64 stride, u64 skips_nan, real* results, u64 result_stride, \
    fl::FaultRecord* faults, u64 fault
#define FL_SAMPLE fl::Sample<real>{first, cells, down, across, run, run_step}
#define FL_QUERIES fl::Queries<real>{probabilities, queries, stride, bool(skips_nan), results, result_stride, faults, fault}

using Select = fl::Select<real, {{ select_threads }}>;
static_assert(sizeof(Select::Shared) == {{ query_bytes }});

FL_KERNEL({{ select_threads }}, {{ select_blocks }}) fuselage_select(FL_SELECT_PARAMETERS, u64 width, u64 sharers, u64 pass, Select::Shared* shared) {
    Select::run(FL_SAMPLE, FL_QUERIES, int(width), unsigned(sharers), int(pass), shared);
}
{%- if key is defined %}

// For many quantiles of the same cells, the keys are written out and sorted.
FL_KERNEL({{ select_keys_threads }}, 1) fuselage_select_keys(FL_SELECT_PARAMETERS, Key* keys) {
    const u64 cell = u64(blockIdx.x) * {{ select_keys_threads }} + threadIdx.x;
    if (cell < cells) keys[cell] = fl::key_of(FL_SAMPLE.at(cell, 0));
}

FL_KERNEL({{ select_sorted_threads }}, 1) fuselage_select_sorted(FL_SELECT_PARAMETERS, const Key* sorted) {
    const u64 query = u64(blockIdx.x) * {{ select_sorted_threads }} + threadIdx.x;
    if (query < queries) FL_QUERIES.look_up(query, sorted, cells);
}
{%- endif %}
