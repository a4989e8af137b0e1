#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAMES_TRIED = 1000, MOST_LINKS = 40 };

typedef struct {
    const char *path;
    gt_file_writer *writer;
    const void *context;
} file_job;

static gt_status refuse(const file_job *job, gt_error *err) {
    return GT_FAIL(err, GT_EIO, "cannot write '%s': %s", job->path, strerror(errno));
}

/* The length of the path up to and with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Unlike realpath, this also serves a link whose target does not exist yet. */
static bool follow_links(const char *path, char target[PATH_MAX]) {
    char link[PATH_MAX];
    int length = snprintf(target, PATH_MAX, "%s", path);
    for (int links = 0; length < PATH_MAX && links < MOST_LINKS; links++) {
        ssize_t count = readlink(target, link, sizeof link);
        if (count <= 0)
            return true;
        int kept = link[0] == '/' ? 0 : folder_length(target);
        length = kept + snprintf(target + kept, (size_t)(PATH_MAX - kept), "%.*s", (int)count, link);
    }
    errno = length < PATH_MAX ? ELOOP : ENAMETOOLONG;
    return false;
}

/* Not mkstemp, whose files ignore the umask. */
static FILE *open_temporary(const char *target, char name[PATH_MAX]) {
    for (int attempt = 0; attempt < NAMES_TRIED; attempt++) {
        if (snprintf(name, PATH_MAX, "%.*s.gtrain-%ld-%d.tmp", folder_length(target), target, (long)getpid(),
                     attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        FILE *stream = fopen(name, "wbxe");
        if (stream || errno != EEXIST)
            return stream;
    }
    return NULL;
}

static gt_status fill_and_close(const file_job *job, FILE *stream, bool durable, gt_error *err) {
    gt_status status = job->writer(stream, job->context, err);
    if (status == GT_OK && (fflush(stream) != 0 || ferror(stream) || (durable && fsync(fileno(stream)) != 0)))
        status = refuse(job, err);
    if (fclose(stream) != 0 && status == GT_OK)
        status = refuse(job, err);
    return status;
}

/* Makes the rename durable where the file system can. The file is whole either way. */
static void sync_folder(char *target) {
    target[folder_length(target)] = '\0';
    int folder = open(target[0] ? target : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    fsync(folder);
    close(folder);
}

gt_status gt_write_file_with(const char *path, gt_file_writer *writer, const void *context, gt_error *err) {
    const file_job job = {path, writer, context};
    struct stat previous;
    bool exists = stat(path, &previous) == 0;
    if (exists && !S_ISREG(previous.st_mode)) {
        FILE *stream = fopen(path, "wbe");
        return stream ? fill_and_close(&job, stream, false, err) : refuse(&job, err);
    }
    char target[PATH_MAX], temporary[PATH_MAX];
    if ((exists && access(path, W_OK) != 0) || !follow_links(path, target))
        return refuse(&job, err);
    FILE *stream = open_temporary(target, temporary);
    if (!stream)
        return refuse(&job, err);
    if (exists)
        fchmod(fileno(stream), previous.st_mode & ACCESSPERMS);
    gt_status status = fill_and_close(&job, stream, true, err);
    if (status == GT_OK && rename(temporary, target) != 0)
        status = refuse(&job, err);
    if (status == GT_OK)
        sync_folder(target);
    else
        unlink(temporary);
    return status;
}

typedef struct {
    const void *bytes;
    size_t count;
} block;

static gt_status write_block(FILE *stream, const void *context, gt_error *err) {
    (void)err;
    const block *contents = context;
    fwrite(contents->bytes, 1, contents->count, stream);
    return GT_OK;
}

gt_status gt_write_file(const char *path, const void *bytes, size_t count, gt_error *err) {
    return gt_write_file_with(path, write_block, &(block){bytes, count}, err);
}
