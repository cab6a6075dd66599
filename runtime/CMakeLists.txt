fusegrad_part(runtime SOURCES
  adjoint.c allocator.c apply.c context.c cpu_copy.c cpu_device.c dtype.c example.c gradcheck.c
  graph.c node.c options.c parameters.c pattern.c random.c safetensors_read.c safetensors_write.c
  scope.c shape.c stream.c tape.c tensor.c view.c window.c
  compare.c compare_op.c diagnosis.c edges.c tape_graph.c
  $<IF:$<BOOL:${FUSEGRAD_CUDA}>,cuda_device.cu,no_cuda.c>)
