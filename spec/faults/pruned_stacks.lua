-- Prunes stacks of layers at random, and trains each with CUDA's program on the CPU. Prints a line for each that has
-- more tasks or more wiring in tables than the whole stack, or differs from the reference, and then how many it tried.
-- usage: gtrain_probe pruned_stacks.lua SEEDS WIDTHS...
local gt = require "gtrain"
local probe = require "probe"

local seeds, widths = tonumber((...)), {}
for i, width in ipairs { select(2, ...) } do widths[i] = tonumber(width) end
probe.plan_as_cuda()

local function stack(seed, percent)
  gt.seed(seed)
  local layers = { input_dim = widths[1], device = "cpu" }
  for i = 2, #widths do
    layers[i - 1] = gt.DenseMat { units = widths[i], activation = i < #widths and "tanh" or nil }
  end
  local g = gt.sequential(layers)
  for _, layer in ipairs(g:layers()) do
    layer:set("bias", gt.randn(layer:get "bias":shape()) * 0.3)
    if seed % 2 == 1 then g:prune { fraction = 1 - percent / 100, layers = { layer } } end
  end
  if seed % 2 == 0 then g:prune { fraction = 1 - percent / 100 } end
  return g
end

local x, y = gt.randn { 4, widths[1] }, gt.rand { 4, widths[#widths] }

-- Gives the values of all parameters, since those that are not live must stay as they were.
local function train(g)
  local optimizer = gt.optim.sgd { lr = 0.1, momentum = 0.5, weight_decay = 0.1 }
  for _ = 1, 2 do g:step(x, y, { loss = "mse", optimizer = optimizer }) end
  local tasks, wiring = probe.training_size(g)
  return g:matrices().param_values, tasks, wiring
end

local function reads_its_inputs(g)
  local outputs = g:predict(x)
  return (outputs[1] - outputs[2]):norm() > 0
end

local _, whole_tasks, whole_wiring = train(stack(0, 100))
local tried = 0
for _, percent in ipairs { 70, 30, 20, 10, 5, 3, 2 } do
  for seed = 1, seeds do
    local g <close> = stack(seed, percent)
    if reads_its_inputs(g) then
      local reference <close> = g:clone { engine = "reference" }
      local values, tasks, wiring = train(g)
      local agrees = values:allclose((train(reference)), { rtol = 1e-4, atol = 1e-5 })
      if wiring > whole_wiring or tasks > whole_tasks or not agrees then
        print(("%d%%, seed %d: %d words of wiring, %d tasks for %d, %s"):format(
          percent, seed, wiring, tasks, whole_tasks, agrees and "right" or "wrong"))
      end
      tried = tried + 1
    end
  end
end
print(tried)
