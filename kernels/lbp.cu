// Colour local binary patterns: from RGB crops to their six histograms, in one pass. lbp.py holds the twin.
//
// A block takes a crop. A warp walks down a strip of 32 columns, keeps three rows in registers, and gets each pixel's
// left and right neighbours from its neighbouring lanes. Three planes share a word, ten bits each.

constexpr int PLANES = 6, BINS = 256;
constexpr int STRIP = 30, BAND = 48;  // the codes that a warp makes in a row, and its rows
constexpr unsigned ALL = 0xffffffffu, CARRIES = 256u | 256u << 10 | 256u << 20;

struct Pixel {
    unsigned hsv, ycc;
};

struct Row {
    Pixel left, centre, right;
};

// The fixed-point arithmetic of 8-bit colour conversion, which rounds as the twin's does.
__device__ Pixel convert(const unsigned char* rgb, const int* per_value, const int* per_chroma) {
    int r = rgb[0], g = rgb[1], b = rgb[2];
    int v = max(r, max(g, b)), chroma = v - min(r, min(g, b));
    int s = (chroma * per_value[v] + 2048) >> 12;
    int h = v == r ? g - b : v == g ? b - r + 2 * chroma : r - g + 4 * chroma;
    h = (h * per_chroma[chroma] + 2048) >> 12;
    h += h < 0 ? 180 : 0;
    int y = (4899 * r + 9617 * g + 1868 * b + 8192) >> 14;
    int cb = min(255, ((b - y) * 9241 + (128 << 14) + 8192) >> 14);
    int cr = max(0, min(255, ((r - y) * 11682 + (128 << 14) + 8192) >> 14));
    return {unsigned(h | s << 10 | v << 20), unsigned(y | cb << 10 | cr << 20)};
}

__device__ Row with_neighbours(Pixel own) {
    return {{__shfl_up_sync(ALL, own.hsv, 1), __shfl_up_sync(ALL, own.ycc, 1)},
            own,
            {__shfl_down_sync(ALL, own.hsv, 1), __shfl_down_sync(ALL, own.ycc, 1)}};
}

// Shifts in one bit for each plane: 256 + neighbour - centre keeps its ninth bit when the neighbour is no less.
__device__ void compare(Pixel& codes, Pixel neighbour, Pixel centre) {
    codes.hsv = codes.hsv >> 1 | ((CARRIES - centre.hsv + neighbour.hsv) & CARRIES);
    codes.ycc = codes.ycc >> 1 | ((CARRIES - centre.ycc + neighbour.ycc) & CARRIES);
}

extern "C" __global__ void histograms(const unsigned char* __restrict__ crops, int height, int width, int* counts) {
    __shared__ int bins[PLANES * BINS], per_value[256], per_chroma[256];
    for (int i = threadIdx.x; i < PLANES * BINS; i += blockDim.x) bins[i] = 0;
    for (int i = threadIdx.x; i < 256; i += blockDim.x) {
        per_value[i] = i ? ((255 << 13) + i) / (2 * i) : 0;
        per_chroma[i] = i ? ((30 << 13) + i) / (2 * i) : 0;
    }
    __syncthreads();

    const unsigned char* crop = crops + size_t(blockIdx.x) * height * width * 3;
    int lane = threadIdx.x % 32, strips = (width - 3) / STRIP + 1, bands = (height - 3) / BAND + 1;
    for (int part = threadIdx.x / 32; part < strips * bands; part += blockDim.x / 32) {
        int x = part % strips * STRIP + lane, top = part / strips * BAND, end = min(top + BAND + 2, height);
        bool counted = lane >= 1 && lane <= STRIP && x < width - 1;
        const unsigned char* pixel = crop + (size_t(top) * width + min(x, width - 1)) * 3;
        Row above = with_neighbours(convert(pixel, per_value, per_chroma));
        Row level = with_neighbours(convert(pixel += 3 * width, per_value, per_chroma));
#pragma unroll 3
        for (int y = top + 2; y < end; ++y) {
            Row below = with_neighbours(convert(pixel += 3 * width, per_value, per_chroma));
            Pixel codes = {0, 0};
            const Pixel lowest_bit_first[8] = {level.left,  below.left,  below.centre, below.right,
                                               level.right, above.right, above.centre, above.left};
#pragma unroll
            for (int i = 0; i < 8; ++i) compare(codes, lowest_bit_first[i], level.centre);
            if (counted) {
#pragma unroll
                for (int plane = 0; plane < 3; ++plane) {
                    atomicAdd(&bins[plane * BINS + (codes.hsv >> (10 * plane + 1) & 255)], 1);
                    atomicAdd(&bins[(plane + 3) * BINS + (codes.ycc >> (10 * plane + 1) & 255)], 1);
                }
            }
            above = level;
            level = below;
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < PLANES * BINS; i += blockDim.x) counts[size_t(blockIdx.x) * PLANES * BINS + i] = bins[i];
}
