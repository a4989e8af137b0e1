-- Times one training step of each model named, through the public fit. Prints `name gtrain microseconds`.
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local models = require "models"
local neighbours = require "neighbours"
local timing = require "timing"
local wired = require "wired"
local workloads = require "workloads"

local USAGE = [[
usage: gtrain [--device NAME] scripts/bench/step.lua [--schedule=NAME] [--keep=PERCENT,...] [--short] [--list] [NAME...]
A name may be a group: workloads (the default), wired, models, neighbours, all, or the neighbours of one, as in tabular/
--keep also times each model with its layers pruned to those percents.
--short plans each run for under 100,000 steps, which on CUDA leaves irregular wiring out of the kernels.
]]

local groups = {
  workloads = workloads.NAMES, wired = wired.NAMES, models = models.NAMES, neighbours = neighbours.NAMES, all = {},
}
for _, group in ipairs { workloads.NAMES, wired.NAMES, models.NAMES, neighbours.NAMES } do
  table.move(group, 1, #group, #groups.all + 1, groups.all)
end
for _, name in ipairs(groups.all) do
  groups[name] = { name }
  local family = name:match "^.*/"
  if family then
    groups[family] = groups[family] or {}
    table.insert(groups[family], name)
  end
end

for _, name in ipairs(models.LARGE_NAMES) do groups[name] = { name } end

local function percents_in(word)
  local percents = {}
  for text in (word:match "^%-%-keep=(.*)" or ""):gmatch "[^,]+" do
    local percent = tonumber(text)
    if not (percent and percent > 0 and percent < 100) then return {} end
    percents[#percents + 1] = percent
  end
  return percents
end

local names, percents, options, only_lists = {}, {}, {}, false
for _, word in ipairs(arg) do
  local kept = percents_in(word)
  if word:find "^%-%-schedule=" then
    options.schedule = word:match "=(.*)"
  elseif #kept > 0 then
    percents = kept
  elseif word == "--short" then
    timing.plans_short_runs = true
  elseif word == "--list" then
    only_lists = true
  elseif groups[word] then
    table.move(groups[word], 1, #groups[word], #names + 1, names)
  else
    io.stderr:write(("step.lua: unknown argument '%s'\n"):format(word), USAGE)
    os.exit(2)
  end
end
if #names == 0 then names = only_lists and groups.all or groups.workloads end
if only_lists then return print(table.concat(names, "\n")) end

local function measure(name, keep)
  gt.seed(0)
  options.keep = keep
  local own_measure = wired.measure[name] or models.measure[name]
  if own_measure then return own_measure(options) end
  local neighbour = neighbours.find(name)
  return workloads.measure(neighbour and neighbour.workload or workloads.define(name), options)
end

local times, failed = {}, false

-- Gives false for a model that failed. A neighbour's workload is timed first, and each name only once.
local function report(name)
  if times[name] ~= nil then return times[name] end
  local neighbour = neighbours.find(name)
  local base_time = neighbour and report(neighbour.base)
  local ok, result = pcall(measure, name)
  if ok then
    local verdict = base_time and "  " .. neighbours.judge(neighbour, result, base_time) or ""
    print(("%s gtrain %.1f%s"):format(name, result, verdict))
    for _, percent in ipairs(percents) do
      local time = measure(name, percent)
      print(("%s at %g%% %.1f  %.2fx"):format(name, percent, time, time / result))
      collectgarbage()
    end
  elseif tostring(result):find "interrupted" then
    error(result, 0)
  else
    print(("%s gtrain failed: %s"):format(name, tostring(result):match "[^\n]*"))
  end
  io.stdout:flush()
  collectgarbage()
  times[name], failed = ok and result, failed or not ok
  return times[name]
end

for _, name in ipairs(names) do report(name) end
if failed then os.exit(1, true) end
