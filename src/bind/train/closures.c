/* Hashes everything in Lua that a function can read, for lua/gtrain/closures.lua. Two functions with
 * the same hash have the same code, and equal values wherever that looks. */
#include <string.h>

#include "base/random.h"
#include "bind/graph/graph.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"

enum { BYTES_PER_VALUE = 64, MOST_DEPTH = 24, MOST_VISITED = 256, STACK_PER_LEVEL = 8 };

/* The arguments of l_hash_closure. */
enum { FUNCTION = 1, READS, MOST_VALUES, READS_OF, REACHED, OTHERS };

/* Its upvalue: the numbers of objects, with weak keys and the last number at 0. */
#define SERIALS lua_upvalueindex(1)

/* Lua's types, and then these. */
enum { INTEGER = LUA_NUMTYPES, VISITED, OPAQUE, END };

typedef struct {
    lua_State *L;
    uint64_t hash;
    lua_Integer values_left;    /* below 0 once the walk has given up */
    const void *node_metatable; /* NULL until a userdata is met */
    const void *visited[MOST_VISITED];
    int visited_count, depth;
} walk;

static void hash_word(walk *w, int kind, int64_t word) {
    w->hash = gt_mix(w->hash, gt_mix((uint64_t)kind, (uint64_t)word));
}

/* By a number that no other object ever gets, as it might an address. */
static void hash_identity(walk *w, int index) {
    lua_State *L = w->L;
    lua_pushvalue(L, index);
    if (lua_rawget(L, SERIALS) == LUA_TNIL) {
        lua_rawgeti(L, SERIALS, 0);
        lua_pushinteger(L, lua_tointeger(L, -1) + 1);
        lua_replace(L, -3);
        lua_pop(L, 1);
        lua_pushvalue(L, -1);
        lua_rawseti(L, SERIALS, 0);
        lua_pushvalue(L, index);
        lua_pushvalue(L, -2);
        lua_rawset(L, SERIALS);
    }
    hash_word(w, OPAQUE, lua_tointeger(L, -1));
    lua_pop(L, 1);
}

/* An object that was met before counts as the place of that meeting. */
static bool is_first_visit(walk *w, int index) {
    const void *object = lua_topointer(w->L, index);
    for (int i = 0; i < w->visited_count; i++)
        if (w->visited[i] == object) {
            hash_word(w, VISITED, i);
            return false;
        }
    if (w->visited_count == MOST_VISITED)
        w->values_left = -1;
    else
        w->visited[w->visited_count++] = object;
    return true;
}

static void hash_value(walk *w, int index);

static void hash_and_pop(walk *w) {
    hash_value(w, lua_gettop(w->L));
    lua_pop(w->L, 1);
}

/* Gives whether it is one of gtrain's classes, which last and never change. */
static bool hash_metatable(walk *w, int index) {
    lua_State *L = w->L;
    if (!lua_getmetatable(L, index))
        return false;
    lua_pushliteral(L, "__name");
    bool is_own =
        lua_rawget(L, -2) == LUA_TSTRING && strncmp(lua_tostring(L, -1), "gtrain.", strlen("gtrain.")) == 0;
    if (is_own)
        hash_word(w, OPAQUE, (int64_t)(intptr_t)lua_topointer(L, -2));
    else
        hash_value(w, lua_gettop(L) - 1);
    lua_pop(L, 2);
    return is_own;
}

/* In the order of `pairs`, which a function may depend on. */
static void hash_table(walk *w, int index) {
    lua_State *L = w->L;
    const int key = lua_gettop(L) + 1;
    lua_Integer length = (lua_Integer)lua_rawlen(L, index);
    hash_word(w, LUA_TTABLE, length);
    if (length > w->values_left / 2)
        w->values_left = -1;
    for (lua_pushnil(L); w->values_left >= 0 && lua_next(L, index); lua_settop(L, key)) {
        hash_value(w, key);
        hash_value(w, key + 1);
    }
    hash_word(w, END, 0);
    hash_metatable(w, index);
    hash_word(w, END, 0);
}

/* `paths` is true for all of the value, or lists keys and their own paths in turn. A field that is absent may
 * be looked up by a metamethod, which gets the whole table. */
static void hash_part(walk *w, int index, int paths) {
    lua_State *L = w->L;
    if (!lua_istable(L, paths) || !lua_istable(L, index)) {
        hash_value(w, index);
        return;
    }
    luaL_checkstack(L, STACK_PER_LEVEL, NULL);
    hash_word(w, END, 0);
    for (lua_Integer i = 1, top = lua_gettop(L); w->values_left >= 0; i += 2, lua_settop(L, (int)top)) {
        if (lua_rawgeti(L, paths, i + 1) == LUA_TNIL)
            break;
        lua_rawgeti(L, paths, i);
        if (lua_rawget(L, index) == LUA_TNIL && lua_getmetatable(L, index))
            hash_value(w, index);
        else
            hash_part(w, (int)top + 2, (int)top + 1);
    }
}

static void hash_function(walk *w, int index) {
    lua_State *L = w->L;
    lua_pushvalue(L, index == FUNCTION ? READS : index);
    if (index != FUNCTION)
        lua_gettable(L, READS_OF);
    int reads = lua_gettop(L);
    if (!lua_istable(L, reads)) {
        hash_identity(w, index);
        return;
    }
    hash_identity(w, reads);
    if (lua_istable(L, REACHED)) {
        lua_pushvalue(L, index);
        lua_pushvalue(L, reads);
        lua_rawset(L, REACHED);
    }
    for (int i = 1; w->values_left >= 0 && lua_getupvalue(L, index, i); i++, lua_settop(L, reads))
        if (lua_rawgeti(L, reads, i) != LUA_TNIL)
            hash_part(w, reads + 1, reads + 2);
}

