#include "folder.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static const char *const NAMES[FILES] = {"model.safetensors", "checkpoint.safetensors",
                                         "config.json",       "items.json",
                                         "log.jsonl",         "curves.svg"};

Folder fg_folder(fg_context *fg, const char *path) {
    Folder folder = {fg, fg_string(fg, "%s", path ? path : "")};
    if (!*folder.path) fg_fail(fg, "a run's folder needs a name");
    for (int file = 0; file < FILES; file++)
        folder.files[file] = fg_string(fg, "%s/%s", folder.path, NAMES[file]);
    return folder;
}

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static void make_folders(const Folder *folder) {
    for (const char *end = folder->path; *end && !fg_error(folder->fg);) {
        end += 1 + strcspn(end + 1, "/");
        const char *path = fg_string(folder->fg, "%.*s", (int)(end - folder->path), folder->path);
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            fg_fail(folder->fg, "cannot make the folder %s: %s", path, strerror(errno));
    }
}

void fg_unlock_folder(Folder *folder) {
    if (folder->lock) closedir(folder->lock);
    folder->lock = NULL;
}

static void unlock_at_close(void *folder) {
    fg_unlock_folder(folder);
}

// The system drops this lock when its process dies, so none is ever stale. A file system that
// cannot lock a folder is used without.
static bool lock_folder(Folder *folder) {
    fg_context *fg = folder->fg;
    if (!fg_at_close(fg, unlock_at_close, folder)) return false;
    folder->lock = opendir(folder->path);
    if (!folder->lock)
        return fg_fail(fg, "cannot use the folder %s: %s", folder->path, strerror(errno));
    if (flock(dirfd(folder->lock), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fg_fail(fg, "another run is training in %s: stop it, or choose another folder",
                       folder->path);
    return true;
}

// What a save leaves if it is killed: "model.safetensors.*.part".
static bool is_draft(const char *name) {
    const char *extension = strrchr(name, '.');
    for (int file = 0; extension && strcmp(extension, ".part") == 0 && file < FILES; file++)
        if (strncmp(name, NAMES[file], strlen(NAMES[file])) == 0) return true;
    return false;
}

static void remove_drafts(DIR *listing) {
    for (const struct dirent *entry = NULL; (entry = readdir(listing));)
        if (is_draft(entry->d_name)) unlinkat(dirfd(listing), entry->d_name, 0);
}

bool fg_prepare_folder(Folder *folder, fg_run_mode mode) {
    fg_context *fg = folder->fg;
    make_folders(folder);
    if (!lock_folder(folder)) return false;
    bool resumes = mode == FG_RUN_RESUME && exists(folder->files[CHECKPOINT_FILE]);
    if (mode == FG_RUN_RESUME && !resumes && exists(folder->files[MODEL_FILE]))
        fg_fail(fg, "%s is missing, so the run cannot be resumed", folder->files[CHECKPOINT_FILE]);
    for (int file = 0; file < FILES && !fg_error(fg); file++) {
        const char *path = folder->files[file];
        if (mode == FG_RUN_NEW && exists(path))
            fg_fail(fg, "%s exists: choose another folder, or pass --resume or --overwrite", path);
        if (mode == FG_RUN_OVERWRITE && exists(path) && unlink(path) != 0)
            fg_fail(fg, "cannot remove %s: %s", path, strerror(errno));
    }
    if (!fg_error(fg)) remove_drafts(folder->lock);
    return resumes;
}

static bool read_file(fg_context *fg, const char *path, Array *text) {
    FILE *file = fopen(path, "rbe");
    char chunk[1 << 14];
    for (size_t count = sizeof chunk; file && count == sizeof chunk && !fg_error(fg);) {
        count = fread(chunk, 1, sizeof chunk, file);
        fg_append_text(fg, text, chunk, count);
    }
    if (!file || ferror(file)) fg_fail(fg, "%s: %s", path, strerror(errno));
    if (file) fclose(file);
    return !fg_error(fg);
}

json_t *fg_load_json(fg_context *fg, const char *path, int64_t *checksum) {
    Array text = {0};
    json_error_t error = {0};
    json_t *value =
        read_file(fg, path, &text) ? json_loadb(text.data, text.bytes, 0, &error) : NULL;
    if (!value)
        fg_fail(fg, "%s:%d: the file is damaged: %s", path, error.line,
                fg_excerpt(error.text).text);
    if (checksum) *checksum = (int64_t)crc32_z(0, text.data, text.bytes);
    free(text.data);
    return value;
}

int64_t fg_save_json(fg_context *fg, const char *path, json_t *value, size_t flags) {
    char *dump = json_dumps(value, flags);
    Array text = {0};
    if (!dump) fg_fail(fg, "cannot write %s: out of memory", path);
    if (dump && fg_append_format(fg, &text, "%s\n", dump)) fg_save_text(fg, path, text.data);
    int64_t checksum = (int64_t)crc32_z(0, text.data, text.bytes);
    json_decref(value);
    free(dump);
    free(text.data);
    return checksum;
}
