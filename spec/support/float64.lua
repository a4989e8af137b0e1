-- What the specs of float64 share. Expected values come from arithmetic in Lua, at tolerances that one rounding to
-- float32 exceeds.
local gt = require "gtrain"
local support = require "spec.support"

local TIGHT = { rtol = 1e-13, atol = 1e-14 }

local function assert_tight(expected, actual) support.assert_close(expected, actual, TIGHT) end

local function doubles(values, device) return gt.tensor(values, { dtype = "float64", device = device }) end

local function rounded(number) return (string.unpack("f", string.pack("f", number))) end

-- y = w x, with w = 0.3.
local function line(device, precision)
  local g = gt.graph { device = device, precision = precision or "f64" }
  local w = g:param(0.3, "w")
  return g:output(w * g:input(1)[1]), w
end

local X, Y, WEIGHTS = { 0.1, 0.7, -1.3 }, { 0.2, -0.9, 1.1 }, { 0.1, 0.2, 0.4 }

-- The line's mean squared error and its slope.
local function line_loss(w, x, y, weights)
  local loss, slope, total = 0, 0, 0
  for i = 1, #x do
    local weight, miss = weights and weights[i] or 1, w * x[i] - y[i]
    loss, slope, total = loss + weight * miss ^ 2, slope + 2 * weight * miss * x[i], total + weight
  end
  return loss / total, slope / total
end

local function fit_options(more)
  local options = { loss = "mse", optimizer = gt.optim.sgd { lr = 0.1 }, epochs = 1, progress = false }
  for name, value in pairs(more or {}) do options[name] = value end
  return options
end

local function dense(units, activation) return gt.DenseMat { units = units, activation = activation } end

local function sequence(inputs, ...)
  return gt.sequential { device = "cpu", precision = "f64", input_dim = inputs, ... }
end

local function erf(x)
  local sum, term = 0, x
  for n = 0, 60 do sum, term = sum + term / (2 * n + 1), -term * x * x / (n + 1) end
  return 2 / math.sqrt(math.pi) * sum
end

return {
  assert_tight = assert_tight, doubles = doubles, rounded = rounded, line = line, X = X, Y = Y, WEIGHTS = WEIGHTS,
  line_loss = line_loss, fit_options = fit_options, dense = dense, sequence = sequence, erf = erf,
}
