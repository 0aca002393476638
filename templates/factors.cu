using Factors = fl::Factors<real, {{ side }}, {{ factor_threads }}, {{ head_bytes }}, {{ on_chip }}>;

{% if algorithm == "solve" -%}
FL_KERNEL({{ factor_threads }}, 1) fuselage_factor(const real* lu, u64 lu_down, u64 lu_across, u64 transposed,
        const real* b, u64 b_down, u64 b_across, real* to, u64 to_down, u64 to_across, u64 cols) {
    const u64 col = u64(blockIdx.x) * Factors::WARPS + threadIdx.x / 32;
    if (col < cols) Factors::solve({lu, lu_down, lu_across}, transposed, {b, b_down, b_across}, {to, to_down, to_across}, col);
}
{%- else -%}
FL_KERNEL({{ factor_threads }}, 1) fuselage_factor(const real* a, u64 a_down, u64 a_across, real* to, u64 to_down, u64 to_across,
        void* scratch, fl::FaultRecord* record, u64 fault) {
    Factors::{{ algorithm }}({a, a_down, a_across}, {to, to_down, to_across}, scratch, {record, fault});
}
{%- endif %}
