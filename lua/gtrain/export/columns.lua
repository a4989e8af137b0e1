-- The names of a graph's columns, from the encoding that it was fitted on.
local core = require "gtrain.core"
local like = require "gtrain.data.like"

local columns = {}

local function spell(value) return math.type(value) == "float" and core.format_number(value) or tostring(value) end

---Each list is empty unless it still fits the graph.
---@param g gtrain.graph
---@return { features: string[], classes: string[], outputs: string[] }
function columns.of(g)
  local encoding, size, features, classes, targets = g:encoding(), g:size(), {}, {}, {}
  if not like.is_encoding(encoding) then return { features = {}, classes = {}, outputs = {} } end
  ---@cast encoding gtrain.Encoding
  for _, column in ipairs(encoding.features) do
    if not column.categories then features[#features + 1] = column.name end
    for _, category in ipairs(column.categories or {}) do
      features[#features + 1] = column.name .. "=" .. spell(category)
    end
  end
  for i, column in ipairs(encoding.targets) do
    targets[i] = column.name
    for label, category in ipairs(column.categories or {}) do classes[label] = spell(category) end
  end
  local outputs = #classes > 0 and classes or targets
  return {
    features = #features == size.inputs and features or {},
    classes = #classes == size.outputs and classes or {},
    outputs = #outputs == size.outputs and outputs or {},
  }
end

return columns
