/* choose_edges.cu: the edges that a round of SET or RigL drops and grows, with the selections in between. */

/* values[e] = a number that falls as the weight of edge e grows in size. `out` has the parameters. */
GT_KERNEL gt_weakness_kernel(GT_ROUND_PARAMETERS) {
    GT_EACH_INDEX(e, task.count) {
        work[GT_HEADER->values + e] = ~((GT_GLOBAL const int *)out)[list[e].offset] & 0x7fffffff;
    }
}

GT_INLINE bool gt_is_dropped(GT_GLOBAL const int *work, GT_GLOBAL const gt_round_layer *layer, int place) {
    GT_GLOBAL const int *dropped = work + GT_HEADER->dropped + layer->first_moved;
    const int before = gt_count_below(dropped, layer->moved, place);
    return before < layer->moved && dropped[before] == place;
}

/* values[e] = 0 for an edge that stays and whose unit reaches an output, and else -1. */
GT_KERNEL gt_taken_edges_kernel(GT_ROUND_PARAMETERS) {
    GT_EACH_INDEX(e, task.count) {
        GT_GLOBAL const gt_round_layer *layer = gt_layer_of_edge(work, (int)e);
        const bool is_live = state[GT_HEADER->reach + layer->first_unit + list[e].unit] & GT_REACHES_OUTPUT;
        work[GT_HEADER->values + e] = is_live && !gt_is_dropped(work, layer, (int)e - layer->first) ? 0 : -1;
    }
}

/* Turns each drawn number into the absent edge that has so many before it, counting those into live units.
 * The selections from task.edges.selection on have each layer's taken edges, and task.edges.first is the
 * number of all units. */
GT_KERNEL gt_drawn_edges_kernel(GT_ROUND_PARAMETERS) {
    GT_EACH_INDEX(i, task.count) {
        int number = 0;
        while (i >= GT_LAYERS[number].first_moved + GT_LAYERS[number].moved)
            number++;
        const gt_round_layer layer = GT_LAYERS[number];
        const gt_selection taken = GT_SELECTIONS[task.edges.selection + number];
        GT_GLOBAL const int *ranks = work + GT_HEADER->drawn + 2 * task.count + layer.first_unit;
        const long drawn = ((GT_GLOBAL const long *)(work + GT_HEADER->drawn))[i];
        int low = 0;
        for (int high = taken.found; low < high;) {
            const int middle = low + (high - low) / 2;
            const gt_listed_edge edge = list[layer.first + work[taken.out + middle]];
            if ((long)edge.source * layer.live_units + ranks[edge.unit] - middle <= drawn)
                low = middle + 1;
            else
                high = middle;
        }
        work[GT_HEADER->grown + 2 * i] = (int)((drawn + low) / layer.live_units);
        work[GT_HEADER->grown + 2 * i + 1] = ranks[task.edges.first + (drawn + low) % layer.live_units];
    }
}

enum { GT_EDGE_DEPTH = 16, GT_EDGE_PITCH = GT_EDGE_TILE + 4, GT_EDGE_SIDE = 8 };

/* A thread's share of GT_EDGE_DEPTH rows of a tile's sources or units. What is not finite reads as 0. */
GT_INLINE void gt_fetch_lines(float *held, GT_GLOBAL const float *in, const int *offsets, int row, int rows) {
#pragma unroll
    for (int n = 0; n < GT_EDGE_SIDE; n++) {
        const float value = offsets[n] >= 0 && row < rows ? in[(long)offsets[n] * rows + row] : 0;
        held[n] = value - value == 0 ? value : 0;
    }
}

/* The n-th of a thread's sources or units. Each four are neighbours. */
GT_INLINE int gt_line_of(int thread, int n) {
    return n / 4 * (GT_EDGE_TILE / 2) + 4 * thread + n % 4;
}

/* values[i * units + j] = the bits of |sum over the rows of source (first + i) * the gradient of unit j|, or
 * 0 for a NaN. `out` has the activations. A block takes a tile, and a thread 8 x 8 of its cells. task.count
 * is GT_BLOCK for each tile. */
