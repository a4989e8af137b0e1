-- A body that is stored once, against the same graph unrolled and against plain loops.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local random = require "spec.support.random_graphs"
local random_repeats = require "spec.support.random_repeats"
local support = require "spec.support"

local assert_close, assert_raises, stored = support.assert_close, support.assert_raises, random_repeats.stored

local function describe_nodes(g, step)
  local lines = {}
  for id = 1, g:size().nodes, step do
    local exists, node = pcall(g.node, g, id)
    lines[#lines + 1] = exists and tostring(node) or "removed"
  end
  return lines
end

-- Any edit unrolls a graph, and this one changes nothing.
local function unrolled(g)
  local copy = g:clone()
  copy:prune {}
  return copy
end

local function measure(g)
  gt.seed(5)
  return engines.measure(g, { x = random.matrix(3, #g:inputs()), y = random.matrix(3, #g:outputs()) })
end

describe("a random model of stored repeats", function()
  for seed = 1, 30 * random.ROUNDS do
    it("has the nodes, counts and results of its loops, also from a file, for seed " .. seed, function()
      local g <close> = stored(random_repeats.model, seed, gt)
      local whole <close> = unrolled(g)
      local path, step = support.temporary_file "model.gtrain", g:size().nodes // 3000 + 1
      g:save(path)
      local loaded <close> = gt.load(path, { device = "cpu" })
      local expected = describe_nodes(whole, step)
      assert.same(expected, describe_nodes(g, step))
      assert.same(expected, describe_nodes(loaded, step))
      local counts, large = whole:stats(), random_repeats.make_large(g:clone()):stats()
      assert.same(counts, g:stats())
      assert.same({ counts.nodes, counts.params, counts.inputs }, { large.nodes, large.params, large.inputs })
      assert.near(counts.edges, large.edges, counts.edges / 50)
      local looped <close> = random_repeats.model(seed, random_repeats.loops)
      expected = measure(looped:configure { engine = "reference" })
      engines.assert_same_measures("stored", expected, measure(g), 10)
      engines.assert_same_measures("loaded", expected, measure(loaded), 10)
    end)

    it("is pruned and grown as its loops are, for seed " .. seed, function()
      local results = {}
      for i, g in ipairs { random_repeats.model(seed, random_repeats.loops), stored(random_repeats.model, seed, gt) } do
        local layer = g:layer(#g:layers())
        for _, own in ipairs(g:layers()) do layer = own:names()[1] == "weights" and own or layer end
        g:configure { engine = "reference" }:prune { fraction = 0.5, layers = { layer } }
        gt.seed(2)
        layer:grow(5)
        layer:set("weights", layer:get "weights" + 0.1)
        results[i] = measure(g)
        g:close()
      end
      engines.assert_same_measures("edited", results[1], results[2])
    end)
  end
end)

describe("a stored repeat", function()
  local function recurrence(steps)
    gt.seed(1)
    local g = gt.graph { device = "cpu" }
    return g:output(select(2, gt.LSTM { units = 64 }(g:input { steps, 1 })))
  end

  it("takes memory for its body, and counts all its nodes", function()
    local short, long = recurrence(100), recurrence(100000)
    assert.is_true(long:size().bytes - short:size().bytes < 99900 * 20) -- the inputs
    local one_more = recurrence(101):stats()
    for _, name in ipairs { "nodes", "edges" } do
      assert.equal(short:stats()[name] + 99900 * (one_more[name] - short:stats()[name]), long:stats()[name])
    end
  end)

  it("may have 1e12 nodes, of which each can be looked at", function()
    local g = gt.graph { device = "cpu" }
    local x, weights = g:input(256), gt.list(random.list(256 * 256, function() return g:param(0) end), { 256, 256 })
    local function layer(state)
      return gt.list(random.list(256, function(j) return gt.dot(state, weights:at(j)) end))
    end
    local steps = gt.list(random.list(3000, function(i) return x[i % 256 + 1] end))
    local y = gt.map(function(first)
      return gt.scan(function(state, item) return layer(state) + item end, x * first, steps)[1]
    end, steps)
    assert.is_true(g:output(y):stats().nodes > 1e12)
    assert.is_true(g:size().bytes < 2e6)
    local sum, item = table.unpack(y[3000]:operands())
    assert.same({ "add", steps[3000]:id() }, { sum:op(), item:id() })
    assert.equal(weights[256], sum:operands()[2]:operands()[2])
    assert_raises("stored by itself", function() g:prune(item) end)
    assert_raises("unrolled, which would store", function() g:predict(gt.ones(256)) end)
    assert.equal(y[3000], g:outputs()[3000])
  end)

  it("lets an instance's inner node be read, and a layer's unit", function()
    local g, layer = gt.graph { device = "cpu" }, gt.DenseMat { units = 2, initializer = 1, activation = "relu" }
    local y = stored(gt.map, layer, g:input { 3, 2 })
    g:output { y[6]:operands()[1], layer:unit(1), y[6] }
    assert_close({ { -11, 3, 0 } }, g:predict { { 1, 2, 3, 4, -5, -6 } })
  end)

  it("has values where it does not vary", function()
    local g = gt.graph { device = "cpu" }
    local w = g:param(2)
    local y = stored(gt.map, function(i) return (i * w) ^ 2 end, g:range(3))
    assert_close({ 36, 56 }, { y[3]:value(), gt.sum(y):value() })
    g:output { gt.sum(y) * g:input(1)[1] }:backward { { 3 } }
    assert_close({ 3, 3 * 14 * 4 }, { y[2]:grad(), w:grad() })
  end)

  it("goes with a function that fails, even if that unrolled the graph", function()
    local g = gt.graph { device = "cpu" }
    local x = g:input { 3, 2 }
    local y = stored(gt.map, function(row) return gt.select(row[1], row[2], -1) end, x)
    local before = g:output(y):size().nodes
    for _, unrolls in ipairs { false, true } do
      assert.error_matches(function()
        stored(gt.map, function(row)
          gt.map(function(v) return gt.select(v, v, y[2]) end, row)
          if unrolls then gt.grad(row[1] * row[2], row) end
          error "stop"
        end, x)
      end, "stop")
      assert.equal(before, g:size().nodes)
      g:output { y[1], y[2], y[3], gt.select(x[1], 7, 8) }
      assert_close({ { 2, -1, 6, 7 } }, g:predict { { 1, 2, 0, 4, 5, 6 } })
      before = g:size().nodes
    end
  end)

  it("names the instance whose value is not finite", function()
    local g = gt.graph { device = "cpu" }
    local y = stored(gt.map, function(v) return v:log() * g:param(1) end, g:input(3))
    assert_raises(("node %d (log) is the first that is NaN"):format(y[3]:operands()[1]:id()), function()
      g:output(y):fit({ x = { { 1, 1, -1 } }, y = { { 0, 0, 0 } } }, { loss = "mse", progress = false })
    end)
  end)

  it("trains through a view, with weights for the rows and with a custom loss", function()
    local results = {}
    for i, using in ipairs { random_repeats.loops, gt } do
      local g <close> = stored(random_repeats.model, 3, using)
      local data = { x = gt.rand { 4, 24 }, y = gt.rand { 4, 2 }, weights = { 1, 2, 3, 4 } }
      local loss = gt.loss.custom(function(y_true, y_pred) return gt.sum(gt.map(gt.max, y_true, y_pred)) end)
      g:view { inputs = g:inputs(), outputs = g:outputs():slice(2, 3) }:fit(data, { loss = loss, progress = false })
      results[i] = g:get_params()
    end
    assert_close(results[1], results[2], { rtol = 1e-4, atol = 1e-5 })
  end)
end)
