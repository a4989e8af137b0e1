/* Kernel text to loaded modules, through NVRTC and the cache on disk. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/card.h"
#include "backend/cuda/cuda.h"
#include "backend/gpu/codegen/codegen.h"
#include "base/background.h"
#include "base/thread_pool.h"
#include "base/threads.h"

typedef struct {
    gt_card *card;
    const gt_nvrtc *nvrtc;
    const char *text; /* NULL for a static module */
    int static_number;
    bool unoptimised, only_if_loaded;
    gt_cache_key key;
    void *program, *binary, *module;
    gt_status status;
    gt_error err;
} compilation;

enum { MOST_EARLY_AT_ONCE = 4, MOST_EARLY_KEPT = 32 };

/* A compilation that began before its module was needed. */
struct gt_early_module {
    gt_early_module *next;
    gt_background job;
    atomic_bool is_claimed; /* by whoever awaits the job */
    atomic_bool is_done;
    gt_nvrtc nvrtc; /* a copy, since the job may outlive its card */
    compilation compilation;
    char text[]; /* all of it */
};

static const char *whole_text(gt_arena *arena, const compilation *c) {
    gt_string whole = {.arena = arena};
    gt_append_whole_module(&whole, (const char *const[]){"prelude/cuda.cu", NULL},
                           c->text ? c->text : gt_static_kernels(arena, c->static_number));
    if (!c->text && c->static_number == 0)
        gt_append_kernel_files(&whole,
                               (const char *const[]){"cuda/bfloat16.cu", "cuda/gemm/cast.cu",
                                                     "shared/transfers.h", "cuda/transfers.cu", NULL});
    return whole.chars.at;
}

enum { TARGET_BYTES = 48 };

static void name_target(const gt_nvrtc *nvrtc, char target[TARGET_BYTES]) {
    snprintf(target, TARGET_BYTES, "--gpu-architecture=%s_%d", nvrtc->gives_ptx ? "compute" : "sm",
             nvrtc->target);
}

static gt_status run_nvrtc(gt_arena *arena, compilation *c, const char *text, size_t *bytes, gt_error *err) {
    char target[TARGET_BYTES];
    name_target(c->nvrtc, target);
    const gt_nvrtc_calls *nvrtc = &c->nvrtc->calls;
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
    bool is_ptx = c->nvrtc->gives_ptx;
    (is_ptx ? nvrtc->nvrtcGetPTXSize : nvrtc->nvrtcGetCUBINSize)(c->program, bytes);
    c->binary = gt_allocate(*bytes, 1, err);
    if (!c->binary)
        return GT_ENOMEM;
    (is_ptx ? nvrtc->nvrtcGetPTX : nvrtc->nvrtcGetCUBIN)(c->program, c->binary);
    return GT_OK;
}

static void drop_program(compilation *c) {
    if (c->program)
        c->nvrtc->calls.nvrtcDestroyProgram(&c->program);
}

/* Gives the compilation its key, and its module if the card has that. */
static void find_loaded(compilation *c, const char *text) {
    char target[TARGET_BYTES], toolchain[96];
    name_target(c->nvrtc, target);
    snprintf(toolchain, sizeof toolchain, "NVRTC %d.%d %s", c->nvrtc->major, c->nvrtc->minor, target);
    c->key = gt_cache_key_of(toolchain, text);
    for (const gt_cuda_module *module = c->card->modules; module && !c->module; module = module->next)
        c->module = memcmp(&module->key, &c->key, sizeof c->key) == 0 ? module->handle : NULL;
}

static gt_early_module *find_early(const compilation *c) {
    gt_early_module *early = c->card->early_modules;
    while (early && memcmp(&early->compilation.key, &c->key, sizeof c->key) != 0)
        early = early->next;
    return early;
}

/* Waits for it. Only the first caller gets it, and then owns it. Accepts NULL. */
static void *claim_binary(gt_early_module *early) {
    if (!early || atomic_exchange(&early->is_claimed, true))
        return NULL;
    gt_background_await(&early->job);
    return early->compilation.binary;
}

