# Bound by memory, so one instruction set is enough.
neaw_add_module(_neaw_checks SOURCES module.cpp)
target_link_libraries(_neaw_checks PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
