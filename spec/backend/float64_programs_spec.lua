-- Every op, task and optimizer in float64, on each device.
local engines = require "spec.support.engines"
local float64 = require "spec.support.float64"
local gt = require "gtrain"
local programs = require "spec.support.float64_programs"
local random = require "spec.support.random_graphs"
local support = require "spec.support"

local assert_tight, doubles, line, X, Y = float64.assert_tight, float64.doubles, float64.line, float64.X, float64.Y
local line_loss, dense = float64.line_loss, float64.dense
local OPS, PAIRS, every_op, values_of_ops = programs.OPS, programs.PAIRS, programs.every_op, programs.values_of_ops
local TASKS = programs.TASKS

local MANY_ROWS = 5000 -- for fewer, CUDA trains a small model without the tasks that no fused kernel runs

local function assert_as_reference(g, case)
  local reference <close> = g:clone { engine = "reference" }
  support.assert_close(engines.measure(reference, case), engines.measure(g, case), { rtol = 1e-12, atol = 1e-13 })
end

describe("a float64 program", function()
  engines.each(function(options)
    it("has the value and the slopes of every op", function()
      local g <close> = every_op(options { precision = "f64" })
      assert_tight(values_of_ops(PAIRS), g:predict(PAIRS))
      local slopes = random.list(2 * #OPS, function(at)
        local total = 0
        for _, pair in ipairs(PAIRS) do
          total = total + (select(3 - at % 2, OPS[(at + 1) // 2][2](table.unpack(pair))) or 0)
        end
        return total / #PAIRS
      end)
      g:backward(PAIRS, gt.zeros(#PAIRS), gt.loss.custom(function(_, outputs) return gt.sum(outputs) end))
      assert_tight(slopes, g:get_grads())
    end)

    it("multiplies matrices of odd sizes, whole and pruned", function()
      gt.seed(1)
      local layer, x, y, weights = dense(19), random.matrix(35, 37), random.matrix(35, 19), random.matrix(37, 19)
      local g <close> = gt.sequential(options { precision = "f64", input_dim = 37, layer })
      layer:set("weights", weights)
      for _, fraction in ipairs { 0, 0.3, 0.9 } do
        g:prune { fraction = fraction }
        local mask = layer:mask "weights"
        local function product(i, j)
          local sum = 0
          for k = 1, 37 do sum = sum + x[i][k] * weights[k][j] * mask:get(k, j) end
          return sum
        end
        local outputs = random.list(35, function(i) return random.list(19, function(j) return product(i, j) end) end)
        local function slope(k, j)
          local sum = 0
          for i = 1, 35 do sum = sum + 2 * (outputs[i][j] - y[i][j]) * x[i][k] / (35 * 19) end
          return sum * mask:get(k, j)
        end
        assert_tight(outputs, g:predict(x))
        local slopes = random.list(37, function(k) return random.list(19, function(j) return slope(k, j) end) end)
        g:backward(x, y, "mse")
        assert_tight(slopes, layer:grad "weights")
        local before, twin <close> = layer:get "weights", g:clone()
        twin:step(x, y, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.1 } })
        assert_tight(before - doubles(slopes) * 0.1, twin:layer(1):get "weights")
      end
    end)
  end)

  -- The reference engine is the one that the specs above compare with Lua.
  support.each_device(function(device)
    for _, task in ipairs(TASKS) do
      it("agrees with the reference where it has the task " .. task[1], function()
        gt.seed(1)
        local g <close> = task[2]()(gt.graph { device = device, precision = "f64" })
        local kinds = {}
        for i, step in ipairs(g:plan { training = true, batch_size = MANY_ROWS }) do kinds[i] = step.kind end
        assert.matches(task[1], table.concat(kinds, " "), 1, true)
        assert_as_reference(g, { x = random.matrix(19, #g:inputs()), y = random.matrix(19, #g:outputs()) })
      end)
    end

    it("agrees with the reference on tangles", function()
      for seed = 1, (device == "cpu" and 30 or 1) * random.ROUNDS do
        local case = random.tangle(seed)
        local g <close> = case.graph:configure { device = device, precision = "f64" }
        for _, engine in ipairs(engines.ON_DEVICE) do assert_as_reference(g:configure { engine = engine }, case) end
      end
    end)

    -- Each gives the change of a parameter, from its state, its gradient and the step's number.
    for name, rule in pairs {
      sgd = { { momentum = 0.9 }, function(state, slope)
        state.first = 0.9 * state.first + slope
        return state.first
      end },
      adam = { {}, function(state, slope, step)
        state.first, state.second = 0.9 * state.first + 0.1 * slope, 0.999 * state.second + 0.001 * slope ^ 2
        return state.first / (1 - 0.9 ^ step) / (math.sqrt(state.second / (1 - 0.999 ^ step)) + 1e-8)
      end },
      rmsprop = { {}, function(state, slope)
        state.second = 0.99 * state.second + 0.01 * slope ^ 2
        return slope / (math.sqrt(state.second) + 1e-8)
      end },
    } do
      it("updates by " .. name .. ", with clipping, decay and a group", function()
        local g <close> = gt.graph { device = device, precision = "f64" }
        local p = { g:param(0.3), g:param(-0.7) }
        g:output((p[1] - 1.1) ^ 2 + (p[2] + 0.1) ^ 2)
        local options = {
          lr = 0.01, weight_decay = 0.1, clip_norm = 0.7, groups = { { params = p[2], lr = 0.03, max = -0.65 } },
        }
        for key, value in pairs(rule[1]) do options[key] = value end
        local optimizer, w = gt.optim[name](options), { 0.3, -0.7 }
        local states = { { first = 0, second = 0 }, { first = 0, second = 0 } }
        for step = 1, 4 do
          local slopes = { 2 * (w[1] - 1.1), 2 * (w[2] + 0.1) }
          local factor = 0.7 / (math.sqrt(slopes[1] ^ 2 + slopes[2] ^ 2) + 1e-6)
          for i, lr in ipairs { 0.01, 0.03 } do
            w[i] = w[i] - lr * rule[2](states[i], slopes[i] * factor + 0.1 * w[i], step)
          end
          w[2] = math.min(w[2], -0.65)
          g:step(nil, nil, { optimizer = optimizer })
          assert_tight(w, g:get_params())
        end
      end)
    end

    it("keeps an optimizer's state when the precision changes", function()
      local g <close>, w = line(device, "f32")
      local options = { loss = "mse", optimizer = gt.optim.sgd { lr = 0.125, momentum = 0.5 } }
      w:set(0.5)
      g:step({ 1 }, { 2 }, options) -- exact in float32: the slope is -3
      g:configure { precision = "f64" }:step(X, Y, options)
      local momentum = -1.5 + select(2, line_loss(0.875, X, Y))
      local expected = 0.875 - 0.125 * momentum
      assert_tight(expected, w:value())
      g:configure { precision = "f32" }:step({ 0 }, { 0 }, options)
      support.assert_close(expected - 0.125 * 0.5 * momentum, w:value())
    end)
  end)
end)

describe("the CPU's other kernels in float64", function()
  for _, name in ipairs { "avx2", "portable" } do
    local description = gt.device_info "cpu".description
    if description:find "avx512" or description:find "avx2" and name == "portable" then
      it("pass the specs of programs: " .. name, function()
        local arguments = { "-", "spec/backend/float64_programs_spec.lua", "--filter=^a float64 program on cpu" }
        local output, status = support.run(arguments, 'require "busted.runner" { standalone = false }',
          { GTRAIN_CPU_KERNELS = name, GTRAIN_THREADS = 3 })
        assert.equal(0, status, output)
        assert.matches("[1-9]%d* successes", output)
      end)
    end
  end
end)
