/* Kernel text to loaded modules, through NVRTC and the cache on disk. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "device/cuda/card.h"
#include "device/cuda/cuda.h"

typedef struct {
    gt_card *card;
    const gt_nvrtc *nvrtc;
    int architecture;
    const char *text; /* NULL for a static module */
    int static_number;
    bool unoptimised, only_if_loaded;
    gt_cache_key key;
    void *program, *binary, *module;
    gt_status status;
    gt_error err;
} compilation;

/* The card's own machine code if NVRTC knows it; else PTX for the latest that it knows. */
static gt_status choose_target(gt_arena *arena, const compilation *c, char *option, size_t size,
                               gt_error *err) {
    int count = 0, best = 0;
    c->nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *known = GT_TAKE(arena, int, count);
    c->nvrtc->nvrtcGetSupportedArchs(known);
    for (int i = 0; i < count; i++)
        best = known[i] <= c->architecture ? GT_MAX(best, known[i]) : best;
    if (best == 0)
        return GT_FAIL(
            err, GT_EDEVICE,
            "this NVRTC is too new for a card of compute capability %d.%d; install an older CUDA toolkit",
            c->architecture / 10, c->architecture % 10);
    snprintf(option, size, "--gpu-architecture=%s_%d", best == c->architecture ? "sm" : "compute", best);
    return GT_OK;
}

static const char *whole_text(gt_arena *arena, const compilation *c) {
    gt_string whole = {.arena = arena};
    gt_append_kernel_files(&whole, (const char *const[]){"cuda.cu", NULL});
    gt_append(&whole, "%s", c->text ? c->text : gt_static_kernels(arena, c->static_number));
    if (!c->text && c->static_number == 0)
        gt_append_kernel_files(&whole, (const char *const[]){"bfloat16.cu", "narrow.cu", NULL});
    return whole.chars.at;
}

static gt_status run_nvrtc(gt_arena *arena, compilation *c, const char *text, const char *target,
                           size_t *bytes, gt_error *err) {
    const gt_nvrtc *nvrtc = c->nvrtc;
    if (nvrtc->nvrtcCreateProgram(&c->program, text, "gtrain.cu", 0, NULL, NULL) != 0)
        return GT_FAIL(err, GT_ENOMEM, "NVRTC could not start");
    const char *fusing = strstr(text, GT_AS_WRITTEN_MARK) ? "--fmad=false" : "--fmad=true";
    const char *const options[] = {target, "--disable-warnings", fusing, "--Ofast-compile=max"};
    if (nvrtc->nvrtcCompileProgram(c->program, 3 + c->unoptimised, options) != 0) {
        nvrtc->nvrtcGetProgramLogSize(c->program, bytes);
        char *log = GT_TAKE(arena, char, *bytes + 1);
        nvrtc->nvrtcGetProgramLog(c->program, log);
        return GT_FAIL(err, GT_EDEVICE, "a kernel did not compile:\n%.950s", log);
    }
    bool is_ptx = strstr(target, "compute_") != NULL;
    (is_ptx ? nvrtc->nvrtcGetPTXSize : nvrtc->nvrtcGetCUBINSize)(c->program, bytes);
    c->binary = gt_allocate(*bytes, 1, err);
    if (!c->binary)
        return GT_ENOMEM;
    (is_ptx ? nvrtc->nvrtcGetPTX : nvrtc->nvrtcGetCUBIN)(c->program, c->binary);
    return GT_OK;
}

/* Finds the module among the card's, or else gets its binary. Changes nothing that is shared. */
static gt_status find_binary(gt_arena *arena, void *context, gt_error *err) {
    compilation *c = context;
    char target[48], toolchain[96];
    int major = 0, minor = 0;
    size_t bytes = 0;
    const char *text = whole_text(arena, c);
    GT_TRY(choose_target(arena, c, target, sizeof target, err));
    if (!c->card)
        return run_nvrtc(arena, c, text, target, &bytes, err);

    c->nvrtc->nvrtcVersion(&major, &minor);
    snprintf(toolchain, sizeof toolchain, "NVRTC %d.%d %s", major, minor, target);
    c->key = gt_cache_key_of(toolchain, text);
    for (const gt_cuda_module *module = c->card->modules; module && !c->module; module = module->next)
        c->module = memcmp(&module->key, &c->key, sizeof c->key) == 0 ? module->handle : NULL;
    if (c->module || c->only_if_loaded || (c->binary = gt_cache_read(c->key, &bytes)))
        return GT_OK;
    GT_TRY(run_nvrtc(arena, c, text, target, &bytes, err));
    gt_cache_write(c->key, c->binary, bytes);
    return GT_OK;
}

