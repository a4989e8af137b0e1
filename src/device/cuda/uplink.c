/* Uploads on a stream of their own. Waiting for an event that was never recorded waits for nothing. */
#include "device/cuda/card.h"

typedef struct {
    gt_uplink link;
    void *stream;
    void *arrived[GT_UPLINK_ROOMS]; /* events: a room's bytes are on the landing */
    void *cleared;                  /* and the card's stream is done with the landing */
} cuda_uplink;

static gt_status start(gt_uplink *link, gt_error *err) {
    cuda_uplink *self = (cuda_uplink *)link;
    gt_card *card = gt_enter_card(link->landing.device);
    for (int room = 0; room < GT_UPLINK_ROOMS; room++) {
        GT_TRY(GT_CU(card, cuMemHostAlloc, &link->rooms[room], link->landing.bytes, 0));
        GT_TRY(GT_CU(card, cuEventCreate, &self->arrived[room], GT_CU_EVENT_WITHOUT_TIMING));
    }
    GT_TRY(GT_CU(card, cuStreamCreate, &self->stream, GT_CU_STREAM_NON_BLOCKING));
    GT_TRY(GT_CU(card, cuEventCreate, &self->cleared, GT_CU_EVENT_WITHOUT_TIMING));
    return GT_CU(card, cuEventRecord, self->cleared, card->stream); /* which may still be zeroing it */
}

static gt_status await(gt_uplink *link, int room, gt_error *err) {
    gt_card *card = gt_enter_card(link->landing.device);
    return GT_CU(card, cuEventSynchronize, ((cuda_uplink *)link)->arrived[room]);
}

static gt_status send_room(gt_uplink *link, int room, const gt_buffer *to, size_t bytes, gt_error *err) {
    cuda_uplink *self = (cuda_uplink *)link;
    gt_card *card = gt_enter_card(link->landing.device);
    GT_TRY(GT_CU(card, cuStreamWaitEvent, self->stream, self->cleared, 0));
    GT_TRY(GT_CU(card, cuMemcpyHtoDAsync_v2, link->landing.memory, link->rooms[room], bytes, self->stream));
    GT_TRY(GT_CU(card, cuEventRecord, self->arrived[room], self->stream));
    GT_TRY(GT_CU(card, cuStreamWaitEvent, card->stream, self->arrived[room], 0));
    GT_TRY(gt_buffer_copy(to, 0, &link->landing, 0, bytes, err));
    return GT_CU(card, cuEventRecord, self->cleared, card->stream);
}

static void stop(gt_uplink *link) {
    cuda_uplink *self = (cuda_uplink *)link;
    const gt_driver *driver = &gt_enter_card(link->landing.device)->driver;
    if (self->stream) {
        driver->cuStreamSynchronize(self->stream);
        driver->cuStreamDestroy_v2(self->stream);
    }
    if (self->cleared)
        driver->cuEventDestroy_v2(self->cleared);
    for (int room = 0; room < GT_UPLINK_ROOMS; room++) {
        if (self->arrived[room])
            driver->cuEventDestroy_v2(self->arrived[room]);
        if (link->rooms[room])
            driver->cuMemFreeHost(link->rooms[room]);
    }
}

const gt_uplink_calls gt_cuda_uplinks = {sizeof(cuda_uplink), start, await, send_room, stop};
