// The magnitudes of four complex Gabor responses to the grey of RGB crops. gabor.py holds the twin.

constexpr int ORIENTATIONS = 4, RADIUS = 3, SIDE = 2 * RADIUS + 1, TAPS = SIDE * SIDE;
constexpr int TILE = 16, PADDED = TILE + 2 * RADIUS;

// Blocks are (crop, tile), with a thread for each pixel of the tile.
extern "C" __global__ void magnitudes(const unsigned char* __restrict__ crops, int height, int width,
                                      const int* __restrict__ taps, int shift, unsigned char* planes) {
    __shared__ int grey[PADDED][PADDED], weights[2 * ORIENTATIONS * TAPS];
    int across = (width + TILE - 1) / TILE, left = blockIdx.y % across * TILE, top = blockIdx.y / across * TILE;
    size_t first = size_t(blockIdx.x) * height * width;
    for (int i = threadIdx.x; i < 2 * ORIENTATIONS * TAPS; i += blockDim.x) weights[i] = taps[i];
    for (int i = threadIdx.x; i < PADDED * PADDED; i += blockDim.x) {
        int x = max(0, min(width - 1, left + i % PADDED - RADIUS));
        int y = max(0, min(height - 1, top + i / PADDED - RADIUS));
        const unsigned char* rgb = crops + (first + y * width + x) * 3;
        grey[i / PADDED][i % PADDED] = (9798 * rgb[0] + 19235 * rgb[1] + 3735 * rgb[2] + 16384) >> 15;
    }
    __syncthreads();

    int column = threadIdx.x % TILE, row = threadIdx.x / TILE;
    if (left + column >= width || top + row >= height) return;
    int responses[2 * ORIENTATIONS] = {};
    for (int tap = 0; tap < TAPS; ++tap) {
        int pixel = grey[row + tap / SIDE][column + tap % SIDE];
        for (int i = 0; i < 2 * ORIENTATIONS; ++i) responses[i] += pixel * weights[i * TAPS + tap];
    }
    unsigned char* out = planes + (first + (top + row) * width + left + column) * ORIENTATIONS;
    for (int i = 0; i < ORIENTATIONS; ++i) {
        long long real = responses[2 * i], imaginary = responses[2 * i + 1];
        // Below 256 squared, a float's root has the same whole part as the true one.
        long long squared = (real * real + imaginary * imaginary) >> (2 * shift);
        out[i] = squared >= 255 * 255 ? 255 : int(sqrtf(float(squared)));
    }
}
