-- Finds the graph that a function will add nodes to, before it has run, from the values that its code refers to.
local closures = require "gtrain.closures"
local core = require "gtrain.core"
local lists = require "gtrain.list"

local reach = {}

local MOST_VALUES, MOST_OF_A_TABLE = 10000, 100

local function graph_of(value)
  local kind = core.type_name(value)
  if kind == "gtrain.graph" then return value end
  if kind == "gtrain.layer" then return core.state(value).graph end
  if kind ~= "gtrain.node" and not lists.is_lazy(value) then return nil end
  local is_usable, g = pcall(core.graph_of, kind == "gtrain.node" and { value } or value, "")
  return is_usable and g or nil
end

local function add_paths(found, value, paths)
  if paths == true or type(value) ~= "table" or lists.is_lazy(value) then
    found[#found + 1] = value
  else
    for i = 1, #paths, 2 do add_paths(found, rawget(value, paths[i]), paths[i + 1]) end
  end
end

local function add_parts(found, value)
  local code = type(value) == "function" and closures.code_of(value)
  for upvalue, paths in pairs(code or {}) do
    if upvalue ~= "inner" then add_paths(found, (select(2, debug.getupvalue(value, upvalue))), paths) end
  end
  if type(value) ~= "table" then return end
  local count = 0
  for _, item in next, value do
    count = count + 1
    if count > MOST_OF_A_TABLE then return end
    found[#found + 1] = item
  end
end

---The graph of the nodes, lists and layers in a function's upvalues and globals. Only if there are none does it look
---into the tables and functions among them, and so on.
---@param fn function|gtrain.layer
---@return gtrain.graph? graph nil if it finds none, or several.
function reach.only_graph(fn)
  local values, seen, count = { fn }, {}, 0
  while #values > 0 and count < MOST_VALUES do
    local only, deeper = nil, {}
    for _, value in ipairs(values) do
      local g = graph_of(value)
      if g and only and g ~= only then return nil end
      if not g and (type(value) == "table" or type(value) == "function") and not seen[value] then
        seen[value] = true
        add_parts(deeper, value)
      end
      only = only or g
    end
    if only then return only end
    values, count = deeper, count + #values
  end
end

return reach
