/* lua_heap.h: the program's Lua state, with an allocator that suits Lua.
 *
 * Nearly all of Lua's objects are small, and a collection frees them by the thousand. malloc then spends
 * longer joining and splitting its blocks than Lua spends collecting. Here each page has blocks of one size.
 */
#ifndef GT_LUA_HEAP_H
#define GT_LUA_HEAP_H
#include <lua.h>

/* As luaL_newstate. There may be only one such state in a process. */
lua_State *gt_new_lua_state(void);
#endif
