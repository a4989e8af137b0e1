/* The driver. $MOCK_DRIVER is its version, as in 13000, and $MOCK_CARDS describes each card by
 * "architecture,processors,KiB of shared memory a block,largest cluster,name;". */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/schedule/member.h"
#include "kernels/shared/transfers.h"
#include "mock.h"

enum { INVALID_VALUE = 1, NO_BINARY_FOR_GPU = 209, NOT_FOUND = 500, MOST_CARDS = 4, PLAIN_SHARED = 48 << 10 };
static const size_t MEMORY = (size_t)4 << 30;

typedef struct {
    int architecture, processors, shared_kib, cluster;
    char name[32];
} card;

typedef struct kernel {
    struct kernel *next;
    char name[64];
    mock_needs needs;
    int most_dynamic_shared;
} kernel;

typedef struct {
    kernel *kernels;
    char image[];
} module;

static card cards[MOST_CARDS];
static int card_count;
static const card *current;
static char reason[256];

static __attribute__((format(printf, 2, 3))) int refuse(int result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return result;
}

int cuGetErrorString(int result, const char **text) {
    *text = reason;
    return 0;
}

int cuInit(unsigned flags) {
    const char *text = getenv("MOCK_CARDS");
    if (strcmp(text, "broken") == 0)
        return refuse(803, "system has unsupported display driver / cuda driver combination");
    card_count = 0;
    for (card *c = cards; *text && card_count < MOST_CARDS; c++, card_count++, text = strchr(text, ';') + 1)
        sscanf(text, "%d,%d,%d,%d,%31[^;]", &c->architecture, &c->processors, &c->shared_kib, &c->cluster,
               c->name);
    return card_count > 0 ? 0 : refuse(GT_CU_NO_DEVICE, "no CUDA-capable device is detected");
}

int cuDriverGetVersion(int *version) {
    *version = atoi(getenv("MOCK_DRIVER"));
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = card_count;
    return 0;
}

int cuDeviceGet(int *device, int index) {
    *device = index;
    return index < card_count ? 0 : refuse(INVALID_VALUE, "there is no card %d", index);
}

int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "Mock %s", cards[device].name);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const card *c = &cards[device];
    switch (attribute) {
    case GT_CU_PROCESSOR_COUNT: *value = c->processors; return 0;
    case GT_CU_CAPABILITY_MAJOR: *value = c->architecture / 10; return 0;
    case GT_CU_CAPABILITY_MINOR: *value = c->architecture % 10; return 0;
    case GT_CU_MOST_SHARED_MEMORY: *value = c->shared_kib << 10; return 0;
    default: return refuse(INVALID_VALUE, "the mock lacks the attribute %d", attribute);
    }
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &cards[device];
    return 0;
}

int cuCtxSetCurrent(void *context) {
    current = context;
    return 0;
}

int cuModuleLoadData(void **handle, const void *image) {
    mock_target target = mock_target_of(image);
    if (target.architecture > current->architecture ||
        (!target.is_ptx && target.architecture / 10 != current->architecture / 10))
        return refuse(NO_BINARY_FOR_GPU, "code for sm_%d does not run on sm_%d", target.architecture,
                      current->architecture);
    size_t bytes = mock_image_bytes(image);
    module *m = *handle = calloc(1, sizeof *m + bytes);
    memcpy(m->image, image, bytes);
    return 0;
}

int cuModuleUnload(void *handle) {
    module *m = handle;
    for (kernel *k = m->kernels, *next; k; k = next) {
        next = k->next;
        free(k);
    }
    free(m);
    return 0;
}

int cuModuleGetFunction(void **function, void *handle, const char *name) {
    module *m = handle;
    kernel *k = m->kernels;
    while (k && strcmp(k->name, name) != 0)
        k = k->next;
    if (!k) {
        mock_needs needs;
        if (!mock_needs_of(m->image, name, &needs))
            return refuse(NOT_FOUND, "the module has no %s", name);
        k = malloc(sizeof *k);
        *k = (kernel){m->kernels, "", needs, PLAIN_SHARED - needs.static_shared};
        snprintf(k->name, sizeof k->name, "%s", name);
        m->kernels = k;
    }
    *function = k;
    return 0;
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
    kernel *k = function;
    if (attribute != GT_CU_FUNCTION_DYNAMIC_SHARED)
        return refuse(INVALID_VALUE, "the mock lacks the attribute %d", attribute);
    if (k->needs.static_shared + value > current->shared_kib << 10)
        return refuse(INVALID_VALUE, "%s asks for %d + %d bytes of shared memory, of %d KiB", k->name,
                      k->needs.static_shared, value, current->shared_kib);
    k->most_dynamic_shared = value;
    return 0;
}

