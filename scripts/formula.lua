-- Recovers the four parameters of a damped oscillation from noisy samples. The formula is the model.
local gt = require "gtrain"

local small = arg[1] == "--small"
assert(#arg == (small and 1 or 0), "usage: gtrain [--device NAME] scripts/formula.lua [--small]")
local truth = { amplitude = 2, decay = 0.3, frequency = 2.5, phase = 0.8 }

local times = gt.linspace(0, 8, small and 200 or 2000)
local samples = 0.05 * gt.randn(#times) + times:map(function(t)
  return truth.amplitude * math.exp(-truth.decay * t) * math.cos(truth.frequency * t + truth.phase)
end)

local g = gt.graph()
local t = g:input(1)[1]
local amplitude, decay = g:param(1, "amplitude"), g:param(0.5, "decay")
local frequency, phase = g:param(2, "frequency"), g:param(0, "phase")
g:output(amplitude * (-decay * t):exp() * (frequency * t + phase):cos())

local data = { x = times, y = samples }
local optimizer = gt.optim.adam { lr = 0.02, schedule = "cosine" }
g:fit(data, { loss = "mse", epochs = 200, optimizer = optimizer, progress = false })

for _, name in ipairs { "amplitude", "decay", "frequency", "phase" } do
  print(("%-9s  %.3f  (true: %g)"):format(name, g:node(name):value(), truth[name]))
end
print(("rmse on %s: %.4f (the noise is 0.05)"):format(gt.device(), g:evaluate(data).rmse))
