-- Saving and exporting. The parts are loaded on first use.

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

---Writes a model file that `gt.load` reads on any device: the graph with its ids, layers and parameters, the column
---encoding that it was fitted on, and its last built-in loss. On any failure the previous file stays whole.
---@param path string
function Graph:save(path) require("gtrain.model_file").write(self, path, "save") end

---For a `.dot` file.
---@class gtrain.DrawingOptions
---@field x? gtrain.TensorLike One row. Each node then shows its value and, under a single output, that one's gradient.
---@field y? gtrain.TensorLike|number That row's target: gradients are then the loss's.
---@field loss? gtrain.LossLike By default the last one fitted.
---@field by? "nodes"|"steps" By default, up to 200 live nodes are drawn one by one, and a larger graph as the steps of
---  its plan. Steps show no values but the outputs.

---Writes the model for other programs, by extension: `.onnx` (input "x" and output "y", any number of rows); `.c` (C99
---that needs only libm, with `void STEM_predict(const float *x, float *y)` for one row); `.safetensors`
---("LAYER.weights" and so on; with `sparse = true`, as edges and values where some are absent); `.dot` (a drawing,
---for Graphviz). A graph with `precision = "f64"` is exported in doubles.
---@param path string
---@param options? gtrain.DrawingOptions|{ sparse: boolean }
function Graph:export(path, options) require "gtrain.export"(self, path, options) end
