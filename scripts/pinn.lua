-- Solves u'' = -sin(x) on [0, pi] with u = 0 at both ends, from the equation and those two conditions alone.
local gt = require "gtrain"

local small = arg[1] == "--small"
assert(#arg == (small and 1 or 0), "usage: gtrain [--device NAME] scripts/pinn.lua [--small]")
local layers = {
  gt.DenseMat { units = 32, activation = "tanh", initializer = "glorot" },
  gt.DenseMat { units = 32, activation = "tanh", initializer = "glorot" },
  gt.DenseMat { units = 1, initializer = "glorot" },
}

-- Every call reuses the layers' parameters.
local function u(x)
  local values = { x - math.pi / 2 }
  for _, layer in ipairs(layers) do values = layer(values) end
  return values[1]
end

local g = gt.graph()
local x = g:input(1)[1]
local solution = u(x)
local residual = gt.grad(gt.grad(solution, x), x) + x:sin()
local loss = residual ^ 2 + u(g:const(0)) ^ 2 + u(g:const(math.pi)) ^ 2
print(g:output(loss):plan())

g:output(solution):fit({ x = gt.linspace(0, math.pi, 64) }, {
  loss = gt.loss.custom(function() return loss end),
  epochs = small and 1000 or 5000,
  batch_size = 64,
  optimizer = gt.optim.adam { lr = 5e-3, schedule = "cosine" },
  progress = false,
})

local points = gt.linspace(0, math.pi, 1001)
local errors = g:predict(points):reshape(#points) - points:map(math.sin)
print(("largest distance from sin(x) on %s: %.2e"):format(gt.device(), errors:map(math.abs):max()))
