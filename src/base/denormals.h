/* TensorFlow computes with denormal floats flushed to zero. Doing the same gives its numbers, and
 * keeps an optimizer's decaying slots off the processor's slow path. */
#pragma once

/* For the calling thread, from now on. */
static inline void flush_denormals(void)
{
#if defined(__x86_64__)
    const unsigned flush_results = 0x8000, flush_operands = 0x0040;

    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | flush_results | flush_operands);
#elif defined(__aarch64__)
    unsigned long control;

    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1UL << 24));
#endif
}
