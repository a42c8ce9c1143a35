// The Viola-Jones pyramid and cascade, over a batch of pictures. pyramid.py, haar.py and cascade.py hold the twin.
// In each kernel, blocks are (run of pixels or windows, picture), with a thread for each.

constexpr int BORDER = 4, UNIT = 1 << 16;
constexpr int WINDOW = 24, AREA = WINDOW * WINDOW, STRIDE = 2, BINS = 16, LEAST_DEVIATION = 4, GAIN_UNIT = 1 << 26;

struct Rectangle {
    int x, y, width, height;
};

struct Feature {
    Rectangle coloured, white;
    int weight, low, shift;
};

struct Hit {
    int picture, level, y, x, score;
};

__device__ int place() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void luma(const unsigned char* __restrict__ rgb, int pixels, unsigned char* grey) {
    if (place() >= pixels) return;
    size_t at = size_t(blockIdx.y) * pixels + place();
    grey[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2] + 128) >> 8;
}

extern "C" __global__ void halve(const unsigned char* __restrict__ grey, int height, int width, unsigned char* half) {
    int rows = height / 2, columns = width / 2;
    if (place() >= rows * columns) return;
    const unsigned char* a = grey + (size_t(blockIdx.y) * height + place() / columns * 2) * width + place() % columns * 2;
    half[size_t(blockIdx.y) * rows * columns + place()] = (a[0] + a[1] + a[width] + a[width + 1] + 2) >> 2;
}

// Where a level's row or column lies in its octave, in 256ths of a pixel.
__device__ int tap(int at, int length, int step) {
    return min(max((at - BORDER) * (long long)step + (step - UNIT) / 2, 0ll), (length - 1) * (long long)UNIT) >> 8;
}

extern "C" __global__ void interpolate(const unsigned char* __restrict__ octave, int height, int width, int step,
                                       int rows, int columns, unsigned char* level) {
    if (place() >= rows * columns) return;
    int y = tap(place() / columns, height, step), x = tap(place() % columns, width, step);
    const unsigned char* picture = octave + size_t(blockIdx.y) * height * width;
    const unsigned char *upper = picture + (y >> 8) * width, *lower = picture + min((y >> 8) + 1, height - 1) * width;
    auto blended = [&](int column) { return upper[column] * (256 - (y & 255)) + lower[column] * (y & 255); };
    int value = blended(x >> 8) * (256 - (x & 255)) + blended(min((x >> 8) + 1, width - 1)) * (x & 255);
    level[size_t(blockIdx.y) * rows * columns + place()] = (value + (1 << 15)) >> 16;
}

__device__ unsigned sum_of(const long long* window, int pitch, Rectangle r) {
    const long long *top = window + r.y * pitch + r.x, *bottom = top + r.height * pitch;
    return top[0] - top[r.width] - bottom[0] + bottom[r.width];
}

// `found` counts every hit, also those for which `hits` has no room.
extern "C" __global__ void scan(const long long* __restrict__ sums, const long long* __restrict__ squares, int height,
                                int width, int level, const Feature* __restrict__ features,
                                const int* __restrict__ votes, const int* __restrict__ stage_ends,
                                const int* __restrict__ thresholds, int stages, Hit* hits, int room, int* found) {
    int rows = (height - WINDOW) / STRIDE + 1, columns = (width - WINDOW) / STRIDE + 1, pitch = width + 1;
    if (place() >= rows * columns) return;
    int y = place() / columns * STRIDE, x = place() % columns * STRIDE;
    size_t corner = (size_t(blockIdx.y) * (height + 1) + y) * pitch + x;
    const Rectangle whole = {0, 0, WINDOW, WINDOW};
    double total = sum_of(sums + corner, pitch, whole), squared = sum_of(squares + corner, pitch, whole);
    unsigned gain = GAIN_UNIT / max(int(sqrt(AREA * squared - total * total)), AREA * LEAST_DEVIATION);
    int score = 0;
    for (int stage = 0, index = 0; stage < stages; ++stage) {
        for (; index < stage_ends[stage]; ++index) {
            Feature f = features[index];
            unsigned value = f.weight * sum_of(sums + corner, pitch, f.coloured) - sum_of(sums + corner, pitch, f.white);
            score += votes[index * BINS + min(max(int(value * gain - f.low) >> f.shift, 0), BINS - 1)];
        }
        if (score < thresholds[stage]) return;
    }
    int slot = atomicAdd(found, 1);
    if (slot < room) hits[slot] = {int(blockIdx.y), level, y, x, score};
}
