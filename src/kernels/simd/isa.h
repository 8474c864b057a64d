/* Instruction sets, chosen at run time. Any thread may call these.
 *
 * The build compiles each file named *.isa.c once per instruction set. Such a file holds plain
 * loops for the compiler to vectorise, and exports one table of them under ISA_NAME(name). Products
 * and sums are never fused, so every version gives the same bits. */
#pragma once

#include <stdbool.h>

enum isa {
    ISA_PORTABLE,
    ISA_AVX2,
    ISA_AVX512,
    ISA_COUNT
};

bool isa_is_supported(enum isa isa);
enum isa isa_best(void);
const char *isa_name(enum isa isa);

/* ISA_DECLARE(struct loops, loops) in a header; ISA_SELECT(loops, isa_best()) points to a table. */
#ifdef __x86_64__
#define ISA_DECLARE(type, name) extern const type name##_portable, name##_avx2, name##_avx512
#define ISA_SELECT(name, isa)                                                                      \
    ((isa) == ISA_AVX512 ? &name##_avx512 : (isa) == ISA_AVX2 ? &name##_avx2 : &name##_portable)
#else
#define ISA_DECLARE(type, name) extern const type name##_portable
#define ISA_SELECT(name, isa) (&name##_portable)
#endif

#if defined(BUILD_AVX512)
#define ISA_NAME(name) name##_avx512
#elif defined(BUILD_AVX2)
#define ISA_NAME(name) name##_avx2
#else
#define ISA_NAME(name) name##_portable
#endif
