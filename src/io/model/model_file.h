/* model_file.h: a graph in a safetensors container with a version and a checksum. What describes layers and
 * training runs is the caller's, and travels as extras.
 *
 * Every later release reads formats 1 and 2. Readers ignore tensors, metadata and JSON fields that they do
 * not know, so those may be added, as may op codes. Any other change takes a new format number.
 *
 * Metadata
 *   gtrain.format       "1" or "2"
 *   gtrain.version      the release that wrote the file
 *   gtrain.crc32        the checksum, as eight lower-case hex digits
 *   gtrain.description  optional JSON, whose fields lua/gtrain/model_file/description.lua gives
 *   gtrain.run          in a checkpoint, JSON with the settings, hashes of the data and the constants, keys,
 *                       random states, step count and history
 * Tensors. A float64 graph has F64 for every F32.
 *   values              F32, by parameter index
 *   wiring              U8, laid out as in wiring.h
 *   edit_records        U8, laid out as in edit_records.h; absent when there are none
 *   reused_ids          U8, likewise; absent until `grow` has reused an id
 *   run.first_moments, run.second_moments, run.best_values
 *                       F32, in a checkpoint, by parameter index
 *   run.step_counts     I32, in a checkpoint of Adam, the updates of each parameter. Without it, each has
 *                       had the run's step count.
 *   run.epoch_x, run.epoch_y
 *                       F32, the data of an unfinished epoch, if it came from a function
 *
 * The checksum detects damage, and is not a signature. It is zlib's CRC-32 over these in turn:
 * 1. Each metadata entry but gtrain.crc32, in byte order of the keys: the key and the value, each followed by
 *    a zero byte.
 * 2. Each tensor, in byte order of the names: the name and the dtype, each followed by a zero byte; the rank
 *    and each size as little-endian 64-bit integers; and the data. */
#ifndef GT_MODEL_FILE_H
#define GT_MODEL_FILE_H
#include "graph/graph.h"
#include "io/tensor/safetensors.h"

/* The newest. Only a graph with doubles, dots or repeats needs it; any other is written as format 1. */
enum { GT_MODEL_FORMAT = 2 };

/* Atomic. `extras`, which may be NULL, are further tensors and metadata. The graph's values must be current:
 * see gt_model_pull. */
gt_status gt_model_file_write(const char *path, const gt_graph *g, const gt_safetensors *extras,
                              gt_error *err);

/* *g must be empty, and stays so on failure. Unless `contents` is NULL it gets the whole container, extras
 * included, for the caller to release with gt_safetensors_free. Messages start with the path. */
gt_status gt_model_file_read(const char *path, gt_graph *g, gt_safetensors *contents, gt_error *err);
#endif
