-- Argument checks. Each raises at the line of the script that called into gtrain.
local core = require "gtrain.core"

local check = {}

---@param format string
---@param ... any
function check.fail(format, ...)
  core.raise(format:format(...))
end

---A value as a message shows it.
---@param value any
---@return string
function check.describe(value)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) == "number" or type(value) == "boolean" then return tostring(value) end
  return core.type_name(value)
end

---Spells out control characters, so that a file's own text cannot break a message's line or steer the terminal.
---@param text string
---@return string
function check.printable(text)
  return (text:gsub("[\0-\31\127]", function(byte) return ("\\x%02x"):format(byte:byte()) end)
    :gsub("\xc2([\x80-\x9f])", function(byte) return ("\\u{%02x}"):format(byte:byte()) end))
end

---@param holds any
---@param value any
---@param what string
---@param expected string
function check.that(holds, value, what, expected)
  if not holds then check.fail("%s must be %s, got %s", what, expected, check.describe(value)) end
end

---@generic T
---@param value T
---@param what string
---@param name string A Lua type, or a userdata's `__name`.
---@return T
function check.type(value, what, name)
  if type(value) ~= name and core.type_name(value) ~= name then check.that(false, value, what, "a " .. name) end
  return value
end

---@generic T
---@param value T
---@param what string
---@param name string
---@return T
function check.optional(value, what, name)
  if value ~= nil then check.type(value, what, name) end
  return value
end

---@param value any
---@param what string
---@param least? integer 1 by default.
---@return integer
function check.integer(value, what, least)
  least = least or 1
  local whole = type(value) == "number" and math.tointeger(value)
  if not (whole and whole >= least) then check.that(false, value, what, "a whole number of at least " .. least) end
  return whole --[[@as integer]]
end

---@param value any
---@param what string
---@param least? number
---@param most? number
---@return number
function check.number(value, what, least, most)
  check.that(type(value) == "number" and math.abs(value) < math.huge, value, what, "a finite number")
  if least and value < least then check.that(false, value, what, "at least " .. least) end
  if most and value > most then check.that(false, value, what, "at most " .. most) end
  return value
end

---Refuses `f(a, b)` for `f { a, b }`, where Lua would drop `b`. Other further values may come from a layer's call.
---@param what string
---@param first any
---@param second? any
function check.one_list(what, first, second)
  if second ~= nil and type(first) ~= "table" and type(second) ~= "table" then
    check.fail("%s: several items go in one list, as in { a, b }", what)
  end
end

---Refuses what a loop over the list would pass by: a named field, or an item after a nil. `shape` is gtrain's own.
---@param list table
---@param what string
function check.only_items(list, what)
  if getmetatable(list) then return end
  for key in pairs(list) do
    local is_index = math.type(key) == "integer"
    if is_index and key > #list then check.fail("%s: item %d of the list is nil", what, #list + 1) end
    if not (is_index and key >= 1 or key == "shape") then
      check.fail("%s is a list, so its field %s would be ignored", what, check.describe(key))
    end
  end
end

---@param options any nil, or a table with no keys but `names`.
---@param what string
---@param names string[]
---@return table
function check.options(options, what, names)
  if options ~= nil then core.check_options(options, what, names) end
  return options or {}
end

---The entry of `choices` that `name` picks.
---@generic T
---@param name any
---@param what string
---@param choices table<string, T>
---@return T
function check.choice(name, what, choices)
  if choices[name] == nil then
    local names = {}
    for key in pairs(choices) do names[#names + 1] = key end
    table.sort(names)
    core.check_choice(name, what, names)
  end
  return choices[name]
end

return check
