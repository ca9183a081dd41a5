neaw_add_module(_neaw_classifier SOURCES module.cpp SIMD_SOURCES steps.cpp)
