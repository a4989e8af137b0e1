/* Calls to the driver that every file of the back end makes. */
#include "backend/cuda/card.h"

gt_card *gt_enter_card(gt_device *device) {
    gt_card *card = (gt_card *)device;
    card->driver.cuCtxSetCurrent(card->context);
    return card;
}

gt_status gt_cuda_status(const gt_card *card, int result, const char *call, gt_error *err) {
    const char *text = NULL;
    if (result == 0)
        return GT_OK;
    card->driver.cuGetErrorString(result, &text);
    return GT_FAIL(err, result == GT_CU_OUT_OF_MEMORY ? GT_ENOMEM : GT_EDEVICE, "CUDA's %s failed: %s", call,
                   text ? text : "unknown error");
}

static gt_cu_launch configure(const gt_card *card, const gt_launch *shape,
                              gt_cu_launch_attribute attributes[2], bool overlaps) {
    unsigned count = 0;
    if (shape->cluster > 1)
        attributes[count++] =
            (gt_cu_launch_attribute){GT_CU_CLUSTER_DIMENSION, {.cluster = {(unsigned)shape->cluster, 1, 1}}};
    if (overlaps)
        attributes[count++] = (gt_cu_launch_attribute){GT_CU_OVERLAP_PREVIOUS_KERNEL, {.flag = 1}};
    return (gt_cu_launch){{(unsigned)shape->blocks, 1, 1},
                          {(unsigned)shape->threads, 1, 1},
                          (unsigned)shape->shared_bytes,
                          card->ordered_stream,
                          attributes,
                          count};
}

gt_status gt_cuda_fits_cluster(gt_card *card, void *function, const gt_launch *shape, bool *fits,
                               gt_error *err) {
    gt_cu_launch_attribute attributes[2];
    gt_cu_launch launch = configure(card, shape, attributes, false);
    int clusters = 0, result = card->driver.cuOccupancyMaxActiveClusters(&clusters, function, &launch);
    *fits = result == 0 && clusters > 0;
    return result == GT_CU_INVALID_CLUSTER_SIZE
               ? GT_OK
               : gt_cuda_status(card, result, "cuOccupancyMaxActiveClusters", err);
}

int gt_cuda_launch_now(gt_card *card, void *function, const gt_launch *shape, bool overlaps,
                       void **arguments) {
    gt_cu_launch_attribute attributes[2];
    /* Only from CUDA 12.3 on can a captured graph hold such launches; 13 is the first major that is sure to.
     */
    overlaps = overlaps && card->architecture >= GT_CLUSTER_ARCHITECTURE && card->driver_major >= 13;
    gt_cu_launch launch = configure(card, shape, attributes, overlaps);
    return card->driver.cuLaunchKernelEx(&launch, function, arguments, NULL);
}
