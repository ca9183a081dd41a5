neaw_add_module(_neaw_losses SOURCES module.cpp SIMD_SOURCES stages.cpp)
