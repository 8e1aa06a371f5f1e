// Makes the CUDA kernel in KERNEL_FILE a function for the CPU. A block's threads are fibres that change at barriers,
// forwards in even blocks and backwards in odd ones, so that a missing barrier shows. The PTX of kernel/cuda.cl is
// replaced by what NVIDIA's manual says that it does.
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

#define VECTORS(name, type) \
    struct alignas(2 * sizeof(type)) name##2 { type x, y; }; \
    struct alignas(4 * sizeof(type)) name##4 { type x, y, z, w; };
VECTORS(float, float)
VECTORS(ushort, unsigned short)
#undef VECTORS

#define MATHS(name) static float name(float x) { return __builtin_##name##f(x); }
MATHS(ceil) MATHS(cos) MATHS(erf) MATHS(exp) MATHS(expm1) MATHS(fabs) MATHS(floor) MATHS(log) MATHS(log1p) MATHS(rint)
MATHS(sin) MATHS(sqrt) MATHS(tanh)
static float rsqrt(float x) { return 1 / sqrt(x); }
static float pow(float x, float y) { return __builtin_powf(x, y); }
static float fmax(float x, float y) { return __builtin_fmaxf(x, y); }
static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static float widen(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short narrow(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, fibres[1024];
static void __syncthreads() { swapcontext(&fibres[threadIdx.x], &scheduler); }

// Lane i holds sums 8i to 8i + 7. A block of halves is left where it lies.
struct half_block { const unsigned short *from; int stride; };
struct sum_block { float part[8]; };

static void require_aligned(const void *start, long row_bytes) {
    if (((long)start | row_bytes) % 32)
        __builtin_trap();
}

static void load_left(half_block *block, const unsigned short *from, int stride) {
    require_aligned(from, 2 * stride);
    *block = {from, stride};
}
#define load_right load_left

static void multiply_blocks(sum_block *sums, const half_block *a, const half_block *b) {
    for (int i = 0, at = threadIdx.x % 32 * 8; i < 8; i++, at++)
        for (int k = 0; k < 16; k++)
            sums->part[i] += widen(a->from[at / 16 * a->stride + k]) * widen(b->from[k * b->stride + at % 16]);
}

static void store_block(float *to, const sum_block *sums, int stride) {
    require_aligned(to, 4 * stride);
    for (int i = 0, at = threadIdx.x % 32 * 8; i < 8; i++, at++)
        to[at / 16 * stride + at % 16] = sums->part[i];
}

#include KERNEL_FILE

static void **values;
static unsigned finished;

template <typename... Types> constexpr int count_of(void (*)(Types...)) { return sizeof...(Types); }

// Braces evaluate in order.
template <typename... Types> static void call(void (*kernel)(Types...)) {
    struct in_order {
        in_order(void (*function)(Types...), Types... arguments) { function(arguments...); }
    };
    void **next = values;
    in_order{kernel, *(Types *)*next++...};
}

static void run_thread() {
    call(KERNEL_NAME);
    finished++;
}

extern "C" const int parameter_count = count_of(KERNEL_NAME);

extern "C" void run_kernel(unsigned blocks, unsigned threads, void **parameters) {
    static char stacks[THREADS][64 << 10];
    if (threads != THREADS)
        __builtin_trap();
    values = parameters;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        finished = 0;
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
            if (!SHARED_BYTES) {
                run_thread();
                continue;
            }
            ucontext_t *fibre = &fibres[threadIdx.x];
            getcontext(fibre);
            fibre->uc_stack = {stacks[threadIdx.x], 0, sizeof *stacks};
            fibre->uc_link = &scheduler;
            makecontext(fibre, run_thread, 0);
        }
        while (!finished)
            for (unsigned i = 0; i < threads; i++) {
                threadIdx.x = blockIdx.x % 2 ? threads - 1 - i : i;
                swapcontext(&scheduler, &fibres[threadIdx.x]);
            }
        if (finished != threads) // some threads missed a barrier
            __builtin_trap();
    }
}
