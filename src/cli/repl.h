/* repl.h: the interactive prompt. lua/gtrain/repl gives it its behaviour. */
#ifndef GT_CLI_REPL_H
#define GT_CLI_REPL_H
#include <lua.h>

/* Returns at the end of input. Raises only if the prompt cannot be set up. */
void gt_run_repl(lua_State *L);
#endif
