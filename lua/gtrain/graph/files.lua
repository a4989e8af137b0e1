-- Saving and exporting. The parts are loaded on first use.

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

---Writes one file that `gt.load` reads on any device: the graph with its ids, layers and parameters, the column
---encoding that it was fitted on, and its last built-in loss. On any failure the previous file stays whole.
---@param path string
function Graph:save(path) require("gtrain.model_file").write(self, path, "save") end
