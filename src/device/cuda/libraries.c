#include "device/cuda/libraries.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define NAME(name, ...) #name,

/* `entry_points` is a struct of function pointers in the order of `names`. */
static gt_status find_all(void *library, const char *const names[], size_t count, void *entry_points,
                          gt_error *err) {
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, names[i]);
        if (!address)
            return GT_FAIL(err, GT_EDEVICE, "%s is missing: CUDA %d or later is needed", names[i],
                           GT_OLDEST_CUDA);
        memcpy((char *)entry_points + i * sizeof address, &address, sizeof address);
    }
    return GT_OK;
}

/* Looks on the loader's path, and then where the toolkit is installed. */
static void *open_version(const char *name, int major) {
    const char *homes[] = {"", getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (size_t i = 0; i < GT_LENGTH(homes); i++) {
        char path[4096];
        if (!homes[i])
            continue;
        snprintf(path, sizeof path, "%s%s%s.so.%d", homes[i], *homes[i] ? "/lib64/" : "", name, major);
        void *library = dlopen(path, RTLD_LAZY | RTLD_NODELETE);
        if (library)
            return library;
    }
    return NULL;
}

static void *open_toolkit_library(const char *name, int newest) {
    void *library = NULL;
    for (int major = GT_MIN(newest, GT_NEWEST_CUDA); major >= GT_OLDEST_CUDA && !library; major--)
        library = open_version(name, major);
    return library;
}

gt_status gt_load_driver(gt_driver *driver, gt_error *err) {
    static const char *const names[] = {GT_DRIVER_CALLS(NAME)};
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return GT_FAIL(err, GT_EDEVICE, "no NVIDIA driver was found (libcuda.so.1)");
    return find_all(library, names, GT_LENGTH(names), driver, err);
}

gt_status gt_load_nvrtc(gt_nvrtc *nvrtc, int newest, gt_error *err) {
    static const char *const names[] = {GT_NVRTC_CALLS(NAME)};
    void *library = open_toolkit_library("libnvrtc", newest);
    if (!library)
        return GT_FAIL(err, GT_EDEVICE,
                       "NVRTC (libnvrtc.so.%d or later, and no newer than the driver) is not on the library "
                       "path or under $CUDA_HOME; it comes with the CUDA toolkit",
                       GT_OLDEST_CUDA);
    return find_all(library, names, GT_LENGTH(names), nvrtc, err);
}

gt_status gt_load_cublaslt(gt_cublaslt *cublaslt, int newest, gt_error *err) {
    static const char *const names[] = {GT_CUBLASLT_CALLS(NAME)};
    void *library = open_toolkit_library("libcublasLt", newest);
    if (!library)
        return GT_FAIL(err, GT_EDEVICE, "cuBLASLt was not found");
    return find_all(library, names, GT_LENGTH(names), cublaslt, err);
}

gt_status gt_load_nccl(gt_nccl *nccl, gt_error *err) {
    static const char *const names[] = {GT_NCCL_CALLS(NAME) GT_NCCL_TEXTS(NAME)};
    void *library = open_version("libnccl", 2);
    if (!library || find_all(library, names, GT_LENGTH(names), nccl, err) != GT_OK)
        return GT_FAIL(
            err, GT_EDEVICE,
            "NCCL (libnccl.so.2, version 2.13 or later) is not on the library path or under $CUDA_HOME");
    return GT_OK;
}
