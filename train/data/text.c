#include "text.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 16, MAX_LINE_MIB = 16, SAMPLE_LINES = 1000, SAMPLE_BYTES = 1 << 22 };

static const char *const ENCODINGS[] = {"UTF-8", "UTF-8", "Latin-1", "UTF-16", "UTF-16"};

// What gets saved in place of a log, by how it begins.
static const struct {
    const char *start, *what;
} IMPOSTORS[] = {
    {"<!doctype", "a web page (HTML), not data: download the raw file"},
    {"<html", "a web page (HTML), not data: download the raw file"},
    {"<head", "a web page (HTML), not data: download the raw file"},
    {"<!--", "a web page (HTML), not data: download the raw file"},
    {"<?xml", "XML or a web page, not a table"},
    {"version https://git-lfs", "a Git LFS pointer, not the data: run git lfs pull"},
    {"PK\3\4", "a zip archive or a spreadsheet: unpack it, or save it as CSV"},
    {"\xD0\xCF\x11\xE0", "a spreadsheet: save it as CSV"},
    {"PAR1\x15", "a Parquet file: save it as CSV"},
    {"BZh91AY", "compressed with bzip2: unpack it"},
    {"\3757zXZ", "compressed with xz: unpack it"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd: unpack it"},
    {"[{", "one JSON array: save it as JSON Lines, with an object on each line"},
    {"[\n", "one JSON array: save it as JSON Lines, with an object on each line"},
};

// Windows puts these where Latin-1 has control codes, from 0x80 on.
static const uint16_t WINDOWS_1252[32] = {
    0x20AC, 0x81,   0x201A, 0x192,  0x201E, 0x2026, 0x2020, 0x2021, 0x2C6,  0x2030, 0x160,
    0x2039, 0x152,  0x8D,   0x17D,  0x8F,   0x90,   0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
    0x2013, 0x2014, 0x2DC,  0x2122, 0x161,  0x203A, 0x153,  0x9D,   0x17E,  0x178};

bool fg_refuse(const Text *text, int64_t line, const char *format, ...) {
    char reason[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return fg_fail(text->fg, "%s:%" PRId64 ": %s", text->name, line, reason);
}

static bool append_character(fg_context *fg, Array *to, unsigned code) {
    static const unsigned leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4] = {(char)(leads[more] | code >> 6 * more)};
    for (int i = 1; i <= more; i++) bytes[i] = (char)(0x80 | (code >> 6 * (more - i) & 0x3F));
    return fg_append_text(fg, to, bytes, (size_t)more + 1);
}

static bool is_utf16(const Text *t) {
    return t->encoding == UTF_16LE || t->encoding == UTF_16BE;
}

// A broken character becomes a zero, which is refused once its line is reached.
static bool append_utf16(Text *t, const unsigned char *bytes, int count) {
    int high = t->encoding == UTF_16LE;
    for (int i = 0; i + 1 < count; i += 2) {
        unsigned code = (unsigned)bytes[i + high] << 8 | bytes[i + !high], first = t->surrogate;
        bool is_second = code >> 10 == 0x37;
        t->surrogate = code >> 10 == 0x36 && !first ? code : 0;
        if (t->surrogate) continue;
        if (is_second != (first != 0)) code = 0;
        if (is_second && first) code = 0x10000 + ((first & 0x3FF) << 10 | (code & 0x3FF));
        if (!append_character(t->fg, &t->bytes, code)) return false;
    }
    bool cut = count < CHUNK_BYTES && (count % 2 || t->surrogate);
    return !cut || append_character(t->fg, &t->bytes, 0);
}

// By the byte order mark, or else by the zeros in ASCII characters.
static Encoding encoding_of(const unsigned char *bytes, int count) {
    if (count < 4) return ASCII;
    if (memcmp(bytes, "\xFF\xFE", 2) == 0 || (!bytes[1] && !bytes[3])) return UTF_16LE;
    if (memcmp(bytes, "\xFE\xFF", 2) == 0 || (!bytes[0] && !bytes[2])) return UTF_16BE;
    return ASCII;
}

static bool check_stream(const Text *t) {
    int status = Z_OK;
    gzerror(t->file, &status);
    if (status == Z_OK) return true;
    if (status == Z_ERRNO) return fg_fail(t->fg, "%s: %s", t->name, strerror(errno));
    return fg_refuse(t, t->line_number + 1, "the gzip data is %s: copy or download it again",
                     status == Z_BUF_ERROR ? "cut short" : "damaged");
}

static bool read_chunk(Text *t) {
    unsigned char chunk[CHUNK_BYTES];
    bool first = gztell(t->file) == 0;
    int count = gzread(t->file, chunk, CHUNK_BYTES);
    t->ended = count <= 0;
    if (t->ended) return check_stream(t);
    if (first) t->encoding = encoding_of(chunk, count);
    if (!t->sampling) {
        t->bytes.bytes -= t->at;
        memmove(t->bytes.data, (char *)t->bytes.data + t->at, t->bytes.bytes + 1);
        t->at = 0;
    }
    if (is_utf16(t)) return append_utf16(t, chunk, count);
    return fg_append_text(t->fg, &t->bytes, (const char *)chunk, (size_t)count);
}

static void look_at_start(Text *t) {
    const char *start = t->bytes.data;
    if (strncmp(start, "\xEF\xBB\xBF", 3) == 0) t->start = t->at = 3;
    start += t->start + strspn(start + t->start, " \t\r\n");
    for (int i = 0; i < LENGTH(IMPOSTORS); i++)
        if (strncasecmp(start, IMPOSTORS[i].start, strlen(IMPOSTORS[i].start)) == 0)
            fg_refuse(t, 1, "this is %s", IMPOSTORS[i].what);
}

Text fg_open_text(fg_context *fg, const char *path) {
    bool piped = strcmp(path, "-") == 0;
    Text t = {.fg = fg, .name = piped ? "standard input" : path, .sampling = true};
    int descriptor = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    t.file = descriptor < 0 ? NULL : gzdopen(descriptor, "rb");
    if (!t.file) fg_fail(fg, "%s: %s", t.name, strerror(errno));
    if (!t.file && descriptor >= 0) close(descriptor);
    if (t.file && fg_append_text(fg, &t.bytes, "", 0) && read_chunk(&t)) look_at_start(&t);
    return t;
}

void fg_close_text(Text *text) {
    if (text->file) gzclose(text->file);
    free(text->bytes.data);
    free(text->line.data);
}

// The length of the UTF-8 character that starts here, or 0 if none does.
static int character_length(const unsigned char *at) {
    static const unsigned least[] = {0x80, 0x800, 0x10000};
    if (at[0] < 0x80) return 1;
    if (at[0] < 0xC0 || at[0] >= 0xF8) return 0;
    int more = 1 + (at[0] >= 0xE0) + (at[0] >= 0xF0);
    unsigned code = at[0] & (0x3FU >> more);
    for (int i = 1; i <= more; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (at[i] & 0x3F);
    }
    return code >= least[more - 1] && code <= 0x10FFFF && code >> 11 != 0x1B ? more + 1 : 0;
}

static Encoding encoding_of_line(const unsigned char *line, size_t length) {
    unsigned char bits = 0;
    for (size_t i = 0; i < length; i++) bits |= line[i];
    if (bits < 0x80) return ASCII;
    for (size_t at = 0; at < length; at += (size_t)character_length(line + at))
        if (character_length(line + at) == 0) return LATIN_1;
    return UTF_8;
}

static bool decode_line(Text *t, const char *line, size_t length) {
    const unsigned char *bytes = (const unsigned char *)line;
    Encoding found = is_utf16(t) ? ASCII : encoding_of_line(bytes, length);
    if (t->encoding == ASCII) t->encoding = found;
    if (found != ASCII && found != t->encoding)
        return fg_refuse(t, t->line_number, "this line's encoding is %s, but earlier ones are %s",
                         ENCODINGS[found], ENCODINGS[t->encoding]);
    if (found != LATIN_1) return fg_append_text(t->fg, &t->line, line, length);
    for (size_t i = 0; i < length; i++)
        append_character(t->fg, &t->line,
                         bytes[i] >> 5 == 4 ? WINDOWS_1252[bytes[i] - 0x80] : bytes[i]);
    return !fg_error(t->fg);
}

// Reads on until the byte after the line's end is at hand too, since CR may be half of CRLF.
static size_t measure_line(Text *t) {
    for (size_t length = 0;;) {
        length += strcspn((char *)t->bytes.data + t->at + length, "\r\n");
        if (t->line.bytes + length > (size_t)MAX_LINE_MIB << 20)
            fg_refuse(t, t->line_number + 1, "%s is over the limit of %d MiB",
                      t->line.bytes ? "a quote is never closed, or its row" : "the line",
                      MAX_LINE_MIB);
        if (fg_error(t->fg) || t->at + length + 1 < t->bytes.bytes || t->ended || !read_chunk(t))
            return length;
    }
}

bool fg_append_line(Text *t) {
    bool sampled = t->sampling && (t->line_number >= SAMPLE_LINES || t->at >= SAMPLE_BYTES);
    if (fg_error(t->fg) || sampled) return false;
    size_t length = measure_line(t);
    if (fg_error(t->fg) || t->at == t->bytes.bytes) return false;
    const char *line = (char *)t->bytes.data + t->at, *end = line + length;
    t->line_number++;
    t->at += length;
    if (!*end && t->at < t->bytes.bytes)
        return fg_refuse(t, t->line_number, "this is not text: it holds %s",
                         is_utf16(t) ? "a zero or broken UTF-16" : "a zero byte");
    if (*end) t->at += end[0] == '\r' && end[1] == '\n' ? 2 : 1;
    return decode_line(t, line, length);
}

void fg_rewind(Text *text) {
    text->at = text->start;
    text->line_number = 0;
}

const char *fg_describe_text(const Text *text) {
    return fg_string(text->fg, "%s%s", gzdirect(text->file) ? "" : "gzip, ",
                     ENCODINGS[text->encoding]);
}
