-- An axis: its range, its round tick values and their labels.
local axis = {}

---@class gtrain.plot.Axis
---@field ticks { at: number, label: string }[] `at` runs from 0 to 1 along the axis.
---@field place fun(value: number): number From 0 to 1, for a value in the range.

---Whether a value has a place on an axis.
---@param value number
---@param logarithmic? boolean
---@return boolean
function axis.can_show(value, logarithmic)
  return math.abs(value) < 1e300 and (value > 0 or not logarithmic)
end

local function round_step(rough)
  local power = 10.0 ^ math.floor(math.log(rough, 10))
  for _, factor in ipairs { 1, 2, 5 } do
    if factor * power >= rough * (1 - 1e-9) then return factor * power end
  end
  return 10 * power
end

-- All labels of an axis have the digits that its step needs.
local function label_format(step, largest)
  local decimals = -math.floor(math.log(step, 10) + 1e-9)
  if largest < 1e7 and largest >= 1e-3 then return "%." .. math.max(decimals, 0) .. "f" end
  return "%." .. math.floor(math.log(largest, 10)) + decimals + 1 .. "g"
end

local function linear(low, high, intervals, whole, rounded_ends)
  if high - low <= math.max(math.abs(low) * 1e-12, 1e-290) then
    local margin = (whole or math.abs(low) < 1e-280) and math.max(1, math.abs(low) * 1e-6) or math.abs(low) / 10
    low, high = low - margin, high + margin
  end
  local step = math.max(round_step((high - low) / intervals), whole and 1 or 0)
  if rounded_ends then low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step end
  local function place(value) return (value - low) / (high - low) end
  local ticks, format = {}, label_format(step, math.max(math.abs(low), math.abs(high)))
  for i = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) do
    ticks[#ticks + 1] = { at = place(i * step), label = format:format(i * step) }
  end
  return { ticks = ticks, place = place }
end

local function round_label(factor, power)
  return math.abs(power) <= 3 and ("%g"):format(factor * 10.0 ^ power) or ("%de%d"):format(factor, power)
end

-- Rungs go 1, 2, 5, 10, 20 and so on; rung 0 is 1. Gives the rung's logarithm and its label.
local function rung(number)
  local factor, power = ({ 1, 2, 5 })[number % 3 + 1], number // 3
  return power + math.log(factor, 10), round_label(factor, power)
end

-- For a range of few decades, which ticks at powers of ten would leave half empty. Nothing if it needs too many.
local function by_rungs(low, high, intervals)
  low, high = math.log(low, 10), math.log(high, 10)
  local first = 3 * math.floor(low)
  while rung(first + 1) <= low do first = first + 1 end
  local last = first + 1
  while rung(last) < high do last = last + 1 end
  if last - first > intervals then return nil end
  low, high = rung(first), rung(last)
  local ticks = {}
  for number = first, last do
    local at, label = rung(number)
    ticks[#ticks + 1] = { at = (at - low) / (high - low), label = label }
  end
  return { ticks = ticks, place = function(value) return (math.log(value, 10) - low) / (high - low) end }
end

local function by_decades(low, high, intervals)
  low = math.floor(math.log(low, 10))
  high = math.max(math.ceil(math.log(high, 10)), low + 1)
  local step, ticks = math.ceil((high - low) / intervals), {}
  high = low + math.ceil((high - low) / step) * step
  for power = low, high, step do
    ticks[#ticks + 1] = { at = (power - low) / (high - low), label = round_label(1, power) }
  end
  return { ticks = ticks, place = function(value) return (math.log(value, 10) - low) / (high - low) end }
end

local function logarithmic(...) return by_rungs(...) or by_decades(...) end

---The two axes around every point that can be shown, or nothing if there is no such point.
---@param curves gtrain.plot.Curve[]
---@param log { x?: boolean, y?: boolean } Which are logarithmic.
---@param x_intervals integer At most this many between ticks.
---@param y_intervals integer
---@return gtrain.plot.Axis? x
---@return gtrain.plot.Axis? y
function axis.around(curves, log, x_intervals, y_intervals)
  local left, right, bottom, top, whole = math.huge, -math.huge, math.huge, -math.huge, true
  for _, curve in ipairs(curves) do
    for i, y in ipairs(curve.y) do
      local x = curve.x[i] + 0.0
      if axis.can_show(x, log.x) and axis.can_show(y, log.y) then
        left, right, bottom, top = math.min(left, x), math.max(right, x), math.min(bottom, y), math.max(top, y)
        whole = whole and x % 1 == 0
      end
    end
  end
  if left > right then return nil end
  return log.x and logarithmic(left, right, x_intervals) or linear(left, right, x_intervals, whole, false),
    log.y and logarithmic(bottom, top, y_intervals) or linear(bottom, top, y_intervals, false, true)
end

return axis
