/* A card's member device. A driver call for each member would take longer than its steps, so all that they
 * need is packed on the host, and goes up and comes back in one copy each. */
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/card.h"
#include "backend/gpu/schedule/member.h"
#include "backend/host_memory.h"
#include "base/threads.h"

enum { ALIGNMENT = 16, MOST_PACKED_BYTES = 512 << 20, KEPT_BYTES = 128 << 20 };

typedef struct {
    gt_member_table table;
    size_t bytes; /* of a block */
} loaded;

/* The parts of the card's buffer, in order. Data on the host is copied from where it is. */
typedef enum { SENT, EXCHANGED, RECEIVED, DATA, PARTS } part;

typedef struct {
    part part;
    size_t offset, bytes; /* within the part */
    void *host;
    bool is_steps; /* which are rounded on the way */
} piece;

/* A pointer of a launch that is to point at a piece. */
typedef struct {
    void *pointer;
    int32_t piece;
} reference;

typedef struct {
    gt_arena *arena;
    gt_card *card;
    gt_member_run *const *members;
    int32_t count;
    gt_member_launch *launches;
    GT_LIST(piece) pieces;
    GT_LIST(reference) references;
    gt_map shared; /* pieces, by their address on the host */
    size_t bytes[PARTS], starts[PARTS + 1];
} packing;

static gt_card *card_of(const gt_device *device) {
    return (gt_card *)((const char *)device - offsetof(gt_card, members.device));
}

static gt_status load(gt_device *device, const gt_program *program, gt_executable **out, gt_error *err) {
    loaded *member = gt_allocate(1, sizeof *member, err);
    gt_status status = member ? gt_member_table_new(program, &member->table, err) : GT_ENOMEM;
    if (status != GT_OK) {
        free(member);
        return status;
    }
    member->bytes = (size_t)card_of(device)->limits.shared_bytes;
    *out = (gt_executable *)member;
    return GT_OK;
}

static void unload(gt_executable *executable) {
    free(((loaded *)executable)->table.words);
    free(executable);
}

static size_t most_bytes(const gt_device *device) {
    return (size_t)card_of(device)->limits.shared_bytes;
}

static gt_member_layout layout_of(const gt_executable *executable, int32_t rows) {
    const loaded *member = (const loaded *)executable;
    return gt_lay_out_member(&member->table, rows, member->bytes);
}

static int32_t count_tiles(const gt_executable *executable, int32_t rows) {
    gt_member_layout layout = layout_of(executable, rows);
    return layout.end > 0 ? (rows - 1) / (GT_MEMBER_VECTOR << layout.vector_bits) + 1 : 0;
}

