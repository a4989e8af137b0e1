-- usage: gtrain --mpi mishaps.lua FOLDER
-- Trainings in which the last rank goes its own way, one after another in one job. Each rank writes what it saw of
-- each to FOLDER/NAME.RANK.
local gt = require "gtrain"

local folder, is_odd = arg[1], gt.rank() == gt.world_size() - 1

local function network(options)
  options = options or {}
  return gt.sequential {
    input_dim = 2, engine = options.engine,
    gt.DenseMat { units = options.units or 4, activation = options.activation or "tanh" }, gt.DenseMat { units = 1 },
  }
end

local function examples(rows) return { x = gt.randn { rows or 12, 2 }, y = gt.randn(rows or 12) } end

local function fit(g, data, options)
  options = options or {}
  options.loss, options.batch_size, options.progress = options.loss or "mse", options.batch_size or 6, false
  return g:fit(data, options)
end

local function values_of(g) return table.concat(g:matrices().param_values:totable(), " ") end

local function if_odd(value) return is_odd and value or nil end

local function mishap(name, action)
  gt.seed(1)
  local file <close> = assert(io.open(("%s/%s.%d"):format(folder, name, gt.rank()), "w"))
  file:write(tostring(select(2, pcall(action))))
end

mishap("width", function() fit(network { units = if_odd(5) }, examples()) end)
mishap("activation", function() fit(network { activation = if_odd "sin" }, examples()) end)
mishap("engine", function() fit(network { engine = if_odd "scalar" }, examples()) end)
mishap("rows", function() fit(network(), examples(if_odd(18))) end)
mishap("batch", function() fit(network(), examples(), { batch_size = if_odd(4) }) end)
mishap("loss", function() fit(network(), examples(), { loss = if_odd "mae" }) end)
mishap("rate", function() fit(network(), examples(), { optimizer = gt.optim.adam { lr = if_odd(0.5) } }) end)

mishap("seed", function()
  gt.seed(is_odd and 2 or 1)
  fit(network(), examples())
end)

mishap("data", function()
  local data = examples()
  if is_odd then data.y[7] = 100 end
  fit(network(), data)
end)

mishap("frozen", function()
  local g = network()
  if is_odd then g:freeze(g:layer(1)) end
  fit(g, examples())
end)

mishap("edit", function()
  local fraction = is_odd and 0.5 or 0.25
  fit(network(), examples(), { epochs = 2, on_epoch = function(_, g) g:prune { fraction = fraction } end })
end)

mishap("derivative", function()
  local function on_epoch(_, own) return is_odd and gt.grad(own:outputs()[1], own:inputs()) or nil end
  local g = gt.sequential {
    input_dim = 2, gt.DenseMat { units = 8 }, gt.DenseMat { units = 2 }, gt.DenseMat { units = 1 },
  }
  fit(g, examples(), { epochs = 2, on_epoch = on_epoch })
end)

mishap("set", function()
  fit(network(), examples(), { epochs = 2, on_epoch = function(_, g) if is_odd then g:params()[1]:set(9) end end })
end)

mishap("checkpoint", function()
  local path = folder .. "/run.gtrain"
  fit(network(), examples(), { checkpoint = path })
  gt.seed(1)
  fit(network(), examples(), { checkpoint = is_odd and path .. ".elsewhere" or path, resume = true })
end)

mishap("raise", function()
  local g, data = network(), examples()
  local finished, problem = pcall(fit, g, data, { on_epoch = function() assert(not is_odd) end })
  if is_odd then fit(g, data) elseif not finished then error(problem, 0) end
end)

mishap("stop", function()
  return #fit(network(), examples(), { epochs = 5, on_epoch = function(r) return not (is_odd and r.epoch == 2) end })
end)

for _, name in ipairs { "no_draws", "draws" } do
  mishap(name, function()
    local g, data = network(), examples()
    if name == "draws" and is_odd then gt.randn(3) end
    fit(g, data, { epochs = 2 })
    return values_of(g)
  end)
end

-- Only the last rank's rows overflow.
local function overflow(train)
  local g, data = network(), examples()
  data.y[12] = 1e30
  local before = values_of(g)
  local _, problem = pcall(train, g, data)
  return (values_of(g) == before and "unchanged after " or "changed after ") .. tostring(problem)
end

mishap("overflow_in_fit", function() return overflow(function(g, data) fit(g, data, { shuffle = false }) end) end)

mishap("overflow_in_step", function()
  return overflow(function(g, data) g:step(data.x, data.y, { loss = "mse", optimizer = gt.optim.adam {} }) end)
end)

-- Last, since the odd rank is gone afterwards.
if not is_odd then mishap("leaving", function() fit(network(), examples()) end) end
