#include "context.h"
#include "safetensors.h"
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    fg_context *fg;
    const char *path;
    const fg_named *tensors;
    int count;
} Save;

static bool fail_with_errno(const Save *save) {
    return fg_fail(save->fg, "cannot write %s: %s", save->path, strerror(errno));
}

static size_t bytes_of(fg_tensor x) {
    return (size_t)fg_count(x) * fg_dtype_size(fg_dtype_of(x));
}

// Takes over `value`.
static void add_entry(const Save *save, json_t *object, const char *name, json_t *value) {
    bool repeated = name && json_object_get(object, name);
    if (json_object_set_new(object, name, value) != 0 || repeated)
        fg_fail(save->fg, "cannot write %s: the entry '%s' is repeated, or is not UTF-8",
                save->path, name ? name : "");
}

static json_t *describe_tensor(fg_tensor x, size_t begin) {
    fg_shape shape = fg_shape_of(x);
    size_t end = begin + bytes_of(x);
    json_t *sizes = json_array();
    for (int axis = 0; axis < shape.rank; axis++)
        json_array_append_new(sizes, json_integer(shape.size[axis]));
    return json_pack("{s:s, s:o, s:[I, I]}", "dtype", SAFETENSORS_DTYPES[fg_dtype_of(x)], "shape",
                     sizes, "data_offsets", (json_int_t)begin, (json_int_t)end);
}

static char *header_text(const Save *save, const fg_note *notes, int note_count) {
    json_t *header = json_object(), *metadata = json_object();
    for (int i = 0; i < note_count; i++)
        add_entry(save, metadata, notes[i].name, json_string(notes[i].text));
    add_entry(save, header, SAFETENSORS_NOTES, metadata);
    size_t begin = 0;
    for (const fg_named *named = save->tensors; named < save->tensors + save->count; named++) {
        if (named->tensor.context != save->fg)
            fg_fail(save->fg, "cannot write %s: a tensor is absent or belongs to another context",
                    save->path);
        add_entry(save, header, named->name, describe_tensor(named->tensor, begin));
        begin += bytes_of(named->tensor);
    }
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    if (!text) fg_fail(save->fg, "cannot write %s: out of memory", save->path);
    return text;
}

static void write_bytes(const Save *save, FILE *file, const void *bytes, size_t count) {
    if (!fg_error(save->fg) && fwrite(bytes, 1, count, file) != count) fail_with_errno(save);
}

static void write_tensors(const Save *save, FILE *file, const char *header) {
    size_t length = strlen(header), padding = -length % 8; // spaces, to align the data
    uint64_t padded = length + padding;
    write_bytes(save, file, &padded, sizeof padded);
    write_bytes(save, file, header, length);
    write_bytes(save, file, "       ", padding);
    for (int i = 0; i < save->count; i++) {
        fg_tensor x = save->tensors[i].tensor;
        void *values = fg_host_allocate(save->fg, bytes_of(x), 1);
        if (values && fg_read(x, fg_dtype_of(x), values))
            write_bytes(save, file, values, bytes_of(x));
        free(values);
    }
}

static void write_text(const Save *save, FILE *file, const char *text) {
    write_bytes(save, file, text, strlen(text));
}

// Makes a rename last through a power cut. Not every file system can, so failure is not reported.
static void sync_folder_of(char *path) {
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

// Writes beside the target and renames, so that a reader sees the old file or the whole new one.
static bool replace_file(const Save *save, const char *text,
                         void (*write_all)(const Save *, FILE *, const char *text)) {
    struct stat existing;
    if (stat(save->path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return fg_fail(save->fg, "cannot write %s: it is not a regular file", save->path);
    char draft[PATH_MAX + 64]; // the address tells this process's threads apart
    snprintf(draft, sizeof draft, "%.*s.%ld-%p.part", PATH_MAX, save->path, (long)getpid(),
             (void *)save->fg);
    FILE *file = fopen(draft, "wbe");
    if (!file) return fail_with_errno(save);
    write_all(save, file, text);
    if (fflush(file) != 0 || fsync(fileno(file)) != 0) fail_with_errno(save);
    if (fclose(file) != 0) fail_with_errno(save);
    if (!fg_error(save->fg) && rename(draft, save->path) != 0) fail_with_errno(save);
    if (fg_error(save->fg))
        unlink(draft);
    else
        sync_folder_of(draft);
    return !fg_error(save->fg);
}

bool fg_save(fg_context *fg, const char *path, const fg_named *tensors, int count,
             const fg_note *notes, int note_count) {
    if (!path) return fg_fail(fg, "fg_save: path is NULL");
    if (!fg_check_not_capturing(fg, "fg_save") || !fg_synchronize(fg)) return false;
    Save save = {fg, path, tensors, count};
    char *header = header_text(&save, notes, note_count);
    bool saved = header && !fg_error(fg) && replace_file(&save, header, write_tensors);
    free(header);
    return saved;
}

bool fg_save_text(fg_context *fg, const char *path, const char *text) {
    if (!path || !text) return fg_fail(fg, "fg_save_text: path or text is NULL");
    return !fg_error(fg) && replace_file(&(Save){fg, path}, text, write_text);
}
