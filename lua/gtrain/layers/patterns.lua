-- Which connections a SparseMat has. A pattern is an int32 tensor of ascending pairs (input, unit).
local check = require "gtrain.check"
local core = require "gtrain.core"

local patterns = {}

patterns.OPTIONS = { "fan_in", "density", "mask", "edges" }

local function as_tensor(value, what)
  check.that(type(value) == "table" or core.type_name(value) == "gtrain.tensor", value, what, "a tensor or a table")
  return core.tensor(value, { device = "cpu" })
end

local function to_pattern(flat) return core.tensor(flat, { dtype = "int32" }):reshape { #flat // 2, 2 } end

local function read_mask(mask, units, inputs, what)
  mask = as_tensor(mask, what .. ": mask")
  local shape, flat = mask:shape(), {}
  if #shape ~= 2 or shape[2] ~= units or shape[1] ~= (inputs or shape[1]) then
    check.fail("%s: mask must be %s x %d (inputs x units), got %s", what, inputs or "inputs", units,
      table.concat(shape, " x "))
  end
  for i = 1, shape[1] do
    for j, entry in ipairs(mask[i]:totable()) do
      if entry == 1 then
        flat[#flat + 1], flat[#flat + 2] = i, j
      elseif entry ~= 0 then
        check.fail("%s: mask must hold only 0 and 1, but has %g at (%d, %d)", what, entry, i, j)
      end
    end
  end
  return to_pattern(flat), shape[1]
end

local function read_edges(edges, units, what)
  if core.type_name(edges) == "gtrain.tensor" then
    local pattern = core.sort_edges(edges, units)
    if pattern then return pattern end
    edges = edges:totable() -- for the message
  end
  local positions, flat = {}, {}
  for k, edge in ipairs(check.type(edges, what .. ": edges", "table")) do
    local i = type(edge) == "table" and math.type(edge[1]) and math.tointeger(edge[1])
    local j = i and #edge == 2 and math.type(edge[2]) and math.tointeger(edge[2])
    if not j or i < 1 or i >= 1 << 31 or j < 1 or j > units then
      check.fail("%s: edge %d must be { input, unit }, whole numbers from 1 with the unit at most %d", what, k, units)
    end
    positions[k] = (i - 1) * units + j - 1
  end
  table.sort(positions)
  for k, position in ipairs(positions) do
    flat[2 * k - 1], flat[2 * k] = position // units + 1, position % units + 1
    if position == positions[k - 1] then
      check.fail("%s: the edge { %d, %d } is given twice", what, flat[2 * k - 1], flat[2 * k])
    end
  end
  return to_pattern(flat)
end

---Copies the wiring from a layer's options to its settings. Gives the number of inputs, if that is known.
---@param options table
---@param settings table
---@param inputs? integer
---@param what string
---@return integer?
function patterns.read_options(options, settings, inputs, what)
  local given = 0
  for _, name in ipairs(patterns.OPTIONS) do given = given + (options[name] == nil and 0 or 1) end
  if given ~= 1 then check.fail("%s: give exactly one of %s", what, table.concat(patterns.OPTIONS, ", ")) end
  if options.fan_in ~= nil then settings.fan_in = check.integer(options.fan_in, what .. ": fan_in") end
  if options.density ~= nil then settings.density = check.number(options.density, what .. ": density", 0, 1) end
  if options.mask ~= nil then settings.pattern, inputs = read_mask(options.mask, settings.units, inputs, what) end
  if options.edges ~= nil then settings.pattern = read_edges(options.edges, settings.units, what) end
  return inputs
end

---How many weights the layer has with this many inputs. A float, since it may be far past any limit.
---@param settings table
---@param inputs integer
---@param what string
---@return number
function patterns.count(settings, inputs, what)
  local pattern, units = settings.pattern, settings.units + 0.0
  local needed = settings.fan_in or pattern and #pattern > 0 and pattern:get(#pattern, 1) or 0
  if needed > inputs then
    check.fail("%s: %s %d, but there are only %d inputs", what, pattern and "an edge names input" or "fan_in is",
      needed, inputs)
  end
  if pattern then return #pattern end
  return settings.fan_in and settings.fan_in * units or ((settings.density or 1) * inputs * units + 0.5) // 1
end

---nil for a layer with every connection.
---@param settings table
---@param inputs integer
---@param what string
---@return gtrain.tensor?
function patterns.draw(settings, inputs, what)
  if not (settings.fan_in or settings.density) then return settings.pattern end
  return core.random_pattern(inputs, settings.units, patterns.count(settings, inputs, what), settings.fan_in ~= nil)
end

---The Erdos-Renyi-kernel density of each layer: it follows the sum of the sizes over their product, up to 1, so that
---`sparsity` of all weights together are absent.
---@param shapes integer[][] Of the layers' "weights", such as `{ { 784, 300 }, { 300, 10 } }`.
---@param sparsity number
---@return number[] densities
function patterns.erk(shapes, sparsity)
  check.that(type(shapes) == "table" and #shapes > 0, shapes, "gt.erk: shapes", "a list of shapes")
  local sums, sizes, densities, budget = {}, {}, {}, 0
  for i = 1, #shapes do
    check.that(type(shapes[i]) == "table" and #shapes[i] > 0, shapes[i], "gt.erk: each shape", "a list of sizes")
    sums[i], sizes[i] = 0.0, 1.0
    for k = 1, #shapes[i] do
      local size = check.integer(shapes[i][k], "gt.erk: each size")
      sums[i], sizes[i] = sums[i] + size, sizes[i] * size
    end
    budget = budget + sizes[i]
  end
  budget = budget * (1 - check.number(sparsity, "gt.erk: sparsity", 0, 1))
  local is_full = {}
  repeat -- a layer that would overflow is made dense, and the others share what is left
    local left, shares, overflows = budget, 0, false
    for i, size in ipairs(sizes) do
      if is_full[i] then left = left - size else shares = shares + sums[i] end
    end
    for i, size in ipairs(sizes) do
      densities[i] = is_full[i] and 1.0 or left / shares * sums[i] / size
      if densities[i] > 1 then is_full[i], overflows = true, true end
    end
  until not overflows
  return densities
end

return patterns
