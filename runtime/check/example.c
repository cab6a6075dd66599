// fg_example: a call with random inputs, from a line of words.
#include "runtime/autograd/node.h"
#include "runtime/autograd/pattern.h"
#include "runtime/context.h"
#include "runtime/tensor/random.h"
#include <fusegrad/tape.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    fg_context *fg;
    const fg_op *op;
    fg_call call;
    Sizes sizes;
    const char *inputs[FG_MAX_INPUTS]; // the text after "name=", "" for a bare name, or NULL
    const char *shapes[FG_MAX_INPUTS]; // the text after "name.shape=", or NULL
} Example;

// Reads up to `room` integers with `separator` between them. Returns how many, or -1.
static int64_t parse_list(const char *text, char separator, int64_t *values, int64_t room) {
    for (int64_t count = 0; count < room;) {
        char *end = NULL;
        values[count++] = strtoll(text, &end, 10);
        if (end == text || (*end && *end != separator)) break;
        if (!*end) return count;
        text = end + 1;
    }
    return -1;
}

// "2x3", or "" for a scalar.
static bool parse_shape(const char *text, fg_shape *shape) {
    shape->rank = *text ? (int)parse_list(text, 'x', shape->size, FG_MAX_RANK) : 0;
    return shape->rank >= 0;
}

static bool has_size(const fg_op *op, char letter) {
    for (int i = 0; i < FG_MAX_INPUTS && op->inputs[i].name; i++) {
        const char *pattern = op->inputs[i].shape;
        if (pattern && (strchr(pattern, letter) || (letter == '.' && *pattern == '*'))) return true;
    }
    return false;
}

// The input that a word such as "b.shape" gives a shape to, or -1.
static int shaped_input(const fg_op *op, const char *word) {
    for (int i = 0; i < FG_MAX_INPUTS && op->inputs[i].name; i++) {
        const fg_port *port = &op->inputs[i];
        size_t length = strlen(port->name);
        if (port->shape && *port->shape == '*' && strncmp(word, port->name, length) == 0 &&
            strcmp(word + length, ".shape") == 0)
            return i;
    }
    return -1;
}

static void read_word(Example *e, char *word) {
    char *text = word + strcspn(word, "=");
    if (*text) *text++ = '\0';
    int input = fg_find_input(e->op, word), symbol = word[0] - 'A';
    int64_t count = 1;
    bool leading = strcmp(word, "...") == 0, letter = symbol >= 0 && symbol < LEADING && !word[1];
    if ((leading || letter) && !has_size(e->op, word[0])) {
        fg_fail(e->fg, "%s: no input has a size '%s'", e->op->name, word);
    } else if (leading) {
        count = parse_shape(text, &e->sizes.leading) ? 1 : -1;
        e->sizes.known[LEADING] = true;
    } else if (letter) {
        count = parse_list(text, ',', &e->sizes.letters[symbol], 1);
        e->sizes.known[symbol] = true;
    } else if (input >= 0) {
        e->inputs[input] = text;
    } else if (shaped_input(e->op, word) >= 0) {
        e->shapes[shaped_input(e->op, word)] = text;
    } else {
        fg_set_option(e->fg, e->op, &e->call, word, text);
    }
    if (count < 0) fg_fail(e->fg, "%s: '%s' is no size for %s", e->op->name, text, word);
}

static bool draw_integers(fg_context *fg, const char *limit_text, int64_t *values, int64_t count) {
    int64_t limit = 0;
    if (parse_list(limit_text, ',', &limit, 1) < 0 || limit < 1) return false;
    fg_draw draw = fgi_next_draw(fg);
    for (int64_t i = 0; i < count; i++)
        values[i] = fg_philox(draw.seed, draw.offset, (uint64_t)i).word[0] % limit;
    return true;
}

static void write_integers(Example *e, int input, fg_tensor x) {
    const char *text = e->inputs[input] ? e->inputs[input] : "";
    int64_t count = fg_count(x);
    int64_t *values = fgi_host_allocate(e->fg, (size_t)count, sizeof *values);
    if (!values) return;
    bool read = strncmp(text, "..", 2) == 0 ? draw_integers(e->fg, text + 2, values, count)
                                            : parse_list(text, ',', values, count) == count;
    if (!read)
        fg_fail(e->fg, "%s: %s needs integers for shape %s, as 1,2,3 or ..LIMIT", e->op->name,
                e->op->inputs[input].name, fg_show_shape(fg_shape_of(x)).text);
    fg_write(x, FG_I64, values);
    free(values);
}

