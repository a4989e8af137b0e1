-- The table of a graph's methods, which the files beside this one fill.
local check = require "gtrain.check"
local core = require "gtrain.core"

---A model: a sparse graph of scalar nodes. A node is live when an output depends on it; others cost nothing to run.
---@class gtrain.graph
local Graph = {}

core.graph_metatable.__index = Graph

-- In PyTorch a model is called, both on data and inside another model.
function core.graph_metatable.__call()
  check.fail("a graph cannot be called: use g:predict(x) to run it, and a function or gt.layer to combine layers " ..
    "into a part of a model")
end

return Graph
