-- The functions on nodes. With numbers alone, each gives a number.
local check = require "gtrain.check"
local core = require "gtrain.core"

local scalar = {}

---A chain of adds. The sum of an empty list is 0.
---@param list gtrain.Nodes
---@return gtrain.node
function scalar.sum(list) return core.sum(list) end

---The sum of the products of two lists of equal length.
---@param a gtrain.Nodes
---@param b gtrain.Nodes
---@return gtrain.node
function scalar.dot(a, b) return core.dot(a, b) end

---The larger of two nodes, or the largest of one list. In a tie the first gets the gradient.
---@param a gtrain.Scalar|gtrain.Nodes
---@param b? gtrain.Scalar
---@return gtrain.node
function scalar.max(a, b, ...) return core.max(a, b, ...) end

---The smaller of two nodes, or the smallest of one list. In a tie the first gets the gradient.
---@param a gtrain.Scalar|gtrain.Nodes
---@param b? gtrain.Scalar
---@return gtrain.node
function scalar.min(a, b, ...) return core.min(a, b, ...) end

---1 where `a` is less than `b`, else 0.
---@param a gtrain.Scalar
---@param b gtrain.Scalar
---@return gtrain.node
function scalar.less(a, b) return core.less(a, b) end

---`a` where the condition is not 0, else `b`. The branch not taken adds nothing to any gradient, not even a NaN.
---@param condition gtrain.Scalar
---@param a gtrain.Scalar
---@param b gtrain.Scalar
---@return gtrain.node
function scalar.select(condition, a, b) return core.select(condition, a, b) end

---The derivatives of `y` by each of `nodes`, as new nodes: usable in a loss, and in another `gt.grad`.
---Given one node in place of a list, it gives one node.
---@param y gtrain.Scalar
---@param nodes gtrain.node[]|gtrain.node
---@return any derivatives
function scalar.grad(y, nodes, ...)
  check.one_list("gt.grad", nodes, ...)
  if core.type_name(nodes) == "gtrain.node" then return scalar.grad(y, { nodes })[1] end
  check.that(type(y) == "number" or core.type_name(y) == "gtrain.node", y, "gt.grad: y", "a node")
  local graph = core.graph_of(nodes, "gt.grad")
  for i, node in ipairs(nodes --[[@as table]]) do check.type(node, ("gt.grad: item %d"):format(i), "gtrain.node") end
  if not graph then return {} end
  return core.derive(graph, type(y) == "number" and graph:const(y) or y, nodes)
end

return scalar
