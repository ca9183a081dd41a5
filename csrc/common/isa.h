// The instruction sets that kernels are compiled for (see CMakeLists.txt), and which of them this CPU runs.
#pragma once

#ifdef NEAW_EMULATE_WIDE
#define NEAW_EMULATED_ISAS(X) X(emulated512, true)
#else
#define NEAW_EMULATED_ISAS(X)
#endif

#ifdef __x86_64__
#define NEAW_X86_ISAS(X)                                                                  \
  X(avx512, __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&    \
                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) \
  X(avx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define NEAW_X86_ISAS(X)
#endif

// Calls X(namespace, this CPU runs it) for each, fastest first.
#define NEAW_FOR_EACH_ISA(X) NEAW_X86_ISAS(X) X(baseline, true) NEAW_EMULATED_ISAS(X)
