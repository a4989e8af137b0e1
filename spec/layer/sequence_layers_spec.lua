-- LSTM, GRU, SelfAttention and the small layers that go with them.
local figures = require "spec.support.layer_figures"
local gt = require "gtrain"
local support = require "spec.support"
local wave = require "spec.support.wave"

local assert_close, assert_raises = support.assert_close, support.assert_raises

-- The manual's recipes, from PyTorch's tensors to a layer's.
local function load_recurrent(p)
  return {
    weights = gt.cat({ p.weight_ih_l0, p.weight_hh_l0 }, 2):transpose(),
    bias = p.bias_ih_l0 and gt.stack { p.bias_ih_l0, p.bias_hh_l0 },
  }
end

local function load_attention(p)
  return {
    weights = gt.cat { p.in_proj_weight, p["out_proj.weight"] }:transpose(),
    bias = p.in_proj_bias and gt.cat { p.in_proj_bias, p["out_proj.bias"] },
  }
end

local function recurrent_shapes(rows)
  return { weight_ih_l0 = { rows, 3 }, weight_hh_l0 = { rows, 2 }, bias_ih_l0 = { rows }, bias_hh_l0 = { rows } }
end

local ATTENTION_SHAPES =
  { in_proj_weight = { 12, 4 }, in_proj_bias = { 12 }, ["out_proj.weight"] = { 4, 4 }, ["out_proj.bias"] = { 4 } }

-- Each label adds a 0 that comes from an input, so that it is not known when the lookups are planned.
local function embed_and_project(embed, x)
  local labels = gt.list { 4, 1, 4, 2 } + x:reshape { -1 }:slice(1, 4):detach():abs():floor()
  local vectors = embed(labels)
  return gt.cat({ vectors:reshape { -1 }, embed:project((vectors * x):tanh()):reshape { -1 } }):reshape { 4, 8 }
end

local CASES = {
  { "LSTM", gt.LSTM, { units = 2 }, { 4, 3 }, { 4, 2 }, load = load_recurrent, shapes = recurrent_shapes(8) },
  { "LSTM from a state", gt.LSTM, { units = 2, bias = false }, { 4, 3 }, { 4, 2 }, load = load_recurrent,
    shapes = recurrent_shapes(8), state = function(x) return { { x[1], x[2] }, { x[4], x[5] } } end },
  { "GRU", gt.GRU, { units = 2 }, { 4, 3 }, { 4, 2 }, load = load_recurrent, shapes = recurrent_shapes(6) },
  { "GRU from a state", gt.GRU, { units = 2 }, { 4, 3 }, { 4, 2 }, load = load_recurrent, shapes = recurrent_shapes(6),
    state = function(x) return { x[1], x[2] } end },
  { "SelfAttention", gt.SelfAttention, { heads = 2 }, { 3, 4 }, { 3, 4 }, load = load_attention,
    shapes = ATTENTION_SHAPES },
  { "causal SelfAttention", gt.SelfAttention, { heads = 2, causal = true, bias = false }, { 3, 4 }, { 3, 4 },
    load = load_attention, shapes = ATTENTION_SHAPES },
  { "Embedding", gt.Embedding, { count = 5, dim = 3 }, { 4, 3 }, { 4, 8 }, call = embed_and_project,
    load = function(p) return { weights = p.weight } end, shapes = { weight = { 5, 3 } } },
  { "AvgPool2d", gt.AvgPool2d, { size = { 2, 3 }, stride = { 1, 2 } }, { 2, 3, 6 }, { 2, 2, 2 } },
  { "AvgPool2d of each channel", gt.AvgPool2d, {}, { 2, 2, 3 }, { 2, 1, 1 } },
  { "LayerNorm without bias", gt.LayerNorm, { bias = false }, { 2, 4 }, { 2, 4 }, call = gt.map,
    load = function(p) return { scale = p.weight } end, shapes = { weight = { 4 } } },
  { "Activation", gt.Activation, "gelu", { 2, 3 }, { 2, 3 } },
}

