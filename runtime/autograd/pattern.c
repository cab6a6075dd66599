#include "pattern.h"
#include "runtime/tensor/tensor.h"
#include <string.h>

const char *fgi_pattern_of(const fg_port *port, const double *options) {
    return port->when.shape && options[port->when.option] != 0 ? port->when.shape : port->shape;
}

bool fgi_parse_pattern(const char *text, Pattern *pattern) {
    if (!text) return false;
    *pattern = (Pattern){.leading = strncmp(text, "...", 3) == 0, .any = strcmp(text, "*") == 0};
    if (pattern->any) return true;
    for (const char *at = pattern->leading ? text + 3 : text; *at; at++) {
        if (*at == ' ') continue;
        if (*at < 'A' || *at > 'Z' || pattern->letter_count == FG_MAX_RANK) return false;
        pattern->letters[pattern->letter_count++] = *at - 'A';
    }
    return true;
}

// Whether this is the symbol's first appearance.
static bool settles(Sizes *sizes, int symbol, int input) {
    if (sizes->known[symbol]) return false;
    sizes->known[symbol] = true;
    sizes->source[symbol] = input;
    return true;
}

int fgi_match_pattern(Pattern pattern, fg_shape shape, int input, Sizes *sizes) {
    if (pattern.any) return -1;
    fg_shape leading = shape;
    leading.rank -= pattern.letter_count;
    if (leading.rank < 0 || (leading.rank > 0 && !pattern.leading)) return SYMBOLS;
    if (pattern.leading) {
        if (settles(sizes, LEADING, input)) sizes->leading = leading;
        if (!fgi_same_shape(sizes->leading, leading)) return LEADING;
    }
    for (int i = 0; i < pattern.letter_count; i++) {
        int letter = pattern.letters[i];
        if (settles(sizes, letter, input)) sizes->letters[letter] = shape.size[leading.rank + i];
        if (sizes->letters[letter] != shape.size[leading.rank + i]) return letter;
    }
    return -1;
}

bool fgi_fill_pattern(Pattern pattern, const Sizes *sizes, fg_shape *shape) {
    if (pattern.any || (pattern.leading && !sizes->known[LEADING])) return false;
    *shape = pattern.leading ? sizes->leading : (fg_shape){0};
    for (int i = 0; i < pattern.letter_count; i++) {
        if (!sizes->known[pattern.letters[i]] || shape->rank == FG_MAX_RANK) return false;
        shape->size[shape->rank++] = sizes->letters[pattern.letters[i]];
    }
    return true;
}

int fgi_row_axes(Pattern pattern, fg_shape shape) {
    if (!pattern.leading && !pattern.any) return shape.rank > 1 ? 1 : 0;
    if (pattern.letter_count > 0) return shape.rank - pattern.letter_count;
    return shape.rank > 0 ? shape.rank - 1 : 0;
}
