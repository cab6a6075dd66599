# These hold no numbers of the build's type, so need no f16 build.
set(not_in_f16 "/(chunks|history|loss_scaler)/cuda\\.cu$")

# Compiles the sources whose names start with one of `prefixes`, in every folder, for one target and
# dtype.
macro(fusegrad_kernel_build target dtype prefixes)
  string(TOUPPER "BUILD_${target};BUILD_${dtype}" definitions)
  set(build kernels_${target}_${dtype})
  set(sources "")
  foreach(prefix ${prefixes})
    file(GLOB found CONFIGURE_DEPENDS */${prefix}*.c */${prefix}*.cu)
    list(APPEND sources ${found})
  endforeach()
  if(${dtype} STREQUAL f16)
    list(FILTER sources EXCLUDE REGEX "${not_in_f16}")
  endif()
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH source ${CMAKE_CURRENT_SOURCE_DIR} ${source})
    list(APPEND builds ${target}:${dtype}:${source})
  endforeach()
  fusegrad_part(${build} SOURCES ${sources} SEES kernels)
  target_compile_options(fusegrad_${build} PRIVATE ${ARGN})
  target_compile_definitions(fusegrad_${build} PRIVATE ${definitions} BUILD=${target}_${dtype})
  list(APPEND scanned ${sources})
endmacro()

set(builds "")
file(GLOB scanned CONFIGURE_DEPENDS */*.h)

# These let loops with selects and square roots vectorise. Neither reorders arithmetic.
set(cpu_flags -fno-math-errno -fno-trapping-math -ffp-contract=fast)
foreach(dtype f32 f64)
  fusegrad_kernel_build(portable ${dtype} cpu ${cpu_flags})
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    fusegrad_kernel_build(avx2 ${dtype} cpu ${cpu_flags} -mavx2 -mfma)
    fusegrad_kernel_build(avx512 ${dtype} cpu ${cpu_flags}
      -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  endif()
endforeach()

if(FUSEGRAD_CUDA)
  fusegrad_kernel_build(cuda f32 cuda)
  fusegrad_kernel_build(cuda bf16 "cuda;tiled")
  fusegrad_kernel_build(cuda f16 "cuda;tiled")
endif()
if(FUSEGRAD_HOPPER)
  foreach(dtype bf16 f16)
    fusegrad_kernel_build(hopper ${dtype} "hopper;tiled")
    fusegrad_for_hopper(fusegrad_kernels_hopper_${dtype})
  endforeach()
  # At their widest heads, these spill a few words.
  set_source_files_properties(delta/tiled_scan.cu delta/tiled_gradients.cu hstu/tiled.cu
    PROPERTIES COMPILE_OPTIONS -Xptxas=--disable-warnings)
  # In f16, so do these.
  set_source_files_properties(lite_mla/hopper.cu lite_mla/tiled.cu swiglu/hopper_gemm.cu
    PROPERTIES COMPILE_OPTIONS "$<$<IN_LIST:BUILD_F16,$<TARGET_PROPERTY:COMPILE_DEFINITIONS>>:-Xptxas=--disable-warnings>")
endif()

# The list changes when a source is removed, which no remaining file's time would show.
file(CONFIGURE OUTPUT scanned.txt CONTENT "@scanned@" @ONLY)
add_custom_command(OUTPUT registry.c VERBATIM
  DEPENDS registry.cmake ${scanned} ${CMAKE_CURRENT_BINARY_DIR}/scanned.txt
  COMMAND ${CMAKE_COMMAND} "-DBUILDS=${builds}" -P ${CMAKE_CURRENT_SOURCE_DIR}/registry.cmake)
fusegrad_part(kernels SOURCES ${CMAKE_CURRENT_BINARY_DIR}/registry.c SEES kernels)