local function assert_matches_pytorch(case, device)
  local name, make, options, shape, output_shape = table.unpack(case)
  local expected, layer, weights, gradients = figures[name], make(options), {}, {}
  for key, sizes in pairs(case.shapes or {}) do
    weights[key] = expected[key] and wave(sizes, #key + (key:find "hh" and 1 or 0)) / 2
    gradients[key] = expected[key] and gt.tensor(expected[key]):reshape(sizes)
  end
  local g <close> = gt.graph { device = device }
  local x = g:input(shape)
  local y, last
  if case.call then y = case.call(layer, x) else y, last = layer(x, case.state and case.state(x)) end
  assert.same(output_shape, y.shape)
  if case.state then y = gt.cat { y:reshape { -1 }, last:reshape { -1 } } end
  local loaded = case.load and case.load(weights) or {}
  for _, key in ipairs(layer:names()) do layer:set(key, loaded[key]) end

  local row, total = wave(shape, 0):reshape { 1, -1 }, gt.dot(y, wave({ #y }, 1):totable())
  assert_close({ expected.y }, g:output(y):predict(row), { atol = 2e-6 })
  g:output(total):backward(row)
  for key, gradient in pairs(case.load and case.load(gradients) or {}) do
    assert_close(gradient, layer:grad(key), { atol = 2e-6 })
  end
  if device == "cpu" then assert_close({ expected.x }, g:output(gt.grad(total, x)):predict(row), { atol = 2e-6 }) end
end

describe("a layer with PyTorch's weights has its outputs and gradients:", function()
  support.each_device(function(device)
    for _, case in ipairs(CASES) do
      it(case[1], function() assert_matches_pytorch(case, device) end)
    end
  end)
end)

describe("a sequence layer", function()
  local function model(layer, shape) return gt.sequential { input_shape = shape, device = "cpu", layer } end

  it("draws its first weights from PyTorch's ranges", function()
    gt.seed(1)
    local lstm, attention = gt.LSTM { units = 16 }, gt.SelfAttention { heads = 1 }
    model(lstm, { 1, 8 })
    model(attention, { 1, 24 })
    local weights = attention:get "weights"
    for bound, values in pairs {
      [1 / 4] = gt.cat { lstm:get "weights", lstm:get "bias" }, [(6 / 96) ^ 0.5 + 1e-9] = weights:columns(1, 72),
      [24 ^ -0.5] = weights:columns(73, 96),
    } do
      assert_close({ -bound, bound, bound / 2 }, { values:min(), values:max(), values:abs():mean() }, { rtol = 0.08 })
    end
    assert.equal(0, attention:get "bias":norm())
  end)

  for name, make in pairs { LSTM = gt.LSTM, GRU = gt.GRU } do
    it("continues from its last state, as " .. name, function()
      local g, layer = gt.graph { device = "cpu" }, make { units = 3 }
      local x, rows = g:input { 5, 2 }, gt.randn { 2, 10 }
      local first, state = layer(x:slice(1, 2))
      local whole, rest = layer(x), layer(x:slice(3, 5), state)
      assert_close(g:output(whole):predict(rows), g:output(gt.cat { first, rest }):predict(rows))
    end)
  end

  for name, make in pairs {
    LSTM = function() return gt.LSTM { units = 4 } end,
    SelfAttention = function() return gt.SelfAttention { heads = 2 } end,
  } do
    it("is pruned as if its weights were 0, and called again in a copy, as " .. name, function()
      local g, rows = model(make(), { 3, 4 }), gt.randn { 2, 12 }
      local zeroed = g:clone()
      assert.is_true(g:prune { fraction = 0.5 } > 0)
      zeroed:layer(1):set("weights", g:layer(1):get "weights")
      assert_close(zeroed:predict(rows), g:predict(rows))
      local copy = g:clone()
      assert_close(zeroed:predict(rows), copy:output((copy:layer(1)(copy:inputs():reshape { 3, 4 }))):predict(rows))
    end)
  end

  it("drops each attention weight in training, and only then", function()
    gt.seed(1)
    local layer = gt.SelfAttention { heads = 1, dropout = 0.5, bias = false }
    local g, rows = model(layer, { 2, 1 }), gt.tensor { { 1, 10 } }:expand { 400, 2 }
    layer:set("weights", { { 0, 0, 1, 1 } })
    assert_close({ 5.5, 5.5 }, g:predict(rows)[1])
    local seen = {}
    for _, value in ipairs(g:trace(rows, rows, "mse")[g:outputs()[1]:id()]) do seen[value] = true end
    assert.same({ [0] = true, [1] = true, [10] = true, [11] = true }, seen)
  end)

  it("refuses inputs, states and options that do not fit", function()
    local g = gt.graph()
    local x = g:input { 2, 3 }
    assert_raises("need the shape { steps, width }, got 6", function() gt.GRU { units = 2 }(x:reshape(6)) end)
    assert_raises("must have the shape 2 x 3, got 3 x 2", function() gt.LSTM { units = 3 }(x, x:transpose()) end)
    assert_raises("the state must have the shape 2, got 3", function() gt.GRU { units = 2 }(x, x:at(1)) end)
    assert_raises("the width 3 cannot be shared out among 2 heads", function() gt.SelfAttention { heads = 2 }(x) end)
    assert_raises("the limit is", function() gt.LSTM { units = 1e6 }(x) end)
    assert_raises("a stride needs a size", function() gt.AvgPool2d { stride = 2 } end)
    assert_raises("a function or a name", function() gt.Activation() end)
    assert.same({ 6, 0 }, { g:size().nodes, #g:layers() })
  end)
end)

describe("attention with a mask", function()
  support.each_device(function(device)
    it("gives the real steps what they get without the padding, and the same gradients", function()
      local function run(x, mask)
        gt.seed(1)
        local g <close>, layer = gt.graph { device = device }, gt.SelfAttention { heads = 2 }
        local inputs = g:input { #x // 16, 16 }
        local y = layer(inputs, { mask = mask and gt.less(inputs:at(1, 2), 50) })
        g:output(y:slice(1, 9)):backward({ x }, gt.ones { 1, 9 * 16 }, "mse")
        return { g:predict { x }:totable(), layer:grad "weights":totable() }
      end
      local real = gt.randn(9 * 16):totable()
      local padded = gt.cat { gt.tensor(real), gt.ones(3 * 16) * 99 }:totable()
      support.assert_close(run(real), run(padded, true))
    end)
  end)

  it("refuses one that does not fit, and ignores a recurrent layer's state", function()
    local x, layer = gt.graph { device = "cpu" }:input { 3, 4 }, gt.SelfAttention { heads = 1 }
    support.assert_raises("a mask goes in a table", function() layer(x, x:at(1, 2)) end)
    support.assert_raises("one item for each of 3 steps, got 4", function() layer(x, { mask = x:at(1) }) end)
    assert.same({ 3, 4 }, layer(gt.GRU { units = 4 }(x)).shape)
  end)

  it("tells a bare mask from a state, whatever their sizes", function()
    for _, size in ipairs { { 4, 4 }, { 8, 4 }, { 1, 4 }, { 48, 48 } } do
      local x, layer = gt.graph { device = "cpu" }:input(size), gt.SelfAttention { heads = 1 }
      for _, mask in ipairs { gt.less(x:at(1, 2), 0), x:slice(1, 1, 2) * 2, x:at(1):slice(1, 3) } do
        support.assert_raises("a mask goes in a table", function() layer(x, mask) end)
      end
      for _, recurrent in ipairs { gt.GRU, gt.LSTM } do
        assert.same(size, layer(recurrent { units = size[2] }(x)).shape)
      end
    end
  end)
end)
