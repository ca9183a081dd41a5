cmake_minimum_required(VERSION 3.24)
project(neaw_kernels LANGUAGES CXX)

set(NEAW_INTERFACE_VERSION 3) # must equal INTERFACE_VERSION in neaw_kernels/native.py
set(NEAW_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(NEAW_EMULATE_WIDE "Also compile the kernels at AVX-512's vector width for any CPU, to test that code" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # link-time optimisation could move code between instruction sets
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT pybind11_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                  OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(pybind11 CONFIG REQUIRED)

add_library(neaw_options INTERFACE)
target_include_directories(neaw_options INTERFACE csrc)
target_compile_definitions(neaw_options INTERFACE NEAW_INTERFACE_VERSION=${NEAW_INTERFACE_VERSION})
# Kernels fuse multiply and add only where they say so: equal inputs must give equal bits in every unrolled copy.
target_compile_options(neaw_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno>)
if(NEAW_SANITIZE)
  target_compile_options(neaw_options INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-O1 -g1 -fsanitize=${NEAW_SANITIZE} -fno-sanitize-recover=all>)
  target_link_options(neaw_options INTERFACE -fsanitize=${NEAW_SANITIZE})
endif()

# The kernels run on torch's threads; see csrc/common/parallel.h. By its full name, since LLVM's libgomp.so is libomp.
include(CheckLibraryExists)
check_library_exists(-l:libgomp.so.1 GOMP_parallel "" NEAW_LIBGOMP)
if(NEAW_LIBGOMP)
  target_compile_definitions(neaw_options INTERFACE NEAW_LIBGOMP)
  target_link_libraries(neaw_options INTERFACE -l:libgomp.so.1)
else()
  message(WARNING "libgomp.so.1 was not found: the CPU kernels will run on one thread")
endif()

# Instruction sets, plainest first, so that the linker keeps the plainest copy of any inline function that they share.
set(NEAW_ISAS baseline)
set(NEAW_FLAGS_baseline -DNEAW_VECTOR_BYTES=16)
if(NEAW_EMULATE_WIDE)
  list(APPEND NEAW_ISAS emulated512)
  set(NEAW_FLAGS_emulated512 -DNEAW_VECTOR_BYTES=64)
  target_compile_definitions(neaw_options INTERFACE NEAW_EMULATE_WIDE)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND NEAW_ISAS avx2 avx512)
  set(NEAW_FLAGS_avx2 -DNEAW_VECTOR_BYTES=32 -mavx2 -mfma -mprfchw)
  set(NEAW_FLAGS_avx512 -DNEAW_VECTOR_BYTES=64 -mavx2 -mfma -mprfchw -mavx512f -mavx512dq -mavx512vl -mavx512bw)
endif()

# neaw_add_module(NAME SOURCES ... [SIMD_SOURCES ...]): a Python module. SIMD sources are compiled once for each
# instruction set, with NEAW_ISA as their namespace.
function(neaw_add_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;SIMD_SOURCES" ${ARGN})
  pybind11_add_module(${name} NO_EXTRAS ${ARG_SOURCES})
  if(ARG_SIMD_SOURCES)
    foreach(isa IN LISTS NEAW_ISAS)
      add_library(${name}_${isa} OBJECT ${ARG_SIMD_SOURCES})
      target_compile_options(${name}_${isa} PRIVATE -DNEAW_ISA=${isa} ${NEAW_FLAGS_${isa}})
      target_link_libraries(${name}_${isa} PRIVATE neaw_options)
      target_link_libraries(${name} PRIVATE ${name}_${isa})
    endforeach()
  endif()
  target_link_libraries(${name} PRIVATE neaw_options)
  install(TARGETS ${name} LIBRARY DESTINATION .)
endfunction()

file(GLOB modules CONFIGURE_DEPENDS csrc/*/CMakeLists.txt)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
