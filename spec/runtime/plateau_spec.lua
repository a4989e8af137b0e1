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
