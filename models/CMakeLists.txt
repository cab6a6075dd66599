fusegrad_part(models SOURCES delta.c hstu.c layer.c lite_mla.c recommender.c residual.c)
