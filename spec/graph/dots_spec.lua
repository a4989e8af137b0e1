-- A long sum of products is stored without its multiplies and adds. No script may be able to tell.
local core = require "gtrain.core"
local gt = require "gtrain"
local support = require "spec.support"

local WIDTH = 9

-- The same nodes in the same order as gt.dot makes, but one at a time.
local function plain_dot(a, b)
  local products = {}
  for i = 1, #a do products[i] = a[i] * b[i] end
  return gt.sum(products)
end

local function parameters(g, count)
  local list = {}
  for i = 1, count do list[i] = g:param(math.random() - 0.5) end
  return list
end

-- Dots of every kind of list: weights, shared and private sources, constants among them, and one list twice.
local function random_model(seed, dot)
  math.randomseed(seed)
  local g = gt.graph { device = "cpu", precision = "f64" }
  local lists, results = { g:input(WIDTH), parameters(g, WIDTH), parameters(g, WIDTH) }, {}
  local function any() return lists[math.random(#lists)] end
  local makers = {
    function() return gt.list(any()):tanh() end,
    function() return gt.list(any()) - gt.list(any()) end,
    function() return gt.list(any()) * gt.list(any()) end,
    function()
      local mixed, a, b = {}, any(), any()
      for i = 1, WIDTH do mixed[i] = (math.random() < 0.5 and a or b)[math.random(WIDTH)] end
      return mixed
    end,
    function()
      local x, y = any(), {}
      for j = 1, WIDTH do y[j] = (dot(parameters(g, WIDTH), x) + g:param(0.1)):tanh() end
      return y
    end,
    function()
      local weights, other = any(), any()
      local _, y = gt.scan(function(state, item)
        local scaled = state * item
        local sum = dot(weights, scaled) - dot(other, weights) + dot(state, scaled)
        return (scaled + sum):sin(), sum:tanh()
      end, gt.list(any()), gt.list(any()))
      return y
    end,
  }
  for _ = 1, 6 do
    lists[#lists + 1] = makers[math.random(#makers)]()
    results[#results + 1] = dot(lists[#lists], any()) + dot(any(), lists[1])
  end
  return g:output(results)
end

local function twins(seed) return random_model(seed, gt.dot), random_model(seed, plain_dot) end

local function structure(g)
  local m = g:matrices()
  return { m.op_type:totable(), m.operands:totable(), m.param_values:totable(), m.input_ids, m.output_ids, g:stats() }
end

local function describe_nodes(g)
  local texts = {}
  for id = 1, g:size().nodes do
    local exists, node = pcall(g.node, g, id)
    texts[id] = exists and tostring(node) or "removed"
  end
  return texts
end

local function examples(g)
  gt.seed(1)
  return gt.randn({ 3, #g:inputs() }, { dtype = "float64" }), gt.randn({ 3, #g:outputs() }, { dtype = "float64" })
end

local function results(g)
  local x, y = examples(g)
  return { g:predict(x):totable(), g:backward(x, y, "mse"), g:get_grads():totable() }
end

local TIGHT = { rtol = 1e-7, atol = 1e-10 }

local function hidden_product(g) return g:outputs()[1]:operands()[2]:operands()[2] end

describe("a graph of dots, beside one of plain nodes,", function()
  for seed = 1, 12 do
    it("has the same nodes and results, with seed " .. seed, function()
      local g <close>, plain = twins(seed)
      support.assert_close(results(plain:configure { engine = "reference" }), results(g), TIGHT)
      local bytes = g:size().bytes
      assert.same(describe_nodes(plain), describe_nodes(g))
      assert.same({ core.fingerprint(plain), core.signature(plain) }, { core.fingerprint(g), core.signature(g) })
      assert.same(structure(plain), structure(g))
      support.assert_close(plain:trace((examples(g))):totable(), g:trace((examples(g))):totable(), TIGHT)
      for id = 1, g:size().nodes do
        local is_invariant, value = pcall(function() return plain:node(id):value() end)
        assert.equal(is_invariant, (pcall(function() return g:node(id):value() end)))
        if is_invariant then
          support.assert_close({ value, plain:node(id):grad() }, { g:node(id):value(), g:node(id):grad() }, TIGHT)
        end
      end
      assert.equal(bytes, g:size().bytes) -- reading expands nothing
    end)
  end

  for name, change in pairs {
    ["a hidden node as an operand"] = function(g) g:output { hidden_product(g) * 2, g:outputs()[2] } end,
    ["a hidden node replaced"] = function(g) g:replace(hidden_product(g), 0.5) end,
    ["a pruned weight"] = function(g) g:prune { g:params()[2] } end,
    ["a derivative"] = function(g) g:output(gt.grad(g:outputs()[6], g:inputs())) end,
    ["a derivative in a map"] = function(g)
      local x, weights = g:inputs(), table.move(g:params(), 1, WIDTH, 1, {})
      g:output(gt.map(function(item)
        return gt.grad(gt.dot(x * item, weights):sin(), item) + gt.dot(x, weights)
      end, gt.list(g:outputs())))
    end,
    ["a map that is expanded and then fails"] = function(g)
      local hidden = hidden_product(g)
      assert.is_false(pcall(gt.map, function(item) error(tostring(hidden * item)) end, gt.list(g:outputs())))
    end,
    ["an edit, new dots and another edit"] = function(g)
      g:connect(g:inputs()[1], g:outputs()[1], 0.5)
      g:output { gt.dot(g:inputs(), g:inputs():sin()), g:outputs()[1] }
      g:connect(g:inputs()[2], g:outputs()[1], 0.25)
    end,
    ["saving and loading"] = function(g)
      local path = support.temporary_file "model.gtrain"
      g:save(path)
      return gt.load(path, { device = "cpu" })
    end,
    cloning = function(g) return g:clone() end,
  } do
    it("stays the same, with its handles, after " .. name, function()
      for seed = 1, 3 do
        local g, plain = twins(seed)
        local last, product = g:outputs()[6], g:outputs()[6]:operands()[2]:operands()[2]
        local view = g:view { outputs = { last } }
        local before = { tostring(last), tostring(product), view:predict((examples(g))):totable() }
        g, plain = change(g) or g, change(plain) or plain
        assert.same(structure(plain), structure(g))
        support.assert_close(results(plain), results(g), TIGHT)
        assert.same({ before[1], before[2] }, { tostring(last), tostring(product) })
        support.assert_close(plain:view { outputs = { plain:node(last:id()) } }:predict((examples(g))):totable(),
          view:predict((examples(g))):totable(), TIGHT)
      end
    end)
  end

  it("gives a view from a hidden node the same results", function()
    local function through_view(g)
      local inputs = table.move(g:inputs(), 1, WIDTH, 2, { hidden_product(g) })
      return g:view { inputs = inputs, outputs = g:outputs() }:predict(gt.ones(WIDTH + 1)):totable()
    end
    local g, plain = twins(1)
    support.assert_close(through_view(plain), through_view(g), TIGHT)
  end)
end)

describe("the hashes of a graph", function()
  local function hashes(swapped, add)
    local g <close> = gt.graph()
    local x, w, sum = g:input(WIDTH), parameters(g, WIDTH), nil
    local first = gt.sum(w) -- so that the weights are met in one order
    if swapped then x[2], x[5] = x[5], x[2] end
    for i = 1, add and WIDTH or 0 do sum = sum and add(sum, w[i] * x[i]) or w[i] * x[i] end
    g:output { first, sum or gt.dot(w, x) }
    return core.fingerprint(g), (core.signature(g))
  end

  it("tell which factors are paired, however a sum is written", function()
    local function append(sum, term) return sum + term end
    local function prepend(sum, term) return term + sum end
    for _, add in ipairs { false, append, prepend } do
      local fingerprint, signature = hashes(false, add)
      local other_fingerprint, other_signature = hashes(true, add)
      assert.is_true(fingerprint ~= other_fingerprint and signature ~= other_signature)
    end
  end)
end)

describe("a run on dots", function()
  local function model() return gt.sequential { input_dim = WIDTH, device = "cpu", gt.DenseMat { units = 2 } } end
  local function expanded(g)
    assert.is_false(pcall(g.prune, g, g:inputs()))
    return g
  end

  it("resumes whether or not either graph has been expanded", function()
    local data = { x = gt.ones { 2, WIDTH }, y = gt.ones { 2, 2 } }
    for _, graphs in ipairs { { model(), expanded(model()) }, { expanded(model()), model() } } do
      local options = { loss = "mse", checkpoint = support.temporary_folder() .. "/run.gtrain", progress = false }
      graphs[1]:fit(data, options)
      options.resume = true
      graphs[2]:fit(data, options)
      assert.same(graphs[1]:get_params():totable(), graphs[2]:get_params():totable())
    end
  end)

  it("is left as it is stored by minimize, which names its parameters", function()
    local g <close> = gt.sequential { input_dim = WIDTH, gt.DenseMat { units = WIDTH }, gt.DenseMat { units = 1 } }
    g:freeze(g:layer(1))
    local x, bytes = gt.randn { 40, WIDTH }, g:size().bytes
    local result = g:minimize({ x = x, y = gt.randn(40) }, { progress = false })
    assert.is_true(result.errors[g:layer(2):node("bias", 1)] > 0)
    assert.equal(bytes, g:size().bytes)
  end)

  it("is drawn with the names of the parameters after them", function()
    local g <close> = gt.sequential { input_dim = WIDTH, gt.DenseMat { units = 2 }, gt.DenseMat { units = 1 } }
    local path = support.temporary_file "model.dot"
    g:export(path, { by = "nodes" })
    assert.matches("densemat_2.bias[1]  #" .. g:layer(2):node("bias", 1):id(), support.read_file(path), 1, true)
  end)
end)

describe("a node that a dot hides", function()
  it("has a gradient if it is the same for all rows, and passes it on", function()
    local g <close> = gt.graph { device = "cpu" }
    local x, a = g:input(WIDTH), g:param(0):exp()
    x[1], x[2] = a, 1
    local weights = {}
    for i = 1, WIDTH do weights[i] = g:param(i + 1) end
    local first_product = g:size().nodes + 2 -- after the constant
    g:output(gt.dot(weights, x)):backward(gt.zeros(WIDTH), { 0 }, "mse")
    -- The output is 2 + 3, so the loss has the slope 10.
    support.assert_close({ 20, 10 }, { a:grad(), g:node(first_product):grad() })
  end)

  it("is named when it is the first to overflow", function()
    local layer = gt.DenseMat { units = 2, initializer = function(i, j) return i == 3 and j == 2 and 1e30 or 0 end }
    local g <close> = gt.sequential { input_dim = 8, device = "cpu", layer }
    -- 8 inputs, 16 weights and 2 biases come first, then the first unit's 8 products.
    support.assert_raises("node 37 (multiply) is the first that is infinite",
      function() g:step(gt.ones(8) * 1e30, { 0, 0 }, { loss = "mse", optimizer = gt.optim.sgd { lr = 1 } }) end)
  end)

  it("cannot escape from a map", function()
    local g <close> = gt.graph()
    local escaped
    gt.map(function(row)
      escaped = gt.dot(row, row):operands()[2]
      return row[1]
    end, g:input { 2, WIDTH })
    support.assert_raises("it escaped from the function of a gt.map", function() return escaped + 1 end)
  end)
end)

describe("a long list that several dots read", function()
  for name, between in pairs {
    nothing = function() end,
    ["a map that fails"] = function(g, a, b)
      pcall(gt.map, function()
        gt.dot(a, b)
        error "no"
      end, g:range(2))
    end,
    ["an expansion"] = function(_, a, b) return gt.dot(a, b):operands()[1] + 1 end,
    ["a small map"] = function(g, a, b) gt.map(function(k) return gt.dot(b, a) * k end, g:range(2)) end,
  } do
    it("gives the right sums after " .. name, function()
      local g <close> = gt.graph { device = "cpu" }
      local x = g:input { 128, 32 }
      local a, b, c = x:at(1), x:at(2), x:at(3)
      between(g, a, b)
      g:output { gt.dot(c, x:at(4)), gt.dot(a, b), gt.dot(a, c), gt.dot(x:at(1), a), gt.dot(b, b) }
      local rows = ((gt.arange(4096) + 31) / 32):floor():reshape { 1, 4096 } -- x:at(i) holds i
      assert.same({ { 32 * 12, 32 * 2, 32 * 3, 32, 32 * 4 } }, g:predict(rows):totable())
    end)
  end
end)

describe("an inline loss with dots", function()
  it("adds its nodes once", function()
    local g <close> = gt.sequential { input_dim = WIDTH, device = "cpu", gt.DenseMat { units = WIDTH } }
    local function step() g:backward(gt.ones(WIDTH), gt.ones(WIDTH), gt.loss.custom(gt.dot)) end
    step()
    step()
    local size = g:size()
    for _ = 1, 50 do step() end
    assert.same(size, g:size())
  end)
end)
