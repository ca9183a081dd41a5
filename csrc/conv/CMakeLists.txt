neaw_add_module(_neaw_conv SOURCES module.cpp SIMD_SOURCES kernels.cpp)
