/* libFuzzer's entry points. Each input goes to a target written in Lua, through harness.lua.
 * usage: gtrain_fuzz --target=NAME --folder=FOLDER [libFuzzer's arguments] */
#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "bind/module.h"

enum { MOST_UNPACKED_BYTES = 1 << 20 };
enum { RUN = -2, MUTATE = -1 }; /* on the stack */

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t count, size_t most);

static lua_State *state;

/* Parts of the parsers are Lua, so steps from one line to another count as coverage too. */
__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t line_steps[1 << 16];

__attribute__((no_sanitize("address", "undefined"))) static void count_line(lua_State *L, lua_Debug *frame) {
    (void)L;
    static unsigned previous;
    line_steps[(previous * 251 + (unsigned)frame->currentline) % sizeof line_steps]++;
    previous = (unsigned)frame->currentline;
}

static int l_crc32(lua_State *L) {
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    lua_pushinteger(L, (lua_Integer)crc32_z(0, (const Bytef *)text, length));
    return 1;
}

static int l_adler32(lua_State *L) {
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    lua_pushinteger(L, (lua_Integer)adler32_z(1, (const Bytef *)text, length));
    return 1;
}

static int l_inflate(lua_State *L) {
    size_t length;
    const char *packed = luaL_checklstring(L, 1, &length);
    uLongf unpacked = MOST_UNPACKED_BYTES;
    Bytef *room = lua_newuserdatauv(L, unpacked, 0);
    luaL_argcheck(L, uncompress(room, &unpacked, (const Bytef *)packed, length) == Z_OK, 1, "not zlib's");
    lua_pushlstring(L, (const char *)room, unpacked);
    return 1;
}

static int open_zlib(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"crc32", l_crc32}, {"adler32", l_adler32}, {"inflate", l_inflate}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}

static void check(int status) {
    if (status == LUA_OK)
        return;
    fprintf(stderr, "%s\n", lua_tostring(state, -1));
    abort();
}

static const char *find_argument(char **words, const char *prefix) {
    for (; *words; words++)
        if (strncmp(*words, prefix, strlen(prefix)) == 0)
            return *words + strlen(prefix);
    fprintf(stderr, "gtrain_fuzz: %s is missing\n", prefix);
    exit(EXIT_FAILURE);
}

int LLVMFuzzerInitialize(int *count, char ***words) {
    (void)count;
    state = luaL_newstate();
    luaL_openlibs(state);
    gt_preload(state);
    luaL_requiref(state, "spec.fuzz.zlib", open_zlib, 0);
    check(luaL_dostring(state, "return require 'spec.fuzz.harness'.start"));
    lua_pushstring(state, find_argument(*words, "--target="));
    lua_pushstring(state, find_argument(*words, "--folder="));
    check(lua_pcall(state, 2, 2, 0));
    lua_sethook(state, count_line, LUA_MASKLINE, 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    lua_pushvalue(state, RUN);
    lua_pushlstring(state, (const char *)bytes, count);
    check(lua_pcall(state, 1, 0, 0));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t most, unsigned seed) {
    lua_pushvalue(state, MUTATE);
    lua_pushlstring(state, (const char *)bytes, count);
    lua_pushinteger(state, seed);
    lua_sethook(state, NULL, 0, 0);
    check(lua_pcall(state, 2, 1, 0));
    lua_sethook(state, count_line, LUA_MASKLINE, 0);
    size_t length = 0;
    const char *changed = lua_tolstring(state, -1, &length);
    if (length > 0 && length <= most)
        memcpy(bytes, changed, length);
    else
        length = LLVMFuzzerMutate(bytes, count, most);
    lua_pop(state, 1);
    return length;
}