static fg_init distribution_of(const Example *e, int input) {
    const char *text = e->inputs[input];
    if (!text || !*text) return (fg_init){.normal = 1};
    char *colon = NULL, *end = NULL;
    double low = fgi_parse_number(text, &colon);
    double high = *colon == ':' ? fgi_parse_number(colon + 1, &end) : 0;
    if (colon == text || !end || end == colon + 1 || *end)
        fg_fail(e->fg, "%s: '%s' is no range LOW:HIGH for %s", e->op->name, text,
                e->op->inputs[input].name);
    return (fg_init){.constant = (low + high) / 2, .uniform = (high - low) / 2};
}

// The host would take minutes to draw a benchmark's inputs, so the device repeats what it drew.
// The period is a prime, so that no two rows of any likely width and number are the same.
static fg_tensor draw_floats(fg_tensor x, fg_init init) {
    enum { PERIOD = 1048573 };
    fg_scope scope = fg_scope_open(x.context);
    int64_t count = fg_count(x), done = count < PERIOD ? count : PERIOD;
    fg_tensor flat = fg_reshape(x, fg_shape1(count));
    fgi_randomize(fg_slice(flat, 0, 0, done), init);
    for (; done < count; done *= 2) {
        int64_t more = count - done < done ? count - done : done;
        fg_copy(fg_slice(flat, 0, done, more), fg_slice(flat, 0, 0, more));
    }
    fg_scope_close(scope);
    return x;
}

fg_tensor fg_example_like(fg_tensor x) {
    return draw_floats(fgi_empty(x.context, "fg_example_like", fg_dtype_of(x), fg_shape_of(x)),
                       (fg_init){.normal = 1});
}

// A list gives the size of a vector too.
static void count_list(Example *e, Pattern pattern, const char *list, int input) {
    if (!list || !*list || list[0] == '.' || pattern.leading) return;
    int64_t count = 1;
    for (const char *at = list; *at; at++) count += *at == ',';
    fgi_match_pattern(pattern, fg_shape1(count), input, &e->sizes);
}

static bool settle_shape(const Example *e, Pattern pattern, int input, fg_shape *shape) {
    if (e->shapes[input]) return parse_shape(e->shapes[input], shape);
    return fgi_fill_pattern(pattern.any ? (Pattern){.leading = true} : pattern, &e->sizes, shape);
}

static fg_tensor make_input(Example *e, int input) {
    const fg_port *port = &e->op->inputs[input];
    Pattern pattern = {0};
    fg_shape shape = {0};
    if (port->optional && !e->inputs[input]) return fg_absent();
    bool parsed = fgi_parse_pattern(fgi_pattern_of(port, e->call.options), &pattern);
    if (port->role == FG_INDEX) count_list(e, pattern, e->inputs[input], input);
    const char *sample = e->op->examples ? e->op->examples[0] : NULL;
    if (!parsed || !settle_shape(e, pattern, input, &shape))
        fg_fail(e->fg, "%s: %s [%s] needs all of its sizes%s%s", e->op->name, port->name,
                port->shape, sample ? ", as in: " : "", sample ? sample : "");
    fg_dtype dtype = fg_role_dtype(port->role, fg_config_of(e->fg).dtype);
    fg_tensor x = fgi_empty(e->fg, e->op->name, dtype, shape);
    if (port->role == FG_INDEX) {
        write_integers(e, input, x);
        return x;
    }
    return fg_require_grad(draw_floats(x, distribution_of(e, input)));
}

fg_call fg_example(fg_context *fg, const fg_op *op, const char *words) {
    if (!op || !words) {
        fg_fail(fg, "fg_example: op or words is NULL");
        return (fg_call){0};
    }
    Example e = {.fg = fg, .op = op, .call = fg_default_call(op)};
    char *line = fgi_host_allocate(fg, strlen(words) + 1, 1), *rest = NULL;
    if (line) {
        memcpy(line, words, strlen(words) + 1);
        for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
            read_word(&e, word);
    }
    for (int i = 0; i < FG_MAX_INPUTS && op->inputs[i].name; i++)
        e.call.inputs[i] = make_input(&e, i);
    free(line);
    return e.call;
}
