# Turns CUDA on if a recent enough toolkit is there, unless FUSEGRAD_CUDA says otherwise.

find_package(CUDAToolkit 13 QUIET)
option(FUSEGRAD_CUDA "Build the CUDA back end" ${CUDAToolkit_FOUND})
if(NOT FUSEGRAD_CUDA)
  message(STATUS "fusegrad: building for the CPU only")
  return()
endif()

find_package(CUDAToolkit 13 REQUIRED)
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # Machine code for Hopper, and PTX that the driver compiles for any other GPU from Ampere on.
  # CMAKE_CUDA_ARCHITECTURES cannot ask for both from one run of the compiler's slow front end.
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(unchosen "$<AND:$<COMPILE_LANGUAGE:CUDA>,$<NOT:$<BOOL:$<TARGET_PROPERTY:CUDA_ARCHITECTURES>>>>")
  add_compile_options("$<${unchosen}:--gpu-architecture=compute_80;--gpu-code=sm_90$<COMMA>compute_80>")
endif()
set(CMAKE_CUDA_STANDARD 20)
enable_language(CUDA)

# Compiles a target for Hopper alone. A kernel that spills registers is an error.
function(fusegrad_for_hopper target)
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills$<COMMA>--warning-as-error>")
endfunction()
