/* allocators.h: counts allocations, and fails chosen ones. */
#ifndef GT_SPEC_ALLOCATORS_H
#define GT_SPEC_ALLOCATORS_H
#include <lua.h>

/* Adds watch, fail, stop_failing and live to the table on top. Call it once, before gtrain allocates. */
void open_allocators(lua_State *L);
#endif
