-- Brings whatever gt.plot is given to one form: a list of curves.
local check = require "gtrain.check"
local core = require "gtrain.core"

local series = {}

---@class gtrain.plot.Curve
---@field name? string
---@field x number[]
---@field y number[]
---@field against? string What x counts.

local EXPECTED = "a history, a list of numbers, a tensor, or a table of those"

local function plain(value)
  return core.type_name(value) == "gtrain.tensor" and value:totable() or value
end

local function numbers(value, what)
  value = plain(value)
  check.that(type(value) == "table", value, "gt.plot: " .. what, "a list of numbers")
  local list = {}
  for i = 1, #value do
    local item = value[i]
    if type(item) == "table" and #item == 1 then item = item[1] end -- a column, as `predict` gives
    if type(item) ~= "number" then check.type(item, ("gt.plot: item %d of %s"):format(i, what), "number") end
    list[i] = item + 0.0
  end
  return list
end

local function curve(name, xs, ys)
  local of = name and (" of '%s'"):format(name) or ""
  local x, y = {}, numbers(ys, (xs and "y" or "the values") .. of)
  if xs then
    x = numbers(xs, "x" .. of)
    if #x ~= #y then check.fail("gt.plot: x%s has %d values, but y has %d", of, #x, #y) end
  else
    for i = 1, #y do x[i] = i end
  end
  return { name = name, x = x, y = y }
end

local function joined(name, part) return name and name .. " " .. part or part end

local function add_history(curves, name, history, fields)
  local present = {}
  for i, record in ipairs(history) do
    for field in pairs(check.type(record, ("gt.plot: record %d"):format(i), "table")) do present[field] = true end
  end
  for _, field in ipairs(fields or { "loss", present.val_loss and "val_loss" or nil }) do
    check.choice(field, "gt.plot: fields", present)
    local x, y = {}, {}
    for i, record in ipairs(history) do x[i], y[i] = record.epoch or i, record[field] or (0 / 0) end
    curves[#curves + 1] = curve(joined(name, field), x, y)
    curves[#curves].against = "epoch"
  end
end

local function add_columns(curves, name, matrix)
  for j = 1, #matrix[1] do
    local column = {}
    for i, row in ipairs(matrix) do column[i] = row[j] end
    curves[#curves + 1] = curve(#matrix[1] > 1 and joined(name, tostring(j)) or name, nil, column)
  end
end

local function is_history(value) return type(value[1]) == "table" and value[1].loss ~= nil end

-- False when the value is a table of further series.
local function add_single(curves, name, given, fields)
  local value = plain(given)
  check.that(type(value) == "table", value, name and ("gt.plot: series '%s'"):format(name) or "gt.plot: data", EXPECTED)
  if value ~= given and type(value[1]) == "table" then
    add_columns(curves, name, value)
  elseif is_history(value) then
    add_history(curves, name, value, fields)
  elseif value.x ~= nil and value.y ~= nil then
    curves[#curves + 1] = curve(value.name and tostring(value.name) or name, value.x, value.y)
  elseif type(value[1]) == "number" or next(value) == nil then
    curves[#curves + 1] = curve(name, nil, value)
  else
    return false
  end
  return true
end

---@param data any
---@param fields? string[] Those of a history to draw.
---@return gtrain.plot.Curve[]
function series.collect(data, fields)
  local curves, keys = {}, {}
  if add_single(curves, nil, data, fields) then return curves end
  for key in pairs(data) do keys[#keys + 1] = key end
  table.sort(keys, function(a, b)
    if math.type(a) and math.type(b) then return a < b end
    return type(a) .. tostring(a) < type(b) .. tostring(b)
  end)
  for _, key in ipairs(keys) do
    if not add_single(curves, tostring(key), data[key], fields) then
      check.fail("gt.plot: series '%s' must be a history, a list of numbers, a tensor or { x =, y = }", key)
    end
  end
  return curves
end

return series
