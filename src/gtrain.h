/* gtrain.h: gtrain for C and C++ programs. Link with `pkg-config --cflags --libs gtrain`.
 *
 * Later releases may add to this interface, and change nothing in it. No call prints or exits.
 * One thread at a time may use a model; different models may run at once.
 *
 * A call that fails explains why in `message`, cut to `message_size` bytes with the closing zero.
 * `message` may be NULL, and is untouched on success. */
#ifndef GTRAIN_H
#define GTRAIN_H
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define GTRAIN_API __attribute__((visibility("default")))
#else
#define GTRAIN_API
#endif

/* Later releases may add failures: compare with GTRAIN_OK. */
typedef enum {
    GTRAIN_OK = 0,
    /* a NULL, an unknown kind of device, over 2,147,483,647 rows, or an x that overlaps y */
    GTRAIN_BAD_ARGUMENT = 1,
    GTRAIN_NO_MEMORY = 2, /* on the host or on the device */
    GTRAIN_BAD_FILE = 3,  /* missing, unreadable, damaged, of a newer format, or no model */
    GTRAIN_BAD_DEVICE = 4 /* missing, or it failed */
} gtrain_status;

typedef struct gtrain_model gtrain_model;

/* "major.minor.patch" of the library that is running. */
GTRAIN_API const char *gtrain_version(void);

/* Reads a file that `graph:save` or a checkpoint wrote. `device` is a name such as "cpu" or "cuda:1", or
 * NULL for the default. The caller owns *model, which is NULL after a failure. */
GTRAIN_API gtrain_status gtrain_load(const char *path, const char *device, gtrain_model **model,
                                     char *message, size_t message_size);

/* Accepts NULL. */
GTRAIN_API void gtrain_free(gtrain_model *model);

/* The number of values in a row of x, and in a row of y. 0 for NULL. */
GTRAIN_API size_t gtrain_input_count(const gtrain_model *model);
GTRAIN_API size_t gtrain_output_count(const gtrain_model *model);

/* Fills `y` (rows x outputs) with the predictions for `x` (rows x inputs). Both are row-major, in host
 * memory, and must not overlap. After a failure, `y` holds nothing of use. */
GTRAIN_API gtrain_status gtrain_predict(gtrain_model *model, const float *x, size_t rows, float *y,
                                        char *message, size_t message_size);

/* The same for doubles. Both calls work on any model, which computes in the precision that it was saved in.
 */
GTRAIN_API gtrain_status gtrain_predict_double(gtrain_model *model, const double *x, size_t rows, double *y,
                                               char *message, size_t message_size);

/* Opens the Lua module, in a Lua 5.4 state that has the standard libraries:
 * luaL_requiref(L, "gtrain", luaopen_gtrain, 0). It reports failure as a Lua error. */
struct lua_State;
GTRAIN_API int luaopen_gtrain(struct lua_State *L);

#ifdef __cplusplus
}
#endif
#endif
