# The ops that can be called by name. Each NAME has a descriptor fgi_op_NAME.
set(ops
  add multiply scale silu relu sigmoid softplus dropout linear matmul layer_norm rms_norm l2_norm
  embedding input_embedding reshape split concat sum mean squared_error cross_entropy
  sampled_softmax cosine_softmax softmax_loss unseen_softmax shared_softmax
  hstu_attention hstu_cached_attention
  hstu_preprocess_attention hstu_output gated_delta_rule kda kda_bwd_dqkwg log_decay causal_conv
  swiglu lite_mla softmax_attention
  subtract divide power exp log sqrt tanh gelu less less_equal greater greater_equal equal not_equal
  where tril triu permute expand sum_along mean_along max_along argmax_along cumsum softmax
  log_softmax batched_matmul solve_triangular binary_cross_entropy)

list(TRANSFORM ops PREPEND fgi_op_)
list(JOIN ops ", " descriptors)
list(TRANSFORM ops PREPEND &)
list(JOIN ops ", " addresses)
configure_file(list.c.in list.c @ONLY)

fusegrad_part(ops SEES kernels ops)
target_sources(fusegrad_ops PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/list.c)
