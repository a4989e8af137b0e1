/* dynamic_layout.cu: lays out the sparse sums of dynamic layers for staging.cu, from the list of their edges;
 * see gt_dynamic_layout. The kernels run in this order. Only integers are added atomically, and no table
 * depends on the order of the threads. CUDA only. */
#define GT_LAYOUT_PARAMETERS GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_dynamic_layout layout
#define GT_BEGIN_LAYOUT()                                                                                    \
    int *const own = (int *)(workspace + (gt_size)spread.launch_tables * GT_WORKSPACE_UNIT);                 \
    int *const scratch = (int *)(workspace + (gt_size)spread.scratch * GT_WORKSPACE_UNIT);                   \
    const int thread = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD;                                               \
    (void)scratch, (void)thread

/* First the edges are put in rows, twice: a layer's rows are its units and then its sources. */

typedef struct {
    gt_listed_edge edge;
    int number; /* in the list */
    int unit_row, source_row;
} gt_edge_in_rows;

/* The i-th among those of the sums. */
GT_INLINE gt_edge_in_rows gt_find_edge(const gt_dynamic_layout *layout, const int *own, int i) {
    const gt_dynamic_sum *sum = (const gt_dynamic_sum *)(own + layout->sums);
    while (i >= sum->first_term + sum->count)
        sum++;
    const int number = sum->first_edge + i - sum->first_term;
    const gt_listed_edge edge = layout->list[number];
    return {edge, number, sum->first_row + edge.unit, sum->first_row + sum->units + edge.source};
}

GT_KERNEL gt_clear_rows_kernel(GT_LAYOUT_PARAMETERS) {
    GT_BEGIN_LAYOUT();
    if (thread < layout.row_count)
        scratch[layout.lengths + thread] = 0;
}

GT_KERNEL gt_measure_rows_kernel(GT_LAYOUT_PARAMETERS) {
    GT_BEGIN_LAYOUT();
    if (thread >= layout.edge_count)
        return;
    const gt_edge_in_rows e = gt_find_edge(&layout, own, thread);
    scratch[layout.arrivals + thread] = atomicAdd(&scratch[layout.lengths + e.unit_row], 1);
    atomicAdd(&scratch[layout.lengths + e.source_row], 1);
}

/* A block takes the units or the sources of a layer. */
GT_KERNEL gt_start_rows_kernel(GT_LAYOUT_PARAMETERS) {
    GT_SHARED int sums[GT_BLOCK];
    GT_BEGIN_LAYOUT();
    const gt_dynamic_sum sum = ((const gt_dynamic_sum *)(own + layout.sums))[GT_BLOCK_NUMBER / 2];
    const int by_source = GT_BLOCK_NUMBER % 2, first = sum.first_row + by_source * sum.units,
              end = first + (by_source ? sum.inputs : sum.units);
    for (int top = first, start = by_source * layout.edge_count + sum.first_term, total; top < end;
         top += GT_BLOCK, start += total) {
        const int row = top + GT_THREAD,
                  before = gt_scan_block(row < end ? scratch[layout.lengths + row] : 0, sums, &total);
        if (row < end)
            scratch[layout.row_starts + row] = start + before;
    }
}

/* Each unit gets its sources, in any order. */
GT_KERNEL gt_gather_rows_kernel(GT_LAYOUT_PARAMETERS) {
    GT_BEGIN_LAYOUT();
    if (thread >= layout.edge_count)
        return;
    const gt_edge_in_rows e = gt_find_edge(&layout, own, thread);
    scratch[layout.unsorted + scratch[layout.row_starts + e.unit_row] + scratch[layout.arrivals + thread]] =
        e.edge.source;
}

/* A term is the edge's other end and its weight's offset. Those of a row ascend. */
GT_KERNEL gt_sort_rows_kernel(GT_LAYOUT_PARAMETERS) {
    GT_BEGIN_LAYOUT();
    if (thread >= layout.edge_count)
        return;
    const gt_edge_in_rows e = gt_find_edge(&layout, own, thread);
    const int start = scratch[layout.row_starts + e.unit_row],
              end = start + scratch[layout.lengths + e.unit_row];
    int place = start;
#pragma unroll 4
    for (int other = start; other < end; other++)
        place += scratch[layout.unsorted + other] < e.edge.source;
    int2 *terms = (int2 *)(scratch + layout.terms);
    terms[place] = make_int2(e.edge.source, e.edge.offset);
    terms[layout.edge_count + thread] = make_int2(e.edge.unit, e.edge.offset);
}

