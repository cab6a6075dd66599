fusegrad_program(regression regression.c)
fusegrad_program(own_model own_model.c)
