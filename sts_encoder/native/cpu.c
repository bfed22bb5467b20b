/* Tells the loader which variant of the kernels this processor can run. */
#include <stdint.h>

int64_t has_avx2(void) {
#if defined(__x86_64__)
    /* Every processor with AVX2 and FMA has F16C too. */
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return 0;
#endif
}
