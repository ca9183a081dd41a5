# Bound by memory, so one instruction set is enough.
neaw_add_module(_neaw_gradients SOURCES module.cpp)
target_link_libraries(_neaw_gradients PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
