package.path = "scripts/bench/?.lua;" .. package.path
local fits = require "spec.support.curve_fits"
local gt = require "gtrain"
local strd = require "strd"
local support = require "spec.support"

local DOUBLES = { dtype = "float64" }

local minimize, assert_relative, sample, noise = fits.minimize, fits.assert_relative, fits.sample, fits.noise
local model, line, decay, fit_line = fits.model, fits.line, fits.decay, fits.fit_line
local noisy_line, custom = fits.noisy_line, fits.custom

describe("Levenberg-Marquardt", function()
  it("does not care about the parameters' units", function()
    for _, scale in ipairs { 1e-12, 1e12 } do
      local g <close>, a, b = model("cpu", { scale, 1 / scale }, decay)
      local data = sample(function(x) return 4 * scale * math.exp(-0.3 * x / scale) end, 20, 0, 9 * scale)
      assert.is_true(minimize(g, data).converged)
      assert_relative(4 * scale, a:value(), 1e-9)
      assert_relative(0.3 / scale, b:value(), 1e-9)
    end
  end)

  it("reaches data that is many powers of ten above its start", function()
    local g <close>, a, b = model("cpu", { 1, 1 }, decay)
    assert.is_true(minimize(g, sample(function(x) return 4e20 * math.exp(-0.3 * x) end, 20, 0, 9)).converged)
    assert_relative(4e20, a:value(), 1e-9)
    assert_relative(0.3, b:value(), 1e-9)
  end)

  it("fits a polynomial that the normal equations could not", function()
    local function polynomial(x, ...)
      local total = 0
      for _, coefficient in ipairs { ... } do total = total * x + coefficient end
      return total
    end
    local g <close> = model("cpu", { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }, polynomial)
    local data = sample(function(x) return polynomial(x, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1) end, 60, -3, -1)
    assert.is_true(minimize(g, data).converged)
    for _, parameter in ipairs(g:params()) do assert.near(1, parameter:value(), 1e-5) end
  end)

  it("weighs rows, and counts none whose weight is 0", function()
    local data = noisy_line()
    data.weights, data.y[4] = {}, 0 / 0
    for i = 1, #data.x do data.weights[i] = i % 4 end
    local g <close>, a, b = model("cpu", { 0, 0 }, line)
    local result, expected = minimize(g, data), { fit_line(data) }
    for i, found in ipairs { a:value(), b:value(), result.errors[a], result.errors[b], result.loss } do
      assert_relative(expected[i], found, 1e-9)
    end
  end)

  it("takes more rows than one block of the Jacobian holds", function()
    local g <close>, a, b = model("cpu", { 0, 0 }, line)
    local half = 400000
    local x = gt.cat { gt.zeros(half, DOUBLES), gt.ones(half, DOUBLES) }
    minimize(g, { x = x, y = gt.arange(2 * half, DOUBLES) })
    assert_relative((half + 1) / 2, a:value(), 1e-9)
    assert_relative(half, b:value(), 1e-9)
  end)

  it("takes one row with far more residuals than parameters", function()
    local g <close> = gt.graph { device = "cpu", precision = "f64" }
    local rate, state, states, y = g:param(1), g:param(0.3), {}, { 0.1 }
    for step = 1, 200 do
      states[step], y[step + 1] = state, y[step] + 0.05 * 0.7 * y[step] * (1 - y[step])
      state = state + 0.05 * rate * state * (1 - state)
    end
    assert.is_true(minimize(g:output(states), { y = { table.move(y, 1, 200, 1, {}) } }).converged)
    assert_relative(0.7, rate:value(), 1e-9)
    assert_relative(0.1, states[1]:value(), 1e-9)
  end)

  for name, spelling in pairs {
    power = function(p, y) return (p - y) ^ 2 end,
    ["two differences"] = function(p, y) return (p - y) * (p - y) end,
    ["a factor first"] = function(p, y) return 3 * (p - y) * (p - y) / 3 end,
    ["parts and an offset"] = function(p, y) return ((p - y) ^ 2 + (y - p) ^ 2 * 3) / 4 + y - y end,
    select = function(p, y) return gt.select(gt.less(y, 0), (p - y) ^ 2, (y - p) ^ 2) end,
  } do
    it("finds the squares of a custom loss with " .. name, function()
      local g <close>, a = model("cpu", { 0, 0 }, line)
      local loss = custom(function(y, p) return spelling(p[1], y[1]) end)
      local result, expected = minimize(g, noisy_line(), { loss = loss, method = "lm" }), { fit_line(noisy_line()) }
      assert_relative(expected[1], a:value(), 1e-9)
      assert_relative(expected[5], result.loss, 1e-12)
      if name ~= "parts and an offset" then assert_relative(expected[3], result.errors[a], 1e-9) end
    end)
  end

  it("takes residuals, whose mean square is the loss", function()
    local g <close>, a = model("cpu", { 0 }, function(x, a) return a + 0 * x end)
    local result = minimize(g, { x = { 0, 0 }, y = { 1, 3 } }, {
      residuals = function(y, p) return { p[1] - y[1], 2 * a } end,
    })
    assert_relative(2 / 5, a:value(), 1e-9)
    assert_relative((1 + 1.6 ^ 2 + 0.8 ^ 2) / 2, result.loss, 1e-12)
    assert.is_number(result.errors[a])
  end)

  it("gives an infinite error to parameters that only matter together", function()
    local g <close>, a, b, c = model("cpu", { 1, 2, 0 }, function(x, a, b, c) return (a + b) * x + c end)
    local result, expected = minimize(g, noisy_line()), { fit_line(noisy_line()) }
    assert.same({ true, math.huge, math.huge }, { result.converged, result.errors[a], result.errors[b] })
    assert_relative(expected[2], a:value() + b:value(), 1e-9)
    assert_relative(expected[3], result.errors[c], 1e-9)
  end)

  it("gives an infinite error to one with a tiny share in such a sum", function()
    local g <close>, a = model("cpu", { 1, -1, 1 }, function(x, a, b, c) return a * x + b + c * (1 + 1e-4 * x) end)
    assert.equal(math.huge, minimize(g, noisy_line()).errors[a])
  end)

  it("goes on where the normal equations of many parameters run out of digits", function()
    local data = sample(function(x, i) return ((x - 2010) / 10) ^ 4 + 0.01 * noise(i) end, 200, 2000, 2020)
    local function least_loss(centre)
      local g <close> = model("cpu", gt.zeros(65):totable(), function(x, ...)
        local total = 0
        for i, p in ipairs { ... } do total = total + p * (i <= 5 and (x - centre) ^ (i - 1) or (i / 3 * x):sin()) end
        return total
      end)
      local result = minimize(g, data)
      assert.is_true(result.converged)
      return result.loss
    end
    assert_relative(least_loss(2010), least_loss(0), 1e-2)
  end)

  it("knows a minimum whose residuals are large and bend", function() -- Jennrich and Sampson's
    local g <close>, a, b = model("cpu", { 0.3, 0.4 }, function(x, a, b) return (a * x):exp() + (b * x):exp() end)
    local result = minimize(g, sample(function(x) return 2 + 2 * x end, 10, 1, 10))
    assert.is_true(result.converged, result.reason)
    support.assert_close({ 0.257825, 0.257825, 12.4362 }, { a:value(), b:value(), result.loss }, { rtol = 1e-5 })
  end)

  it("does not claim a valley that bends too much for float32 to follow", function()
    local data = sample(function(x, i) return -2500 * (47 + x) ^ (-1 / 0.93) + 0.004 * noise(i) end, 150, 7, 12)
    local function power_law(x, a, b, c) return a * (b + x) ^ (-1 / c) end
    local function fit(precision)
      local g <close> = model("cpu", { -1500, 45, 0.85 }, power_law, precision)
      return (minimize(g, data))
    end
    local exact, rough = fit "f64", fit "f32"
    assert.is_true(exact.converged)
    assert.is_false(rough.converged and rough.loss > 1.002 * exact.loss)
  end)

  it("moves one parameter while the others have almost no effect", function()
    local g <close> = model("cpu", { 1, 1, 0 }, function(x, a, b, c) return decay(x, a, b) + c end)
    local result = minimize(g, sample(function(x) return 5 - x / 200 end, 30, 50, 950))
    assert.is_false(result.converged)
    assert.is_true(result.loss < 1.0001 * (4.5 / 29) ^ 2 * (30 ^ 2 - 1) / 12) -- the variance, which c alone leaves
  end)

  it("does not take a plateau for a minimum when another parameter has an effect", function()
    local g <close> = model("cpu", { 1, 1, 1 }, function(x, a, m, c) return a * (-(x - m) ^ 2):exp() + c end)
    local result = minimize(g, sample(function(x) return math.exp(-(x - 656) ^ 2) + 1 end, 60, 640, 670))
    assert.is_false(result.converged)
    assert.matches("has no effect", result.reason)
  end)

  it("leaves a saddle at which the Jacobian is 0", function()
    local g <close>, a, b = model("cpu", { 0, 0 }, function(x, a, b) return a * (b * x):sin() end)
    assert.is_true(minimize(g, sample(function(x) return 2 * math.sin(0.7 * x) end, 30, 0, 2)).converged)
    assert_relative(1.4, a:value() * b:value(), 1e-8)
  end)

  it("does not take a plateau for a minimum", function()
    local g <close> = model("cpu", { 1, 1e4 }, decay)
    local result, notices = minimize(g, sample(function(x) return math.exp(-x) end, 10, 1, 3))
    assert.is_false(result.converged)
    assert.matches("did not converge: the Jacobian is singular", notices)
  end)

  it("does not put the loss down to the rounding of huge parameters that cancel", function()
    local g <close> = model("cpu", { 2, 1e50, 1e50 }, function(x, a, b, c) return a * (c * x - b):sigmoid() end)
    local data = { x = { 1, 2, 3 }, y = { 1, 4, 6 } }
    local result = minimize(g, data)
    assert.is_false(result.converged)
    assert.is_true(result.loss <= 20 / 3)
  end)

  it("leaves a saddle that it has crept up to", function()
    local g <close>, a, b = model("cpu", { 1, 2, 0 }, function(x, a, b, c) return a * b * x + c end, "f32")
    assert.is_true(minimize(g, noisy_line()).converged)
    assert_relative(select(2, fit_line(noisy_line())), a:value() * b:value(), 1e-4)
  end)

  it("names a derivative that is not finite", function()
    local g <close>, a = model("cpu", { 0 }, function(x, a) return a:sqrt() * x end)
    local result = minimize(g, { x = { 1, 2 }, y = { 1, 2 } })
    assert.matches(("by node %d .* is not finite"):format(a:id()), result.reason)
    assert.same({ false, 0 }, { result.converged, a:value() })
  end)

  it("refuses what is no sum of squares, or ties the rows", function()
    local g <close>, a = model("cpu", { 1, 1 }, line)
    local function refuses(message, loss)
      support.assert_raises(message, function() g:minimize(noisy_line(), { loss = loss, method = "lm" }) end)
    end
    refuses("needs a sum of squares, which this loss is not", "mae")
    refuses("(abs) as a term", custom(function(y, p) return (p[1] - y[1]) ^ 2 + a:abs() end))
    refuses("gt.batch_mean ties them", custom(function(y, p) return gt.batch_mean(p[1] - y[1]) ^ 2 end))
    assert.equal(1, a:value())
  end)

  it("refuses a normal matrix that cannot fit", function()
    local g <close> = gt.sequential { input_dim = 1000, device = "cpu", gt.DenseMat { units = 1000 } }
    support.assert_raises('use method = "lbfgs"', function()
      g:minimize { x = gt.zeros { 2, 1000 }, y = gt.zeros { 2, 1000 } }
    end)
  end)

  local folder = support.shared_data "nist"
  if not folder then return pending "matches NIST's certified values (the shared data is absent)" end
  it("matches NIST's certified values, and claims no fit that it lacks", function()
    local solved = 0
    for _, name in ipairs(strd.NAMES) do
      local problem = strd.read(("%s/%s.dat"):format(folder, name))
      for start = 1, 2 do
        local result, digits, error_digits
        support.capture_stderr(function() result, digits, error_digits = strd.solve(problem, start, "cpu") end)
        assert.equal(digits >= 6, result.converged, name)
        assert.is_true(digits < 6 or error_digits >= 4 or problem.squares < 1e-24, name)
        solved = solved + (result.converged and 1 or 0)
      end
    end
    assert.is_true(solved >= 52)
  end)
end)
