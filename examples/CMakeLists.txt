fusegrad_program(regression regression.c)
fusegrad_program(own_model own_model.c)
fusegrad_program(recall recall.c toy.c)
fusegrad_program(majority majority.c toy.c)
