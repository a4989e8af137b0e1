/* fields.h: plain values to and from the fields of a table. Nothing is checked. */
#ifndef GT_FIELDS_H
#define GT_FIELDS_H
#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

static inline lua_Number gt_number_field(lua_State *L, int table, const char *name, lua_Number fallback) {
    lua_Number value = lua_getfield(L, table, name) == LUA_TNIL ? fallback : lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value;
}

static inline bool gt_flag_field(lua_State *L, int table, const char *name) {
    lua_getfield(L, table, name);
    bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

/* These set a field of the table on top of the stack. */

static inline void gt_set_integer(lua_State *L, const char *name, int64_t value) {
    lua_pushinteger(L, value);
    lua_setfield(L, -2, name);
}

static inline void gt_set_number(lua_State *L, const char *name, double value) {
    lua_pushnumber(L, value);
    lua_setfield(L, -2, name);
}

static inline void gt_set_flag(lua_State *L, const char *name, bool value) {
    lua_pushboolean(L, value);
    lua_setfield(L, -2, name);
}

static inline void gt_set_string(lua_State *L, const char *name, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, name);
}
#endif
