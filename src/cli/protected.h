/* protected.h: runs the user's Lua code so that errors are reported and Ctrl-C becomes one. */
#ifndef GT_CLI_PROTECTED_H
#define GT_CLI_PROTECTED_H
#include <lua.h>
#include <stdbool.h>

/* As lua_pcall, but a failure leaves a message with a traceback. The first Ctrl-C raises
 * "interrupted!"; when C code is too busy to notice, the `presses_to_quit`th ends the process. */
int gt_call_protected(lua_State *L, int arguments, int results, int presses_to_quit);

/* Replaces coroutine.resume and coroutine.wrap, so that Ctrl-C reaches the coroutines that they run. */
void gt_interrupt_coroutines(lua_State *L);

/* True for LUA_OK. Otherwise pops the message and prints it on stderr. */
bool gt_report(lua_State *L, int status);
#endif
