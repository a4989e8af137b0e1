-- The table of a graph's methods, which the files beside this one fill.
local core = require "gtrain.core"

---A model: a sparse graph of scalar nodes. A node is live when an output depends on it; others cost nothing to run.
---@class gtrain.graph
local Graph = {}

core.graph_metatable.__index = Graph

return Graph
