-- Trains a few steps in every form that CUDA has, whole and pruned. The models are as small as each form allows,
-- since compute-sanitizer is slow. Prints each one's name and loss.
-- usage: gtrain spec/faults/cuda_forms.lua [PART PARTS]
-- With PART from 1 to PARTS, that many processes share the work.
package.path = arg[0]:gsub("spec/faults/[^/]*$", "?.lua;", 1) .. package.path
local cards = require "spec.support.cards"
local gt = require "gtrain"
local networks = require "spec.support.networks"
local pruning = require "spec.support.pruning"

local part, parts = tonumber(arg[1] or 1), tonumber(arg[2] or 1)

local function stack(widths, fan_in)
  local layers = { input_dim = widths[1] }
  for i = 2, #widths do
    local layer = { units = widths[i], fan_in = fan_in, activation = i < #widths and "tanh" or nil }
    layers[i - 1] = (fan_in and gt.SparseMat or gt.DenseMat)(layer)
  end
  return gt.sequential(layers)
end

local function skipping()
  local g = gt.graph()
  local x = g:input(150)
  for _, fan_in in ipairs { 3, 140, 9, 20 } do
    for i, z in ipairs(gt.SparseMat { units = 24, fan_in = fan_in, initializer = "xavier" }(x)) do
      x[#x + 1] = i % 2 == 0 and z:tanh() or z:sigmoid()
    end
  end
  return g:output { table.unpack(x, #x - 19) }
end

local function convolution()
  return gt.sequential {
    input_shape = { 1, 8, 8 },
    gt.Conv2d { filters = 4, size = 3, padding = 1, activation = "relu" }, gt.MaxPool2d { size = 4 },
    gt.Dropout { rate = 0.2 }, gt.DenseMat { units = 5 },
  }
end

local function wide_convolutions()
  local function layer(stride) return gt.Conv2d { filters = 17, size = 3, padding = 1, stride = stride } end
  return gt.sequential { input_shape = { 1, 11, 11 }, layer(1), layer(2), gt.DenseMat { units = 2 } }
end

local function recurrence()
  local g = gt.sequential { input_shape = { 6, 20 }, gt.LSTM { units = 24 }, gt.LSTM { units = 17 } }
  return g:output { gt.sum(g:outputs()), gt.max(g:outputs()) }
end

local function sparse_convolution()
  local g = convolution()
  g:prune { fraction = 0.8, layers = { 1 } }
  return g
end

local function normalized()
  return gt.sequential {
    input_dim = 10,
    gt.DenseMat { units = 40, activation = "gelu" }, gt.LayerNorm {}, gt.Dropout { rate = 0.2 },
    gt.DenseMat { units = 6 },
  }
end

-- Its layer is also called on constants, which gives uniform nodes.
local function derivative()
  local g, layer = gt.graph(), gt.DenseMat { units = 12, activation = "tanh" }
  local x = g:input(1)
  return g:output { gt.grad(gt.sum(layer(x)), x[1]) + gt.sum(layer { g:const(1) }) }
end

local function radial()
  local g, units = gt.graph(), {}
  local x = g:input(51)
  for j = 1, 43 do
    local squares = {}
    for i = 1, #x do squares[i] = (x[i] - g:param(math.sin(i * j))) ^ 2 end
    units[j] = (gt.sum(squares) / -100):exp()
  end
  return g:output(units)
end

local function attention()
  return gt.sequential { input_shape = { 41, 22 }, gt.SelfAttention { heads = 2, causal = true } }
end

-- `rounds` counts the prunings, each followed by training. From the second on, a kernel takes its sizes as arguments.
-- A run that is `specialized` plans enough steps to have its task table built in.
local CASES = {
  { "dense", widths = { 21, 34, 19, 6 }, batch = 16, rounds = 2, schedules = { "resident", "steps" } },
  { "clipped", widths = { 9, 33, 7 }, batch = 12, clip_norm = 0.1, schedules = { "resident", "tile", "auto" } },
  { "wide layers", widths = { 900, 102, 71, 4 }, batch = 70, rounds = 2, schedules = { "tile" } },
  { "large tiles", widths = { 400, 300, 4 }, batch = 40, rounds = 1, schedules = { "steps", "auto" } },
  { "deep products", widths = { 5, 20, 3 }, batch = 4100, schedules = { "steps" } },
  { "skipping", build = skipping, batch = 12, schedules = { "resident", "tile", "steps" } },
  { "specialized", build = skipping, batch = 12, specialized = true, schedules = { "resident", "tile" } },
  { "sparse convolution", build = sparse_convolution, batch = 8, specialized = true, schedules = { "resident" } },
  { "convolution", build = convolution, batch = 8, schedules = { "resident", "tile", "auto" } },
  { "wide convolutions", build = wide_convolutions, batch = 8, schedules = { "auto" } },
  { "recurrence", build = recurrence, batch = 8, schedules = { "steps" } },
  { "normalized", build = normalized, batch = 12, schedules = { "resident", "tile" } },
  { "derivative", build = derivative, batch = 8, schedules = { "resident", "tile", "auto" } },
  { "radial", build = radial, batch = 75, schedules = { "auto" } },
  { "attention", build = attention, batch = 5, schedules = { "auto" } },
  { "transformer", build = function() return networks.transformer(41, 44) end, batch = 4, schedules = { "steps" } },
  { "large attention", build = function() return networks.transformer(34, 34) end, batch = 272,
    schedules = { "steps" } },
  { "long recurrence", build = function() return networks.recurrent(gt.LSTM, 3, 130) end, batch = 10,
    schedules = { "steps" } },
  { "residual", build = function() return networks.residual(9, { 9, 35 }) end, batch = 20, precision = "bf16",
    schedules = { "steps" } },
  { "equation", build = function() return networks.physics_informed(3, 7) end, batch = 1030, schedules = { "steps" } },
  { "sparse", widths = { 500, 400, 300 }, fan_in = 3, batch = 8, schedules = { "tile" } },
  { "large sparse", widths = { 600, 650, 600 }, fan_in = 41, batch = 272, schedules = { "steps" } },
  { "chain", widths = { 30, 61, 45, 3 }, batch = 133, precision = "bf16", rounds = 1, schedules = { "tile" } },
  { "library", widths = { 251, 397, 353 }, batch = 384, precision = "bf16", rounds = 1, schedules = { "steps" } },
}

local function run(case, schedule)
  gt.seed(1)
  local built <close> = case.build and case.build() or stack(case.widths, case.fan_in)
  local g <close> = built:clone { device = gt.device(), schedule = schedule, precision = case.precision }
  local rows = 2 * case.batch - 3
  local data = { graph = g, x = gt.randn { rows, #g:inputs() }, y = gt.rand { rows, #g:outputs() } }
  local options = {
    loss = "mse", batch_size = case.batch, optimizer = gt.optim.adam { clip_norm = case.clip_norm }, progress = false,
    epochs = case.specialized and math.maxinteger or 1, on_epoch = function() return false end,
  }
  for round = 0, case.rounds or 0 do
    if round == 1 then pruning.fray(data, 0.5) end
    if round == 2 then pruning.cut(g, 2, 9) end
    print(("%s, %s, pruned %d times: %g"):format(case[1], schedule, round, g:fit(data, options)[1].loss))
    io.stdout:flush()
    local ran = gt.device_info().last_schedule
    local is_free = schedule == "auto" or not cards.fits_every_schedule(gt.device())
    assert(is_free or ran == schedule, ("it ran under %s"):format(ran))
  end
  g:predict(data.x)
end

local number = 0
for _, case in ipairs(CASES) do
  for _, schedule in ipairs(case.schedules) do
    if number % parts + 1 == part then run(case, schedule) end
    number = number + 1
  end
end

-- The small models together, in the kernel of a population.
if part == parts then
  local members = {}
  for _, case in ipairs(CASES) do
    local g = case.build and case.build() or case.batch < 100 and stack(case.widths, case.fan_in)
    local data = g and { x = gt.randn { 150, #g:inputs() }, y = gt.rand { 150, #g:outputs() } }
    if g and g:stats().nodes < 50000 then members[#members + 1] = { g:clone { device = gt.device() }, data = data } end
  end
  local optimizer = gt.optim.adam { clip_norm = 1 }
  gt.fit_all(members, nil, { loss = "mse", batch_size = 140, epochs = 2, optimizer = optimizer, progress = false })
  print(("a population of %d: %g"):format(#members, gt.evaluate_all(members)[1].loss))
end

-- Rounds on sizes that fill no tile: of matrices, and of sparse sums that the card lays out.
local ROUNDS = {
  { "rigl", widths = { 131, 150, 7 }, fan_in = 5, batch = 21 },
  { "set", widths = { 131, 150, 7 }, fan_in = 5, batch = 21 },
  { "rigl", widths = { 2900, 1450, 1700 }, fan_in = 35, batch = 130 },
}
for i, case in ipairs(ROUNDS) do
  if i % parts + 1 == part then
    local g <close> = stack(case.widths, case.fan_in)
    local rows = 3 * case.batch
    local data = { x = gt.randn { rows, case.widths[1] }, y = gt.rand { rows, case.widths[3] } }
    local ok, history = pcall(g.fit, g, data, {
      loss = "mse", batch_size = case.batch, progress = false, rewire = { method = case[1], every = 1, stop = 1 },
    })
    -- The mock driver runs no kernel, so the first round's launches choose no edges.
    assert(ok or os.getenv "MOCK_CARDS" and history:find "edges th", history)
    if ok then print(("rewired by %s: %g"):format(case[1], history[1].loss)) end
  end
end
