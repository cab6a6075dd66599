fusegrad_part(runtime SOURCES
  adjoint.c allocator.c apply.c block.c compare.c compare_op.c context.c cpu_copy.c cpu_device.c
  diagnosis.c dtype.c edges.c example.c gradcheck.c graph.c memo.c node.c options.c parameters.c
  pattern.c profile.c random.c safetensors_read.c safetensors_write.c scope.c shape.c stream.c
  tape.c tape_graph.c tensor.c view.c window.c
  $<IF:$<BOOL:${FUSEGRAD_CUDA}>,cuda_device.cu,no_cuda.c>)
