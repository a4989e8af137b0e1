-- A GRU written with gt.layer learns the adding task: of a sequence of values, sum the two that are marked.
local gt = require "gtrain"

local small = arg[1] == "--small"
assert(#arg == (small and 1 or 0), "usage: gtrain [--device NAME] scripts/gru.lua [--small]")
local STEPS, UNITS = small and 8 or 20, small and 16 or 32

-- weights * x + bias, with parameters that the layer makes once and reuses at every step.
local function affine(layer, name, x)
  local weights = layer:param(name .. "_weights", { 3 * UNITS, #x }, "glorot")
  local bias, y = layer:param(name .. "_bias", 3 * UNITS, 0), {}
  for j, row in ipairs(weights) do y[j] = gt.dot(row, x) + bias[j] end
  return y
end

local cell = gt.layer {
  name = "gru",
  call = function(self, x, state)
    local a, b, next_state = affine(self, "input", x), affine(self, "state", state), {}
    for j = 1, UNITS do
      local reset = (a[j] + b[j]):sigmoid()
      local keep = (a[UNITS + j] + b[UNITS + j]):sigmoid()
      local candidate = (a[2 * UNITS + j] + reset * b[2 * UNITS + j]):tanh()
      next_state[j] = candidate + keep * (state[j] - candidate)
    end
    return next_state
  end,
}

local net, state = gt.graph(), gt.zeros(UNITS):totable()
for _ = 1, STEPS do state = cell(net:input(2), state) end
net:output(gt.DenseMat { units = 1 }(state))

local dense = 0
for _, step in ipairs(net:plan()) do dense = dense + (step.kind == "dense" and 1 or 0) end
print(("%d time steps of two products each plan as %d steps, %d of them dense"):format(STEPS, #net:plan(), dense))

-- A row is value, mark, value, mark, ..., with one mark in each half.
local function examples(count)
  local x, y = gt.rand { count, 2 * STEPS }, {}
  for i, row in ipairs(x) do
    local first, second = math.random(STEPS // 2), math.random(STEPS // 2 + 1, STEPS)
    for t = 1, STEPS do row[2 * t] = (t == first or t == second) and 1 or 0 end
    y[i] = row[2 * first - 1] + row[2 * second - 1]
  end
  return { x = x, y = gt.tensor(y) }
end

net:fit(examples(small and 2000 or 10000), {
  loss = "mse",
  epochs = 10,
  batch_size = 64,
  optimizer = gt.optim.adam { lr = 2e-2, schedule = "cosine", clip_norm = 1 },
})
print(("test rmse on %s: %.4f (a constant gives 0.41)"):format(gt.device(), net:evaluate(examples(1000)).rmse))
