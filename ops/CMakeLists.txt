fusegrad_part(ops SEES kernels SOURCES
  activation.c adamw.c arithmetic.c dropout.c embedding.c hstu_attention.c hstu_output.c
  hstu_preprocess.c linear.c list.c lite_mla.c loss.c norm.c ranks.c reduce.c shape.c stages.c
  swiglu.c windows.c)
