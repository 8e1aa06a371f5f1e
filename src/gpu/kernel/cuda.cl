/* The kernels' dialect in CUDA C. It includes nothing, so NVRTC needs no headers. */
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS) KERNEL_NAME
#define DEVICE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define RESTRICT __restrict__
#define SHARED_FLOATS(name, count) __shared__ __align__(32) float name[count]
#define BARRIER() __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP ((int)blockIdx.x)
#define FROM_BITS(bits) __uint_as_float(bits)

#ifdef __CUDA_ARCH__
DEVICE float widen(const unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE unsigned short narrow(const float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

#if __CUDA_ARCH__ >= 700
/* Tensor cores. A warp holds a 16 x 16 block, in an order that is the hardware's own. In shared memory a block is
 * row-major, and each row starts at a multiple of 32 bytes. */
typedef struct {
    unsigned part[8];
} half_block;

typedef struct {
    float part[8];
} sum_block;

#define EIGHT(kind, p) kind(p[0]), kind(p[1]), kind(p[2]), kind(p[3]), kind(p[4]), kind(p[5]), kind(p[6]), kind(p[7])
#define SHARED_ADDRESS(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define LOAD_BLOCK(side, block, from, stride) \
    asm volatile("wmma.load." side ".sync.aligned.row.m16n16k16.shared.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], %9;" \
                 : EIGHT("=r", block->part) \
                 : SHARED_ADDRESS(from), "r"(stride) \
                 : "memory")

DEVICE void load_left(half_block *block, const unsigned short *from, const int stride) {
    LOAD_BLOCK("a", block, from, stride);
}

DEVICE void load_right(half_block *block, const unsigned short *from, const int stride) {
    LOAD_BLOCK("b", block, from, stride);
}

DEVICE void multiply_blocks(sum_block *sums, const half_block *left, const half_block *right) {
    asm volatile("wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, "
                 "{%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19,%20,%21,%22,%23}, {%0,%1,%2,%3,%4,%5,%6,%7};"
                 : EIGHT("+f", sums->part)
                 : EIGHT("r", left->part), EIGHT("r", right->part));
}

DEVICE void store_block(float *to, const sum_block *sums, const int stride) {
    asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [%0], {%1,%2,%3,%4,%5,%6,%7,%8}, %9;"
                 :
                 : SHARED_ADDRESS(to), EIGHT("f", sums->part), "r"(stride)
                 : "memory");
}
#endif
