pkg_check_modules(Check REQUIRED IMPORTED_TARGET check)

# FOLDER/NAME.c defines FOLDER_NAME_tests(). GPU suites have tests that run on CUDA as well.
set(gpu_suites
  runtime/compare runtime/graph runtime/interop runtime/memory runtime/parameters runtime/profile
  runtime/tape runtime/tensor ops/delta ops/delta_options ops/descriptors ops/hstu ops/lite_mla ops/plain ops/random
  ops/dqkwg ops/softmax ops/swiglu ops/small ops/hard_inputs ops/primitives ops/strided ops/reference
  runtime/device ops/attention ops/hstu_cached train/loop/loss_scaler
  models/layers models/repeats train/loop/optimizer train/loop/trainer train/run/run train/serve/recommend
  train/serve/vectors train/tasks/rank train/features train/run/init train/loop/average
  train/serve/retest train/tasks/next_item/metrics train/run/architecture train/tasks/own_task)
set(suites ${gpu_suites}
  runtime/dispatch runtime/null runtime/threads
  runtime/diagnosis runtime/gradcheck runtime/safetensors runtime/tape_graph ops/hstu_mask
  train/data train/data_arrow train/data_files train/data_ties train/data_times
  models/presets models/settings train/run/folder train/run/format1
  train/nulls train/tasks/batches train/tasks/next_item/split
  cli/commands/checking cli/commands/usage cli/commands/runs docs/equations docs/examples
  cli/commands/serving cli/commands/ranking cli/commands/format2 docs/links)
if(FUSEGRAD_MPI)
  list(APPEND suites parallel/training)
endif()
set(tiled_suites tiled/delta tiled/hstu tiled/lite_mla) # for any GPU, but not for the CPU
if(FUSEGRAD_HOPPER) # every file in hopper/ is a suite, in C or CUDA, that runs on that GPU alone
  list(APPEND suites ops/launches)
  file(GLOB hopper_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} hopper/*.c hopper/*.cu)
  list(TRANSFORM hopper_sources REPLACE "\\.cu?$" "" OUTPUT_VARIABLE hopper_suites)
endif()

set(declarations "")
set(rows "")
foreach(suite IN LISTS suites tiled_suites hopper_suites)
  string(REPLACE / _ function ${suite}_tests)
  string(APPEND declarations "void ${function}(Tests *tests);\n")
  string(APPEND rows "    {\"${suite}\", ${function}},\n")
  if(suite IN_LIST suites)
    add_test(NAME cpu/${suite} COMMAND tests cpu ${suite})
  endif()
  if(suite IN_LIST gpu_suites OR NOT suite IN_LIST suites)
    add_test(NAME gpu/${suite} COMMAND tests gpu ${suite})
    set_tests_properties(gpu/${suite} PROPERTIES SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
  endif()
endforeach()
configure_file(suites.c.in suites.c @ONLY)

list(APPEND suites ${tiled_suites})
list(TRANSFORM suites APPEND .c OUTPUT_VARIABLE sources)
fusegrad_program(tests main.c support.c ${sources} ${CMAKE_CURRENT_BINARY_DIR}/suites.c)
target_sources(tests PRIVATE cli/support/shell.c docs/page.c ops/delta_problem.c ops/hstu_problem.c
  train/logs.c train/small_run.c)
target_compile_definitions(tests PRIVATE FUSEGRAD_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
fusegrad_sees(tests tests runtime kernels ops train)
target_link_libraries(tests PRIVATE PkgConfig::Check PkgConfig::Jansson PkgConfig::Readers
  ZLIB::ZLIB)
target_compile_definitions(tests PRIVATE FUSEGRAD_PROGRAM="$<TARGET_FILE:cli>")
set_target_properties(tests PROPERTIES OUTPUT_NAME fusegrad_tests)
add_dependencies(tests cli)
if(FUSEGRAD_MPI)
  fusegrad_program(parallel parallel/program.c)
  # Linked ahead of the library, no_mpi.c keeps mpi.c out.
  fusegrad_program(parallel_no_mpi parallel/program.c ../runtime/parallel/no_mpi.c)
  add_dependencies(tests parallel parallel_no_mpi)
  set_source_files_properties(parallel/training.c PROPERTIES COMPILE_DEFINITIONS
    "FUSEGRAD_MPIRUN=\"${MPIEXEC_EXECUTABLE}\";FUSEGRAD_PARALLEL=\"$<TARGET_FILE:parallel>\"")
  set_tests_properties(cpu/parallel/training PROPERTIES PROCESSORS 2)
endif()
if(hopper_suites)
  target_sources(tests PRIVATE ${hopper_sources})
  set_source_files_properties(${hopper_sources} PROPERTIES COMPILE_DEFINITIONS "BUILD_HOPPER;BUILD_BF16")
  fusegrad_for_hopper(tests)
endif()
if(FUSEGRAD_SANITIZE) # this suite's time is all in its own reference loops
  set_source_files_properties(ops/lite_mla.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
endif()

add_subdirectory(fuzz)
