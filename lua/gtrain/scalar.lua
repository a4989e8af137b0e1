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

-- `reduce` of each run of items along `dim`, in the shape that is left.
local function along(reduce, list, dim, what, ...)
  if ... ~= nil then check.fail("%s takes only a list and a dimension", what) end
  local items, shape = lists.read(list, what)
  local whole = type(dim) == "number" and math.tointeger(dim) or 0
  local fits = whole ~= 0 and whole >= -#shape and whole <= #shape
  check.that(fits, dim, what .. ": dim", ("from 1 to %d"):format(#shape))
  dim = whole < 0 and #shape + 1 + whole or whole
  local length, stride, results = table.remove(shape, dim), 1, {}
  if #shape == 0 then return reduce(items) end
  for d = dim, #shape do stride = stride * shape[d] end
  for k = 0, #items // length - 1 do
    local first, run = k // stride * stride * length + k % stride + 1, {}
    for i = 1, length do run[i] = items[first + (i - 1) * stride] end
    results[k + 1] = reduce(run)
  end
  return lists.shaped(results, shape)
end

---The sum of a list's items, as a chain of adds. That of an empty list is 0.
---@param list gtrain.Nodes
---@param dim? gtrain.Dim Sums along this dimension only, and gives a list with the other dimensions.
---@return any sum
function scalar.sum(list, dim, ...)
  if is_dim(dim) then return along(core.sum, list, dim, "gt.sum", ...) end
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
  if is_dim(dim) then return along(scalar.mean, list, dim, "gt.mean", ...) end
  local items = read_some(list, "gt.mean")
  return core.sum(items) / #items
end

---The logarithm of the sum of the items' exponentials, without overflow.
---@param list gtrain.Nodes
---@param dim? gtrain.Dim As for `gt.sum`.
---@return any logarithm
function scalar.logsumexp(list, dim, ...)
  if is_dim(dim) then return along(scalar.logsumexp, list, dim, "gt.logsumexp", ...) end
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

-- PyTorch would take the number for a dimension, and NumPy's `maximum` for a bound.
local function check_not_ambiguous(a, b, what)
  if type(a) ~= "table" or type(b) ~= "number" then return end
  check.fail("%s: a list takes no number; use gt.map(%s, x) for each row, or gt.map(%s, x:transpose()) for each " ..
    "column, and gt.select to bound each item", what, what, what)
end

---The larger of two nodes, or the largest of one list. In a tie the first gets the gradient.
---@param a gtrain.Scalar|gtrain.Nodes
---@param b? gtrain.Scalar
---@return gtrain.node
function scalar.max(a, b, ...)
  check_not_ambiguous(a, b, "gt.max")
  return core.max(a, b, ...)
end

---The smaller of two nodes, or the smallest of one list. In a tie the first gets the gradient.
---@param a gtrain.Scalar|gtrain.Nodes
---@param b? gtrain.Scalar
---@return gtrain.node
function scalar.min(a, b, ...)
  check_not_ambiguous(a, b, "gt.min")
  return core.min(a, b, ...)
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
