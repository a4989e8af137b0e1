-- The fixed nodes through which the networks of tabular.lua see a table's columns.
-- A number becomes up to 16 piecewise-linear quantile bins, its standardized value with outliers compressed, and a flag
-- for a missing cell. Outside the training range the networks see a clamped value, and the linear model extrapolates as
-- far as six interquartile ranges past the quartile. If dates span a year, a numeric target is first detrended.
local gt = require "gtrain"

local MOST_RAMPS, ROWS_A_RAMP, ALL_RAMPS = 16, 40, 256
local SOFT_LIMIT = 3 -- in standard deviations
local OUTLIER_FENCE = 6 -- in interquartile ranges beyond a quartile

local function quantile(sorted, i, count) return sorted[1 + (#sorted - 1) * i // count] end

local function find_quantiles(sorted, count)
  local edges = {}
  for i = 0, count do
    local edge = quantile(sorted, i, count)
    if edge ~= edges[#edges] then edges[#edges + 1] = edge end
  end
  return edges
end

-- The reader has put the mean in a number's missing cells.
local function find_stand_ins(data)
  local stand_ins = {}
  for _, entry in ipairs(data.encoding.features) do
    stand_ins[entry.name] = (data.filled or {})[entry.name] and entry.mean
  end
  return stand_ins
end

-- The slope of the standardized target along the first dates that span a year. Networks that had to learn it would put
-- some of it down to the day of the year, and be wrong in the next year.
local function measure_trend(data, columns)
  if data.classes or data.y:min() == data.y:max() then return end
  for j, days in ipairs(columns) do
    if days.values and (data.features[j + 1] or ""):find ":day_of_year$" then
      local covariance = ((days.values - days.mean) * (data.y - data.y:mean())):mean()
      days.trend = covariance / days.deviation ^ 2 / data.y:std()
      return
    end
  end
end

local function measure(data)
  local columns, numbers, stand_ins = {}, {}, find_stand_ins(data)
  for _, id in pairs(data.ids or {}) do columns[id.column] = { count = id.count } end
  for j, values in ipairs(data.x:transpose()) do
    local is_flag = (values * (values - 1)):norm() == 0
    columns[j] = columns[j] or is_flag and {} or { values = values, stand_in = stand_ins[data.features[j]] }
    numbers[#numbers + 1] = columns[j].values and columns[j]
  end
  local ramps = math.max(math.min(MOST_RAMPS, #data.x // ROWS_A_RAMP, ALL_RAMPS // math.max(#numbers, 1)), 2)
  for _, column in ipairs(numbers) do
    local values = column.values
    column.mean, column.deviation = values:mean(), values:min() == values:max() and 1 or values:std()
    local sorted = values:sort()
    local lower, upper = quantile(sorted, 1, 4), quantile(sorted, 3, 4)
    local reach = OUTLIER_FENCE * (upper - lower)
    column.edges = find_quantiles(sorted, ramps)
    column.fences = { math.min(lower - reach, sorted[1]), math.max(upper + reach, sorted[#sorted]) }
  end
  measure_trend(data, columns)
  return columns
end

local function append(node, ...)
  for _, list in ipairs { ... } do list[#list + 1] = node end
end

local function clamp(x, range) return gt.min(gt.max(x, range[1]), range[#range]) end

-- Takes off what lies beyond the training range, as far as the fences. A heavy tail passes its fence in the training
-- rows already, so nothing comes off there.
local function take_excess(features, x, column)
  local excess = clamp(x, column.fences) - clamp(x, column.edges)
  append(excess / column.deviation, features.excess)
  append(#features.plain + 1, features.excess_positions)
  return x - excess
end

-- A ramp rises from one quantile to the next, so a network can bend where the rows are, as a tree can.
local function add_number(features, x, column)
  local scaled, edges = (x - column.mean) / column.deviation, column.edges
  append(scaled, features.plain)
  append(scaled / (1 + (scaled / SOFT_LIMIT) ^ 2):sqrt(), features.ramps)
  for i = 2, #edges do
    append(clamp((x - edges[i - 1]) / (edges[i] - edges[i - 1]), { 0, 1 }) - 0.5, features.ramps)
  end
  if column.stand_in then append(1 - gt.less(0, (x - column.stand_in):abs()), features.ramps) end
end

---Gives a function that adds a graph's inputs, and two lists of features of them. In `plain` a number is standardized.
---In `ramps` its outliers are drawn in, and it has ramps and a flag for a missing cell. `ids` has the labels to embed.
---`trend`, if there is one, is to be added to a network's output. With `splits_excess`, what lies beyond a number's
---range goes to `excess`, and its place in `plain` to `excess_positions`.
---@param data gtrain.DataSet
---@return fun(g: gtrain.graph, splits_excess?: boolean): table
return function(data)
  local columns = measure(data)
  return function(g, splits_excess)
    local features = { plain = {}, ramps = {}, ids = {}, excess = {}, excess_positions = {} }
    for j, x in ipairs(g:input(#columns)) do
      if columns[j].trend then features.trend = (clamp(x, columns[j].fences) - columns[j].mean) * columns[j].trend end
      if columns[j].count then
        append({ label = x, count = columns[j].count }, features.ids)
      elseif columns[j].mean then
        add_number(features, splits_excess and take_excess(features, x, columns[j]) or x, columns[j])
      else -- standardizing a column of 0 and 1 would turn a rare category into a huge input
        append(x, features.plain, features.ramps)
      end
    end
    return features
  end
end
