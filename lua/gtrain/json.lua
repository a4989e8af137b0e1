-- Plain Lua data as JSON, exactly: what JSON cannot spell becomes { "$float": "nan" } or { "$bytes": "e9" }.
local core = require "gtrain.core"

local json = {}

local DEEPEST = 16
local FLOATS = { nan = 0 / 0, inf = math.huge, ["-inf"] = -math.huge }

local function is_text(value) return type(value) == "string" and utf8.len(value) and not value:find "\0" end

local function to_hex(byte) return ("%02x"):format(byte:byte()) end

local function from_hex(digits) return string.char(tonumber(digits, 16)) end

-- Gives nil for what is not data: a function, a userdata, a table inside itself.
local function wrap(value, depth, open)
  if type(value) == "number" and value - value ~= 0 then return { ["$float"] = core.format_number(value) } end
  if type(value) == "string" and not is_text(value) then return { ["$bytes"] = value:gsub(".", to_hex) } end
  if type(value) == "number" or type(value) == "string" or type(value) == "boolean" then return value end
  if type(value) ~= "table" or open[value] or depth > DEEPEST then return nil end
  local copy = {}
  open[value] = true
  for i, item in ipairs(value) do copy[i] = wrap(item, depth + 1, open) or false end
  for key, item in pairs(#copy == 0 and value or {}) do
    if is_text(key) then copy[key] = wrap(item, depth + 1, open) end
  end
  open[value] = nil
  return copy
end

local function unwrap(value)
  if type(value) ~= "table" then return value end
  if FLOATS[value["$float"]] then return FLOATS[value["$float"]] end
  if type(value["$bytes"]) == "string" then return (value["$bytes"]:gsub("%x%x", from_hex)) end
  for key, item in pairs(value) do value[key] = unwrap(item) end
  return value
end

---Keys are sorted, so the same data gives the same text. A list loses its named fields.
---@param value table
---@return string
function json.encode(value) return core.to_json(wrap(value, 0, {})) or core.raise "out of memory" end

---@param text any
---@return any value nil unless the text is a JSON object or list.
function json.decode(text) return type(text) == "string" and unwrap(core.from_json(text)) or nil end

return json
