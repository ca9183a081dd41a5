# NEAW_CUDA=1 demands the CUDA module and NEAW_CUDA=0 skips it; unset, it is built wherever nvcc is found.
# A compiler that is found and then fails stops the build.
set(wanted "$ENV{NEAW_CUDA}")
if(NOT wanted MATCHES "^[01]?$")
  message(FATAL_ERROR "NEAW_CUDA is '${wanted}'; set it to 1 to demand the CUDA module, or to 0 to skip it")
elseif(wanted STREQUAL "0")
  message(STATUS "NEAW_CUDA=0: skipping the CUDA module")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(NEAW_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NEAW_NVCC)
    set(CMAKE_CUDA_COMPILER ${NEAW_NVCC})
  elseif(wanted STREQUAL "1")
    message(FATAL_ERROR "NEAW_CUDA=1 demands the CUDA module, but nvcc was not found; put it on PATH or set CUDA_HOME")
  else()
    message(STATUS "nvcc was not found: skipping the CUDA module; Triton will serve the GPU")
    return()
  endif()
endif()

message(STATUS "Building the CUDA module, which needs CUDA 12 or later; NEAW_CUDA=0 skips it")
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90) # sm_86 and sm_89 run sm_80's code, and later GPUs sm_90's PTX
endif()
enable_language(CUDA)

neaw_add_module(_neaw_cuda SOURCES bindings.cpp launch.cu)
set_target_properties(_neaw_cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
# As on the CPU, kernels fuse multiply and add only where they say so.
target_compile_options(_neaw_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-fmad=false -lineinfo -Xptxas=-warn-spills>)
set_source_files_properties(bindings.cpp PROPERTIES COMPILE_OPTIONS -O1) # half the compile time, and nothing hot