/* A kernel that was compiled for none takes the launch's. */
static int cluster_of(const kernel *k, const gt_cu_launch *launch) {
    for (unsigned i = 0; i < launch->attribute_count; i++)
        if (launch->attributes[i].id == GT_CU_CLUSTER_DIMENSION)
            return (int)launch->attributes[i].value.cluster[0];
    return k->needs.cluster;
}

static int check_shape(const kernel *k, const gt_cu_launch *launch) {
    unsigned blocks = launch->grid[0], threads = launch->block[0] * launch->block[1] * launch->block[2];
    if (blocks < 1 || blocks > INT_MAX || blocks % (unsigned)cluster_of(k, launch) != 0 ||
        launch->grid[1] - 1 >= USHRT_MAX || launch->grid[2] - 1 >= USHRT_MAX)
        return refuse(INVALID_VALUE, "%s has %u x %u x %u blocks", k->name, blocks, launch->grid[1],
                      launch->grid[2]);
    if (threads < 1 || threads > (unsigned)k->needs.most_threads)
        return refuse(INVALID_VALUE, "%s has %u threads, of %d", k->name, threads, k->needs.most_threads);
    if (launch->shared_bytes > (unsigned)k->most_dynamic_shared)
        return refuse(INVALID_VALUE, "%s has %u bytes of dynamic shared memory, of %d", k->name,
                      launch->shared_bytes, k->most_dynamic_shared);
    for (const gt_cu_launch_attribute *a = launch->attributes;
         a < launch->attributes + launch->attribute_count; a++) {
        if (current->architecture < 90)
            return refuse(INVALID_VALUE, "the launch attribute %d needs sm_90", a->id);
        if (k->needs.cluster > 1 && cluster_of(k, launch) != k->needs.cluster)
            return refuse(INVALID_VALUE, "%s was compiled for clusters of %d", k->name, k->needs.cluster);
    }
    return 0;
}

int cuOccupancyMaxActiveClusters(int *count, void *function, const gt_cu_launch *launch) {
    const kernel *k = function;
    *count = cluster_of(k, launch) <= current->cluster ? current->processors / cluster_of(k, launch) : 0;
    return check_shape(k, launch);
}

/* The last goes first, since the real kernel keeps no order. */
static void transfer(const gt_transfers *all) {
    for (int i = all->count - 1; i >= 0; i--)
        memcpy(all->at[i].to, all->at[i].from, (size_t)all->at[i].words * sizeof(unsigned));
    if (all->signal)
        *all->signal = all->ticket;
}

/* The host acts on a member's report, so it must not be what the memory held before. */
static void clear_reports(const gt_member_launch *members, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        memset(members[i].report, 0, sizeof *members[i].report);
}

int cuLaunchKernelEx(const gt_cu_launch *launch, void *function, void **arguments, void **extra) {
    const kernel *k = function;
    if (cluster_of(k, launch) > current->cluster)
        return refuse(GT_CU_INVALID_CLUSTER_SIZE, "%s has clusters of %d, and the card of %d", k->name,
                      cluster_of(k, launch), current->cluster);
    if (strcmp(k->name, "gt_transfer_kernel") == 0)
        transfer(arguments[0]);
    if (strcmp(k->name, "gt_members_kernel") == 0)
        clear_reports(*(const gt_member_launch **)arguments[0], launch->grid[0]);
    printf("mock: launched %s in clusters of %d\n", k->name, cluster_of(k, launch));
    return check_shape(k, launch);
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = MEMORY;
    return 0;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = MEMORY;
    return 0;
}

int cuMemAlloc_v2(void **memory, size_t bytes) {
    *memory = malloc(bytes);
    if (!*memory)
        return GT_CU_OUT_OF_MEMORY;
    if (getenv("MOCK_TRACES_MEMORY"))
        printf("mock: allocated %zu\n", bytes);
    memset(*memory, 0xff, bytes); /* a card's new memory is not zero */
    return 0;
}

int cuMemFree_v2(void *memory) {
    free(memory);
    return 0;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    return posix_memalign(memory, 4096, bytes) == 0 ? 0 : GT_CU_OUT_OF_MEMORY;
}

int cuMemFreeHost(void *memory) {
    return cuMemFree_v2(memory);
}

int cuMemsetD8Async(void *memory, unsigned char value, size_t bytes, void *stream) {
    if (getenv("MOCK_TRACES_MEMORY"))
        printf("mock: filled %zu\n", bytes);
    memset(memory, value, bytes);
    return 0;
}

int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
    memmove(to, from, bytes);
    return 0;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
    return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
    return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

/* A graph's launches were checked as it was captured. */
int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags) {
    *executable = cards;
    return 0;
}

/* A real NVRTC asks for the driver's cache, and reads the table's size without a check. This one is empty. */
EXPORT int cuGetExportTable(const void **table, const void *id) {
    static const size_t size = 0;
    *table = &size;
    return 0;
}