static gt_status load_binary(compilation *c, gt_error *err) {
    gt_card *card = c->card;
    gt_cuda_module *module = gt_allocate(1, sizeof *module, err);
    gt_status status = module ? GT_CU(card, cuModuleLoadData, &c->module, c->binary) : GT_ENOMEM;
    if (status != GT_OK) {
        free(module);
        return status;
    }
    *module = (gt_cuda_module){card->modules, c->key, c->module};
    card->modules = module;
    card->device.kernels_built++;
    return GT_OK;
}

/* Compiles side by side, then loads on the caller's thread, which has the context. */
static gt_status compile_all(compilation *all, int count, gt_error *err) {
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (int i = 0; i < count; i++)
        all[i].status = gt_with_arena(find_binary, &all[i], &all[i].err);
    gt_status status = GT_OK;
    for (compilation *c = all; c < all + count; c++) {
        if (status == GT_OK && c->status != GT_OK)
            status = GT_FAIL(err, c->status, "%s", c->err.text);
        if (status == GT_OK && c->card && !c->module)
            status = load_binary(c, err);
        if (c->program)
            c->nvrtc->nvrtcDestroyProgram(&c->program);
        free(c->binary);
    }
    return status;
}

/* The static modules join in the first time, so that nothing compiles after anything else. */
gt_status gt_cuda_modules_of(gt_card *card, const char *const *texts, int count, unsigned needed,
                             void **modules, gt_error *err) {
    compilation *all = gt_allocate((size_t)count + GT_STATIC_MODULES, sizeof *all, err);
    if (!all)
        return GT_ENOMEM;
    int total = 0;
    for (; total < count; total++)
        all[total] = (compilation){card, &card->nvrtc, card->architecture, .text = texts[total]};
    for (int i = 0; i < GT_STATIC_MODULES; i++)
        if ((needed >> i & 1 || !gt_is_deferred_module(i)) && !card->static_modules[i])
            all[total++] = (compilation){card, &card->nvrtc, card->architecture, .static_number = i};
    gt_status status = compile_all(all, total, err);
    for (int i = 0; status == GT_OK && i < total; i++)
        *(i < count ? &modules[i] : &card->static_modules[all[i].static_number]) = all[i].module;
    free(all);
    return status;
}

gt_status gt_cuda_loaded_module(gt_card *card, const char *text, void **module, gt_error *err) {
    compilation c = {card, &card->nvrtc, card->architecture, text, .only_if_loaded = true};
    GT_TRY(gt_with_arena(find_binary, &c, err));
    *module = c.module;
    return GT_OK;
}

gt_status gt_cuda_static_kernel(gt_card *card, const char *name, void **function, gt_error *err) {
    int number = gt_static_module_of(name);
    if (!card->static_modules[number])
        GT_TRY(gt_cuda_modules_of(card, NULL, 0, 1U << number, NULL, err));
    return GT_CU(card, cuModuleGetFunction, function, card->static_modules[number], name);
}

gt_status gt_cuda_check_module(const char *text, int architecture, bool quickly, gt_error *err) {
    gt_nvrtc nvrtc;
    GT_TRY(gt_load_nvrtc(&nvrtc, GT_NEWEST_CUDA, err));
    int major = 0, minor = 0;
    nvrtc.nvrtcVersion(&major, &minor);
    compilation all[GT_STATIC_MODULES];
    for (int i = 0; i < GT_STATIC_MODULES; i++)
        all[i] = (compilation){NULL, &nvrtc, architecture, text, i, .unoptimised = quickly && major >= 13};
    return compile_all(all, text ? 1 : GT_STATIC_MODULES, err);
}
