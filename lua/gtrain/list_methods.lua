-- A list's reductions, and the other methods that a user of tensors expects of it.
local check = require "gtrain.check"
local core = require "gtrain.core"
local list_math = require "gtrain.list_math"
local lists = require "gtrain.list"
local scalar = require "gtrain.scalar"

---@class gtrain.list
local List = lists.List

local function reduced(reduce, x, what, dim, ...)
  check.that(type(x) == "table", x, what .. ": self", "a list (methods are called with a colon)")
  if dim == nil and ... == nil then return reduce(x) end
  return lists.along(reduce, x, dim, what, ...)
end

---The sum of all items as a node, or the sums along a dimension as a list with the other dimensions.
---@param dim? gtrain.Dim
---@return any sum
function List:sum(dim, ...) return reduced(core.sum, self, "sum", dim, ...) end

---The mean of all items, or the means along a dimension.
---@param dim? gtrain.Dim
---@return any mean
function List:mean(dim, ...) return reduced(scalar.mean, self, "mean", dim, ...) end

---The largest of all items, or the largest along a dimension. In a tie the first gets the gradient.
---@param dim? gtrain.Dim
---@return any largest
function List:max(dim, ...) return reduced(core.max, self, "max", dim, ...) end

---The smallest of all items, or the smallest along a dimension. In a tie the first gets the gradient.
---@param dim? gtrain.Dim
---@return any smallest
function List:min(dim, ...) return reduced(core.min, self, "min", dim, ...) end

---`gt.logsumexp` of all items, or along a dimension.
---@param dim? gtrain.Dim
---@return any logarithm
function List:logsumexp(dim, ...) return reduced(scalar.logsumexp, self, "logsumexp", dim, ...) end

local function norm(x) return core.node_metatable.__index.sqrt(core.dot(x, x)) end

---The square root of the sum of all squares, or of those along a dimension.
---@param dim? gtrain.Dim
---@return any norm
function List:norm(dim, ...) return reduced(norm, self, "norm", dim, ...) end

---Adds up the items of the first dimension that share a segment, such as the messages along the edges into each vertex.
---The result's first dimension is `count`, and a segment without items gets zeros.
---@param segments integer[]|gtrain.tensor For each item, a number from 1 to `count`.
---@param count integer
---@return gtrain.list
function List:segment_sum(segments, count)
  local what = "segment_sum"
  local items, shape = lists.read(self, what)
  local numbers, members, y = lists.read(segments, what .. ": the segments"), {}, {}
  count = check.integer(count, what .. ": the count")
  if #numbers ~= shape[1] then check.fail("%s: expected %d segments, got %d", what, shape[1], #numbers) end
  for i, number in ipairs(numbers) do
    local segment = check.integer(number, what .. ": each segment")
    check.that(segment <= count, segment, what .. ": each segment", "at most " .. count)
    members[segment] = members[segment] or {}
    table.insert(members[segment], i)
  end
  local width = #shape > 1 and #items // shape[1] or 1
  for k = 0, count * width - 1 do
    local terms = {}
    for j, i in ipairs(members[k // width + 1] or {}) do terms[j] = items[(i - 1) * width + k % width + 1] end
    y[k + 1] = core.sum(terms)
  end
  shape[1] = count
  return lists.shaped(y, shape)
end

---Each item brought within the bounds, of which one may be nil. Where the bounds cross, `max` wins.
---@param min? gtrain.Scalar
---@param max? gtrain.Scalar
---@return gtrain.list
function List:clamp(min, max)
  if min == nil and max == nil then check.fail "clamp: expected a min, a max or both" end
  check.that(min == nil or lists.is_scalar(min), min, "clamp: min", "a node or a number")
  check.that(max == nil or lists.is_scalar(max), max, "clamp: max", "a node or a number")
  return list_math.each(function(item)
    if min then item = core.max(item, min) end
    return max and core.min(item, max) or item
  end, self, "clamp")
end

-- A tensor's other methods say what to write for a list.
local INSTEAD = {
  ["lt le gt ge eq ne"] = "compare with gt.less(a, b)",
  ["rows columns"] = "use x:slice(from, to, dim), or gt.lookup(x, indices)",
  ["filter nonzero"] = "its length is fixed, so mask it with gt.select",
  ["expand"] = "repeat it with gt.stack, or use it inside gt.map",
  ["softmax"] = "use the layer gt.Softmax, with gt.map for each row",
  ["argmax argsort sort topk totable"] = "its nodes have no values yet; call it on the tensor from g:predict",
}

local refusals = {}
for names, advice in pairs(INSTEAD) do
  for name in names:gmatch "%S+" do
    refusals[name] = function() check.fail("a list of nodes has no method %s; %s", name, advice) end
  end
end
setmetatable(List, { __index = refusals })
