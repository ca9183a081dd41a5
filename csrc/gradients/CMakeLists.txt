# Bound by memory, so one instruction set is enough.
neaw_add_module(_neaw_gradients SOURCES module.cpp)
