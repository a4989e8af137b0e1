-- Times populations through the public fit_all. Prints `name gtrain microseconds` for a step of all members, and the
-- seconds of a generation. populations.py times the peers.
-- usage: gtrain [--device NAME] scripts/bench/populations.lua [NAME...]
local gt = require "gtrain"

local RUNS, RUN_SECONDS = 3, 1

local function mlp(widths, activation)
  local layers = { input_dim = 30 }
  for i, units in ipairs(widths) do layers[i] = gt.DenseMat { units = units, activation = activation } end
  table.insert(layers, gt.DenseMat { units = 1 })
  return gt.sequential(layers)
end

-- A genome has 8 inputs, 5 to 60 hidden units and 2 linear outputs. Each unit reads the third before it, and three
-- others that are at least as early.
local function genomes(count, activations)
  local list, draw = {}, 1
  for number = 0, count - 1 do
    local g, last = gt.graph(), 8 + 5 + number % 56 + 2
    local units = { table.unpack(g:input(8)) }
    for unit = 9, last do
      local sum, chosen, source = g:param(0), {}, unit - 3
      for _ = 1, 4 do
        while chosen[source] do
          draw = draw * 48271 % 2147483647
          source = draw % (unit - 3) + 1
        end
        sum, chosen[source] = sum + g:param(math.random() - 0.5) * units[source], true
      end
      units[unit] = unit > last - 2 and sum or sum[activations[unit % #activations + 1]](sum)
    end
    list[number + 1] = g:output { units[last - 1], units[last] }
  end
  return list
end

local function regression(rows) return { x = gt.randn { rows, 8 }, y = gt.randn { rows, 2 } } end

local function ensemble(widths, activation, has_own_rates)
  local members = {}
  for i = 1, 1024 do
    members[i] = { mlp(widths, activation), optimizer = has_own_rates and gt.optim.adam { lr = i * 1e-6 } or nil }
  end
  local data = { x = gt.randn { 16384, 30 }, y = gt.rand(16384):gt(0.5) }
  return members, data, { loss = "bce_with_logits", batch_size = 32 }
end

local function population(count, activations, batch_size)
  return genomes(count, activations), regression(4096), { loss = "mse", batch_size = batch_size }
end

-- Of whole calls, planning included, which are made long enough for that to be a small part.
local function time_step(members, data, options)
  local steps, times = (#data.x + options.batch_size - 1) // options.batch_size, {}
  options.epochs, options.progress = 1, false
  repeat
    local started = gt.clock()
    gt.fit_all(members, data, options)
    local seconds = gt.clock() - started
    if seconds < RUN_SECONDS then
      options.epochs = math.ceil(options.epochs * math.min(1.5 * RUN_SECONDS / seconds, 30))
    else
      table.insert(times, seconds / options.epochs / steps * 1e6)
    end
  until #times == RUNS
  table.sort(times)
  return ("%.1f"):format(times[(RUNS + 1) // 2])
end

-- Each child gains a connection from an input to an output, and takes 300 steps.
local function time_generation(count)
  local parents, data, times = genomes(count, { "tanh" }), regression(3840), {}
  for run = 1, RUNS + 2 do
    local marks, children = { gt.clock() }, {}
    for i, parent in ipairs(parents) do
      local child = parent:clone()
      local outputs = child:outputs()
      children[i] = child:output { outputs[1] + child:param(0) * child:inputs()[run], outputs[2] }
    end
    marks[2] = gt.clock()
    gt.fit_all(children, data, { loss = "mse", batch_size = 128, epochs = 10, progress = false })
    marks[3] = gt.clock()
    gt.evaluate_all(children, data)
    marks[4], times[run], parents = gt.clock(), marks, children
  end
  table.sort(times, function(a, b) return a[4] - a[1] < b[4] - b[1] end)
  local marks = times[(#times + 1) // 2]
  return ("%.3f s: breed %.3f, fit %.3f, evaluate %.3f"):format(marks[4] - marks[1], marks[2] - marks[1],
    marks[3] - marks[2], marks[4] - marks[3])
end

local CASES = {
  { "ensemble", function() return time_step(ensemble({ 64, 64 }, "relu")) end },
  { "ensemble/gelu", function() return time_step(ensemble({ 64, 64 }, "gelu")) end },
  { "ensemble/odd-widths", function() return time_step(ensemble({ 61, 67 }, "relu")) end },
  { "ensemble/own-rates", function() return time_step(ensemble({ 64, 64 }, "relu", true)) end },
  { "population", function() return time_step(population(1000, { "tanh" }, 128)) end },
  { "population/activations", function() return time_step(population(1000, { "tanh", "sin", "relu" }, 128)) end },
  { "population/batch-100", function() return time_step(population(1000, { "tanh" }, 100)) end },
  { "generation", function() return time_generation(1000) end },
  { "generation/10000", function() return time_generation(10000) end },
}

local by_name = {}
for _, case in ipairs(CASES) do by_name[case[1]] = case end
local wanted = #arg == 0 and CASES or {}
for i, name in ipairs(arg) do wanted[i] = by_name[name] or error(("there is no case '%s'"):format(name), 0) end
for _, case in ipairs(wanted) do
  gt.seed(0)
  print(("%s gtrain %s"):format(case[1], case[2]()))
  io.stdout:flush()
  collectgarbage()
end
