/* The kernels' dialect in OpenCL C 1.2. Halves are only stored, which needs no extension. */
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void KERNEL_NAME
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define RESTRICT restrict
#define SHARED_FLOATS(name, count) __local float name[count] __attribute__((aligned(32)))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP ((int)get_group_id(0))
#define FROM_BITS(bits) as_float(bits)

DEVICE float widen(const ushort bits) {
    return vload_half(0, (const half *)&bits);
}

DEVICE ushort narrow(const float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}
