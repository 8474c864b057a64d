#include "kernels/simd/isa.h"

bool isa_is_supported(enum isa isa)
{
#ifdef __x86_64__
    if (isa == ISA_AVX2)
        return __builtin_cpu_supports("avx2");
    if (isa == ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
#endif
    return isa == ISA_PORTABLE;
}

enum isa isa_best(void)
{
    enum isa isa = ISA_COUNT - 1;

    while (!isa_is_supported(isa))
        isa--;
    return isa;
}

const char *isa_name(enum isa isa)
{
    static const char *const names[ISA_COUNT] = {"portable", "avx2", "avx512"};

    return names[isa];
}
