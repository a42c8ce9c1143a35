// Views of RGB frames: cut, scaled, turned upright and corrected in colour. views.py and resample.py hold the twin.

struct View {
    const unsigned char* first;  // the top left pixel of the part that is read
    int pitch, columns, rows, halvings;  // the part's size is counted after halving
    int swapped, mirror_x, mirror_y;
    float across, left, down, top;  // from a pixel of the view to a place in the halved part
    int colour[3][3];  // in units of 2**-14
};

constexpr int MOST_HALVINGS = 15;

// One pixel of the part after it was halved. Each halving rounds, so the block is summed in Z order, four at a time.
__device__ void halved(const View& view, int x, int y, float (&rgb)[3]) {
    int halvings = view.halvings;
    x = max(0, min(view.columns - 1, x)) << halvings;
    y = max(0, min(view.rows - 1, y)) << halvings;
    const unsigned char* corner = view.first + size_t(y) * view.pitch + 3 * x;
    if (halvings == 0) {
        for (int c = 0; c < 3; ++c) rgb[c] = corner[c];
        return;
    }
    constexpr unsigned TWOS = 2u | 2u << 10 | 2u << 20, BYTES = 255u | 255u << 10 | 255u << 20;
    unsigned sums[MOST_HALVINGS], mean = 0;  // the three channels share a word
    for (unsigned quad = 0; quad < 1u << 2 * (halvings - 1); ++quad) {
        int column = 0, row = 0;
        for (int bit = 0; bit < halvings - 1; ++bit) {
            column |= (quad >> 2 * bit & 1) << bit;
            row |= (quad >> (2 * bit + 1) & 1) << bit;
        }
        const unsigned char *a = corner + size_t(2 * row) * view.pitch + 6 * column, *b = a + view.pitch;
        unsigned sum = TWOS;
        for (int c = 0; c < 3; ++c) sum += (a[c] + a[c + 3] + b[c] + b[c + 3]) << 10 * c;
        mean = sum >> 2 & BYTES;
        for (int level = 0; level < halvings - 1; ++level) {
            unsigned place = quad >> 2 * level & 3;
            sums[level] = (place ? sums[level] : TWOS) + mean;
            if (place < 3) break;
            mean = sums[level] >> 2 & BYTES;
        }
    }
    for (int c = 0; c < 3; ++c) rgb[c] = mean >> 10 * c & 255;
}

// Blocks are (view, run of pixels), with a thread for each pixel.
extern "C" __global__ void cut(const View* __restrict__ views, int width, int height, unsigned char* out) {
    int index = blockIdx.y * blockDim.x + threadIdx.x;
    if (index >= width * height) return;
    const View& view = views[blockIdx.x];
    int x = index % width, y = index / width;
    if (view.mirror_x) x = width - 1 - x;
    if (view.mirror_y) y = height - 1 - y;
    float u = fmaf(view.across, view.swapped ? y : x, view.left);
    float v = fmaf(view.down, view.swapped ? x : y, view.top);
    int column = floorf(u), row = floorf(v);
    float near[2][2][3];
    int rgb[3];
    for (int i = 0; i < 4; ++i) halved(view, column + i % 2, row + i / 2, near[i / 2][i % 2]);
    for (int c = 0; c < 3; ++c) {
        float upper = fmaf(u - column, near[0][1][c] - near[0][0][c], near[0][0][c]);
        float lower = fmaf(u - column, near[1][1][c] - near[1][0][c], near[1][0][c]);
        rgb[c] = rintf(fmaf(v - row, lower - upper, upper));
    }
    for (int c = 0; c < 3; ++c) {
        const int* mix = view.colour[c];
        int value = (mix[0] * rgb[0] + mix[1] * rgb[1] + mix[2] * rgb[2] + 8192) >> 14;
        out[(size_t(blockIdx.x) * width * height + index) * 3 + c] = min(255, max(0, value));
    }
}
