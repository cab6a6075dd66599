#include "draft.h"
#include <errno.h>
#include <fcntl.h>
#include <fusegrad/safetensors.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void fail_with_errno(const Draft *draft) {
    fg_fail(draft->fg, "cannot write %s: %s", draft->target, strerror(errno));
}

Draft fg_draft_open(fg_context *fg, const char *target) {
    Draft draft = {fg, target};
    struct stat existing;
    if (stat(target, &existing) == 0 && !S_ISREG(existing.st_mode))
        fg_fail(fg, "cannot write %s: it is not a regular file", target);
    if (fg_error(fg)) return draft;
    // The context's address tells this process's threads apart.
    snprintf(draft.path, sizeof draft.path, "%.*s.%ld-%p.part", PATH_MAX, target, (long)getpid(),
             (void *)fg);
    draft.file = fopen(draft.path, "wbe");
    if (!draft.file) fail_with_errno(&draft);
    return draft;
}

void fg_draft_write(Draft *draft, const void *bytes, size_t count) {
    if (!draft->file || fg_error(draft->fg)) return;
    if (fwrite(bytes, 1, count, draft->file) != count) fail_with_errno(draft);
}

// Makes a rename last through a power cut. Not every file system can, so failure is not reported.
static void sync_folder_of(char *path) {
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

bool fg_draft_close(Draft *draft) {
    if (!draft->file) return false;
    if (fflush(draft->file) != 0 || fsync(fileno(draft->file)) != 0) fail_with_errno(draft);
    if (fclose(draft->file) != 0) fail_with_errno(draft);
    if (!fg_error(draft->fg) && rename(draft->path, draft->target) != 0) fail_with_errno(draft);
    if (fg_error(draft->fg))
        unlink(draft->path);
    else
        sync_folder_of(draft->path);
    return !fg_error(draft->fg);
}

bool fg_save_text(fg_context *fg, const char *path, const char *text) {
    if (!path || !text) return fg_fail(fg, "fg_save_text: path or text is NULL");
    Draft draft = fg_draft_open(fg, path);
    fg_draft_write(&draft, text, strlen(text));
    return fg_draft_close(&draft);
}