GT_KERNEL gt_edge_gradients_kernel(GT_ROUND_PARAMETERS) {
    GT_SHARED float stage[2][GT_EDGE_DEPTH][GT_EDGE_PITCH];
    const gt_edge_task e = task.edges;
    const int units = GT_LAYERS[e.layer].units, across = (units - 1) / GT_EDGE_TILE + 1, x = GT_THREAD % 16,
              y = GT_THREAD / 16;
    GT_GLOBAL const int *places = state + GT_LAYERS[e.layer].factors;
    GT_GLOBAL float *sizes = (GT_GLOBAL float *)(work + GT_HEADER->values);
    for (int tile = GT_BLOCK_NUMBER; tile < task.count / GT_BLOCK; tile += GT_BLOCK_COUNT) {
        const int top = tile / across * GT_EDGE_TILE, left = tile % across * GT_EDGE_TILE;
        int offsets[2][GT_EDGE_SIDE];
        float held[2][GT_EDGE_SIDE], totals[GT_EDGE_SIDE][GT_EDGE_SIDE];
#pragma unroll
        for (int n = 0; n < GT_EDGE_SIDE; n++) {
            const int source = top + y + 16 * n, unit = left + y + 16 * n;
            offsets[0][n] = source < e.sources ? places[units + e.first + source] : -1;
            offsets[1][n] = unit < units ? places[unit] : -1;
#pragma unroll
            for (int m = 0; m < GT_EDGE_SIDE; m++)
                totals[n][m] = 0;
        }
        gt_fetch_lines(held[0], out, offsets[0], x, e.rows);
        gt_fetch_lines(held[1], out, offsets[1], x, e.rows);
        for (int row = 0; row < e.rows; row += GT_EDGE_DEPTH) {
            GT_BARRIER();
#pragma unroll
            for (int n = 0; n < GT_EDGE_SIDE; n++) {
                stage[0][x][y + 16 * n] = held[0][n];
                stage[1][x][y + 16 * n] = held[1][n];
            }
            GT_BARRIER();
            gt_fetch_lines(held[0], out, offsets[0], row + GT_EDGE_DEPTH + x, e.rows);
            gt_fetch_lines(held[1], out, offsets[1], row + GT_EDGE_DEPTH + x, e.rows);
#pragma unroll
            for (int k = 0; k < GT_EDGE_DEPTH; k++) {
                const gt_real4 s0 = GT_LOAD4(&stage[0][k][gt_line_of(y, 0)]),
                               s1 = GT_LOAD4(&stage[0][k][gt_line_of(y, 4)]),
                               u0 = GT_LOAD4(&stage[1][k][gt_line_of(x, 0)]),
                               u1 = GT_LOAD4(&stage[1][k][gt_line_of(x, 4)]);
                const float sources[] = {s0.x, s0.y, s0.z, s0.w, s1.x, s1.y, s1.z, s1.w},
                            errors[] = {u0.x, u0.y, u0.z, u0.w, u1.x, u1.y, u1.z, u1.w};
#pragma unroll
                for (int n = 0; n < GT_EDGE_SIDE * GT_EDGE_SIDE; n++)
                    totals[n / GT_EDGE_SIDE][n % GT_EDGE_SIDE] +=
                        sources[n / GT_EDGE_SIDE] * errors[n % GT_EDGE_SIDE];
            }
        }
#pragma unroll
        for (int n = 0; n < GT_EDGE_SIDE * GT_EDGE_SIDE; n++) {
            const int source = top + gt_line_of(y, n / GT_EDGE_SIDE),
                      unit = left + gt_line_of(x, n % GT_EDGE_SIDE);
            const float size = fabs(totals[n / GT_EDGE_SIDE][n % GT_EDGE_SIDE]);
            if (source < e.sources && unit < units)
                sizes[source * units + unit] = size > 0 ? size : 0;
        }
    }
}

/* Takes the layer's edges that stay out of that block of sizes. */
GT_KERNEL gt_strike_out_kernel(GT_ROUND_PARAMETERS) {
    GT_GLOBAL const gt_round_layer *layer = GT_LAYERS + task.edges.layer;
    GT_EACH_INDEX(place, task.count) {
        const gt_listed_edge edge = list[layer->first + place];
        const int line = edge.source - task.edges.first;
        if (line >= 0 && line < task.edges.sources && !gt_is_dropped(work, layer, (int)place))
            work[GT_HEADER->values + line * layer->units + edge.unit] = -1;
    }
}

/* The cells that a selection has picked from a layer's first block become its grown edges. Those of a later
 * block become the second half of the candidates, whose first half is the grown edges so far. */
GT_KERNEL gt_picked_cells_kernel(GT_ROUND_PARAMETERS) {
    const gt_round_header h = *GT_HEADER;
    const gt_round_layer layer = GT_LAYERS[task.edges.layer];
    const int found = GT_SELECTIONS[task.edges.selection].found, count = layer.moved;
    GT_GLOBAL int *sizes = work + h.sizes + layer.first_moved,
                  *edges = work + h.grown + 2 * layer.first_moved;
    GT_GLOBAL int *all_sizes = work + h.candidates, *all_edges = all_sizes + 2 * count;
    GT_GLOBAL int *new_sizes = task.edges.first > 0 ? all_sizes + count : sizes,
                  *new_edges = task.edges.first > 0 ? all_edges + 2 * count : edges;
    GT_EACH_INDEX(i, task.count) {
        if (task.edges.first > 0) {
            all_sizes[i] = sizes[i];
            all_edges[2 * i] = edges[2 * i];
            all_edges[2 * i + 1] = edges[2 * i + 1];
        }
        const int cell = i < found ? work[h.picks + i] : 0;
        new_sizes[i] = i < found ? work[h.values + cell] : -1;
        new_edges[2 * i] = task.edges.first + cell / layer.units;
        new_edges[2 * i + 1] = cell % layer.units;
    }
}

/* The candidates that a selection has picked become the layer's grown edges. */
GT_KERNEL gt_picked_candidates_kernel(GT_ROUND_PARAMETERS) {
    const gt_round_header h = *GT_HEADER;
    const gt_round_layer layer = GT_LAYERS[task.edges.layer];
    const int found = GT_SELECTIONS[task.edges.selection].found;
    GT_EACH_INDEX(i, task.count) {
        const int pick = i < found ? work[h.picks + i] : 0;
        work[h.sizes + layer.first_moved + i] = i < found ? work[h.candidates + pick] : -1;
        for (int end = 0; end < 2; end++)
            work[h.grown + 2 * (layer.first_moved + i) + end] =
                work[h.candidates + 2 * (layer.moved + pick) + end];
    }
}
