#include "base/memory_limit.h"

#include <limits.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"

/* The file's number at this position, from 0. Gives 0 if it has none. */
static size_t read_number(const char *path, int position) {
    char text[128] = "", *at = text;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    size_t number = 0;
    if (fgets(text, sizeof text, file))
        for (int i = 0; i <= position; i++)
            number = strtoull(at, &at, 10);
    fclose(file);
    return number;
}

/* A container sees its own group at the root, and the folders that its name leads through are absent. */
static size_t least_from_here_up(const char *mount, const char *controller, char *group, const char *file) {
    size_t least = SIZE_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        *end = '\0';
        if (snprintf(path, sizeof path, "%s%s%s/%s", mount, controller, group, file) >= PATH_MAX)
            continue;
        size_t limit = read_number(path, 0); /* or the word "max" */
        least = limit ? GT_MIN(least, limit) : least;
    }
    return least;
}

size_t gt_control_group_limit(const char *memberships, const char *mount) {
    static const char version_1[] = ":memory:", version_2[] = "0::";
    size_t least = SIZE_MAX;
    FILE *file = fopen(memberships, "re");
    if (!file)
        return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *found = strstr(line, version_1);
        size_t limit = SIZE_MAX;
        if (strncmp(line, version_2, strlen(version_2)) == 0)
            limit = least_from_here_up(mount, "", line + strlen(version_2), "memory.max");
        else if (found)
            limit = least_from_here_up(mount, "/memory", found + strlen(version_1), "memory.limit_in_bytes");
        least = GT_MIN(least, limit);
    }
    fclose(file);
    return least;
}

static size_t within_resource(size_t bytes, int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? GT_MIN(bytes, limit.rlim_cur) : bytes;
}

size_t gt_host_memory(void) {
    size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t group = gt_control_group_limit("/proc/self/cgroup", "/sys/fs/cgroup");
    return within_resource(within_resource(GT_MIN(machine, group), RLIMIT_RSS), RLIMIT_AS);
}

typedef enum { RESIDENT = 1, MAPPED_FILES = 2, WRITABLE = 5 } statm_field;

static size_t own_bytes(statm_field field) {
    return read_number("/proc/self/statm", (int)field) * (size_t)sysconf(_SC_PAGESIZE);
}

static size_t beyond(size_t bytes, size_t part) {
    return bytes - GT_MIN(part, bytes);
}

size_t gt_host_memory_in_use(void) {
    size_t touched = beyond(own_bytes(RESIDENT), own_bytes(MAPPED_FILES));
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
    /* Blocks that malloc gave out count before they are touched, and those that it got back do not. */
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd + beyond(touched, heap.arena + heap.hblkhd);
#else
    return touched;
#endif
}

bool gt_host_has_room(double bytes) {
    if (bytes < GT_WORTH_CHECKING)
        return true;
    double spare = (double)gt_host_memory() - bytes;
    /* The first is a bound on the second, which walks through the heap. */
    return (double)own_bytes(WRITABLE) <= spare || (double)gt_host_memory_in_use() <= spare;
}