/* A custom loss or layer stands for the function that it was made from. */
static void hash_userdata(walk *w, int index) {
    lua_State *L = w->L;
    hash_identity(w, index);
    if (lua_rawlen(L, index) > 0 && gt_is_tensor(L, index)) {
        hash_word(w, INTEGER, *gt_tensor_writes(L, index));
    } else if (hash_metatable(w, index) && lua_getiuservalue(L, index, 1) == LUA_TTABLE) {
        int state = lua_gettop(L);
        lua_getfield(L, state, "build");
        hash_and_pop(w);
        lua_getfield(L, state, "call");
        hash_and_pop(w);
    }
}

static void hash_object(walk *w, int index, int type) {
    int top = lua_gettop(w->L);
    luaL_checkstack(w->L, STACK_PER_LEVEL, NULL);
    if (++w->depth > MOST_DEPTH)
        w->values_left = -1;
    else if (type == LUA_TUSERDATA)
        hash_userdata(w, index);
    else if (type == LUA_TTHREAD || lua_iscfunction(w->L, index))
        hash_identity(w, index);
    else if (is_first_visit(w, index))
        (type == LUA_TTABLE ? hash_table : hash_function)(w, index);
    w->depth--;
    lua_settop(w->L, top);
}

/* Most of what a loss reads is lists of nodes, which hold nothing that can change. */
static bool is_node(walk *w, int index) {
    lua_State *L = w->L;
    if (!w->node_metatable) {
        luaL_getmetatable(L, GT_NODE);
        w->node_metatable = lua_topointer(L, -1);
        lua_pop(L, 1);
    }
    if (!lua_getmetatable(L, index))
        return false;
    const bool is_one = lua_topointer(L, -1) == w->node_metatable;
    lua_pop(L, 1);
    return is_one;
}

static void hash_value(walk *w, int index) {
    lua_State *L = w->L;
    int type = lua_type(L, index);
    if (--w->values_left < 0)
        return;
    if (type == LUA_TNUMBER && lua_isinteger(L, index)) {
        hash_word(w, INTEGER, lua_tointeger(L, index));
    } else if (type == LUA_TNUMBER) {
        double number = lua_tonumber(L, index);
        int64_t bits;
        memcpy(&bits, &number, sizeof bits);
        hash_word(w, type, bits);
    } else if (type == LUA_TSTRING) {
        size_t length;
        const char *text = lua_tolstring(L, index, &length);
        w->values_left -= (lua_Integer)(length / BYTES_PER_VALUE);
        hash_word(w, type, w->values_left < 0 ? 0 : (int64_t)gt_hash_bytes(0, text, length));
    } else if (type == LUA_TNIL || type == LUA_TBOOLEAN) {
        hash_word(w, type, lua_toboolean(L, index));
    } else if (type == LUA_TLIGHTUSERDATA) {
        hash_word(w, type, (int64_t)(intptr_t)lua_touserdata(L, index));
    } else if (type == LUA_TUSERDATA && is_node(w, index)) {
        hash_identity(w, index);
    } else {
        hash_object(w, index, type);
    }
}

/* (function, its reads, the most values to look at, the reads of others by function, a table or nil, other
 * values...): the hash, or nothing if there is too much. The table gets the script's functions that were
 * reached, with their reads. Tables among the other values count by their identity. */
static int l_hash_closure(lua_State *L) {
    luaL_checktype(L, FUNCTION, LUA_TFUNCTION);
    luaL_checkany(L, REACHED);
    walk w; /* not zeroed, since it is large */
    w.L = L;
    w.values_left = luaL_checkinteger(L, MOST_VALUES);
    w.hash = 0;
    w.node_metatable = NULL;
    w.visited_count = w.depth = 0;
    for (int other = OTHERS; other <= lua_gettop(L); other++)
        (lua_istable(L, other) ? hash_identity : hash_value)(&w, other);
    hash_value(&w, FUNCTION);
    if (w.values_left < 0)
        return 0;
    lua_pushinteger(L, (lua_Integer)w.hash);
    return 1;
}

/* A dump comes a few bytes at a time, and hashing each piece by itself would take most of its time. */
typedef struct {
    uint64_t hash;
    size_t count;
    char held[512];
} dump;

static int hash_piece(lua_State *L, const void *bytes, size_t count, void *context) {
    (void)L;
    dump *d = context;
    if (count > sizeof d->held - d->count) {
        d->hash = gt_hash_bytes(gt_hash_bytes(d->hash, d->held, d->count), bytes, count);
        d->count = 0;
    } else if (count > 0) {
        memcpy(d->held + d->count, bytes, count);
        d->count += count;
    }
    return 0;
}

/* Of what string.dump(f, true) gives, without making that string. Nothing for a C function. */
static int l_hash_code(lua_State *L) {
    dump d; /* not zeroed, since it is large */
    d.hash = d.count = 0;
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    if (lua_dump(L, hash_piece, &d, true) != 0)
        return 0;
    lua_pushinteger(L, (lua_Integer)gt_hash_bytes(d.hash, d.held, d.count));
    return 1;
}

void gt_open_closures(lua_State *L) {
    lua_pushcfunction(L, l_hash_code);
    lua_setfield(L, -2, "hash_code");
    lua_newtable(L);
    lua_newtable(L);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_pushcclosure(L, l_hash_closure, 1);
    lua_setfield(L, -2, "hash_closure");
}
