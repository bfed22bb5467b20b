/* Tells the loader which variant of the kernels this processor can run. */
#include <stdint.h>

#ifdef __x86_64__
#include <cpuid.h>

/* Asks the processor itself: __builtin_cpu_supports finds nothing in a shared library that Zig links.
   The system must also save these `registers` when it switches threads. */
static int has(unsigned registers, unsigned subleaf, unsigned in_a, unsigned in_b, unsigned in_c) {
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return 0;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & registers) != registers) return 0;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || a < subleaf || !(b & bit_AVX2)) return 0;
    __get_cpuid_count(7, subleaf, &a, &b, &c, &d);
    return (a & in_a) == in_a && (b & in_b) == in_b && (c & in_c) == in_c;
}

/* By number, since an old compiler's header lacks the names. */
enum { YMM = 0x06, ZMM = 0xe6, AVX_VNNI = 1 << 4, AVX512_VNNI = 1 << 11 };
#define AVX512_F_DQ_BW_VL (1u << 16 | 1u << 17 | 1u << 30 | 1u << 31)

int64_t has_avx2(void) { return has(YMM, 0, 0, 0, 0); }
int64_t has_avxvnni(void) { return has(YMM, 1, AVX_VNNI, 0, 0); }
int64_t has_avx512(void) { return has(ZMM, 0, 0, AVX512_F_DQ_BW_VL, AVX512_VNNI); }
#else
/* Every 64-bit ARM processor has it. */
int64_t has_neon(void) { return 1; }

#if defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>

enum { DOT_PRODUCTS = 1 << 20 };
int64_t has_dotprod(void) { return !!(getauxval(AT_HWCAP) & DOT_PRODUCTS); }
#elif defined(__APPLE__)
int64_t has_dotprod(void) { return 1; }
#else
int64_t has_dotprod(void) { return 0; }
#endif
#endif
