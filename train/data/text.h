// Bytes to text: a file's lines in UTF-8, whatever its compression, encoding and line ends.
#ifndef TRAIN_DATA_TEXT_H
#define TRAIN_DATA_TEXT_H

#include "train/host.h"
#include <zlib.h>

// A file is ASCII until a line shows otherwise.
typedef enum { ASCII, UTF_8, LATIN_1, UTF_16LE, UTF_16BE } Encoding;

typedef struct {
    fg_context *fg;
    const char *name;
    gzFile file;
    Encoding encoding;
    Array bytes; // read from the file; UTF-16 is UTF-8 by now
    size_t start, at;
    unsigned surrogate; // the first half of a UTF-16 pair
    bool ended;
    bool sampling; // the bytes are kept for fg_rewind, and the lines stop after the first few
    Array line;    // without its end; the caller may change it
    int64_t line_number;
} Text;

// It starts out sampling. Close it even if it failed to open.
Text fg_open_text(fg_context *fg, const char *path);
void fg_close_text(Text *text);

// Adds the next line to text->line. False at the end, or on failure.
bool fg_append_line(Text *text);

// Goes back to the first line, for another look at the sample.
void fg_rewind(Text *text);

// Fails with "FILE:LINE: ...", and returns false.
bool fg_refuse(const Text *text, int64_t line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// For people: "gzip, UTF-16".
const char *fg_describe_text(const Text *text);

#endif
