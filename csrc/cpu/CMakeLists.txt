neaw_add_module(_neaw_cpu SOURCES bindings.cpp SIMD_SOURCES run.cpp)
