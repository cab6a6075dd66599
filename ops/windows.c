#include "kernels/history.h"
#include "stages.h"
#include "training.h"

enum { EVENT_ITEMS, EVENT_TIMES, STARTS, OFFSETS };
enum { ITEMS, TARGETS, POSITIONS, TIMES, NEXT_TIMES };

static void forward(fg_node *node) {
    bool timed = fg_has_input(node, EVENT_TIMES);
    fg_derive_size(node, 'T', (int64_t)fg_node_option(node, 0), "rows");
    fg_derive_size(node, 'E', fg_size(node, 'B') + 1, "one more than the sequences");
    WindowArgs args = {.event_items = fg_input(node, EVENT_ITEMS).data,
                       .event_times = fg_input(node, EVENT_TIMES).data,
                       .starts = fg_input_indices(node, STARTS),
                       .offsets = fg_input_indices(node, OFFSETS),
                       .items = fg_output(node, ITEMS).data,
                       .targets = fg_output(node, TARGETS).data,
                       .positions = fg_output(node, POSITIONS).data,
                       .times = timed ? fg_output(node, TIMES).data : NULL,
                       .next_times = timed ? fg_output(node, NEXT_TIMES).data : NULL,
                       .events = fg_size(node, 'N'),
                       .sequences = fg_size(node, 'B'),
                       .rows = fg_size(node, 'T')};
    fg_run_kernel(node, "windows", &args, sizeof args);
}

static const fg_op windows = {
    .name = "windows",
    .inputs = {{"event_items", "N", FG_INDEX},
               {"event_times", "N", FG_INDEX, .optional = true},
               {"starts", "B", FG_INDEX},
               {"offsets", "E", FG_INDEX}},
    .outputs = {{"items", "T", FG_INDEX},
                {"targets", "T", FG_INDEX},
                {"positions", "T", FG_INDEX},
                {"times", "T", FG_INDEX, .optional = true},
                {"next_times", "T", FG_INDEX, .optional = true}},
    .options = {{"rows", FG_WHOLE}},
    .forward = forward,
};

fg_batch fg_windows(Events events, fg_tensor starts, fg_tensor offsets, int64_t rows) {
    fg_call call = {{events.items, events.times, starts, offsets}, {(double)rows}};
    fg_outputs out = fg_apply(&windows, &call);
    return (fg_batch){
        .items = out.at[ITEMS],
        .positions = out.at[POSITIONS],
        .targets = out.at[TARGETS],
        .sequences = {.offsets = offsets, .q_time = out.at[NEXT_TIMES], .k_time = out.at[TIMES]}};
}
