/* staging.h: the choices that go into the layout of a shared-memory SpMM or SDDMM; see gt_staging. The host
 * makes them for a fixed graph, and the card for a dynamic layer. */
#ifndef GT_SHARED_STAGING_H
#define GT_SHARED_STAGING_H

enum {
    GT_BANK_GROUPS = 4, /* staged activations whose rows lie side by side in the banks */
    GT_LANES_APART = 2 /* neighbouring threads read different rows, so four that compete are this far apart */
};

/* How unevenly these numbers of terms fill the groups of banks. */
GT_INLINE int gt_unevenness(const int loads[GT_BANK_GROUPS]) {
    int squares = 0, total = 0;
    for (int group = 0; group < GT_BANK_GROUPS; group++) {
        squares += loads[group] * loads[group];
        total += loads[group];
    }
    return GT_BANK_GROUPS * squares - total * total;
}

/* The lane of a slice's i-th piece, so that each four in a row compete. */
GT_INLINE int gt_lane_of_piece(int i) {
    const int four = i / GT_BANK_GROUPS;
    return (four / GT_LANES_APART * GT_BANK_GROUPS + i % GT_BANK_GROUPS) * GT_LANES_APART +
           four % GT_LANES_APART;
}

/* Gives each of four pieces a group of its own, two bits each, so as to serve first those that cannot wait,
 * and then the groups with the most left. `left` has their terms by piece and group. */
GT_INLINE int gt_deal_groups(int left[GT_BANK_GROUPS][GT_BANK_GROUPS], int steps_left) {
    int worth[GT_BANK_GROUPS][GT_BANK_GROUPS], most = -1, best = 0;
    for (int i = 0; i < GT_BANK_GROUPS; i++) {
        const int urgency =
            left[i][0] + left[i][1] + left[i][2] + left[i][3] == steps_left ? 8 * GT_LONGEST_SUM : 0;
        for (int group = 0; group < GT_BANK_GROUPS; group++) {
            const int wanted = left[0][group] + left[1][group] + left[2][group] + left[3][group];
            worth[i][group] = left[i][group] == 0 ? 0 : left[i][group] + wanted + urgency;
        }
    }
    for (int d = 0; d < GT_BANK_GROUPS; d++)
        for (int c = 0; c < GT_BANK_GROUPS; c++)
            for (int b = 0; b < GT_BANK_GROUPS; b++) {
                if (c == d || b == c || b == d)
                    continue;
                const int a = b ^ c ^ d, sum = worth[0][a] + worth[1][b] + worth[2][c] + worth[3][d];
                best = sum > most ? a | b << 2 | c << 4 | d << 6 : best;
                most = sum > most ? sum : most;
            }
    return best;
}

enum { GT_USUAL_PARTS = 8 };

/* The rows of each part of an SDDMM that take the fewest turns in all, counting two for a block's start and
 * end. The parts are at most GT_USUAL_PARTS, or as many as fill the card. */
GT_INLINE int gt_choose_part_rows(int rows, int blocks, int processors) {
    const int groups = (rows - 1) / GT_STAGED_ROWS + 1;
    int best = groups;
    long least = -1;
    for (int parts = 1; parts <= GT_USUAL_PARTS || parts <= processors / blocks; parts++) {
        const int own = (groups - 1) / parts + 1;
        const long turns = (((long)blocks * parts - 1) / processors + 1) * (own + 2);
        best = least < 0 || turns < least ? own : best;
        least = least < 0 || turns < least ? turns : least;
    }
    return best * GT_STAGED_ROWS;
}
#endif
