/* module.h: the Lua module. `gtrain.core` holds what C provides; lua/gtrain builds the public
 * interface on it. */
#ifndef GT_MODULE_H
#define GT_MODULE_H
#include <lua.h>

/* How the chunk names of embedded modules begin. */
#define GT_CHUNK_PREFIX "=[gtrain] "

/* Makes `require "gtrain"` and its submodules available without loading them. */
void gt_preload(lua_State *L);

/* Each adds its functions to the core table, which is on top of the stack. */
void gt_open_context(lua_State *L);
void gt_open_devices(lua_State *L);
void gt_open_arguments(lua_State *L);
void gt_open_random(lua_State *L);
void gt_open_tensor(lua_State *L);
void gt_open_graph(lua_State *L);
void gt_open_node(lua_State *L);
void gt_open_list(lua_State *L);
void gt_open_list_math(lua_State *L);
void gt_open_lookup(lua_State *L);
void gt_open_convolution(lua_State *L);
void gt_open_node_math(lua_State *L); /* after the node class, which it adds to */
void gt_open_block(lua_State *L);
void gt_open_repeat(lua_State *L);
void gt_open_edit(lua_State *L);
void gt_open_edges(lua_State *L);
void gt_open_growth(lua_State *L);
void gt_open_rounds(lua_State *L);
void gt_open_conn(lua_State *L);
void gt_open_matrices(lua_State *L);
void gt_open_loss(lua_State *L);
void gt_open_run(lua_State *L);
void gt_open_plan(lua_State *L);
void gt_open_train(lua_State *L);
void gt_open_population(lua_State *L);
void gt_open_minimize(lua_State *L);
void gt_open_terms(lua_State *L);
void gt_open_parameters(lua_State *L);
void gt_open_formulas(lua_State *L);
void gt_open_closures(lua_State *L);
void gt_open_ranks(lua_State *L);
void gt_open_kernels(lua_State *L);
void gt_open_user_kernel(lua_State *L);
void gt_open_files(lua_State *L);
void gt_open_json(lua_State *L);
void gt_open_model_file(lua_State *L);
void gt_open_checkpoint(lua_State *L);
void gt_open_changes(lua_State *L);
void gt_open_paths(lua_State *L);
void gt_open_metrics(lua_State *L);
void gt_open_export(lua_State *L);
void gt_open_flow(lua_State *L);
void gt_open_terminal(lua_State *L);
#endif
