/* tile.cu: the tile schedule. Block b carries rows b * GT_TILE_ROWS and up through a run of tasks,
 * with barriers between them and nothing but the weights read from global memory.
 * Shared memory: slot_count x GT_TILE_ROWS floats, then the listing. */

extern "C" __global__ __launch_bounds__(GT_FUSED_THREADS,
                                        1) void gt_fused_kernel(GT_PARAMETERS, GT_BY_VALUE gt_fused fused) {
    extern __shared__ __align__(16) float shared[];
    gt_block block;
    block.rows = block.uniforms = gt_block_team(gt_grid_team(GT_ARGUMENTS), shared, GT_TILE_ROWS);
    const gt_team *t = &block.rows;
    int row = t->first_row + t->row;
    block.batch_rows = spread.rows;
    gt_read_listing(&block, &fused, (int *)shared + fused.slot_count * GT_TILE_ROWS);
    gt_await_previous_kernel();

    for (int range = 0; range < fused.imports.count; range++)
        GT_EACH_ITEM (t, i, fused.imports.length[range]) {
            int slot = fused.imports.first[range] + i;
            GT_V(t, slot, t->row) = v[(gt_size)slot * spread.rows + min(row, spread.rows - 1)];
        }
    block.data_row = gt_data_row(t->step, row, spread.rows);
    GT_BARRIER();
    gt_run_tasks(&block);
    for (int range = 0; row < spread.rows && range < fused.exports.count; range++)
        GT_EACH_ITEM (t, i, fused.exports.length[range]) {
            int slot = fused.exports.first[range] + i;
            v[(gt_size)slot * spread.rows + row] = GT_V(t, slot, t->row);
        }
}
