local engines = require "spec.support.engines"
local gt = require "gtrain"
local support = require "spec.support"

local assert_close, assert_raises, collect = support.assert_close, support.assert_raises, engines.collect

-- 2 * x1 + x2 - 1, as nodes 1 to 7: x1, x2, w, b, w * x1, + x2, + b.
local function plane(options)
  local g = gt.graph(options)
  local x, w, b = g:input(2), g:param(2), g:param(-1)
  return g:output { w * x[1] + x[2] + b }, w, b
end

local X, Y = { { 1, 2 }, { 3, -1 } }, { 1, 5 }

describe("running a graph", function()
  engines.each(function(options)
    it("predicts a row of outputs for each row", function()
      local predicted = plane(options()):predict(X)
      assert.same({ { 3 }, { 4 } }, predicted:totable())
      assert.equal("cpu", predicted:device())
    end)

    it("predicts any number of rows, in any order of calls", function()
      local g = plane(options())
      for _, rows in ipairs { 3, 70001, 1, 257, 3 } do
        local x = gt.randn { rows, 2 }
        assert.is_true(g:predict(x):allclose(x:matmul { { 2 }, { 1 } } - 1, { atol = 1e-5 }))
      end
    end)

    it("never shares a result with a later one", function()
      local g = plane(options())
      local first = g:predict(X)
      g:predict { { 0, 0 }, { 0, 0 } }
      assert.same({ { 3 }, { 4 } }, first:totable())
    end)

    it("sees changes to a tensor between runs", function()
      local g, x = plane(options()), gt.tensor(X)
      g:predict(x)
      assert.equal(21, g:predict(x:set(1, 1, 10)):get(1, 1))
    end)

    it("sets gradients and never accumulates them", function()
      local g, w, b = plane(options())
      for _ = 1, 2 do
        assert.equal(2.5, g:backward(X, Y, "mse"))
        assert.same({ -1, 1 }, { w:grad(), b:grad() })
      end
      assert.same({ 2, -1 }, { w:value(), b:value() })
    end)

    it("averages the gradient over many rows", function()
      gt.seed(1)
      local g, w, b = plane(options())
      local x = gt.rand { 200001, 2 }
      assert_close(x:matmul({ 2, 1 }):mean() - 1, g:backward(x))
      assert_close({ x:columns(1, 1):mean(), 1 }, { w:grad(), b:grad() })
    end)

    it("zeroes the gradient of a parameter that the next loss does not reach", function()
      local g, w, b = plane(options())
      g:backward(X)
      g:output({ b * g:inputs()[2] }):backward(X)
      assert.same({ 0, 0.5 }, { w:grad(), b:grad() })
    end)

    it("gives the gradient of a computed node that needs no input", function()
      local g = gt.graph(options())
      local x, w = g:input(1)[1], g:param(3)
      local square = w * w
      local held, sign = w:detach(), gt.less(0, w)
      g:output({ square * x + 2 * held * sign }):backward { { 1 }, { 4 } }
      assert_close({ 2.5, 15, 2, 6 }, collect({ square, w, held, sign }, "grad"))
    end)

    it("traces the value of every node", function()
      local value = plane(options()):trace(X)
      assert.same({ { 1, 3 }, { 2, -1 }, { 2, 2 }, { -1, -1 }, { 2, 6 }, { 4, 5 }, { 3, 4 } }, value:totable())
    end)

    it("traces the loss's gradient by every node, row by row", function()
      local _, grad = plane(options()):trace(X, Y, "mse")
      local by_output = { 2, -1 }
      assert.same({ { 4, -2 }, by_output, { 2, -3 }, by_output, by_output, by_output, by_output }, grad:totable())
    end)

    it("traces the gradient of a prediction's single output when there is no loss", function()
      local g = gt.graph(options())
      local x, w = g:input(1)[1], g:param(3)
      local output = (w + g:training()) * x
      local value, grad = g:output({ output }):trace { 2, 4 }
      assert_close({ { 6, 12 }, { 1.5, 1.5 }, { 1, 2 } }, { value[output:id()], grad[x:id()], grad[w:id()] })
      local as_trained = gt.loss.custom(function(_, y) return y[1] end)
      assert_close({ 8, 16 }, g:trace({ 2, 4 }, nil, as_trained)[output:id()])
      assert.is_nil((select(2, g:output({ output, x }):trace { 2, 4 })))
    end)

    it("traces unused nodes too, with no gradient", function()
      local g, w = plane(options())
      local unused = (w * g:inputs()[2]):id()
      local value, grad = g:trace(X, Y, "mse")
      assert_close({ { 4, -2 }, { 0, 0 } }, { value[unused], grad[unused] })
    end)

    it("steps once and returns the loss before", function()
      local g, w, b = plane(options())
      assert.equal(2.5, g:step(X, Y, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.25 } }))
      assert.same({ 2.25, -1.25 }, { w:value(), b:value() })
    end)

    it("changes nothing in a step whose loss is not finite", function()
      local function after(spoil)
        local g = plane(options())
        local settings = { loss = "mse", optimizer = gt.optim.adam { lr = 0.1 } }
        g:step(X, Y, settings)
        if spoil then assert_raises("finite", function() g:step({ { 1, 2 }, { 0 / 0, 1 } }, Y, settings) end) end
        g:step(X, Y, settings)
        return collect(g:params(), "value")
      end
      assert.same(after(false), after(true))
    end)

    it("runs without inputs, as one row", function()
      local g = gt.graph(options())
      local w = g:param(3)
      g:output { w * w }
      assert.same({ 9 }, g:predict():reshape(-1):totable())
      assert.equal(9, g:backward())
      assert.equal(6, w:grad())
      g:step(nil, { 8 }, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.125 } })
      assert.equal(1.5, w:value())
    end)

    it("runs without parameters", function()
      local g = gt.graph(options())
      g:output(g:input(2))
      assert_close(X, g:predict(X))
      assert.equal(3.75, g:backward(X, gt.zeros { 2, 2 }, "mse"))
    end)

    it("takes inputs and outputs added after a run", function()
      local g, w = plane(options())
      g:predict(X)
      g:output { g:outputs()[1], w * g:input(1)[1] }
      assert.same({ 3, 10 }, g:predict({ 1, 2, 5 }):totable())
    end)
  end)

  support.each_device(function(device)
    it("predicts on the device when x is there", function()
      local predicted = plane({ device = device }):predict(gt.tensor(X, { device = device }))
      assert.equal(device, predicted:device())
      assert.same({ { 3 }, { 4 } }, predicted:totable())
    end)

    it("keeps trained parameters through configure", function()
      local g = plane { device = device }
      g:step(X, Y, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.25 } })
      for _, engine in ipairs { "scalar", "reference", "lifted" } do
        g:configure { engine = engine }
        assert.same({ { 3 }, { 4.5 } }, g:predict(X):totable())
      end
    end)

    for precision, slack in pairs { tf32 = 400, bf16 = 3000 } do
      it("stays near float32 at the precision " .. precision, function()
        gt.seed(1)
        local g = gt.sequential {
          input_dim = 64, device = device, gt.DenseMat { units = 128, activation = "tanh" }, gt.DenseMat { units = 32 },
        }
        local case = { x = gt.randn { 64, 64 }, y = gt.randn { 64, 32 } }
        local expected = engines.measure(g, case)
        g:configure { precision = precision }
        engines.assert_same_measures(precision, expected, engines.measure(g, case), slack)
      end)
    end
  end)
