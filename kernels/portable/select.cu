/* select.cu: see gt_selection. A radix select finds the value at the boundary, a digit at a time, and a scan
 * then lists the places in order. Each kernel takes `selections` of them from task.edges.selection on, and
 * task.count is GT_BLOCK for each of their chunks. */
#define GT_EACH_CHUNK(chunk)                                                                                 \
    for (int chunk = GT_BLOCK_NUMBER; chunk < task.count / GT_BLOCK; chunk += GT_BLOCK_COUNT)

/* Counted from the first of the launch. */
GT_INLINE int gt_selection_of_chunk(GT_GLOBAL const gt_selection *all, int count, int chunk) {
    int number = count - 1;
    while (all[number].first_chunk > chunk)
        number--;
    return number;
}

/* Gives so many leading digits of the value at the boundary. *wanted becomes how many of the values with
 * those digits are to be taken. `sums` has two more ints than the block has threads. */
GT_INLINE int gt_find_boundary(GT_GLOBAL const int *bins, int digits, int *wanted, GT_LOCAL int *sums) {
    const int run = GT_DIGIT_BINS / GT_BLOCK, top = GT_DIGIT_BINS - 1 - run * GT_THREAD;
    int leading = 0;
    for (int digit = 0; digit < digits; digit++, bins += GT_DIGIT_BINS) {
        int own = 0, total;
        for (int i = 0; i < run; i++)
            own += bins[top - i];
        int above = gt_scan_block(own, sums, &total);
        for (int i = 0; i < run; above += bins[top - i], i++)
            if (above < *wanted && (above + bins[top - i] >= *wanted || top == i)) {
                sums[GT_BLOCK] = top - i;
                sums[GT_BLOCK + 1] = *wanted - above;
            }
        GT_BARRIER();
        leading = leading * GT_DIGIT_BINS + sums[GT_BLOCK];
        *wanted = sums[GT_BLOCK + 1];
    }
    return leading;
}

/* Counts the values that start as the boundary does, by their digit task.edges.digit. */
GT_KERNEL gt_count_digits_kernel(GT_ROUND_PARAMETERS) {
    GT_SHARED int counts[GT_DIGIT_BINS];
    GT_SHARED int sums[GT_BLOCK + 2];
    const int digit = task.edges.digit, shift = (GT_DIGITS - 1 - digit) * GT_DIGIT_BITS;
    GT_GLOBAL const gt_selection *all = GT_SELECTIONS + task.edges.selection;
    GT_EACH_CHUNK(chunk) {
        const int number = gt_selection_of_chunk(all, task.edges.selections, chunk);
        gt_selection s = all[number];
        GT_GLOBAL int *bins = state + GT_HEADER->bins + number * GT_DIGITS * GT_DIGIT_BINS;
        const int leading = gt_find_boundary(bins, digit, &s.wanted, sums),
                  first = (chunk - s.first_chunk) * s.chunk_length,
                  end = min(first + s.chunk_length, s.count);
        for (int bin = GT_THREAD; bin < GT_DIGIT_BINS; bin += GT_BLOCK)
            counts[bin] = 0;
        GT_BARRIER();
#pragma unroll 4
        for (int i = first + GT_THREAD; i < end; i += GT_BLOCK) {
            const int digits = work[s.values + i] >> shift;
            if (digits >> GT_DIGIT_BITS == leading)
                GT_ATOMIC_ADD(&counts[digits % GT_DIGIT_BINS], 1);
        }
        GT_BARRIER();
        for (int bin = GT_THREAD; bin < GT_DIGIT_BINS; bin += GT_BLOCK)
            if (counts[bin] > 0)
                GT_ATOMIC_ADD(&bins[digit * GT_DIGIT_BINS + bin], counts[bin]);
    }
}

/* A chunk's tallies are how many of its values are above the boundary, and on it. With no digits that is 0.
 */
