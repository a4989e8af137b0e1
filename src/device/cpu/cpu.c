#include "device/cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/poison.h"
#include "device/cpu/processor.h"

enum { ALIGNMENT = 64 }; /* so that no vector straddles two cache lines */

/* The byte before the memory says how far into its block it starts. */
static gt_status allocate(gt_device *device, size_t bytes, void **memory, gt_error *err) {
    (void)device;
    unsigned char *block = gt_allocate(GT_MIN(bytes, SIZE_MAX - ALIGNMENT) + ALIGNMENT, 1, err);
    if (!block)
        return GT_ENOMEM;
    size_t offset = ALIGNMENT - (uintptr_t)block % ALIGNMENT;
    block[offset - 1] = (unsigned char)offset;
    *memory = block + offset;
    ASAN_POISON_MEMORY_REGION(block + offset + bytes, ALIGNMENT - offset);
    return GT_OK;
}

static void release(gt_device *device, void *memory) {
    (void)device;
    unsigned char *bytes = memory;
    free(bytes - bytes[-1]);
}

static gt_status write_bytes(const gt_buffer *to, size_t offset, const void *from, size_t bytes,
                             gt_error *err) {
    (void)err;
    memmove((char *)to->memory + offset, from, bytes);
    return GT_OK;
}

static gt_status read_bytes(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err) {
    (void)err;
    memmove(to, (const char *)from->memory + offset, bytes);
    return GT_OK;
}

static gt_status copy_bytes(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                            size_t bytes, gt_error *err) {
    return write_bytes(to, to_offset, (const char *)from->memory + from_offset, bytes, err);
}

static gt_status arithmetic(gt_arithmetic op, const gt_buffer *out, gt_elements a, gt_elements b,
                            size_t count, gt_error *err) {
    (void)err;
    const float *left = a.buffer ? (const float *)a.buffer->memory + a.first : NULL;
    const float *right = b.buffer ? (const float *)b.buffer->memory + b.first : NULL;
    float *result = out->memory;
    for (size_t i = 0; i < count; i++) {
        float x = left ? left[i] : a.number, y = right ? right[i] : b.number;
        result[i] = op == GT_ADD ? x + y : op == GT_SUBTRACT ? x - y : op == GT_MULTIPLY ? x * y : x / y;
    }
    return GT_OK;
}

static void close_device(gt_device *device) {
    gt_team_free(((gt_processor *)device)->team);
    free(device);
}

static const gt_device_calls calls = {
    .allocate = allocate,
    .release = release,
    .write = write_bytes,
    .read = read_bytes,
    .copy = copy_bytes,
    .arithmetic = arithmetic,
    .load = gt_cpu_load_program,
    .run = gt_cpu_run,
    .unload = gt_cpu_unload,
    .close = close_device,
};

static int count_devices(gt_error *why) {
    (void)why;
    return 1;
}

static gt_status open_device(int index, gt_device **out, gt_error *err) {
    (void)index;
    gt_processor *cpu = gt_allocate(1, sizeof *cpu, err);
    if (!cpu)
        return GT_ENOMEM;
    cpu->device = (gt_device){.calls = &calls, .memory_bytes = gt_host_memory(), .is_host = true};
    gt_status status = gt_examine_processor(cpu, err);
    if (status == GT_OK)
        status = gt_team_new(cpu->threads, &cpu->team, err);
    if (status != GT_OK) {
        free(cpu);
        return status;
    }
    snprintf(cpu->device.description, sizeof cpu->device.description, "%d thread%s, %s kernels", cpu->threads,
             cpu->threads == 1 ? "" : "s", cpu->kernels->name);
    *out = &cpu->device;
    return GT_OK;
}

const gt_backend gt_cpu_backend = {"cpu", count_devices, open_device};
