// Integral images of grey pictures, and of their squares. integral.py holds the twin.
//
// The 16 bytes written for each pixel are nearly all of the cost, so they are written once and never read back. The
// first kernel sums each row up to every 32nd column. With that, the second takes each strip of 32 columns on its own.
// A row's sum of squares fits in 32 bits up to a width of 66,000.

constexpr unsigned ALL = 0xffffffffu;

struct Sums {
    unsigned plain, squared;
};

// Each lane gets the total of itself and the lanes before it.
__device__ Sums running(Sums sums, int lane) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        unsigned plain = __shfl_up_sync(ALL, sums.plain, step), squared = __shfl_up_sync(ALL, sums.squared, step);
        if (lane >= step) sums = {sums.plain + plain, sums.squared + squared};
    }
    return sums;
}

// A warp takes a row, and a lane one strip of it at a time. `before` is (row, strip).
extern "C" __global__ void row_sums(const unsigned char* __restrict__ grey, int rows, int width, Sums* before) {
    int lane = threadIdx.x % 32, strips = (width + 31) / 32;
    size_t row = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) / 32;
    if (row >= size_t(rows)) return;
    Sums carried = {0, 0};
    for (int strip = lane; strip - lane < strips; strip += 32) {
        Sums own = {0, 0};
        const unsigned char* pixels = grey + row * width + strip * 32;
        if (strip < strips - 1 && size_t(pixels) % 16 == 0) {  // nothing comes after the last strip
            for (int half = 0; half < 2; ++half) {
                uint4 words = reinterpret_cast<const uint4*>(pixels)[half];
                const unsigned each[4] = {words.x, words.y, words.z, words.w};
                for (unsigned word : each) own = {__dp4a(word, 0x01010101u, own.plain), __dp4a(word, word, own.squared)};
            }
        } else if (strip < strips - 1) {
            for (int i = 0; i < 32; ++i) own = {own.plain + pixels[i], own.squared + pixels[i] * pixels[i]};
        }
        Sums upto = running(own, lane);
        upto = {upto.plain + carried.plain, upto.squared + carried.squared};
        if (strip < strips) before[row * strips + strip] = {upto.plain - own.plain, upto.squared - own.squared};
        carried = {__shfl_sync(ALL, upto.plain, 31), __shfl_sync(ALL, upto.squared, 31)};
    }
}

// A warp walks down one strip of one picture.
extern "C" __global__ void tables(const unsigned char* __restrict__ grey, const Sums* __restrict__ before, int count,
                                  int height, int width, long long* __restrict__ sums, long long* __restrict__ squares) {
    constexpr int AHEAD = 8;  // rows whose reads are under way together
    int lane = threadIdx.x % 32, strips = (width + 31) / 32;
    size_t warp = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) / 32, picture = warp / strips;
    if (picture >= size_t(count)) return;
    int strip = warp % strips, x = strip * 32 + lane;
    size_t at = picture * (height + 1) * (width + 1) + x + 1;
    long long sum = 0, square = 0;
    auto write = [&] {
        if (x < width) sums[at] = sum, squares[at] = square;
        if (x == 0) sums[at - 1] = squares[at - 1] = 0;
        at += width + 1;
    };
    write();
    for (int top = 0; top < height; top += AHEAD) {
        unsigned pixels[AHEAD];
        Sums left[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            size_t row = picture * height + min(top + i, height - 1);
            pixels[i] = grey[row * width + min(x, width - 1)];
            left[i] = before[row * strips + strip];
        }
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            Sums row = running({pixels[i], pixels[i] * pixels[i]}, lane);
            sum += row.plain + left[i].plain;
            square += row.squared + left[i].squared;
            if (top + i < height) write();
        }
    }
}
