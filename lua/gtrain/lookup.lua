-- gt.lookup. src/graph/lookup.h describes its nodes.
local check = require "gtrain.check"
local core = require "gtrain.core"
local lists = require "gtrain.list"

local lookups = {}

local function read_indices(index)
  if lists.is_scalar(index) then return { index }, {}, core.graph_of({ index }, "gt.lookup") end
  local is_list = type(index) == "table" or core.type_name(index) == "gtrain.tensor"
  check.that(is_list, index, "gt.lookup: the index", "a node or a list of nodes")
  return lists.read(index, "gt.lookup")
end

local function check_numbers(indices, length)
  for _, index in ipairs(indices) do
    local whole = type(index) ~= "number" or math.tointeger(index) and index >= 1 and index <= length
    check.that(whole, index, "gt.lookup: an index", ("a whole number from 1 to %d"):format(length))
  end
end

local function pick(items, indices, width)
  local found = {}
  for _, index in ipairs(indices) do table.move(items, (index - 1) * width + 1, index * width, #found + 1, found) end
  return found
end

local function name_of(item) return type(item) == "number" and ("%a"):format(item) or item:id() end

-- Calls on one list share its columns. Those of a loss are not offered, since it takes its nodes back.
local function add_lookups(g, items, indices, width)
  local state = core.check_graph(g, "gt.lookup")
  local key = ("%s %s %d %d"):format(name_of(items[1]), name_of(items[#items]), #items, width)
  state.lookup_columns = state.lookup_columns or {}
  local found, columns = core.lookup(g, items, indices, state.lookup_columns[key] or {}, width)
  if not state.loss_scope then state.lookup_columns[key] = columns end
  return found
end

---Item `index` of the first dimension of `x`, where `index` is a node. A step's time does not follow the length of `x`,
---and gradients reach the items that were read. A list of indices gives an item for each.
---
---A run raises when an index is not a whole number from 1 to that length, and then changes nothing. An
---exported model returns NaN instead. No gradient reaches the index. Each call stores a node for each item of `x`, so
---pass a list of indices to one call where you can.
---@param x gtrain.Nodes
---@param index gtrain.Scalar|gtrain.Nodes|gtrain.tensor Numbers pick their items at once, and add no nodes.
---@return any item A node, or a list with the shape of `index` followed by that of one item.
function lookups.lookup(x, index)
  local items, shape, g = lists.read(x, "gt.lookup")
  local indices, result_shape, graph_of_indices = read_indices(index)
  if #items == 0 or #indices == 0 then check.fail("gt.lookup: the %s is empty", #items == 0 and "list" or "index") end
  if not lists.is_lazy(indices) then check_numbers(indices, shape[1]) end
  local width = #items // shape[1]
  local found = graph_of_indices and add_lookups(g or graph_of_indices, items, indices, width)
    or pick(items, indices, width)
  table.move(shape, 2, #shape, #result_shape + 1, result_shape)
  return #result_shape == 0 and found[1] or lists.shaped(found, result_shape)
end

return lookups
