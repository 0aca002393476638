using Scan = fl::Scan<{{ rule }}>;

FL_KERNEL({{ scan_threads }}, {{ scan_blocks }}) fuselage_scan(const Scan::Cell* from, u64 from_down, u64 from_across,
        Scan::Cell* to, u64 to_down, u64 to_across, u64 rows, u64 cols, u64 width, u64 exclusive, u64* tree) {
    Scan::run({from, from_down, from_across}, {to, to_down, to_across}, rows, cols, int(width), exclusive, tree);
}
