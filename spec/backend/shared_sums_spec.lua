-- Sums that a GPU shares among threads: convolutions, the gradient of many calls, and few long results.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local support = require "spec.support"

local function conv(filters, options)
  options.filters, options.size, options.activation = filters, options.size or 3, "tanh"
  return gt.Conv2d(options)
end

local function case_of(rows, g, x)
  x = x or gt.randn { rows, #g:inputs() }
  return { graph = g, x = x, y = gt.rand { rows, #g:outputs() }, slack = 4 }
end

local function network(layers)
  layers.device = "cpu"
  return gt.sequential(layers)
end

describe("a shared sum", function()
  support.each_device(function(device)
    before_each(function() gt.seed(7) end)

    local function assert_agrees(case)
      local reference <close> = case.graph:clone { engine = "reference" }
      local g <close> = case.graph:clone { device = device, schedule = "steps" }
      engines.assert_same_measures("lifted", engines.measure(reference, case), engines.measure(g, case), case.slack)
    end

    for _, rows in ipairs { 3, 8 } do
      it(("is right in convolutions with and without a stride on %d rows"):format(rows), function()
        assert_agrees(case_of(rows, network {
          input_shape = { 2, 13, 12 }, conv(33, { padding = 1 }), conv(13, { padding = 1 }),
          conv(18, { padding = 1, stride = 2 }), conv(2, { size = 4 }),
        }))
      end)
    end

    it("is right in a convolution that has lost weights", function()
      local g = network { input_shape = { 1, 12, 12 }, conv(6, { padding = 1 }), conv(4, { padding = 1 }) }
      g:prune { fraction = 0.2 }
      assert_agrees(case_of(4, g))
    end)

    it("is right in a convolution of values that two layers gave", function()
      local g = gt.graph { device = "cpu" }
      local x = g:input { 1, 12, 12 }
      local a, b = conv(3, { padding = 1 })(x), conv(2, { padding = 1 })(x)
      local joined = gt.list { a:at(3), a:at(1), x:at(1), b:at(2) }
      g:output(conv(3, { padding = 1 })(joined))
      assert_agrees(case_of(4, g))
    end)

    for _, rows in ipairs { 5, 32 } do
      it(("is right in the gradient of a layer with many calls on %d rows"):format(rows), function()
        local g, layer = gt.graph { device = "cpu" }, gt.DenseMat { units = 35, activation = "tanh" }
        local state = gt.DenseMat { units = 35 }(g:input(4))
        for _ = 1, 7 do state = layer(state) end
        assert_agrees(case_of(rows, g:output(state)))
      end)
    end

    it("is right in the second derivative of narrow layers on many rows #unsanitized", function()
      local g = gt.graph { device = "cpu" }
      local x = g:input(2)
      local h = x
      for _, units in ipairs { 9, 19, 10 } do h = gt.DenseMat { units = units, activation = "tanh" }(h) end
      local u = gt.DenseMat { units = 1 }(h)[1]
      assert_agrees(case_of(4100, g:output { gt.grad(u, x[1]) + gt.grad(gt.grad(u, x[2]), x[2]) }))
    end)

    it("is right in two recurrent layers, whose steps run side by side", function()
      local g = network { input_shape = { 6, 20 }, gt.LSTM { units = 24 }, gt.LSTM { units = 17 } }
      assert_agrees(case_of(10, g))
    end)

    it("is right in a few long sums and maxima", function()
      local g = gt.graph { device = "cpu" }
      local h = gt.DenseMat { units = 203, activation = "tanh" }(g:input(3))
      assert_agrees(case_of(37, g:output { gt.sum(h), gt.max(h), gt.min(h:slice(2, 31)), gt.mean(h * h) }))
    end)

    it("is right in the gradient of a small table", function()
      local g = network { input_dim = 11, gt.Embedding { count = 5, dim = 37 }, gt.DenseMat { units = 2 } }
      assert_agrees(case_of(9, g, gt.rand { 9, 11 }:map(function(v) return v * 5 // 1 + 1 end)))
    end)
  end)
end)
