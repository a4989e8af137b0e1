-- Times ways of writing a loop against its plain step. Prints `model idiom microseconds ratio nodes-added`.
-- usage: gtrain [--device NAME] scripts/bench/idioms.lua [MODEL...] [IDIOM...]
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local timing = require "timing"
local workloads = require "workloads"

local BATCHES = 100
local WARM_STEPS = 20000 -- a GPU has changed to the model's own kernels by then, also for two programs in turn
local TURNS = 5
local TERMS = 100
local TIMED = { "custom", "long_custom", "delta", "freeze", "output", "pruned_heads", "pruned_nets", "rows" }

local function squared_error(y_true, y_pred)
  local total = (y_pred[1] - y_true[1]) ^ 2
  for i = 2, #y_pred do total = total + (y_pred[i] - y_true[i]) ^ 2 end
  return total / #y_pred
end

-- Each gives a function that takes step i, on `batch`. One that changes the model or the loss also gives the options of
-- the plain step that it is compared with.
local idioms = {}

function idioms.custom(g, options)
  return function(_, batch)
    g:step(batch.x, batch.y, { loss = gt.loss.custom(squared_error), optimizer = options.optimizer })
  end
end

function idioms.long_custom(g, options)
  local function long_loss() -- of about 500 nodes
    return gt.loss.custom(function(y_true, y_pred)
      local misses = {}
      for k = 1, TERMS do misses[k] = (k / TERMS * y_pred[1] - y_true[1]):abs() end
      return gt.mean(misses)
    end)
  end
  return function(_, batch) g:step(batch.x, batch.y, { loss = long_loss(), optimizer = options.optimizer }) end,
    { loss = long_loss(), optimizer = options.optimizer }
end

function idioms.delta(g, options)
  return function(i, batch)
    g:step(batch.x, batch.y, { loss = gt.loss.huber { delta = 1 + i / BATCHES }, optimizer = options.optimizer })
  end
end

function idioms.freeze(g, options)
  local layer = g:layer(1)
  return function(i, batch)
    if i % 2 == 0 then g:freeze(layer) else g:unfreeze(layer) end
    g:step(batch.x, batch.y, options)
  end
end

function idioms.output(g, options)
  local heads = { g:outputs(), {} }
  for i, node in ipairs(heads[1]) do heads[2][i] = node:tanh() end
  return function(i, batch)
    g:output(heads[i % 2 + 1])
    g:step(batch.x, batch.y, options)
  end
end

local function prune_and_switch(g, options, outputs)
  g:output(gt.cat(outputs)):prune { fraction = 0.5 }
  g:output(outputs[1])
  return function(i, batch)
    g:output(outputs[i % 2 + 1])
    g:step(batch.x, batch.y, options)
  end, options
end

function idioms.pruned_heads(g, options)
  local heads, hidden = { g:outputs() }, {}
  for j = 1, #g:layer(#g:layers()):get "weights" do hidden[j] = g:layer(#g:layers() - 1):unit(j):relu() end
  heads[2] = gt.DenseMat { units = #heads[1] }(hidden)
  return prune_and_switch(g, options, heads)
end

function idioms.pruned_nets(g, options)
  local nets, layers = { g:outputs(), g:inputs() }, g:layers()
  for k, layer in ipairs(layers) do
    nets[2] = gt.DenseMat { units = #layer:get "bias", activation = k < #layers and "relu" or nil }(nets[2])
  end
  return prune_and_switch(g, options, nets)
end

function idioms.rows(g, options, data)
  return function(_, batch)
    g:step(data.x:rows(batch.first, batch.last), data.y:rows(batch.first, batch.last), options)
  end
end

local function warmed(step, batches)
  local function run()
    for i, batch in ipairs(batches) do step(i, batch) end
  end
  for _ = 1, gt.device() == "cpu" and 1 or WARM_STEPS // BATCHES do run() end
  return run
end

local function plain_loop(g, options, batches)
  return warmed(function(_, batch) g:step(batch.x, batch.y, options) end, batches)
end

local function set_up(name)
  gt.seed(0)
  local workload = workloads.define(name, { batches = BATCHES })
  local g, data, batches = workloads.build(workload, {}), workloads.data(workload, gt.device()), {}
  data.y = gt.rand { #data.x, #g:outputs() }:to(gt.device())
  for first = 1, #data.x, workload.batch do
    local last = first + workload.batch - 1
    batches[#batches + 1] = { x = data.x:rows(first, last), y = data.y:rows(first, last), first = first, last = last }
  end
  return g, { loss = "mse", optimizer = gt.optim.adam {} }, batches, data
end

local models, chosen = {}, {}
for _, word in ipairs(arg) do table.insert(idioms[word] and chosen or models, word) end

for _, name in ipairs(#models > 0 and models or { "tabular", "fashion" }) do
  local usual
  for _, idiom in ipairs(#chosen > 0 and chosen or TIMED) do
    local g, options, batches, data = set_up(name)
    local step, own_options = idioms[idiom](g, options, data)
    local plain
    if own_options then
      local twin, twin_options = set_up(name)
      plain = plain_loop(twin, select(2, idioms[idiom](twin, twin_options, data)), batches)
    else
      usual = usual or plain_loop(set_up(name))
      plain = usual
    end
    local run = warmed(step, batches)
    local nodes, best, best_plain = g:stats().nodes, math.huge, math.huge
    for _ = 1, TURNS do -- in turns, so that a busy machine slows both alike
      best, best_plain = math.min(best, timing.call(run)), math.min(best_plain, timing.call(plain))
    end
    print(("%s %s %.1f %.2f %d"):format(name, idiom, best / BATCHES, best / best_plain, g:stats().nodes - nodes))
    io.stdout:flush()
  end
end
