-- Times a training step of one square layer as its density falls, and plots the times. This checks that
-- each threshold is a little below the density at which the dense and sparse forms take the same time.
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local timing = require "timing"
local workloads = require "workloads"

local USAGE = "usage: gtrain [--device NAME] scripts/bench/density.lua "
  .. "[--width=4096] [--batch=1024] [--precision=f32] [--plot=density.svg] [PERCENT ...]"
local NOISE = 1.1 -- a smaller rise in time does not count as slower

local settings, percents = { width = 4096, batch = 1024, precision = "f32", plot = "density.svg" }, {}
for _, word in ipairs(arg) do
  local key, value = word:match "^%-%-(%l+)=(.+)"
  if settings[key] then
    settings[key] = type(settings[key]) == "string" and value or assert(math.tointeger(tonumber(value)), USAGE)
  else
    local percent = tonumber(word)
    assert(percent and percent > 0 and percent <= 100, USAGE)
    percents[#percents + 1] = percent
  end
end
if #percents == 0 then percents = { 100, 70, 50, 30, 20, 14, 10, 5, 2, 1, 0.3, 0.1 } end
table.sort(percents, function(a, b) return a > b end)

local width, batch = settings.width, settings.batch
local data = workloads.data({ widths = { width, width }, rows = 8 * batch }, gt.device())

-- Each input has a trainable gain, so that the layer passes a gradient back as it does inside a model.
local function build(percent)
  local g = gt.graph { precision = settings.precision }
  local x = g:input(width)
  for i = 1, width do x[i] = x[i] * g:param(1) end
  g:output(gt.DenseMat { units = width }(x))
  if percent < 100 then g:prune { fraction = 1 - percent / 100 } end
  return g
end

local function kind_of_largest_step(g)
  local largest
  for _, step in ipairs(g:plan()) do
    if not largest or step.terms > largest.terms then largest = step end
  end
  return largest.kind
end

local curves, least, dense_time, overtakes = {}, math.huge, nil, nil
print "density  kind    us a step"
for _, percent in ipairs(percents) do
  local g <close> = build(percent)
  local time = timing.step(g, data, { loss = "mse", batch_size = batch })
  local kind = kind_of_largest_step(g)
  print(("%6g%%  %-6s %10.1f%s"):format(percent, kind, time, time > NOISE * least and "  SLOWER than denser" or ""))
  io.stdout:flush()
  least = math.min(least, time)
  if kind == "dense" then dense_time = dense_time or time end
  if kind == "sparse" and dense_time and time < dense_time then
    overtakes = overtakes or { x = { percent }, y = { time } }
  end
  curves[kind] = curves[kind] or { x = {}, y = {} }
  table.insert(curves[kind].x, percent)
  table.insert(curves[kind].y, time)
end
if overtakes then
  local words = ("sparse overtakes dense at %g%%"):format(overtakes.x[1])
  print(words)
  curves[words] = overtakes
end

gt.plot(curves, {
  path = settings.plot, log = true, log_x = true, x_label = "density, %", y_label = "microseconds a step",
  title = ("%d x %d, batch %d, %s"):format(width, width, batch, gt.device_info().description),
})