static gt_status fetch_binary(gt_arena *arena, compilation *c, const char *text, gt_error *err) {
    size_t bytes = 0;
    c->binary = gt_cache_read(c->key, &bytes);
    if (c->binary)
        return GT_OK;
    GT_TRY(run_nvrtc(arena, c, text, &bytes, err));
    gt_cache_write(c->key, c->binary, bytes);
    return GT_OK;
}

/* Finds the module among the card's, or else gets its binary. Several may run at once. */
static gt_status find_binary(gt_arena *arena, void *context, gt_error *err) {
    compilation *c = context;
    const char *text = whole_text(arena, c);
    if (!c->card)
        return run_nvrtc(arena, c, text, &(size_t){0}, err);
    find_loaded(c, text);
    if (c->module || c->only_if_loaded)
        return GT_OK;
    c->binary = claim_binary(find_early(c));
    return c->binary ? GT_OK : fetch_binary(arena, c, text, err);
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

static void compile_one(void *all, int32_t number, int32_t member) {
    (void)member;
    compilation *c = (compilation *)all + number;
    c->status = gt_with_arena(find_binary, c, &c->err);
}

/* Compiles side by side, then loads on the caller's thread, which has the context. */
static gt_status compile_all(compilation *all, int count, gt_error *err) {
    gt_thread_pool *pool;
    GT_TRY(gt_thread_pool_new(count > 1 ? gt_default_threads() : 1, GT_LARGE_STACK, &pool, err));
    gt_thread_pool_run(pool, count, count, compile_one, all);
    gt_thread_pool_free(pool);
    gt_status status = GT_OK;
    for (compilation *c = all; c < all + count; c++) {
        if (status == GT_OK && c->status != GT_OK)
            status = GT_FAIL(err, c->status, "%s", c->err.text);
        if (status == GT_OK && c->card && !c->module)
            status = load_binary(c, err);
        drop_program(c);
        free(c->binary);
    }
    return status;
}

/* The static modules join in the first time, so that nothing compiles after anything else. */
static bool lacks_static_module(const gt_card *card, int number, unsigned needed) {
    return (needed >> number & 1 || !gt_is_deferred_module(number)) && !card->static_modules[number];
}

gt_status gt_cuda_modules_of(gt_card *card, const char *const *texts, int count, unsigned needed,
                             void **modules, gt_error *err) {
    compilation *all = gt_allocate((size_t)count + GT_STATIC_MODULES, sizeof *all, err);
    if (!all)
        return GT_ENOMEM;
    int total = 0;
    for (; total < count; total++)
        all[total] = (compilation){card, &card->nvrtc, .text = texts[total]};
    for (int i = 0; i < GT_STATIC_MODULES; i++)
        if (lacks_static_module(card, i, needed))
            all[total++] = (compilation){card, &card->nvrtc, .static_number = i};
    gt_status status = compile_all(all, total, err);
    for (int i = 0; status == GT_OK && i < total; i++)
        *(i < count ? &modules[i] : &card->static_modules[all[i].static_number]) = all[i].module;
    free(all);
    return status;
}

static bool needs_compiler(compilation c) {
    gt_error ignored;
    c.only_if_loaded = true;
    return gt_with_arena(find_binary, &c, &ignored) == GT_OK && !c.module && !gt_cache_has(c.key);
}

int gt_cuda_count_uncompiled(gt_card *card, const char *const *texts, int count, unsigned needed) {
    int total = 0;
    for (int i = 0; i < count; i++)
        total += needs_compiler((compilation){card, &card->nvrtc, .text = texts[i]});
    for (int i = 0; i < GT_STATIC_MODULES; i++)
        total += lacks_static_module(card, i, needed) &&
                 needs_compiler((compilation){card, &card->nvrtc, .static_number = i});
    return total;
}

static gt_status fetch_early_binary(gt_arena *arena, void *context, gt_error *err) {
    gt_early_module *early = context;
    return fetch_binary(arena, &early->compilation, early->text, err);
}

/* After a failure the module is compiled again when it is needed, and then there is a caller to tell. */
static void compile_in_background(void *context) {
    gt_early_module *early = context;
    compilation *c = &early->compilation;
    c->status = gt_with_arena(fetch_early_binary, early, &c->err);
    drop_program(c);
    early->is_done = true;
}

static gt_status start_early(gt_arena *arena, void *context, gt_error *err) {
    compilation *c = context;
    const char *text = whole_text(arena, c);
    find_loaded(c, text);
    if (c->module || find_early(c) || gt_background_count() >= MOST_EARLY_AT_ONCE)
        return GT_OK;
    size_t bytes = strlen(text) + 1;
    gt_early_module *early = gt_allocate(1, sizeof *early + bytes, err);
    if (!early)
        return GT_ENOMEM;
    early->next = c->card->early_modules;
    early->nvrtc = *c->nvrtc;
    early->compilation = (compilation){.nvrtc = &early->nvrtc, .key = c->key};
    memcpy(early->text, text, bytes);
    if (gt_background_start(&early->job, compile_in_background, early))
        c->card->early_modules = early;
    else
        free(early);
    return GT_OK;
}

static void drop_early_from(gt_early_module **link) {
    for (gt_early_module *early; (early = *link); free(early)) {
        *link = early->next;
        free(claim_binary(early));
    }
}

void gt_cuda_compile_early(gt_card *card, const char *const *texts, int count, unsigned needed) {
    gt_error ignored;
    gt_early_module **link = &card->early_modules;
    for (int kept = 0; *link && kept < MOST_EARLY_KEPT; kept++)
        link = &(*link)->next;
    drop_early_from(link); /* a model that is edited again and again never asks for them */
    for (int i = 0; i < count; i++)
        (void)gt_with_arena(start_early, &(compilation){card, &card->nvrtc, .text = texts[i]}, &ignored);
    for (int i = 0; i < GT_STATIC_MODULES; i++)
        if (needed >> i & 1 && !card->static_modules[i])
            (void)gt_with_arena(start_early, &(compilation){card, &card->nvrtc, .static_number = i},
                                &ignored);
}

bool gt_cuda_is_compiling(const gt_card *card) {
    const gt_early_module *early = card->early_modules;
    while (early && early->is_done)
        early = early->next;
    return early != NULL;
}

void gt_cuda_drop_early_modules(gt_card *card) {
    if (!gt_background_may_abandon() || !gt_cuda_is_compiling(card))
        drop_early_from(&card->early_modules);
}

gt_status gt_cuda_loaded_module(gt_card *card, const char *text, void **module, gt_error *err) {
    compilation c = {card, &card->nvrtc, text, .only_if_loaded = true};
    GT_TRY(gt_with_arena(find_binary, &c, err));
    *module = c.module;
    return GT_OK;
}

gt_status gt_cuda_static_kernel(gt_card *card, const char *name, gt_dtype dtype, void **function,
                                gt_error *err) {
    int number = gt_static_module_of(name, dtype);
    if (!card->static_modules[number])
        GT_TRY(gt_cuda_modules_of(card, NULL, 0, 1U << number, NULL, err));
    return GT_CU(card, cuModuleGetFunction, function, card->static_modules[number], name);
}

typedef struct {
    gt_nvrtc nvrtc;
    const char *text;
    bool unoptimised;
} check;

static gt_status check_modules(gt_arena *arena, void *context, gt_error *err) {
    const check *c = context;
    compilation all[GT_STATIC_MODULES + 1];
    int count = 0;
    for (int i = 0; i < (c->text ? 1 : GT_STATIC_MODULES); i++)
        all[count++] = (compilation){NULL, &c->nvrtc, c->text, i, .unoptimised = c->unoptimised};
    if (!c->text)
        all[count++] = (compilation){NULL, &c->nvrtc, gt_member_kernel(arena), .unoptimised = c->unoptimised};
    return compile_all(all, count, err);
}

gt_status gt_cuda_check_module(const char *text, int architecture, bool quickly, gt_error *err) {
    check c = {.text = text};
    GT_TRY(gt_load_nvrtc(&c.nvrtc, GT_NEWEST_CUDA, architecture, err));
    c.unoptimised = quickly && 100 * c.nvrtc.major + c.nvrtc.minor >= 1209;
    return gt_with_arena(check_modules, &c, err);
}
