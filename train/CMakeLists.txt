fusegrad_part(train SEES ops SOURCES
  baselines.c batches.c containers.c data.c evaluate.c generate.c optimizer.c split.c trainer.c)
target_include_directories(train SYSTEM PRIVATE ${STB_INCLUDE_DIR})