end)

describe("the shape of data", function()
  local g
  before_each(function() g = plane { device = "cpu" } end)

  it("is one row when x is flat", function()
    assert.same({ 3 }, g:predict({ 1, 2 }):totable())
    assert.equal(4, g:backward({ 1, 2 }, { 1 }, "mse"))
  end)

  it("is a column when x is flat and the graph has one input", function()
    local single = gt.graph { device = "cpu" }
    single:output { single:input(1)[1] * 2 }
    assert.same({ { 2 }, { 4 }, { 6 } }, single:predict({ 1, 2, 3 }):totable())
  end)

  it("is flattened row by row from a higher rank", function()
    assert.equal(2.5, g:backward(gt.tensor(X):reshape { 2, 1, 2 }, gt.tensor(Y):reshape { 2, 1, 1 }, "mse"))
  end)

  it("may be int32", function()
    assert.equal(2.5, g:backward(gt.tensor(X, { dtype = "int32" }), gt.tensor(Y, { dtype = "int32" }), "mse"))
  end)

  for _, case in ipairs {
    { "x is too wide", "3", function() g:predict { { 1, 2, 3 } } end },
    { "a flat x would fill two rows", "4", function() g:predict { 1, 2, 3, 4 } end },
    { "x is missing", "x", function() g:predict() end },
    { "x is text", "string", function() g:predict "rows" end },
    { "y has other rows", "3", function() g:backward(X, { 1, 2, 3 }, "mse") end },
    { "y is too wide", "2", function() g:backward(X, X, "mse") end },
    { "y is missing", "y", function() g:backward(X, nil, "mse") end },
    { "y comes without a loss", "loss", function() g:backward(X, Y) end },
    { "there are no rows to average", "empty", function() g:backward(gt.zeros { 0, 2 }, gt.zeros(0), "mse") end },
    { "a trace's y has other rows", "3", function() g:trace(X, { 1, 2, 3 }, "mse") end },
    { "a step has no loss", "loss", function() g:step(X, Y, { optimizer = gt.optim.sgd {} }) end },
    { "a step has an unknown option", "optimizer", function() g:step(X, Y, { loss = "mse", optimiser = 1 }) end },
    { "a step's optimizer is none", "optimizer", function() g:step(X, Y, { loss = "mse", optimizer = {} }) end },
  } do
    it("raises when " .. case[1] .. ", and the graph still works", function()
      assert_raises(case[2], case[3])
      assert.equal(2.5, g:backward(X, Y, "mse"))
    end)
  end

  it("raises when the graph has no outputs", function()
    local bare = gt.graph()
    bare:input(2)
    assert_raises("output", function() bare:predict(X) end)
  end)

  it("raises when several outputs come without a loss", function()
    assert_raises("output", function() g:output(g:inputs()):backward(X) end)
  end)
end)

