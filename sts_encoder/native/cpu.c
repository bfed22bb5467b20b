/* Tells the loader which variant of the kernels this processor can run. */
#include <stdint.h>

#ifdef __x86_64__
#include <cpuid.h>

/* Asks the processor itself: __builtin_cpu_supports finds nothing in a shared library that Zig links. */
int64_t has_avx2(void) {
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C, sse_and_avx_state = 6;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return 0;
    /* The system must also save the wide registers when it switches threads. */
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & sse_and_avx_state) != sse_and_avx_state) return 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}
#else
int64_t has_avx2(void) { return 0; }
#endif