/* What the kernel only reads is packed once. */
static void refer(packing *p, void *pointer, piece wanted) {
    if (wanted.bytes == 0 || !wanted.host)
        return;
    int32_t own = -1, *number = &own;
    if (wanted.part == SENT || wanted.part == DATA)
        number = gt_map_entry(p->arena, &p->shared, (uintptr_t)wanted.host);
    if (*number < 0 || p->pieces.at[*number].bytes < wanted.bytes) {
        *number = p->pieces.count;
        wanted.offset = p->bytes[wanted.part];
        p->bytes[wanted.part] += (wanted.bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        GT_PUSH(p->arena, p->pieces, wanted);
    }
    GT_PUSH(p->arena, p->references, (reference){pointer, *number});
}

#define REFER(p, pointer, in_part, memory, size)                                                             \
    refer(p, (void *)&(pointer), (piece){in_part, .bytes = (size), .host = (void *)(memory)})

static void refer_to_data(packing *p, const float **pointer, const gt_buffer *buffer, size_t first,
                          int64_t count) {
    if (buffer->device && buffer->device->is_host)
        REFER(p, *pointer, DATA, (float *)buffer->memory + first, (size_t)count * sizeof(float));
    else if (buffer->device)
        *pointer = (float *)buffer->memory + first;
}

static void add_member(packing *p, gt_member_run *m, gt_member_launch *l) {
    const gt_member_table *table = &((const loaded *)m->executable)->table;
    const gt_run *run = &m->run;
    *l = (gt_member_launch){layout_of(m->executable, run->rows), run->step_count, run->rows, m->data_rows,
                            .words = NULL};
    size_t trained = (size_t)l->layout.parameter_count * sizeof(float);
    REFER(p, l->words, SENT, table->words, (size_t)table->word_count * sizeof(int32_t));
    refer(p, (void *)&l->steps,
          (piece){SENT, 0, (size_t)run->step_count * sizeof(gt_single_step), (void *)run->steps, true});
    REFER(p, l->own_settings, SENT, run->own_settings.memory, run->own_settings.bytes);
    REFER(p, l->parameters, trained ? EXCHANGED : SENT, run->parameters.memory,
          (size_t)l->layout.given_count * sizeof(float));
    REFER(p, l->first_moments, EXCHANGED, run->first_moments.memory, trained);
    REFER(p, l->second_moments, EXCHANGED, run->second_moments.memory, trained);
    REFER(p, l->losses, EXCHANGED, m->losses, (size_t)m->epochs * sizeof(double));
    REFER(p, l->report, RECEIVED, &m->report, sizeof m->report);
    REFER(p, l->result, RECEIVED, run->result.memory, run->result.bytes);
    refer_to_data(p, &l->x, &run->x, run->x_first, (int64_t)m->data_rows * m->x_columns);
    refer_to_data(p, &l->y, &run->y, run->y_first, (int64_t)m->data_rows * m->y_columns);
}

/* Stops once they take half of the memory that is free. */
static void add_members(packing *p) {
    size_t room = gt_cuda_unused_bytes(&p->card->device) / 2, packed = 0;
    int32_t offered = p->count;
    p->launches = GT_TAKE(p->arena, gt_member_launch, offered);
    for (p->count = 0; p->count < offered && packed < MOST_PACKED_BYTES && packed + p->bytes[DATA] <= room;
         p->count++) {
        add_member(p, p->members[p->count], &p->launches[p->count]);
        packed = p->bytes[SENT] + p->bytes[EXCHANGED] + p->bytes[RECEIVED];
    }
    p->starts[SENT] = ((size_t)p->count * sizeof *p->launches + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    for (part in = SENT; in < PARTS; in++)
        p->starts[in + 1] = p->starts[in] + p->bytes[in];
}

static size_t place_of(const packing *p, const piece *at) {
    return p->starts[at->part] + at->offset;
}

static void pack(void *context, int64_t first, int64_t end) {
    const packing *p = context;
    for (const piece *at = p->pieces.at + first; at < p->pieces.at + end; at++)
        if (at->is_steps)
            gt_round_steps(at->host, (int32_t)(at->bytes / sizeof(gt_single_step)),
                           (gt_single_step *)(p->card->members.pinned + place_of(p, at)));
        else if (at->part <= EXCHANGED)
            memcpy(p->card->members.pinned + place_of(p, at), at->host, at->bytes);
}

static void unpack(void *context, int64_t first, int64_t end) {
    const packing *p = context;
    for (const piece *at = p->pieces.at + first; at < p->pieces.at + end; at++)
        if (at->part == EXCHANGED || at->part == RECEIVED)
            memcpy(at->host, p->card->members.pinned + place_of(p, at), at->bytes);
}

typedef struct {
    double work;
    const gt_member_launch *launch;
} ranked;

static int compare_work(const void *a, const void *b) {
    double left = ((const ranked *)a)->work, right = ((const ranked *)b)->work;
    return (left < right) - (left > right);
}

/* The slowest go first, so that the card does not end on one of them. Gives the most shared memory. */
static int32_t pack_launches(const packing *p) {
    ranked *order = GT_TAKE(p->arena, ranked, p->count);
    int32_t floats = 0;
    for (const reference *r = p->references.at; r < p->references.at + p->references.count; r++) {
        void *address = (char *)p->card->members.packed.memory + place_of(p, &p->pieces.at[r->piece]);
        memcpy(r->pointer, &address, sizeof address);
    }
    for (int32_t i = 0; i < p->count; i++) {
        const gt_member_launch *l = &p->launches[i];
        double row_work = ((const loaded *)p->members[i]->executable)->table.row_work;
        order[i] = (ranked){row_work * l->batch_rows * l->step_count, l};
        floats = GT_MAX(floats, l->layout.end);
    }
    qsort(order, (size_t)p->count, sizeof *order, compare_work);
    for (int32_t i = 0; i < p->count; i++)
        ((gt_member_launch *)p->card->members.pinned)[i] = *order[i].launch;
    return floats * (int32_t)sizeof(float);
}

static gt_status find_kernel(gt_arena *arena, void *context, gt_error *err) {
    gt_card *card = context;
    const char *text = gt_member_kernel(arena);
    void *module, *kernel;
    GT_TRY(gt_cuda_modules_of(card, &text, 1, 0, &module, err));
    GT_TRY(GT_CU(card, cuModuleGetFunction, &kernel, module, "gt_members_kernel"));
    GT_TRY(GT_CU(card, cuFuncSetAttribute, kernel, GT_CU_FUNCTION_DYNAMIC_SHARED,
                 card->limits.shared_bytes - GT_MEMBER_STATIC_BYTES));
    card->members.kernel = kernel;
    return GT_OK;
}

static gt_status compile(gt_device *device, gt_error *err) {
    gt_card *card = gt_enter_card(&card_of(device)->device);
    return card->members.kernel ? GT_OK : gt_with_arena(find_kernel, card, err);
}

void gt_cuda_drop_members(gt_card *card) {
    gt_card_members *m = &card->members;
    gt_buffer_free(&m->packed);
    if (m->pinned)
        card->driver.cuMemFreeHost(m->pinned);
    m->pinned = NULL;
    m->pinned_bytes = 0;
}

/* With some to spare, since pinning is slow and the next generation is likely to be a little larger. */
static gt_status reserve(gt_card *card, size_t packed, size_t all, gt_error *err) {
    gt_card_members *m = &card->members;
    if (m->pinned_bytes < packed) {
        void *pinned;
        gt_cuda_drop_members(card);
        GT_TRY(GT_CU(card, cuMemHostAlloc, &pinned, packed + packed / 4, 0));
        m->pinned = pinned;
        m->pinned_bytes = packed + packed / 4;
    }
    return gt_buffer_reserve(&m->packed, &card->device, GT_MAX(all, m->pinned_bytes), err);
}

static gt_status launch(gt_arena *arena, void *context, gt_error *err) {
    packing *p = context;
    gt_card *card = p->card;
    gt_card_members *m = &card->members;
    p->arena = arena;
    add_members(p);
    GT_TRY(reserve(card, p->starts[DATA], p->starts[PARTS], err));
    gt_launch shape = {.blocks = p->count, .shared_bytes = pack_launches(p)};
    /* The blocks that fit on a processor share its registers. */
    int32_t room = card->limits.shared_bytes;
    shape.threads = GT_MEMBER_THREADS * (2 * shape.shared_bytes > room   ? 4
                                         : 3 * shape.shared_bytes > room ? 2
                                                                         : 1);
    gt_parallel_for(p->pieces.count, (int64_t)p->starts[RECEIVED], pack, p);
    GT_TRY(gt_buffer_write(&m->packed, 0, m->pinned, p->starts[RECEIVED], err));
    for (const piece *at = p->pieces.at; at < p->pieces.at + p->pieces.count; at++)
        if (at->part == DATA)
            GT_TRY(gt_buffer_write(&m->packed, place_of(p, at), at->host, at->bytes, err));
    GT_TRY(gt_cuda_launch(card, m->kernel, &shape, false, (void *[]){&m->packed.memory}, err));
    size_t first = p->starts[EXCHANGED], bytes = p->starts[DATA] - first;
    GT_TRY(gt_buffer_read(&m->packed, first, m->pinned + first, bytes, err));
    gt_parallel_for(p->pieces.count, (int64_t)bytes, unpack, p);
    return GT_OK;
}

static gt_status run(gt_device *device, gt_member_run *const *members, int32_t count, int32_t *taken,
                     gt_error *err) {
    packing p = {.card = gt_enter_card(&card_of(device)->device), .members = members, .count = count};
    gt_status status = gt_with_arena(launch, &p, err);
    if (p.card->members.packed.bytes > KEPT_BYTES)
        gt_buffer_free(&p.card->members.packed);
    *taken = p.count;
    return status;
}

void gt_cuda_open_members(gt_card *card) {
    static const gt_device_calls calls = {GT_HOST_MEMORY_CALLS, .load = load, .unload = unload};
    static const gt_member_calls member_calls = {most_bytes, count_tiles, compile, run};
    card->members.device = (gt_device){.calls = &calls, .members = &member_calls, .costs = &gt_member_costs};
    card->device.member_device = &card->members.device;
}
