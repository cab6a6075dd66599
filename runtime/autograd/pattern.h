// Shape patterns such as "... D" and "T H A".
#ifndef RUNTIME_AUTOGRAD_PATTERN_H
#define RUNTIME_AUTOGRAD_PATTERN_H

#include <fusegrad/op.h>

// A slot for each capital letter, and one for "...".
enum { LEADING = 26, SYMBOLS };

typedef struct {
    bool leading;
    bool any; // "*"
    int letter_count;
    int letters[FG_MAX_RANK]; // 0 for A
} Pattern;

typedef struct {
    int64_t letters[LEADING];
    fg_shape leading;
    bool known[SYMBOLS];
    int source[SYMBOLS]; // the input that settled each
} Sizes;

// The port's pattern in a call with these options.
const char *fgi_pattern_of(const fg_port *port, const double *options);

// False for text that is not a pattern.
bool fgi_parse_pattern(const char *text, Pattern *pattern);

// Settles unknown sizes from `shape`. Returns -1 if it fits, SYMBOLS if it has the wrong number
// of axes, or else the symbol that disagrees.
int fgi_match_pattern(Pattern pattern, fg_shape shape, int input, Sizes *sizes);

// False if one of its sizes is unknown, as all are in "*".
bool fgi_fill_pattern(Pattern pattern, const Sizes *sizes, fg_shape *shape);

// How many axes of `shape` count rows, in the matrix that kernels see.
int fgi_row_axes(Pattern pattern, fg_shape shape);

#endif