/* Then each pass's share of a row is cut into pieces, and those are sorted into slices. */

enum { GT_LENGTHS = GT_MOST_RECORDS + 1, GT_KINDS = (GT_MOST_WAY_BITS + 1) * GT_LENGTHS };

/* Its j-th piece has every `pieces`-th term from the j-th on. A bias's gradient counts as a last term. */
typedef struct {
    int first, edges, terms, pieces;
    int kind; /* by its way bits and then its records, both falling */
} gt_cut_row;

GT_INLINE int gt_first_term_from(const int2 *terms, int low, int high, int end) {
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (terms[middle].x < end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

GT_INLINE int gt_first_end(const gt_dynamic_side *side, int pass) {
    return (int)((long)side->ends * pass / side->passes);
}

GT_INLINE gt_cut_row gt_cut(const gt_dynamic_layout *layout, const gt_dynamic_side *side, const int *own,
                            const int *scratch, int pass, int row) {
    if (row >= side->rows)
        return {0, 0, 0, 0, 0};
    const int2 *terms = (const int2 *)(scratch + layout->terms);
    int first = scratch[layout->row_starts + side->first_row + row],
        end = first + scratch[layout->lengths + side->first_row + row], bits = 0;
    if (pass > 0)
        first = gt_first_term_from(terms, first, end, gt_first_end(side, pass));
    if (pass + 1 < side->passes)
        end = gt_first_term_from(terms, first, end, gt_first_end(side, pass + 1));
    const int count = end - first + (side->is_gradient && pass == 0 && own[side->biases + row] >= 0);
    while (!side->is_gradient && bits < GT_MOST_WAY_BITS && count > GT_USUAL_PIECE << bits)
        bits++;
    const int longest = GT_STAGED_RECORDS * GT_RECORD_TERMS,
              pieces = side->is_gradient ? (count + longest - 1) / longest : (pass == 0 || count > 0) << bits,
              records = pieces > 0 ? (count + pieces * GT_RECORD_TERMS - 1) / (pieces * GT_RECORD_TERMS) : 0;
    return {first, end - first, count, pieces, GT_KINDS - 1 - bits * GT_LENGTHS - records};
}

/* A block takes a side. Pieces of one kind keep the order of their rows, and a slice has one number of ways.
 * Its first piece is its longest. */
GT_KERNEL gt_cut_rows_kernel(GT_LAYOUT_PARAMETERS) {
    GT_SHARED int next_lanes[GT_KINDS + 1], sums[GT_BLOCK];
    GT_SHARED int2 tile[GT_BLOCK];
    GT_BEGIN_LAYOUT();
    const gt_dynamic_side side = ((const gt_dynamic_side *)(own + layout.sides))[GT_BLOCK_NUMBER];
    gt_dynamic_piece *pieces = (gt_dynamic_piece *)(scratch + side.pieces);
    int *starts = own + side.starts, slices = 0;
    for (int lane = GT_THREAD; lane < side.most_slices * GT_WARP; lane += GT_BLOCK)
        pieces[lane].row = -1;
    for (int pass = 0; pass < side.passes; pass++) {
        for (int kind = GT_THREAD; kind < GT_KINDS; kind += GT_BLOCK)
            next_lanes[kind] = 0;
        __syncthreads();
        for (int row = GT_THREAD; row < side.rows; row += GT_BLOCK) {
            const gt_cut_row cut = gt_cut(&layout, &side, own, scratch, pass, row);
            atomicAdd(&next_lanes[cut.kind], cut.pieces);
        }
        __syncthreads();
        if (GT_THREAD == 0) {
            int lane = slices * GT_WARP;
            for (int kind = 0; kind < GT_KINDS; kind++) {
                const int count = next_lanes[kind];
                next_lanes[kind] = lane;
                lane = (kind + 1) % GT_LENGTHS > 0 ? lane + count : (lane + count + GT_WARP - 1) & -GT_WARP;
            }
            own[side.bounds + pass] = side.first_slice + slices;
            next_lanes[GT_KINDS] = lane / GT_WARP;
        }
        for (int top = 0; top < side.rows; top += GT_BLOCK) {
            const gt_cut_row cut = gt_cut(&layout, &side, own, scratch, pass, top + GT_THREAD);
            tile[GT_THREAD] = make_int2(cut.kind, cut.pieces);
            __syncthreads();
            int lane = next_lanes[cut.kind];
#pragma unroll 8
            for (int other = 0; other < GT_THREAD; other++)
                lane += tile[other].x == cut.kind ? tile[other].y : 0;
            __syncthreads();
            atomicAdd(&next_lanes[cut.kind], cut.pieces);
            for (int j = 0; j < cut.pieces; j++, lane++) {
                pieces[lane] = {top + GT_THREAD,       pass,
                                cut.first + j,         cut.pieces,
                                cut.first + cut.edges, (cut.terms - j + cut.pieces - 1) / cut.pieces};
                if (lane % GT_WARP == 0)
                    starts[lane / GT_WARP] = (GT_KINDS - 1 - cut.kind) % GT_LENGTHS;
            }
        }
        slices = next_lanes[GT_KINDS];
        __syncthreads();
    }
    int records = side.first_record;
    for (int top = 0, total; top <= slices; top += GT_BLOCK, records += total) {
        const int slice = top + GT_THREAD,
                  before = gt_scan_block(slice < slices ? starts[slice] : 0, sums, &total);
        if (slice <= slices)
            starts[slice] = records + before;
    }
    if (GT_THREAD == 0)
        own[side.bounds + side.passes] = side.first_slice + slices;
    for (int term = records * GT_WARP * GT_RECORD_TERMS + GT_THREAD;
         side.is_gradient && term < (side.first_record + side.most_records) * GT_WARP * GT_RECORD_TERMS;
         term += GT_BLOCK)
        own[side.values + term] = -1;
}

/* Last, the terms of each slice are ordered so that few reads share a bank. Counts by group of banks are the
 * bytes of a word. */

GT_INLINE int gt_byte_of(unsigned word, int n) {
    return word >> 8 * n & 0xff;
}

/* Where the piece's n-th term lies in the stage. */
GT_INLINE int gt_staged_offset(const int2 *terms, const gt_dynamic_piece *piece, int first_end, int n) {
    const int term = piece->first + n * piece->stride;
    return term < piece->end ? GT_SPARE_OFFSETS + terms[term].x - first_end
                             : GT_OFFSET_OF_ONES + piece->row % GT_BANK_GROUPS;
}

/* Gives the lane whose piece this lane is to take. Each four start with the most uneven piece that is left,
 * and are joined by those that even them out best. Pieces that are even by themselves are kept for last. */
GT_INLINE int gt_match_lanes(unsigned counts, int lane) {
    const int own[] = {gt_byte_of(counts, 0), gt_byte_of(counts, 1), gt_byte_of(counts, 2),
                       gt_byte_of(counts, 3)};
    int taken = lane, loads[GT_BANK_GROUPS] = {};
    bool is_left = true;
    for (int i = 0; i < GT_WARP; i++) {
        const bool joins = i % GT_BANK_GROUPS > 0;
        int joined[GT_BANK_GROUPS];
#pragma unroll
        for (int group = 0; group < GT_BANK_GROUPS; group++)
            joined[group] = (joins ? loads[group] : 0) + own[group];
        const int cost = (joins ? 2 * gt_unevenness(joined) : 0) - gt_unevenness(own);
        int best = is_left ? cost * GT_WARP + lane : 0x7fffffff;
#pragma unroll
        for (int distance = GT_WARP / 2; distance > 0; distance /= 2)
            best = min(best, __shfl_xor_sync(~0U, best, distance));
        best &= GT_WARP - 1;
#pragma unroll
        for (int group = 0; group < GT_BANK_GROUPS; group++)
            loads[group] = __shfl_sync(~0U, joined[group], best);
        is_left &= lane != best;
        taken = lane == gt_lane_of_piece(i) ? best : taken;
    }
    return taken;
}

/* A warp takes a slice. Padding reads a zero in its group, unless the piece has no step to spare. */
GT_KERNEL gt_fill_slices_kernel(GT_LAYOUT_PARAMETERS) {
    GT_BEGIN_LAYOUT();
    const gt_dynamic_side *found = (const gt_dynamic_side *)(own + layout.sides), *const last =
                                                                                      found +
                                                                                      layout.side_count - 1;
    int slice = thread / GT_WARP;
    for (; found < last && slice >= found->most_slices; found++)
        slice -= found->most_slices;
    const gt_dynamic_side side = *found;
    if (side.first_slice + slice >= own[side.bounds + side.passes])
        return;
    const int2 *terms = (const int2 *)(scratch + layout.terms);
    const gt_dynamic_piece *pieces = (const gt_dynamic_piece *)(scratch + side.pieces) + slice * GT_WARP;
    const int lane = thread % GT_WARP, first_end = gt_first_end(&side, pieces->pass),
              ways = side.is_gradient ? 1 : pieces->stride, first_record = own[side.starts + slice],
              length = (own[side.starts + slice + 1] - first_record) * GT_RECORD_TERMS;
    gt_dynamic_piece piece = pieces[lane];
    unsigned counts = 0, next_terms = 0;
    for (int n = 0; piece.row >= 0 && n < piece.count; n++)
        counts += 1U << gt_staged_offset(terms, &piece, first_end, n) % GT_BANK_GROUPS * 8;
    const int taken = ways > 1 ? lane : gt_match_lanes(counts, lane);
    piece = pieces[taken];
    counts = __shfl_sync(~0U, counts, taken);

    const bool leads = piece.row >= 0 && lane % ways == 0;
    const int owner = leads ? own[side.outs + piece.row] : -1,
              bias = leads && piece.pass == 0 ? own[side.biases + piece.row] : -1;
    own[side.owners + slice * GT_WARP + lane] = owner;
    if (!side.is_gradient) {
        own[side.values + (GT_RECORD_TERMS * side.most_records + slice) * GT_WARP + lane] =
            bias < 0 ? GT_PACK_ZERO : bias;
        own[side.ways + slice] = ways;
    }
    const int place = lane / GT_LANES_APART % GT_BANK_GROUPS;
    for (int step = 0; step < length; step++) {
        int left[GT_BANK_GROUPS][GT_BANK_GROUPS], total = 0;
#pragma unroll
        for (int i = 0; i < GT_BANK_GROUPS; i++) {
            const unsigned other = __shfl_sync(~0U, counts, lane + (i - place) * GT_LANES_APART);
            total += gt_byte_of(counts, i);
#pragma unroll
            for (int group = 0; group < GT_BANK_GROUPS; group++)
                left[i][group] = gt_byte_of(other, group);
        }
        int group = gt_deal_groups(left, length - step) >> 2 * place & 3, offset = group, term = -1;
        if (gt_byte_of(counts, group) > 0 || total == length - step) {
            while (gt_byte_of(counts, group) == 0)
                group = (group + 1) % GT_BANK_GROUPS;
            int n = gt_byte_of(next_terms, group);
            while ((offset = gt_staged_offset(terms, &piece, first_end, n)) % GT_BANK_GROUPS != group)
                n++;
            next_terms += (unsigned)(n + 1 - gt_byte_of(next_terms, group)) << 8 * group;
            counts -= 1U << 8 * group;
            term = piece.first + n * piece.stride;
        }
        const int at = ((first_record + step / GT_RECORD_TERMS) * GT_WARP + lane) * GT_RECORD_TERMS +
                       step % GT_RECORD_TERMS;
        const bool is_edge = term >= 0 && term < piece.end;
        ((unsigned short *)(own + side.offsets))[at] = (unsigned short)(2 * offset);
        if (!side.is_gradient) {
            own[side.values + at] = is_edge ? terms[term].y : GT_PACK_ZERO;
            continue;
        }
        own[side.values + at] = is_edge ? terms[term].y + layout.to_gradients : term >= 0 ? bias : -1;
        own[side.sources + at] = owner;
        own[side.factors + at] = is_edge ? own[side.staged + terms[term].x] : -1;
    }
}

/* One thread shares the slices of the SDDMMs out among blocks, and their rows among parts. */
GT_KERNEL gt_share_slices_kernel(GT_LAYOUT_PARAMETERS) {
    GT_BEGIN_LAYOUT();
    if (thread > 0)
        return;
    const gt_dynamic_side *sides = (const gt_dynamic_side *)(own + layout.sides);
    gt_sddmm_part *shares = (gt_sddmm_part *)(own + layout.shares);
    int count = 0;
    for (const gt_dynamic_side *side = sides; side < sides + layout.side_count; side++)
        for (int pass = 0; side->is_gradient && pass < side->passes; pass++) {
            const int first = own[side->bounds + pass], end = own[side->bounds + pass + 1],
                      blocks =
                          (end - first + GT_STAGED_THREADS / GT_WARP - 1) / (GT_STAGED_THREADS / GT_WARP),
                      first_end = gt_first_end(side, pass);
            for (int block = 0; block < blocks; block++)
                shares[count++] = {side->first_staged + first_end, gt_first_end(side, pass + 1) - first_end,
                                   first + block, end, blocks};
        }
    const int part_rows = gt_choose_part_rows(spread.rows, count, layout.processors);
    *(gt_sddmm_grid *)(own + layout.grid) = {count, (spread.rows - 1) / part_rows + 1, part_rows};
}