GT_KERNEL gt_tally_chunks_kernel(GT_ROUND_PARAMETERS) {
    GT_SHARED int sums[GT_BLOCK + 2];
    GT_GLOBAL gt_selection *all = GT_SELECTIONS + task.edges.selection;
    GT_EACH_CHUNK(chunk) {
        const int number = gt_selection_of_chunk(all, task.edges.selections, chunk);
        GT_GLOBAL gt_selection *s = all + number;
        GT_GLOBAL const int *values = work + s->values;
        int ties = s->wanted, above = 0, equal = 0;
        const int least = gt_find_boundary(state + GT_HEADER->bins + number * GT_DIGITS * GT_DIGIT_BINS,
                                           task.edges.digit, &ties, sums),
                  first = (chunk - s->first_chunk) * s->chunk_length,
                  end = min(first + s->chunk_length, s->count);
#pragma unroll 4
        for (int i = first + GT_THREAD; i < end; i += GT_BLOCK) {
            above += values[i] > least;
            equal += values[i] == least;
        }
        gt_scan_block(above, sums, &above);
        gt_scan_block(equal, sums, &equal);
        if (GT_THREAD == 0) {
            work[GT_HEADER->tallies + 2 * chunk] = above;
            work[GT_HEADER->tallies + 2 * chunk + 1] = equal;
        }
        if (GT_THREAD == 0 && first == 0) {
            s->least = least;
            s->ties = ties;
        }
    }
}

/* A thread takes GT_SELECTED_RUN neighbours. One scan counts those above the boundary in its low half, and
 * those on it in its high half. The last chunk clears the bins for the next selection. */
GT_KERNEL gt_list_selected_kernel(GT_ROUND_PARAMETERS) {
    GT_SHARED int sums[GT_BLOCK];
    GT_GLOBAL gt_selection *all = GT_SELECTIONS + task.edges.selection;
    GT_GLOBAL const int *tallies = work + GT_HEADER->tallies;
    GT_EACH_CHUNK(chunk) {
        const int number = gt_selection_of_chunk(all, task.edges.selections, chunk);
        GT_GLOBAL gt_selection *s = all + number;
        GT_GLOBAL const int *values = work + s->values;
        const int least = s->least, ties = s->ties, first = (chunk - s->first_chunk) * s->chunk_length,
                  end = min(first + s->chunk_length, s->count);
        int above = 0, equal = 0;
        for (int earlier = s->first_chunk + GT_THREAD; earlier < chunk; earlier += GT_BLOCK) {
            above += tallies[2 * earlier];
            equal += tallies[2 * earlier + 1];
        }
        gt_scan_block(above, sums, &above);
        gt_scan_block(equal, sums, &equal);
        for (int start = first; start < end; start += GT_BLOCK * GT_SELECTED_RUN) {
            const int own = start + GT_THREAD * GT_SELECTED_RUN;
            int marks[GT_SELECTED_RUN], sum = 0, total;
#pragma unroll
            for (int i = 0; i < GT_SELECTED_RUN; i++) {
                const int value = own + i < end ? values[own + i] : -1;
                sum += marks[i] = (value > least) + ((value == least) << 16);
            }
            sum = gt_scan_block(sum, sums, &total);
#pragma unroll
            for (int i = 0; i < GT_SELECTED_RUN; sum += marks[i], i++)
                if (marks[i] == 1 || (marks[i] != 0 && equal + (sum >> 16) < ties))
                    work[s->out + above + (sum & 0xffff) + min(equal + (sum >> 16), ties)] = own + i;
            above += total & 0xffff;
            equal += total >> 16;
        }
        if (GT_THREAD == 0 && end == s->count)
            s->found = above + min(equal, ties);
        for (int bin = GT_THREAD; end == s->count && bin < GT_DIGITS * GT_DIGIT_BINS; bin += GT_BLOCK)
            state[GT_HEADER->bins + number * GT_DIGITS * GT_DIGIT_BINS + bin] = 0;
    }
}
