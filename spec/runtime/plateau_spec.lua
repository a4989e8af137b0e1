-- Derivatives are 0 both at a minimum and on a plateau. Each method must tell which it has reached.
package.path = "scripts/bench/?.lua;" .. package.path
local fits = require "spec.support.curve_fits"
local strd = require "strd"
local support = require "spec.support"

local minimize, model, sample = fits.minimize, fits.model, fits.sample

local function peak(x, height, centre, width) return height * (-((x - centre) / width) ^ 2):exp() end

local function rational(x, a, b, c) return (a + b * x) / (1 + c * x) end

local BELL = sample(function(x) return 1 / (1 + x * x) end, 41, -3, 3)
local HYPERBOLA = sample(function(x) return 2 + 3 / x + 0.1 / x ^ 2 end, 20, 1, 5) -- `rational`, as c grows

local PLATEAUS = {
  ["a peak far from the data"] = { { 1, 40, 0.5 }, peak, BELL },
  ["a rate too high to matter"] = { { 1, 1, 1e4 }, function(x, c, a, b) return c + fits.decay(x, a, b) end,
    sample(function(x) return 1 + math.exp(-x) end, 10, 0, 3) },
  ["parameters that have run off together"] = { { 3e20, 2e20, 1e20 }, rational, HYPERBOLA },
}

local MINIMA = {
  ["a parameter at 0"] = { { 1, 0.3, 1 }, peak, BELL },
  ["parameters that stay at 0"] = { { 0, 0, 0 }, function(x, a, b, c) return a + b * x + c * x ^ 3 end, BELL },
  ["a scale that never matters"] = { { 1, 2, 1 }, function(x, a, b, c) return (a + b * x) / c end, fits.noisy_line() },
  ["a start that is many powers of ten away"] = { { 1e-7, 1e7 }, fits.line, fits.noisy_line() },
}

local function noisy(f, from, to)
  local range = math.abs(f(from) - f((from + to) / 2))
  return sample(function(x, i) return f(x) + 0.01 * range * fits.noise(i) end, 32, from, to)
end

local PEAK = noisy(function(x) return 100 * math.exp(-((x - 450) / 12) ^ 2) end, 400, 500)

local NO_SQUARES = fits.custom(function(y, p) return (p[1] - y[1]) ^ 2 + 0 * p[1]:tanh() end) -- in form only

-- Each has a start that is good, and one that leads into a valley whose floor goes on falling.
local VALLEYS = {
  ["a peak that has shrunk to one row"] = { peak, PEAK, { 100, 450, 12 }, { 3897, 495.37, 0.3256 } },
  ["a peak that has moved far away"] = { peak, PEAK, { 100, 450, 12 }, { 777478, 34495778, 10622754 } },
  ["a logistic curve that has become an exponential"] = {
    function(x, a, b, c) return a / (1 + (-b * (x - c)):exp()) end,
    noisy(function(x) return 3e8 / (1 + math.exp(-0.03 * (x - 1950))) end, 1800, 2020),
    { 3e8, 0.03, 1950 }, { 5.79e53, 0.01296, 10063 },
  },
  ["a power that has become a constant"] = {
    function(x, a, b, c) return a * (b + x) ^ (-1 / c) end,
    noisy(function(x) return -2500 * (46 + x) ^ (-1 / 0.93) end, 7, 12), { -2500, 46, 0.93 }, { 1.8, 1.9, 1.5 },
  },
  ["a decay that cancels its offset"] = {
    function(x, a, b, c) return fits.decay(x, a, b) + c end,
    noisy(function(x) return 2e-7 * math.exp(-40 * x) + 1e-7 end, 0, 0.1), { 2e-7, 40, 1e-7 }, { 0.5, 3e-6, -0.5 },
  },
  ["a polynomial of the year"] = {
    function(x, a, b, c) return a + b * x + c * x * x end,
    noisy(function(x) return 4e4 - 41 * x + 0.0105 * x * x end, 1990, 2021), { 4e4, -41, 0.0105 }, { 5e4, -51, 0.013 },
  },
}

local NIST = support.shared_data "nist"

for _, method in ipairs { "lm", "lbfgs" } do
  for _, precision in ipairs { "f32", "f64" } do
    local function fit(case)
      local g <close> = model("cpu", case[1], case[2], precision)
      return (minimize(g, case[3], { method = method }))
    end

    describe(("%s in %s"):format(method, precision), function()
      for name, case in pairs(PLATEAUS) do
        it("does not converge with " .. name, function()
          local result = fit(case)
          assert.is_false(result.converged, result.reason)
        end)
      end

      for name, case in pairs(MINIMA) do
        it("converges with " .. name, function()
          local result = fit(case)
          assert.is_true(result.converged, result.reason)
        end)
      end

      for name, case in pairs(VALLEYS) do
        it("claims only the minimum of " .. name, function()
          local formula, data, good, bad = table.unpack(case)
          local best <close> = model("cpu", good, formula)
          local least, result = minimize(best, data), fit { bad, formula, data }
          assert.is_true(least.converged, least.reason)
          assert.is_false(result.converged and math.abs(result.loss / least.loss - 1) > 1e-3, result.reason)
          if method == "lm" then return end
          local g <close> = model("cpu", bad, formula, precision)
          result = minimize(g, data, { loss = NO_SQUARES })
          assert.is_false(result.converged and math.abs(result.loss / least.loss - 1) > 1e-3, result.reason)
        end)
      end

      if not NIST then return pending "claims only NIST's own minima (the shared data is absent)" end
      it("claims only NIST's own minima, from the starts that lead to flat valleys", function()
        for _, name in ipairs { "Eckerle4", "Hahn1", "MGH17", "Nelson" } do
          local problem = strd.read(("%s/%s.dat"):format(NIST, name))
          local g <close> = strd.build(problem, 1, "cpu", precision)
          local result = minimize(g, problem.data, { method = method })
          assert.is_false(result.converged and result.loss * #problem.data.y > 1.002 * problem.squares, name)
        end
      end)
    end)
  end
end
