local fits = require "spec.support.curve_fits"
local gt = require "gtrain"
local support = require "spec.support"

local DOUBLES = { dtype = "float64" }

local minimize, assert_relative, sample, noise = fits.minimize, fits.assert_relative, fits.sample, fits.noise
local model, line, decay, fit_line = fits.model, fits.line, fits.decay, fits.fit_line
local noisy_line, custom, rosenbrock = fits.noisy_line, fits.custom, fits.rosenbrock

describe("L-BFGS", function()
  it("keeps going when it has more steps than it remembers", function()
    local g <close>, p, loss = rosenbrock("cpu", 50)
    local result = minimize(g, {}, { loss = loss })
    assert.is_true(result.converged and result.iterations > 64 and result.iterations < 600, result.reason)
    for _, parameter in ipairs(p) do assert.near(1, parameter:value(), 1e-8) end
  end)

  it("does not take a small gradient for a minimum", function()
    local function fitted(x_unit, y_unit, loss, precision)
      local data = sample(function(x, i) return x / x_unit + 0.3 * noise(i) > 0.5 and y_unit or 0 end, 100, 0, x_unit)
      local g <close> = model("cpu", { 0, 0 }, line, precision)
      local result = minimize(g, data, { loss = loss, method = "lbfgs" })
      assert.is_true(result.converged, result.reason)
      return result.loss
    end
    assert_relative(fitted(1, 1, "bce_with_logits"), fitted(1e-9, 1, "bce_with_logits"), 1e-9)
    assert_relative(fitted(1, 1, "mse") * 1e18, fitted(1, 1e9, "mse"), 1e-9)
    assert_relative(fitted(1, 1, "mse") * 1e12, fitted(1, 1e6, "mse", "f32"), 1e-4)
  end)

  for _, units in ipairs { { 1e-9, 1e-9 }, { 1e-30, 1e-30 }, { 1e9, 1e9 }, { 1e-9, 1e6 } } do
    it(("finds and knows a minimum in units of %g and %g"):format(table.unpack(units)), function()
      local function scaled(x, a, b) return line(x, a / units[1], b / units[2]) end
      local expected = { fit_line(noisy_line()) }
      for _, starts in ipairs { { 0, 0 }, units } do
        local g <close>, a, b = model("cpu", starts, scaled)
        local result = minimize(g, noisy_line(), { method = "lbfgs" })
        assert.is_true(result.converged, result.reason)
        assert_relative(expected[1], a:value() / units[1], 1e-7)
        assert_relative(expected[2], b:value() / units[2], 1e-7)
      end
    end)
  end

  it("fits many parameters of unlike sizes", function()
    gt.seed(1)
    local layer, x = gt.DenseMat { units = 1, bias = false }, gt.randn({ 200, 40 }, DOUBLES)
    local g <close> = gt.sequential { input_dim = 40, device = "cpu", precision = "f64", layer }
    local units = (gt.rand({ 1, 40 }, DOUBLES) * 40 - 20):exp()
    assert.is_true(minimize(g, { x = x * units:expand { 200, 40 }, y = x:sum(2) }, { method = "lbfgs" }).converged)
    support.assert_close(gt.ones(40), g:get_params() * units[1], { rtol = 1e-9 })
  end)

  it("follows a narrow valley to its end", function()
    local data = sample(function(x, i) return (x - 1.7e9) / 1e4 + noise(i) end, 40, 1.7e9, 1.7e9 + 1e5)
    local g <close> = model("cpu", { 0, 0 }, function(x, a, b) return line(x, a / 1e9, b / 1e9) end)
    local result = minimize(g, data, { method = "lbfgs" })
    for i, x in ipairs(data.x) do data.x[i] = x - 1.7e9 end
    assert_relative(select(5, fit_line(data)), result.loss, 1e-9)
  end)

  it("leaves a maximum and a saddle", function()
    local g <close>, a, b = model("cpu", { 0, 0 }, line)
    local result = minimize(g, { x = { 0 } }, { loss = custom(function() return a:cos() + b ^ 3 + b ^ 4 end) })
    assert.is_true(result.converged, result.reason)
    assert_relative(-1 - 27 / 256, result.loss, 1e-12)
  end)

  it("knows a minimum of 0 whose terms cancel", function()
    local g <close>, a = model("cpu", { 3, 0 }, line)
    local loss = custom(function() return a * a - 2.2 * a + 1.21 end)
    assert.is_true(minimize(g, { x = { 0 } }, { loss = loss }).converged)
    assert.near(1.1, a:value(), 1e-7)
  end)

  it("tells a plateau from a parameter that the data never uses", function()
    local g <close> = model("cpu", { 1, 1e4 }, decay)
    local data = sample(function(x) return math.exp(-x) end, 10, 0, 3)
    assert.matches("plateau", minimize(g, data, { method = "lbfgs" }).reason)
    local unused <close> = model("cpu", { 1, 1 }, line)
    assert.is_true(minimize(unused, { x = { 0, 0 }, y = { 1, 4 } }, { method = "lbfgs" }).converged)
  end)

  for _, precision in ipairs { "f32", "f64" } do
    it("converges in " .. precision .. " on a softmax with a penalty on its weights, but not its biases", function()
      gt.seed(1)
      local layer, x = gt.DenseMat { units = 3 }, gt.randn { 300, 4 }
      local g <close> = gt.sequential { input_dim = 4, device = "cpu", precision = precision, layer }
      local labels = (x:columns(1, 3) + gt.randn { 300, 3 }):argmax():reshape { 300, 1 }
      local loss = custom(function(y, predicted)
        local penalty = 0
        for _, weight in ipairs(layer:params "weights") do penalty = penalty + weight * weight end
        return gt.compute_loss(y, predicted, "cross_entropy") + 1e-3 * penalty
      end)
      local y = gt.cat({ labels:eq(1), labels:eq(2), labels:eq(3) }, 2)
      local result = minimize(g, { x = x, y = y }, { loss = loss })
      assert.is_true(result.converged, result.reason)
      assert.near(0, layer:get("weights"):sum(), 0.01) -- only the penalty sees a shift of all three classes
    end)
  end

  it("does not take a jump of the loss for rounding", function()
    local g <close>, a = model("cpu", { 1 - 2 ^ -53 }, function(x, a) return a + 0 * x end)
    local loss = custom(function() return (a - 2) ^ 2 + gt.select(gt.less(a, 1), 0, 3) end)
    assert.is_false(minimize(g, { x = { 0 } }, { loss = loss }).converged)
    assert.near(1, a:value(), 1e-9)
  end)

  it("takes the numbers that gt.data.split was given unrounded", function()
    local g <close>, a = model("cpu", { 1 }, function(x, a) return a * x end)
    minimize(g, (gt.data.split({ x = { 0.1, 0.7, 0.3, 0.9 }, y = { 0.3, 2.1, 0.9, 2.7 } }, 0.5)), { method = "lbfgs" })
    assert_relative(3, a:value(), 1e-12)
  end)

  it("does not claim a kink, or a loss without a bound", function()
    local g <close>, a = model("cpu", { 0.3 }, function(x, a) return a + 0 * x end)
    local data = { x = { 0, 0, 0 }, y = { 1, 2, 7 } }
    assert.matches("kink", minimize(g, data, { loss = custom(function() return (a * a - 2):abs() + 1 end) }).reason)
    assert.near(2, a:value() ^ 2, 1e-9)
    assert.is_false(minimize(g, data, { loss = custom(function() return -a end), iterations = 200 }).converged)
  end)
end)
