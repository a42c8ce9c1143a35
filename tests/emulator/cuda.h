// Enough of CUDA to run our kernels, unchanged, on a CPU. Each thread of a block is a fiber that runs until it waits,
// so a missing barrier gives a wrong result. It shows that the arithmetic is right, and nothing about a real GPU.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#define __global__
#define __device__ static
#define __shared__ static
using std::max;
using std::min;

struct alignas(16) uint4 { unsigned x, y, z, w; };
static struct { unsigned x, y; } threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
struct Barrier { unsigned members, waiting, round; };
static Barrier block, warps[32];
static ucontext_t scheduler, fibers[1024];
static bool done[1024];
static unsigned long long slots[1024];
static std::function<void()> kernel;

static void release(Barrier& barrier) {
    if (barrier.waiting == barrier.members) barrier.waiting = 0, ++barrier.round;
}

static void wait(Barrier& barrier) {
    unsigned round = barrier.round;
    ++barrier.waiting;
    release(barrier);
    while (barrier.round == round) swapcontext(&fibers[threadIdx.x], &scheduler);
}

static void fiber() {
    kernel();
    done[threadIdx.x] = true;
    for (Barrier* barrier : {&block, &warps[threadIdx.x / 32]}) --barrier->members, release(*barrier);
}

static void run_block() {
    constexpr size_t STACK = 1 << 16;
    static std::unique_ptr<char[]> stacks(new char[1024 * STACK]);
    block = {blockDim.x, 0, 0};
    for (unsigned thread = 0; thread < blockDim.x; ++thread) {
        warps[thread / 32] = {32, 0, 0};
        done[thread] = false;
        if (!fibers[thread].uc_link) getcontext(&fibers[thread]);
        fibers[thread].uc_stack = {&stacks[thread * STACK], 0, STACK};
        fibers[thread].uc_link = &scheduler;
        makecontext(&fibers[thread], fiber, 0);
    }
    while (block.members)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
            if (!done[threadIdx.x]) swapcontext(&scheduler, &fibers[threadIdx.x]);
}

template <class... A, size_t... I>
static void call(void (*function)(A...), void** arguments, std::index_sequence<I...>) {
    function(*static_cast<A*>(arguments[I])...);
}

// Returns false if the arguments differ from the parameters in number or size.
template <class... A>
static bool launch(void (*function)(A...), const unsigned* shape, void** arguments, const char* sizes) {
    if (std::strcmp(sizes, std::vector<char>{char(sizeof(A))..., 0}.data())) return false;
    kernel = [=] { call(function, arguments, std::index_sequence_for<A...>()); };
    gridDim = {shape[0], shape[1]}, blockDim = {shape[2], 1};
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block();
    return true;
}

// Every lane offers a value, and gets what `read` makes of its warp's offers.
template <class T, class Read>
static auto exchange(T value, Read read) {
    std::memcpy(&slots[threadIdx.x], &value, sizeof value);
    wait(warps[threadIdx.x / 32]);
    auto result = read([](int lane) {
        T other;
        std::memcpy(&other, &slots[threadIdx.x / 32 * 32 + lane], sizeof other);
        return other;
    });
    wait(warps[threadIdx.x / 32]);
    return result;
}
}  // namespace emulator

#define EXPORT(name) \
    extern "C" bool launch_##name(const unsigned* shape, void** arguments, const char* sizes) { \
        return emulator::launch(name, shape, arguments, sizes); \
    }

static void __syncthreads() { emulator::wait(emulator::block); }
static void __syncwarp() { emulator::wait(emulator::warps[threadIdx.x / 32]); }

template <class T> static T __shfl_sync(unsigned, T value, int lane) {
    return emulator::exchange(value, [=](auto offer) { return lane < 0 || lane > 31 ? value : offer(lane); });
}
template <class T> static T __shfl_up_sync(unsigned m, T v, int by) { return __shfl_sync(m, v, threadIdx.x % 32 - by); }
template <class T> static T __shfl_down_sync(unsigned m, T v, int by) { return __shfl_sync(m, v, threadIdx.x % 32 + by); }
template <class T> static T __shfl_xor_sync(unsigned m, T v, int by) { return __shfl_sync(m, v, threadIdx.x % 32 ^ by); }

static unsigned __ballot_sync(unsigned, bool vote) {
    return emulator::exchange(vote, [](auto offer) {
        unsigned votes = 0;
        for (int lane = 0; lane < 32; ++lane) votes |= unsigned(offer(lane)) << lane;
        return votes;
    });
}

static unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 255) * (b >> shift & 255);
    return sum;
}

static int __popc(unsigned bits) { return __builtin_popcount(bits); }
template <class T> static T atomicAdd(T* target, T more) { return std::exchange(*target, *target + more); }
