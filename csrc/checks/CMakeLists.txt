# Bound by memory, so one instruction set is enough.
neaw_add_module(_neaw_checks SOURCES module.cpp)
