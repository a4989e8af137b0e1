-- Arithmetic on lists of nodes.
local check = require "gtrain.check"
local core = require "gtrain.core"
local lists = require "gtrain.list"
local repeats = require "gtrain.repeat"

---@class gtrain.list
local List = lists.List

local node_metatable = core.node_metatable

-- From this many items on, the operation is stored once.
local FEWEST_REPEATED = 1 << 15

-- The list as one without numbers, if it is to be repeated over.
local function repeated(flat, what) return #flat >= FEWEST_REPEATED and core.join_lists({ flat }, 1, what) end

---`fn` of each item, in the list's shape. For a long list it runs once, as in `gt.map`.
---@param fn fun(item: gtrain.Scalar): gtrain.Scalar
---@param x gtrain.Nodes
---@param what string
---@return gtrain.list
local function each(fn, x, what)
  local flat, shape = lists.read(x, what)
  local nodes = repeated(flat, what)
  if nodes then return lists.shaped(repeats.map(fn, nodes), shape) end
  local y = {}
  for i, item in ipairs(flat) do y[i] = fn(item) end
  return lists.shaped(y, shape)
end

-- Whether the core can go through the list by itself, which spares a handle for each item and each result.
local function is_for_core(x) return lists.is_lazy(x) and #x < FEWEST_REPEATED end

local function in_core(what, shape_from, left, right, op)
  local _, shape = lists.read(shape_from, what)
  return lists.shaped(core.itemwise(what, left, right, core.ops[op]), shape)
end

local function apply(name, x, ...)
  local method, first = node_metatable.__index[name], ...
  if first == nil and is_for_core(x) then return in_core(name, x, x, nil, name) end
  return each(function(item) return method(item, first) end, x, name)
end

local function check_side(value, what)
  local fits = lists.is_scalar(value) or type(value) == "table" or core.type_name(value) == "gtrain.tensor"
  check.that(fits, value, what .. ": each side", "a list, a node or a number")
end

-- All items share one constant for a number.
local function with_scalar(operator, x, scalar, is_left)
  local operate, what, node = operator.operate, operator.sign, type(scalar) ~= "number" and scalar or nil
  if is_for_core(x) then
    return in_core(what, x, is_left and { scalar } or x, is_left and x or { scalar }, operator.op)
  end
  return each(function(item)
    if type(item) ~= "number" then node = node or item:graph():const(scalar) end
    local other = type(item) == "number" and scalar or node
    return is_left and operate(other, item) or operate(item, other)
  end, x, what)
end

local function with_list(operator, a, b)
  local operate, what = operator.operate, operator.sign
  local left, shape, g = lists.read(a, what)
  local right, right_shape, right_graph = lists.read(b, what)
  if lists.name_shape(shape) ~= lists.name_shape(right_shape) then
    check.fail("%s: the lists have the shapes %s and %s; use reshape, or gt.map to repeat one of them", what,
      lists.name_shape(shape), lists.name_shape(right_shape))
  end
  if is_for_core(left) or is_for_core(right) then
    left, right = lists.packed(left), lists.packed(right)
    if is_for_core(left) and is_for_core(right) then return in_core(what, a, left, right, operator.op) end
  end
  if rawequal(a, b) then return each(function(item) return operate(item, item) end, a, what) end
  local left_nodes = g == right_graph and repeated(left, what)
  local right_nodes = left_nodes and repeated(right, what)
  if left_nodes and right_nodes then return lists.shaped(repeats.map(operate, left_nodes, right_nodes), shape) end
  local y = {}
  for i = 1, #left do y[i] = operate(left[i], right[i]) end
  return lists.shaped(y, shape)
end

local operators = {
  __add = { sign = "+", op = "add" }, __sub = { sign = "-", op = "subtract" }, __mul = { sign = "*", op = "multiply" },
  __div = { sign = "/", op = "divide" }, __mod = { sign = "%", op = "modulo" }, __pow = { sign = "^", op = "power" },
}

for _, metatable in ipairs { core.list_metatable, core.lazy_list_metatable } do
  for event, operator in pairs(operators) do
    operator.operate = node_metatable[event]
    metatable[event] = function(a, b)
      check_side(a, operator.sign)
      check_side(b, operator.sign)
      if lists.is_scalar(a) then return with_scalar(operator, b, a, true) end
      if lists.is_scalar(b) then return with_scalar(operator, a, b, false) end
      return with_list(operator, a, b)
    end
  end
  function metatable.__unm(x)
    return is_for_core(x) and in_core("-", x, x, nil, "negate") or each(node_metatable.__unm, x, "-")
  end
end

local function matmul_of_numbers(left, right, inner)
  local y, columns = {}, #right // inner
  for k = 0, #left // inner * columns - 1 do
    local row = lists.part(left, k // columns * inner, inner)
    y[k + 1] = core.dot(row, lists.pick(right, k % columns, inner, columns, 1))
  end
  return y
end

---The matrix product, with a `gt.dot` for each item. A list of one dimension is a row on the left and a column on the
---right, and two of those give a node.
---@param other gtrain.Nodes|gtrain.TensorLike
---@return any product
function List:matmul(other)
  local left, shape, g = lists.read(self, "matmul")
  local right, right_shape, right_graph = lists.read(other, "matmul")
  local inner = right_shape[1]
  if #shape > 2 or #right_shape > 2 or shape[#shape] ~= inner or inner == 0 then
    check.fail("matmul: the shapes %s and %s do not fit; expected n x k and k x m, where n or m may be absent",
      lists.name_shape(shape), lists.name_shape(right_shape))
  end
  local y = (g or right_graph) and core.matmul("matmul", left, right, inner) or matmul_of_numbers(left, right, inner)
  shape[#shape] = right_shape[2]
  return #shape == 0 and y[1] or lists.shaped(y, shape)
end

---`node:exp` of each item.
---@return gtrain.list
function List:exp() return apply("exp", self) end

---`node:log` of each item.
---@return gtrain.list
function List:log(...) return apply("log", self, ...) end

---`node:log1p` of each item.
---@return gtrain.list
function List:log1p() return apply("log1p", self) end

---`node:expm1` of each item.
---@return gtrain.list
function List:expm1() return apply("expm1", self) end

---`node:sqrt` of each item.
---@return gtrain.list
function List:sqrt() return apply("sqrt", self) end

---`node:abs` of each item.
---@return gtrain.list
function List:abs() return apply("abs", self) end

---`node:floor` of each item.
---@return gtrain.list
function List:floor() return apply("floor", self) end

---`node:sin` of each item.
---@return gtrain.list
function List:sin() return apply("sin", self) end

---`node:cos` of each item.
---@return gtrain.list
function List:cos() return apply("cos", self) end

---`node:tan` of each item.
---@return gtrain.list
function List:tan() return apply("tan", self) end

---`node:atan` of each item.
---@return gtrain.list
function List:atan(...) return apply("atan", self, ...) end

---`node:tanh` of each item.
---@return gtrain.list
function List:tanh() return apply("tanh", self) end

---`node:sigmoid` of each item.
---@return gtrain.list
function List:sigmoid() return apply("sigmoid", self) end

---`node:relu` of each item.
---@return gtrain.list
function List:relu() return apply("relu", self) end

---`node:softplus` of each item.
---@return gtrain.list
function List:softplus() return apply("softplus", self) end

---`node:erf` of each item.
---@return gtrain.list
function List:erf() return apply("erf", self) end

---`node:detach` of each item.
---@return gtrain.list
function List:detach() return apply("detach", self) end

return { each = each }
