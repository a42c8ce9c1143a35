// From a YOLO's cells to one box for each face. boxes.py holds the twin, and says how boxes are merged.

constexpr unsigned ALL = 0xffffffffu;

struct Box {
    float x, y, width, height, score;  // a candidate whose score is negative has been dealt with
};

__device__ float warp_sum(float value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(ALL, value, step);
    return value;
}

__device__ float shared_area(Box a, Box b) {
    return fmaxf(0, fminf(a.x + a.width, b.x + b.width) - fmaxf(a.x, b.x)) *
           fmaxf(0, fminf(a.y + a.height, b.y + b.height) - fmaxf(a.y, b.y));
}

// A block is one warp, and takes one picture. `kept` is (rank, picture), so that its used part is its start.
extern "C" __global__ void decode(const float* __restrict__ outputs, const float* __restrict__ grid, int cells,
                                  float least_logit, float unit, float overlap, float same, Box* scratch, Box* kept,
                                  int* counts) {
    int lane = threadIdx.x, found = 0, rank = 0;
    Box* boxes = scratch + size_t(blockIdx.x) * cells;
    for (int cell = lane; cell - lane < cells; cell += 32) {
        const float* output = outputs + (size_t(blockIdx.x) * cells + cell) * 5;
        bool hit = cell < cells && output[0] > least_logit;
        unsigned hits = __ballot_sync(ALL, hit);
        if (hit) {
            float stride = grid[3 * cell + 2];
            float width = expf(output[3]) * stride * unit, height = expf(output[4]) * stride * unit;
            boxes[found + __popc(hits & ((1u << lane) - 1))] = {
                grid[3 * cell] + output[1] * stride - width / 2, grid[3 * cell + 1] + output[2] * stride - height / 2,
                width, height, 1 / (1 + expf(-output[0]))};
        }
        found += __popc(hits);
    }
    while (true) {
        __syncwarp();
        float highest = -1;
        int best = 0;
        for (int i = lane; i < found; i += 32)
            if (boxes[i].score > highest) highest = boxes[i].score, best = i;
        for (int step = 16; step; step /= 2) {
            float score = __shfl_xor_sync(ALL, highest, step);
            int index = __shfl_xor_sync(ALL, best, step);
            if (score > highest || (score == highest && index < best)) highest = score, best = index;
        }
        if (highest < 0) break;
        Box top = boxes[best], sum = {};
        __syncwarp();
        for (int i = lane; i < found; i += 32) {
            Box box = boxes[i];
            if (box.score < 0) continue;
            float shared = shared_area(top, box), area = box.width * box.height, top_area = top.width * top.height;
            float weight = i == best || shared / fmaxf(top_area + area - shared, 1e-6f) > same ? box.score : 0;
            sum = {sum.x + weight * box.x, sum.y + weight * box.y, sum.width + weight * box.width,
                   sum.height + weight * box.height, sum.score + weight};
            if (i == best || shared > overlap * fminf(top_area, area)) boxes[i].score = -1;
        }
        float total = warp_sum(sum.score);
        Box mean = {warp_sum(sum.x) / total, warp_sum(sum.y) / total, warp_sum(sum.width) / total,
                    warp_sum(sum.height) / total, highest};
        if (lane == 0) kept[size_t(rank) * gridDim.x + blockIdx.x] = mean;
        ++rank;
    }
    if (lane == 0) counts[blockIdx.x] = rank;
}
