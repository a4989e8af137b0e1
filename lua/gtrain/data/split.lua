-- Cuts a data set in two.
local check = require "gtrain.check"
local copy_of = require "gtrain.copy"
local core = require "gtrain.core"

local WHAT = "gt.data.split"

-- SplitMix64 on one key of the seeded sequence, which leaves the script's math.random alone.
local function shuffle(order)
  local state = core.random_key()
  for i = #order, 2, -1 do
    state = state + 0x9e3779b97f4a7c15
    local bits = (state ~ state >> 30) * 0xbf58476d1ce4e5b9
    bits = (bits ~ bits >> 27) * 0x94d049bb133111eb
    local j = ((bits ~ bits >> 31) >> 1) % i + 1
    order[i], order[j] = order[j], order[i]
  end
end

-- How many rows of each label the first part takes. Rows left over from rounding down go to the largest remainders.
local function share_out(labels, wanted)
  local sizes, found, quotas, left = {}, {}, {}, wanted
  for row, label in ipairs(labels) do
    if label ~= label then check.fail("%s: the label of row %d is NaN", WHAT, row) end
    if not sizes[label] then found[#found + 1] = label end
    sizes[label] = (sizes[label] or 0) + 1
  end
  for _, label in ipairs(found) do
    quotas[label] = sizes[label] * wanted // #labels
    left = left - quotas[label]
  end
  table.sort(found, function(a, b)
    local over_a, over_b = sizes[a] * wanted % #labels, sizes[b] * wanted % #labels
    return over_a > over_b or over_a == over_b and a < b
  end)
  for i = 1, left do quotas[found[i]] = quotas[found[i]] + 1 end
  return quotas
end

local function as_tensor(data, name)
  local value = data[name]
  if type(value) == "table" then return core.tensor(value, { dtype = "float64" }) end -- the graph may want every digit
  check.that(core.type_name(value) == "gtrain.tensor", value, WHAT .. ": data." .. name, "a tensor or a table")
  return value
end

local function labels_of(y)
  local rows = y:reshape { #y, -1 }
  return (rows:shape()[2] == 1 and y:reshape(#y) or rows:argmax()):totable()
end

local function part(data, columns, rows)
  local result = copy_of(data)
  for name, tensor in pairs(columns) do result[name] = tensor:rows(rows) end
  return result
end

---@param data gtrain.DataSet
---@param fraction number
---@param options? { shuffle?: boolean }
---@return gtrain.DataSet, gtrain.DataSet
return function(data, fraction, options)
  check.type(data, WHAT .. ": the data", "table")
  check.number(fraction, WHAT .. ": the fraction", 0, 1)
  options = check.options(options, WHAT, { "shuffle" })
  local shuffled = check.optional(options.shuffle, WHAT .. ": shuffle", "boolean") ~= false
  local x = as_tensor(data, "x")
  local columns = { x = x }
  for _, name in ipairs { "y", "weights" } do
    columns[name] = data[name] ~= nil and as_tensor(data, name) or nil
    local rows = #(columns[name] or x)
    if rows ~= #x then check.fail("%s: x has %d rows and %s has %d; expected the same", WHAT, #x, name, rows) end
  end
  local wanted = math.floor(fraction * #x + 0.5)
  if wanted == 0 or wanted == #x then
    check.fail("%s: a fraction of %s leaves one part with none of the %d rows", WHAT, fraction, #x)
  end

  local labels = shuffled and columns.y and data.classes and labels_of(columns.y)
  local quotas = labels and share_out(labels, wanted) or { wanted }
  local order, first, second = {}, {}, {}
  for row = 1, #x do order[row] = row end
  if shuffled then shuffle(order) end
  for _, row in ipairs(order) do
    local label = labels and labels[row] or 1
    table.insert(quotas[label] > 0 and first or second, row)
    quotas[label] = quotas[label] - 1
  end
  if labels then -- quotas fill at different times, which would sort the ends of both parts
    shuffle(first)
    shuffle(second)
  end
  return part(data, columns, first), part(data, columns, second)
end
