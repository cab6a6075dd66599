// The attention that hstu_attention and hstu_preprocess_attention share. Both descriptors begin
// with the inputs and options below, and both name the sizes T, H, A and V.
#ifndef OPS_HSTU_ATTENTION_H
#define OPS_HSTU_ATTENTION_H

#include <fusegrad/hstu.h>
#include <fusegrad/op.h>

enum { SEQ_OFFSETS, NUM_TARGETS, POS_BIAS, TIME_BIAS, Q_TIME, K_TIME, ATTENTION_INPUT_COUNT };

// clang-format off
#define OFFSETS_RULE "offsets rise from 0, by at most max_seq_len each, and end within the rows"

#define ATTENTION_INPUTS(offsets_rule)                                                             \
    {"seq_offsets", "E", FG_INDEX, .saved = true, .rule = (offsets_rule)},                         \
    {"num_targets", "B", FG_INDEX, .optional = true, .saved = true,                                \
     .rule = "a sequence has no more targets than tokens"},                                        \
    {"pos_bias", "P", FG_WEIGHT, .optional = true, .saved = true},                                 \
    {"time_bias", "C", FG_WEIGHT, .optional = true, .saved = true},                                \
    {"q_time", "T", FG_INDEX, .optional = true, .saved = true},                                    \
    {"k_time", "T", FG_INDEX, .optional = true, .saved = true}

enum { MAX_SEQ_LEN, ATTN_ALPHA, CAUSAL, MAX_ATTN_LEN, CONTEXTUAL_SEQ_LEN, SORT_BY_LENGTH,
       ATTENTION_OPTION_COUNT };

#define ATTENTION_OPTIONS                                                                          \
    {"max_seq_len", FG_SIZE, .required = true},                                                    \
    {"attn_alpha", FG_NUMBER, .required = true},                                                   \
    {"causal", FG_FLAG, true},                                                                     \
    {"max_attn_len", FG_WHOLE},                                                                    \
    {"contextual_seq_len", FG_WHOLE},                                                              \
    {"sort_by_length", FG_FLAG}
// clang-format on

// hstu_attention's own inputs. Only hstu_cached_attention has the last.
enum { ATTENTION_Q = ATTENTION_INPUT_COUNT, ATTENTION_K, ATTENTION_V, CACHE_LENGTHS };

extern const fg_implementation fgi_attention_hopper_short, fgi_attention_tiled,
    fgi_attention_general;

// A call with the shared inputs and options filled in.
fg_call fgi_attention_call(fg_sequences sequences, fg_hstu_options options, int64_t attn_dim);

bool fgi_check_attention(fg_node *node);

#endif
