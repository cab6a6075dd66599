// softmax_loss, unseen_softmax and shared_softmax: cross-entropy over the logits x table^T + bias,
// where the table is the whole catalogue, or negatives that the batch shares.
#include "softmax.h"

const fg_op fgi_op_softmax_loss = {
    .name = "softmax_loss",
    .inputs = {{"x", "... D"},
               {"targets", "...", FG_INDEX, .rule = "each is a row of the table, or -1"},
               {"table", "I D", FG_WEIGHT},
               {"bias", "I", FG_WIDE, .optional = true}},
    .outputs = {{"loss", "", FG_WIDE}},
    .implementations =
        (const fg_implementation *const[]){&fgi_softmax_hopper, &fgi_softmax_general, NULL},
    .examples = (const char *const[]){"...=5 D=11 I=6 targets=0,5,-1,2,2 bias x=-0.5:0.5",
                                      "...=2x2 D=3 I=35 targets=..35", NULL},
};

const fg_op fgi_op_unseen_softmax = {
    .name = "unseen_softmax",
    .inputs = {{"x", "T D"},
               {"targets", "T", FG_INDEX, .rule = "each is a row of the table, or -1"},
               {"table", "I D", FG_WEIGHT},
               {"bias", "I", FG_WIDE, .optional = true},
               {"items", "T", FG_INDEX, .rule = "each is a row of the table"},
               {"positions", "T", FG_INDEX, .rule = "no window begins before the first row"}},
    .outputs = {{"loss", "", FG_WIDE}},
    .implementations = (const fg_implementation *const[]){&fgi_softmax_general, NULL},
    .examples = (const char *const[]){"T=5 D=11 I=6 targets=0,5,-1,2,2 items=3,0,5,2,1 "
                                      "positions=0,1,2,0,1 bias x=-0.5:0.5",
                                      NULL},
    .variant = UNSEEN,
};

const fg_op fgi_op_shared_softmax = {
    .name = "shared_softmax",
    .inputs = {{"x", "... D"},
               {"targets", "...", FG_INDEX, .rule = "each is an item, or -1"},
               {"negative_vectors", "I D", FG_WEIGHT},
               {"bias", "I", FG_WIDE, .optional = true},
               {"negatives", "I", FG_INDEX},
               {"positive_vectors", "... D"}},
    .outputs = {{"loss", "", FG_WIDE}},
    .implementations = (const fg_implementation *const[]){&fgi_softmax_general, NULL},
    .examples =
        (const char *const[]){"...=5 D=11 I=4 targets=0,5,-1,2,9 negatives=2,5,5,7 bias x=-0.5:0.5",
                              "...=2x2 D=3 I=35 targets=..9 negatives=..9", NULL},
};

fg_tensor fg_softmax_loss(fg_tensor x, fg_tensor table, fg_tensor targets, fg_tensor bias) {
    return fg_apply(&fgi_op_softmax_loss, &(fg_call){{x, targets, table, bias}}).at[0];
}

fg_tensor fg_unseen_softmax(fg_tensor x, fg_tensor table, fg_tensor targets, fg_tensor items,
                            fg_tensor positions) {
    fg_call call = {{x, targets, table, [SEEN] = items, [SEEN_POSITIONS] = positions}};
    return fg_apply(&fgi_op_unseen_softmax, &call).at[0];
}

fg_tensor fg_shared_softmax(fg_tensor x, fg_tensor positive_vectors, fg_tensor negative_vectors,
                            fg_candidates candidates) {
    fg_call call = {{x, candidates.targets, negative_vectors, candidates.bias, candidates.negatives,
                     positive_vectors}};
    return fg_apply(&fgi_op_shared_softmax, &call).at[0];
}
