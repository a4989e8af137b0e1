-- Lays out any value for the prompt, and cuts what is large.
local core = require "gtrain.core"
local tabulate = require "gtrain.tabulate"
local lists = require "gtrain.list"
local terminal = require "gtrain.terminal"

local MOST_ITEMS, LAST_ITEMS = 60, 5 -- of one table; a cut list keeps its end
local MOST_DEPTH = 4
local MOST_VALUES = 1000 -- in all; further tables show only their size
local MOST_LINES, LAST_LINES = 200, 10
local LONGEST_LINE, LONGEST_NESTED_STRING = 2000, 200

local function cut_string(text, longest)
  if #text <= longest then return text, "" end
  local kept = text:sub(1, longest):gsub("[\xC2-\xF4][\x80-\xBF]*$", "")
  return kept, ("... (%d bytes)"):format(#text)
end

local function cut_text(text)
  local lines = {}
  for line in (text .. "\n"):gmatch "(.-)\n" do lines[#lines + 1] = table.concat { cut_string(line, LONGEST_LINE) } end
  if #lines <= MOST_LINES then return table.concat(lines, "\n") end
  return ("%s\n... %d more lines\n%s"):format(table.concat(lines, "\n", 1, MOST_LINES - LAST_LINES),
    #lines - MOST_LINES, table.concat(lines, "\n", #lines - LAST_LINES + 1))
end

local function quote(text)
  local kept, note = cut_string(text, LONGEST_NESTED_STRING)
  return ("%q"):format(kept):gsub("\\\n", "\\n") .. note
end

-- Seven digits are about what a float32 holds.
local function format_number(number)
  if math.type(number) == "integer" then return tostring(number) end
  return (("%.7g"):format(number):gsub("^%-?%d+$", "%0.0"))
end

local function prints_itself(value)
  local metatable = core.type_name(value) ~= "gtrain.list" and debug.getmetatable(value) or nil
  return type(value) ~= "table" or (metatable and rawget(metatable, "__tostring")) ~= nil
end

local function key_precedes(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" or type(a) == "string" then return a < b end
  return ("%p"):format(a) < ("%p"):format(b)
end

-- The length of the list part, and the other keys in order.
local function split_keys(value)
  if lists.is_lazy(value) then return #value, { value.shape and "shape" } end
  local length, keys = 0, {}
  while rawget(value, length + 1) ~= nil do length = length + 1 end
  for key in next, value do
    if math.type(key) ~= "integer" or key < 1 or key > length then keys[#keys + 1] = key end
  end
  table.sort(keys, key_precedes)
  return length, keys
end

-- On one line if it fits; otherwise an item a line, or as many as fit where all are short and unnamed.
local function arrange(items, width, is_list)
  local line = "{ " .. table.concat(items, ", ") .. " }"
  if terminal.width(line) <= width and not line:find "\n" then return line end
  local fills = is_list and not line:find "\n" and not line:find("{", 2, true)
  local lines = {}
  for i, item in ipairs(items) do
    if fills and i > 1 and terminal.width(lines[#lines] .. item) + 4 <= width then
      lines[#lines] = lines[#lines] .. " " .. item .. ","
    else
      lines[#lines + 1] = item .. ","
    end
  end
  return "{\n  " .. table.concat(lines, "\n"):gsub("\n", "\n  ") .. "\n}"
end

local function item_of(list, i) return lists.is_lazy(list) and list[i] or rawget(list, i) end

local describe

local function list_items(value, length, width, state)
  local items = {}
  local function add(first, last)
    for i = first, last do items[#items + 1] = describe(item_of(value, i), width, state) end
  end
  if length <= MOST_ITEMS then
    add(1, length)
  else
    add(1, MOST_ITEMS - LAST_ITEMS)
    items[#items + 1] = ("... %d more"):format(length - MOST_ITEMS)
    add(length - LAST_ITEMS + 1, length)
  end
  return items
end

local function describe_table(value, width, state)
  if next(value) == nil then return "{}" end
  if state.open[value] then return "<cycle>" end
  if state.depth >= MOST_DEPTH or state.values >= MOST_VALUES then
    local length = lists.is_lazy(value) and #value or rawlen(value)
    return length > 0 and ("{ ... %d items }"):format(length) or "{ ... }"
  end
  state.open[value], state.depth = true, state.depth + 1
  local length, keys = split_keys(value)
  local items = list_items(value, length, width - 3, state)
  for i = 1, math.min(#keys, MOST_ITEMS) do
    local key = keys[i]
    local label = type(key) == "string" and key:match "^[%a_][%w_]*$" or "[" .. describe(key, width, state) .. "]"
    items[#items + 1] = label .. " = " .. describe(rawget(value, key), width - #label - 6, state)
  end
  if #keys > MOST_ITEMS then items[#items + 1] = ("... %d more"):format(#keys - MOST_ITEMS) end
  state.open[value], state.depth = nil, state.depth - 1
  return arrange(items, width, #keys <= 1)
end

function describe(value, width, state)
  state.values = state.values + 1
  if type(value) == "string" then return quote(value) end
  if type(value) == "number" then return format_number(value) end
  if type(value) == "function" then return "<function>" end
  if not prints_itself(value) then return describe_table(value, width, state) end
  local printed, text = pcall(tostring, value)
  return printed and (text:gsub("\n", "\n  ")) or ("<%s that cannot be printed>"):format(type(value))
end

-- The field names, if the value is a list of records that hold numbers under the same names, as a history is.
local function shared_fields(value)
  local length, keys = split_keys(value)
  if length < 2 or #keys > 0 or prints_itself(value[1]) then return nil end
  local _, names = split_keys(value[1])
  for i = 1, length do
    if prints_itself(value[i]) then return nil end
    local count = 0
    for name, field in next, value[i] do
      if type(name) ~= "string" or type(field) ~= "number" or rawget(value[1], name) == nil then return nil end
      count = count + 1
    end
    if count ~= #names then return nil end
  end
  return #names > 1 and names or nil
end

local function tabulate_records(records, names)
  local rows = { { "", table.unpack(names) } }
  for i, record in ipairs(records) do
    rows[i + 1] = { ("[%d]"):format(i) }
    for j, name in ipairs(names) do rows[i + 1][j + 1] = format_number(record[name]) end
  end
  local text = tabulate(rows, "")
  return text, terminal.width(text:match "^[^\n]*")
end

---Anything but a plain table shows as `print` would show it.
---@param value any
---@param width integer
---@return string
return function(value, width)
  if prints_itself(value) then return cut_text(tostring(value)) end
  local text = describe(value, width, { open = {}, depth = 0, values = 0 })
  local names = text:find "\n" and shared_fields(value)
  if not names then return cut_text(text) end
  local columns, columns_width = tabulate_records(value, names)
  return cut_text(columns_width <= width and columns or text)
end
