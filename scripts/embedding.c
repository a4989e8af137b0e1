/* Trains a model in a Lua state of this program's own, then runs the saved model with no Lua at all.
 *
 *   cc embedding.c $(pkg-config --cflags --libs gtrain lua5.4) -o embedding && ./embedding xor.gtrain */
#include <gtrain.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdio.h>

static const char script[] =
    "local net = gt.sequential {\n"
    "  input_dim = 2, gt.DenseMat { units = 8, activation = 'tanh' }, gt.DenseMat { units = 1 } }\n"
    "local data = { x = { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } }, y = { 0, 1, 1, 0 } }\n"
    "local optimizer = gt.optim.adam { lr = 0.05 }\n"
    "net:fit(data, { loss = 'mse', epochs = 300, optimizer = optimizer, progress = false })\n"
    "net:save(path)\n";

static bool train(const char *path) {
    lua_State *L = luaL_newstate();
    if (!L)
        return false;
    luaL_openlibs(L);
    luaL_requiref(L, "gtrain", luaopen_gtrain, 0);
    lua_setglobal(L, "gt");
    lua_pushstring(L, path);
    lua_setglobal(L, "path");
    bool failed = luaL_dostring(L, script);
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return !failed;
}

static bool predict(const char *path) {
    const float x[4 * 2] = {0, 0, 0, 1, 1, 0, 1, 1};
    float y[4];
    char message[256] = "expected a model with 2 inputs and 1 output";
    gtrain_model *model;
    bool succeeded = gtrain_load(path, NULL, &model, message, sizeof message) == GTRAIN_OK &&
                     gtrain_input_count(model) == 2 && gtrain_output_count(model) == 1 &&
                     gtrain_predict(model, x, 4, y, message, sizeof message) == GTRAIN_OK;
    gtrain_free(model);
    if (!succeeded)
        fprintf(stderr, "%s\n", message);
    for (size_t row = 0; succeeded && row < 4; row++)
        printf("%g xor %g = %.3f\n", x[2 * row], x[2 * row + 1], y[row]);
    return succeeded;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: embedding FILE, to which the model is saved\n", stderr);
        return 2;
    }
    return train(argv[1]) && predict(argv[1]) ? 0 : 1;
}