describe("g:stats", function()
  it("counts live nodes, their entries in conn and trainable scalars", function()
    local g = gt.graph()
    local x, w, c = g:input(1)[1], g:param(1), g:const(2)
    local _ = g:param(5) * x
    g:output { x * x * w + c, x }
    assert.same({ nodes = 6, edges = 5, params = 1, inputs = 1, outputs = 2 }, g:stats())
  end)

  it("counts a dense model", function()
    local net = gt.sequential { input_dim = 4, gt.DenseMat { units = 3, activation = "relu" } }
    assert.same({ nodes = 46, edges = 51, params = 15, inputs = 4, outputs = 3 }, net:stats())
  end)
end)

describe("g:summary", function()
  it("has a line for each layer, with its parameters", function()
    local text = gt.sequential({
      input_dim = 10, gt.DenseMat { units = 20, name = "hidden" }, gt.DenseMat { units = 3, name = "head" },
    }):summary()
    assert.matches("hidden[^\n]* 220%f[%D].*\n[^\n]*head[^\n]* 63%f[%D].*283", text)
  end)
end)

describe("fit", function()
  for name, settings in pairs { sgd = {}, ["sgd with momentum"] = { momentum = 0.5 }, rmsprop = {}, adam = {} } do
    it("takes back the epoch of " .. name .. " that an error ends, whether or not a value was read", function()
      local function after(fails, reads)
        local g, w = plane { device = "cpu" }
        local calls_left = math.huge
        local optimizer = gt.optim[name:match "%a+"] { lr = 0.01, momentum = settings.momentum, schedule = function()
          calls_left = calls_left - 1
          if calls_left < 0 then error("enough at " .. (reads and w:value() or "last")) end
          return 1
        end }
        local x, y = gt.ones { 5000, 2 }, gt.ones(5000) -- more steps than one call takes
        g:step(X, Y, { loss = "mse", optimizer = optimizer })
        calls_left = 4500
        if fails then
          assert_raises("enough", function()
            g:fit({ x = x, y = y }, { loss = "mse", optimizer = optimizer, batch_size = 1, progress = false })
          end)
        end
        calls_left = math.huge
        g:step(X, Y, { loss = "mse", optimizer = optimizer })
        return collect(g:params(), "value")
      end
      assert.same(after(false), after(true, false))
      assert.same(after(false), after(true, true))
    end)
  end
end)
