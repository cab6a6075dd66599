fusegrad_program(cli main.c flags.c gradcheck.c op.c progress.c report.c train.c)
target_sources(cli PRIVATE data.c eval.c lists.c presets.c reading.c recommend.c setup.c)
target_link_libraries(cli PRIVATE PkgConfig::Jansson)
set_target_properties(cli PROPERTIES
  OUTPUT_NAME fusegrad RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
