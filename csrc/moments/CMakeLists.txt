neaw_add_module(_neaw_moments SOURCES module.cpp SIMD_SOURCES moments.cpp)
