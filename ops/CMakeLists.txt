fusegrad_part(ops SEES kernels SOURCES
  activation.c adamw.c arithmetic.c dropout.c embedding.c hstu_attention.c hstu_output.c
  hstu_preprocess.c linear.c list.c loss.c norm.c ranks.c reduce.c shape.c stages.c windows.c)

target_sources(ops PRIVATE causal_conv.c delta.c delta_sizes.c kda_bwd_dqkwg.c log_decay.c)
