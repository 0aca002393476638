// Adds one block of products to the checksum of all pairs. A block of threads takes a row at a time.

using u64 = unsigned long long;

constexpr u64 LOW_40_BITS = (1ull << 40) - 1;

__device__ u64 whole(int product) { return u64((long long)product); }
__device__ u64 whole(float product) { return product == product ? u64((long long)product) : 0; }

template <typename Product>
__device__ void add(const Product* products, u64 pitch, u64 first_row, u64 rows, u64 first_col, u64 cols, u64* total) {
    u64 sum = 0;
    for (u64 row = blockIdx.x; row < rows; row += gridDim.x) {
        // A block that is paired with itself holds each pair twice.
        const u64 start = first_row == first_col ? row + 1 : 0;
#pragma unroll 4
        for (u64 col = start + threadIdx.x; col < cols; col += blockDim.x) {
            sum += 1 + (whole(products[row * pitch + col]) * (first_row + row) * (first_col + col) & LOW_40_BITS);
        }
    }
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(0xffffffffu, sum, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

extern "C" __global__ void checksum_int(
    const int* products, u64 pitch, u64 first_row, u64 rows, u64 first_col, u64 cols, u64* total) {
    add(products, pitch, first_row, rows, first_col, cols, total);
}

extern "C" __global__ void checksum_float(
    const float* products, u64 pitch, u64 first_row, u64 rows, u64 first_col, u64 cols, u64* total) {
    add(products, pitch, first_row, rows, first_col, cols, total);
}
