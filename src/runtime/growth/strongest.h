/* strongest.h: keeps the edges with the largest gradients, of any number that are offered in any order. */
#ifndef GT_STRONGEST_H
#define GT_STRONGEST_H
#include "layer/edges.h"

typedef struct {
    double size;
    int64_t key;
} gt_offer;

/* Offers pile up until there is no more room, and then all but the wanted number go. */
typedef struct {
    gt_arena *arena;
    gt_choice *choice;
    gt_vacancies vacancies;
    GT_LIST(gt_offer) offers;
    gt_offer weakest; /* of those that were kept last */
} gt_strongest;

gt_strongest gt_start_choosing(gt_arena *arena, gt_vacancies vacancies, gt_choice *choice);
/* Offers the edges of a row-major matrix of gradients, whose rows are sources. It passes over those that are
 * not vacant, and takes a NaN as 0. */
void gt_offer_tile(gt_strongest *strongest, gt_edge first, gt_dtype dtype, const void *gradients,
                   int32_t height, int32_t width);
void gt_offer_vacant(gt_strongest *strongest, gt_offer offer);
/* Fills the choice. */
void gt_end_choosing(gt_strongest *strongest);
#endif
