local engines = require "spec.support.engines"
local gt = require "gtrain"
local support = require "spec.support"

local assert_close, assert_raises = support.assert_close, support.assert_raises

local MASK = { { 1, 0, 0 }, { 0, 0, 0 }, { 1, 0, 1 }, { 0, 0, 1 } }

local function wired(inputs, options)
  local layer = gt.SparseMat(options)
  return layer, gt.sequential { input_dim = inputs, device = "cpu", layer }
end

describe("SparseMat", function()
  engines.each(function(options)
    for _, density in ipairs { 0.02, 0.3, 0.95 } do
      it("matches masked tensor arithmetic at density " .. density, function()
        gt.seed(1)
        local layer = gt.SparseMat { units = 70, density = density }
        local net <close> = gt.sequential(options { input_dim = 90, layer })
        local x, y, weights, bias = gt.randn { 21, 90 }, gt.randn { 21, 70 }, gt.randn { 90, 70 }, gt.randn { 1, 70 }
        local mask = layer:mask "weights"
        layer:set("weights", weights)
        layer:set("bias", bias[1])
        local predicted = x:matmul(weights * mask) + gt.ones({ 21, 1 }):matmul(bias)
        local slope = (predicted - y) * (2 / (21 * 70))
        engines.assert_rounded("outputs", predicted:totable(), net:predict(x))
        net:backward(x, y, "mse")
        engines.assert_rounded("weights", (x:transpose():matmul(slope) * mask):totable(), layer:grad "weights")
        engines.assert_rounded("bias", gt.ones(21):matmul(slope):totable(), layer:grad "bias")
      end)
    end

    it("gives activation(bias) from a unit with no inputs", function()
      local layer = gt.SparseMat { units = 3, mask = MASK, activation = "sin" }
      local net <close> = gt.sequential(options { input_dim = 4, layer })
      layer:set("bias", { 0, 0.5, 0 })
      assert_close({ { math.sin(0.5) }, { math.sin(0.5) } }, net:predict(gt.randn { 2, 4 }):columns(2, 2))
    end)
  end)

  it("takes its connections from a mask", function()
    assert_close(MASK, wired(4, { units = 3, mask = MASK }):mask "weights")
  end)

  it("takes its connections from edges in any order", function()
    local edges = { { 4, 3 }, { 1, 1 }, { 3, 3 }, { 3, 1 } }
    for _, given in ipairs { edges, gt.tensor(edges), gt.tensor(edges, { dtype = "int32" }) } do
      assert_close(MASK, wired(4, { units = 3, edges = given }):mask "weights")
    end
  end)

  it("gives each unit fan_in inputs, drawn evenly", function()
    gt.seed(1)
    local mask = wired(20, { units = 2000, fan_in = 5 }):mask "weights"
    assert_close(gt.ones(2000) * 5, gt.ones(20):matmul(mask))
    assert_close(gt.ones(20) * 500, mask:matmul(gt.ones(2000)), { atol = 80 })
  end)

  it("has the share of connections that density names", function()
    assert_close(0.1, wired(200, { units = 100, density = 0.1 }):mask("weights"):mean(), { atol = 0.005 })
  end)

  it("follows the seed", function()
    local function weights(seed)
      gt.seed(seed)
      return wired(20, { units = 10, fan_in = 3 }):get("weights"):totable()
    end
    assert.same(weights(1), weights(1))
    assert.not_same(weights(1), weights(2))
  end)

  it("shows an absent entry as 0 or nil, and ignores it in set", function()
    local layer = wired(4, { units = 3, mask = MASK })
    layer:set("weights", gt.ones { 4, 3 })
    assert_close(MASK, layer:get "weights")
    assert.is_nil(layer:node("weights", 2, 1))
    assert.equal(1, layer:node("weights", 3, 1):value())
  end)

  it("passes an initializer the entry's position", function()
    local layer = wired(4, { units = 3, mask = MASK, initializer = function(i, j) return 10 * i + j end })
    assert_close({ { 11, 0, 0 }, { 0, 0, 0 }, { 31, 0, 33 }, { 0, 0, 43 } }, layer:get "weights")
  end)

  it("costs only its connections, where a dense layer would have ten billion", function()
    local _, net = wired(100000, { units = 100000, fan_in = 2 })
    assert.equal(300000, net:stats().params)
    assert.same({ 1, 100000 }, net:predict(gt.ones { 1, 100000 }):shape())
    net:close()
  end)

  for _, case in ipairs {
    { "no wiring", "fan_in", {} },
    { "two kinds of wiring", "density", { fan_in = 1, density = 0.5 } },
    { "a fan_in above its inputs", "fan_in", { fan_in = 5 } },
    { "a density above 1", "density", { density = 1.5 } },
    { "a mask of another shape", "mask", { mask = gt.ones { 3, 4 } } },
    { "an edge from no input", "5", { edges = { { 5, 1 } } } },
    { "an edge to no unit", "at most 3", { edges = { { 1, 4 } } } },
    { "an edge given twice", "twice", { edges = { { 1, 2 }, { 3, 3 }, { 1, 2 } } } },
    { "a tensor with an edge to no unit", "edge 2 must be", { edges = gt.tensor { { 1, 1 }, { 1, 4 } } } },
    { "a tensor with a fraction", "edge 1 must be", { edges = gt.tensor { { 1.5, 1 } } } },
    { "a tensor of triples", "edge 1 must be", { edges = gt.ones { 2, 3 } } },
    { "a tensor with an edge twice", "{ 1, 2 } is given", { edges = gt.tensor { { 1, 2 }, { 3, 3 }, { 1, 2 } } } },
  } do
    it("raises on " .. case[1], function()
      case[3].units = 3
      assert_raises(case[2], function() wired(4, case[3]) end)
    end)
  end
end)
