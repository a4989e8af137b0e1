/* move_edges.cu: makes the moves that a round has chosen, and finds which parameters train after them. */

/* Counts task.edges.steps more for each slot that has trained, and clears what the kernels below gather. */
GT_KERNEL gt_begin_moves_kernel(GT_ROUND_PARAMETERS) {
    const gt_round_header h = *GT_HEADER;
    GT_EACH_INDEX(i, task.count) {
        if (i < h.slot_count && state[h.trains + i])
            state[h.steps + i] += min(task.edges.steps, 0x7fffffff - state[h.steps + i]);
        if (i < h.mask_words)
            state[h.mask + i] = -1;
        if (i < h.used_words)
            state[h.used + i] = 0;
        if (i < 2)
            state[h.bounds + i] = i == 0 ? 0x7fffffff : 0;
    }
}

/* Of edges that ascend, and that are `stride` ints apart. Each starts with its source and its unit. */
GT_INLINE int gt_count_edges_before(GT_GLOBAL const int *edges, int stride, int count, gt_listed_edge edge) {
    int low = 0;
    while (low < count) {
        const int middle = low + (count - low) / 2, source = edges[middle * stride];
        if (source < edge.source || (source == edge.source && edges[middle * stride + 1] < edge.unit))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Puts each edge at its place in the merged list. The n-th that is dropped becomes the n-th that is grown,
 * and leaves zeros in the parameters `out` and the moments b and c. So it also finds zeros in a matrix. */
GT_KERNEL gt_merge_edges_kernel(GT_ROUND_PARAMETERS) {
    const gt_round_header h = *GT_HEADER;
    GT_EACH_INDEX(e, task.count) {
        const gt_round_layer layer = *gt_layer_of_edge(work, (int)e);
        GT_GLOBAL const int *dropped = work + h.dropped + layer.first_moved,
                            *grown = work + h.grown + 2 * layer.first_moved;
        gt_listed_edge edge = list[e];
        int place = (int)e - layer.first;
        const int n = gt_count_below(dropped, layer.moved, place);
        if (n < layer.moved && dropped[n] == place) {
            out[edge.offset] = b[edge.offset] = c[edge.offset] = 0;
            edge.source = grown[2 * n];
            edge.unit = grown[2 * n + 1];
            if (layer.matrix >= 0)
                state[h.offsets + edge.slot] = edge.offset =
                    layer.matrix + edge.source * layer.pitch + edge.unit;
            state[h.owners + edge.slot] = layer.first_unit + edge.unit;
            state[h.moves + edge.slot]++;
            state[h.steps + edge.slot] = 0;
            place = gt_count_edges_before((GT_GLOBAL const int *)(list + layer.first),
                                          sizeof edge / sizeof(int), layer.count, edge);
            place += n - gt_count_below(dropped, layer.moved, place);
        } else {
            place += gt_count_edges_before(grown, 2, layer.moved, edge) - n;
        }
        ((GT_GLOBAL gt_listed_edge *)(work + h.merged))[layer.first + place] = edge;
    }
}

/* Each source gains the flags of the units that it feeds. */
GT_KERNEL gt_used_sources_kernel(GT_ROUND_PARAMETERS) {
    GT_EACH_INDEX(e, task.count) {
        GT_GLOBAL const gt_round_layer *layer = gt_layer_of_edge(work, (int)e);
        if (layer->first_source < 0)
            continue;
        const int source = layer->first_source + list[e].source;
        const unsigned flags = (unsigned)state[GT_HEADER->reach + layer->first_unit + list[e].unit]
                               << source % GT_SOURCES_A_WORD * GT_REACH_BITS;
        GT_ATOMIC_OR(&state[GT_HEADER->used + source / GT_SOURCES_A_WORD], (int)flags);
    }
}

/* Finds the slots that train, takes them out of the mask, and bounds their steps. */
GT_KERNEL gt_trained_slots_kernel(GT_ROUND_PARAMETERS) {
    GT_SHARED int bounds[2];
    const gt_round_header h = *GT_HEADER;
    int fewest = 0x7fffffff, most = 0;
    if (GT_THREAD < 2)
        bounds[GT_THREAD] = GT_THREAD == 0 ? fewest : most;
    GT_BARRIER();
    GT_EACH_INDEX(slot, task.count) {
        const int owner = state[h.owners + slot], offset = state[h.offsets + slot],
                  trains = owner >= 0 ? (state[h.reach + owner] & GT_GETS_GRADIENT) != 0
                                      : state[h.others + slot / 32] >> slot % 32 & 1;
        state[h.trains + slot] = trains;
        if (!trains)
            continue;
        GT_ATOMIC_AND(&state[h.mask + offset / 32], (int)~(1U << offset % 32));
        fewest = min(fewest, state[h.steps + slot]);
        most = max(most, state[h.steps + slot]);
    }
    GT_ATOMIC_MIN(&bounds[0], fewest);
    GT_ATOMIC_MAX(&bounds[1], most);
    GT_BARRIER();
    if (GT_THREAD == 0) {
        GT_ATOMIC_MIN(&state[h.bounds], bounds[0]);
        GT_ATOMIC_MAX(&state[h.bounds + 1], bounds[1]);
    }
}

/* Gives each slot that trains its own settings in `out`, for its head start. b has those of each number of
 * steps up to task.edges.steps, after which they stay the same. */
GT_KERNEL gt_head_starts_kernel(GT_ROUND_PARAMETERS) {
    const gt_round_header h = *GT_HEADER;
    GT_EACH_INDEX(slot, task.count) {
        const int steps = min(state[h.steps + slot] - state[h.bounds], task.edges.steps);
        for (int i = 0; state[h.trains + slot] && i < GT_OWN_RATE; i++)
            out[(long)state[h.offsets + slot] * GT_OWN_RATE + i] = b[(long)steps * GT_OWN_RATE + i];
    }
}
