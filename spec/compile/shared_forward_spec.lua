-- The programs of a large graph share one lifting of its forward pass.
local core = require "gtrain.core"
local gt = require "gtrain"
local support = require "spec.support"

local LARGE = 1 << 19 -- nodes

local function hidden(x) return gt.DenseMat { units = 16, activation = "tanh" }(x) end

local function head(x) return gt.DenseMat { units = 4 }(x) end

-- With how many of the four calls share the last lifting.
local MODELS = {
  dense = { 4, function(g, x) g:output(head(hidden(x))) end },
  pruned = { 3, function(g, x) g:output(head(hidden(x))):prune { fraction = 0.4 } end },
  ["with computed weights"] = { 3, function(g, x) g:output(head(hidden(x) * (g:param(0.5):exp() + g:param(1)))) end },
  ["with a training flag"] = { 2, function(g, x) g:output(head(hidden(x) * (1 + g:training()))) end },
  ["with a softmax"] = { 1, function(g, x) g:output(gt.Softmax {}(head(hidden(x)))) end },
}

local CALLS = { "step", "evaluate", "predict", "backward" }

local function build(define, settings, ballast)
  gt.seed(1)
  local g = gt.graph(settings)
  define(g, g:input(12))
  if ballast then core.add_leaves(g, "random", ballast, "ballast") end
  return g
end

-- Each call starts from the same parameters.
local function results_of(g, order, loss, y)
  gt.seed(2)
  local x, start, results = gt.randn { 6, 12 }, g:get_params(), {}
  local options = { loss = loss, optimizer = gt.optim.sgd {} }
  local calls = {
    step = function() return { g:step(x, y, options), g:get_params():totable() } end,
    evaluate = function() return g:evaluate({ x = x, y = y }, loss).loss end,
    predict = function() return g:predict(x):totable() end,
    backward = function() return { g:backward(x, y, loss), g:get_grads():totable() } end,
  }
  for _, i in ipairs(order) do
    results[i] = calls[CALLS[i]]()
    g:set_params(start)
  end
  return results
end

local LABELS = { 1, 2, 3, 4, 1, 2 }

describe("the programs of a large graph", function()
  support.each_device(function(device)
    for name, model in pairs(MODELS) do
      it("agree with the reference, in any order, for a model " .. name, function()
        local loss = gt.loss.cross_entropy { label_smoothing = 0.1, class_weights = { 1, 2, 3, 4 } }
        local reference <close> = build(model[2], { engine = "reference" })
        local g <close> = build(model[2], { device = device }, LARGE)
        local results = results_of(g, { 1, 2, 3, 4 }, loss, LABELS)
        support.assert_close(results_of(reference, { 1, 2, 3, 4 }, loss, LABELS), results)
        assert.same({ 4, model[1] }, { core.count_plans(g) })
        local reversed <close> = build(model[2], { device = device }, LARGE)
        assert.same(results, results_of(reversed, { 4, 3, 2, 1 }, loss, LABELS))
      end)
    end
  end)

  it("follow a constant, the outputs and an edit", function()
    local g <close> = gt.graph()
    local x, a, b = g:input(1)[1], g:const(2), g:const(2)
    local weight = g:param(1)
    local sum = weight * (a * x):relu() + g:param(10) * (b * x):relu()
    core.add_leaves(g, "random", LARGE, "ballast")
    local function loss(name) return g:evaluate({ x = { 1 }, y = { 0 } }, name).loss end
    assert.equal(22, g:output(sum):predict { 1 }:sum())
    b:set(3)
    assert.equal(32, loss "mae")
    g:output(weight)
    assert.equal(1, loss "mse")
    g:output(sum):prune { weight }
    assert.equal(900, loss "mse")
  end)
end)
