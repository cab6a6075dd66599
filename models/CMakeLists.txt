fusegrad_part(models SOURCES hstu_layer.c recommender.c)
