-- The functions on nodes. With numbers alone, each gives a number.
local check = require "gtrain.check"
local core = require "gtrain.core"
local lists = require "gtrain.list"
local loss_scope = require "gtrain.loss_scope"

local scalar = {}

---A chain of adds. The sum of an empty list is 0.
---@param list gtrain.Nodes
---@return gtrain.node
function scalar.sum(list) return core.sum(list) end

local function read_some(list, what)
  local items = lists.read(list, what)
  if #items == 0 then check.fail("%s: the list is empty", what) end
  return lists.adopt(items)
end

---The mean of a list's items.
---@param list gtrain.Nodes
---@return gtrain.node
function scalar.mean(list)
  local items = read_some(list, "gt.mean")
  return core.sum(items) / #items
end

---The logarithm of the sum of the items' exponentials, without overflow.
---@param list gtrain.Nodes
---@return gtrain.node
function scalar.logsumexp(list)
  local items, node = read_some(list, "gt.logsumexp"), core.node_metatable.__index
  local largest = node.detach(core.max(items))
  local shift = core.select(core.less(node.abs(largest), math.huge), largest, 0) -- infinity less itself is NaN
  return node.log(core.sum((items - shift):exp())) + shift
end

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

---The mean of a node, or of each item of a list, over the rows of the batch on all ranks. Gradients pass through it.
---Outside training, the batch is all the rows of the call, which must fit in device memory at once. Through it,
---`gt.grad` differentiates the sum over the rows.
---@param x gtrain.Scalar|gtrain.Nodes
---@return any mean With the shape of `x`.
function scalar.batch_mean(x)
  if lists.is_scalar(x) then return scalar.batch_mean({ x --[[@as gtrain.Scalar]] })[1] end
  check.that(type(x) == "table", x, "gt.batch_mean: x", "a node or a list of nodes")
  local items, shape, graph = lists.read(x, "gt.batch_mean")
  local rows = graph and core.batch_sum(graph:const(1))
  for i, item in ipairs(items) do
    if type(item) ~= "number" then items[i] = core.batch_sum(item) / rows end
  end
  return lists.shaped(items, shape)
end

---A node that is 0. Each training step whose loss depends on it sets `parameter` to the batch's mean of `value`, or of
---all values if several such nodes name one parameter. Add it to a node to keep a running statistic.
---@param parameter gtrain.node
---@param value gtrain.Scalar
---@return gtrain.node
function scalar.assign(parameter, value) return core.assign(parameter, value) end

---The derivatives of `y` by each of `nodes`, as new nodes: usable in a loss, and in another `gt.grad`.
---They have the shape of `nodes`. Given one node in place of a list, it gives one node.
---@param y gtrain.Scalar
---@param nodes gtrain.node[]|gtrain.node
---@return any derivatives
function scalar.grad(y, nodes, ...)
  check.one_list("gt.grad", nodes, ...)
  if core.type_name(nodes) == "gtrain.node" then return scalar.grad(y, { nodes })[1] end
  check.that(type(y) == "number" or core.type_name(y) == "gtrain.node", y, "gt.grad: y", "a node")
  local graph = core.graph_of(nodes, "gt.grad")
  for i, node in ipairs(nodes --[[@as table]]) do check.type(node, ("gt.grad: item %d"):format(i), "gtrain.node") end
  if not graph then return lists.adopt {} end
  local _, shape = lists.read(nodes, "gt.grad")
  loss_scope.apply_replacements(graph)
  return lists.shaped(core.derive(graph, type(y) == "number" and graph:const(y) or y, nodes), shape)
end

return scalar
