-- The functions on nodes. With numbers alone, each gives a number.
local check = require "gtrain.check"
local core = require "gtrain.core"
local lists = require "gtrain.list"
local loss_scope = require "gtrain.loss_scope"

local scalar = {}

-- Whether it was meant as a dimension. Anything else may be a layer's second result, as in `gt.sum(lstm(x))`.
local function is_dim(value)
  if type(value) ~= "table" then return type(value) == "number" or type(value) == "string" end
  return type(value[1]) == "number" and not lists.has_nodes(value) or type(value.dim or value.axis) == "number"
end

---The sum of a list's items, as a chain of adds. That of an empty list is 0.
---@param list gtrain.Nodes
---@param dim? gtrain.Dim Sums along this dimension only, and gives a list with the other dimensions.
---@return any sum
function scalar.sum(list, dim, ...)
  if is_dim(dim) then return lists.along(core.sum, list, dim, "gt.sum", ...) end
  return core.sum(list)
end

local function read_some(list, what)
  local items = lists.read(list, what)
  if #items == 0 then check.fail("%s: the list is empty", what) end
  return lists.adopt(items)
end

---The mean of a list's items.
---@param list gtrain.Nodes
---@param dim? gtrain.Dim As for `gt.sum`.
---@return any mean
function scalar.mean(list, dim, ...)
  if is_dim(dim) then return lists.along(scalar.mean, list, dim, "gt.mean", ...) end
  local items = read_some(list, "gt.mean")
  return core.sum(items) / #items
end

---The logarithm of the sum of the items' exponentials, without overflow.
---@param list gtrain.Nodes
---@param dim? gtrain.Dim As for `gt.sum`.
---@return any logarithm
function scalar.logsumexp(list, dim, ...)
  if is_dim(dim) then return lists.along(scalar.logsumexp, list, dim, "gt.logsumexp", ...) end
  local items, node = read_some(list, "gt.logsumexp"), core.node_metatable.__index
  local largest = node.detach(core.max(items))
  local shift = core.select(core.less(node.abs(largest), math.huge), largest, 0) -- infinity less itself is NaN
  return node.log(core.sum((items - shift):exp())) + shift
end

local function items_of_tensor(value)
  return core.type_name(value) == "gtrain.tensor" and lists.read(value, "gt.dot") or value
end

---The sum of the products of two lists of equal length.
---@param a gtrain.Nodes|gtrain.tensor
---@param b gtrain.Nodes|gtrain.tensor
---@return gtrain.node
function scalar.dot(a, b)
  if type(a) == "table" and type(b) == "table" then return core.dot(a, b) end
  return core.dot(items_of_tensor(a), items_of_tensor(b))
end

local function is_list(value) return type(value) == "table" or core.type_name(value) == "gtrain.tensor" end

-- `operate` of the items at each place of the lists, with the other operands as they are.
local function itemwise(operate, what, ...)
  local operands, flats, shape, results = table.pack(...), {}, nil, {}
  for k = 1, operands.n do
    if is_list(operands[k]) then
      local flat, own = lists.read(operands[k], what)
      flats[k], shape = flat, shape or own
      local first, this = lists.name_shape(shape), lists.name_shape(own)
      if this ~= first then check.fail("%s: the lists have the shapes %s and %s", what, first, this) end
    end
  end
  for i = 1, #select(2, next(flats)) do
    for k, flat in pairs(flats) do operands[k] = flat[i] end
    results[i] = operate(table.unpack(operands, 1, operands.n))
  end
  return lists.shaped(results, shape --[[@as table]])
end

local function extreme(operate, what, a, b, ...)
  if type(a) == "table" and type(b) == "number" then -- PyTorch would take it for a dimension, and NumPy for a bound
    check.fail("%s: a list takes no number; use x:%s(dim) along a dimension, or x:clamp(min, max) to bound each item",
      what, what:sub(4))
  end
  if b ~= nil and ... == nil and (is_list(a) or is_list(b)) then return itemwise(operate, what, a, b) end
  return operate(a, b, ...)
end

---The larger of two nodes, or the largest of one list. In a tie the first gets the gradient. Two lists of one shape, or
---a list and a node, are taken item by item.
---@param a gtrain.Scalar|gtrain.Nodes
---@param b? gtrain.Scalar|gtrain.Nodes
---@return any largest
function scalar.max(a, b, ...) return extreme(core.max, "gt.max", a, b, ...) end

---The smaller of two nodes, or the smallest of one list, as for `gt.max`.
---@param a gtrain.Scalar|gtrain.Nodes
---@param b? gtrain.Scalar|gtrain.Nodes
---@return any smallest
function scalar.min(a, b, ...) return extreme(core.min, "gt.min", a, b, ...) end

---1 where `a` is less than `b`, else 0. Lists of one shape are compared item by item, with each other or with a scalar.
---@param a gtrain.Scalar|gtrain.Nodes
---@param b gtrain.Scalar|gtrain.Nodes
---@return any mask
function scalar.less(a, b)
  if is_list(a) or is_list(b) then return itemwise(core.less, "gt.less", a, b) end
  return core.less(a, b)
end

---`a` where the condition is not 0, else `b`. The branch not taken adds nothing to any gradient, not even a NaN.
---Lists of one shape are taken item by item, and a scalar serves for all items.
---@param condition gtrain.Scalar|gtrain.Nodes
---@param a gtrain.Scalar|gtrain.Nodes
---@param b gtrain.Scalar|gtrain.Nodes
---@return any selected
function scalar.select(condition, a, b)
  if is_list(condition) or is_list(a) or is_list(b) then return itemwise(core.select, "gt.select", condition, a, b) end
  return core.select(condition, a, b)
end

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
