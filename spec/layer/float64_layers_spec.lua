-- Layers in a graph of doubles.
local float64 = require "spec.support.float64"
local gt = require "gtrain"

local assert_tight, doubles, X, Y = float64.assert_tight, float64.doubles, float64.X, float64.Y
local fit_options, dense, sequence = float64.fit_options, float64.dense, float64.sequence

describe("a layer in a float64 graph", function()
  it("takes first values as they are given", function()
    local function tenth() return 0.1 end
    local custom = gt.layer { call = function(self) return self:param("weights", { 1, 1 }, { { 0.1 } })[1] end }
    for _, layer in ipairs {
      gt.DenseMat { units = 1, initializer = 0.1 }, gt.DenseMat { units = 1, initializer = tenth }, custom,
      gt.DenseMat { units = 1, initializer = 0.1 }:build(1), gt.Embedding { count = 1, dim = 1, initializer = tenth },
      gt.Network { edges = { { "a", "b" } }, inputs = { "a" }, outputs = { "b" }, initializer = 0.1 },
      gt.Network { edges = { { "a", "b", 0.1 } }, inputs = { "a" }, outputs = { "b" } },
    } do
      local g <close> = sequence(1, layer)
      assert.same({ { 0.1 } }, g:predict { 1 }:totable())
    end
  end)

  it("keeps values that were set before it joined", function()
    local layer = dense(1):build(1)
    layer:set("weights", { { 0.1 } })
    assert.equal("float32", layer:get "weights":dtype())
    local _ <close> = sequence(1, layer)
    assert.same({ { 0.1 } }, layer:get "weights":totable())
    assert.same({ 0.1, 0 }, layer:generate_sparse_matrix_block({ 1 }, 1).param_values:totable())
  end)

  it("draws what it does in float32", function()
    local function draw(precision)
      gt.seed(3)
      local g <close> = gt.sequential { precision = precision, input_dim = 3, dense(4), gt.LayerNorm {} }
      return g:get_params():totable()
    end
    assert.same(draw "f32", draw "f64")
  end)

  it("standardizes columns that float32 cannot tell apart", function()
    for _, x in ipairs { { 1 - 2 ^ -40, 1 + 2 ^ -40 }, doubles { 1e100, 3e100 }, gt.tensor({ 1 << 30, (1 << 30) + 2 },
      { dtype = "int32" }) } do
      local g <close> = sequence(1, gt.Standardize { x = x })
      assert_tight({ { -1 }, { 1 } }, g:predict(x))
    end
  end)

  it("normalises by the row and by the batch", function()
    local mean, variance = -0.5 / 3, (0.01 + 0.49 + 1.69) / 3 - (0.5 / 3) ^ 2
    local by_row <close>, layer = sequence(3, gt.LayerNorm {}), gt.BatchNorm {}
    assert_tight((doubles(X) - mean) / math.sqrt(variance + 1e-5), by_row:predict(X))
    local by_batch <close> = sequence(1, layer)
    by_batch:step(X, Y, { loss = "mse", optimizer = gt.optim.sgd { lr = 0 } })
    assert_tight({ { 0.1 * mean }, { 0.9 + 0.1 * variance * 1.5 } }, { layer:get "mean", layer:get "variance" })
  end)

  it("is pruned by all digits of magnitudes and scores", function()
    local layer = dense(1)
    local g <close> = sequence(3, layer)
    layer:set("weights", { { 1 + 2e-12 }, { -1 - 1e-12 }, { 1 } })
    g:prune { count = 1 }
    assert.same({ { 1 }, { 1 }, { 0 } }, layer:mask "weights":totable())
    g:prune { count = 1, scores = function() return { -1, -1 - 1e-12 } end }
    g:compact()
    assert.same({ { 1 + 2e-12 }, { 0 }, { 0 } }, layer:get "weights":totable())
  end)

  it("grows and rewires by all digits of the gradients", function()
    local x, y = { { 0.5, 1, 1 + 1e-12, 1 - 1e-12 } }, { 7 }
    local function sparse() return gt.SparseMat { units = 1, edges = { { 1, 1 } } } end
    local grown, rewired = sequence(4, sparse()), sequence(4, sparse())
    grown:layer(1):grow { count = 1, x = x, y = y, loss = "mse" }
    assert.same({ { 1, 1 }, { 3, 1 } }, grown:layer(1):edges():totable())
    rewired:fit({ x = x, y = y }, fit_options { epochs = 4, rewire = { method = "rigl", every = 1, fraction = 1 } })
    assert.same({ { 3, 1 } }, rewired:layer(1):edges():totable())
  end)
end)
