-- gt.map and gt.scan, against arithmetic and against the plain loops that they stand for.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local random = require "spec.support.random_graphs"
local support = require "spec.support"

local assert_close, assert_raises = support.assert_close, support.assert_raises

local function graph() return gt.graph { device = "cpu" } end

local function values(g, list, row) return g:output(list):predict({ row })[1]:totable() end

local loops = {}

function loops.map(fn, x, other)
  return gt.list(random.list(x.shape and x.shape[1] or #x, function(i) return fn(x:at(i), other and other:at(i)) end))
end

function loops.scan(fn, state, x)
  local outputs = {}
  for i = 1, x.shape[1] do state, outputs[i] = fn(state, x:at(i)) end
  return state, gt.list(outputs)
end

describe("gt.map", function()
  engines.each(function(options)
    it("runs its function once, and shares the parameters that it makes", function()
      local g <close> = gt.graph(options())
      local x, runs, w = g:input { 3, 2 }, 0, nil
      local y = gt.map(function(pair, place)
        runs, w = runs + 1, g:param(2)
        return pair * w + place * x[1]
      end, x, g:range(3))
      assert.same({ 1, { 3, 2 }, 1 }, { runs, y.shape, #g:params() })
      assert_close({ 3, 5, 8, 10, 13, 15 }, values(g, y, { 1, 2, 3, 4, 5, 6 }))
      g:output { gt.sum(y) }:backward { { 1, 2, 3, 4, 5, 6 } }
      assert_close(21, w:grad())
    end)
  end)

  it("stacks nodes, numbers, items and outside nodes, and nests", function()
    local g = graph()
    local x = g:input { 2, 2 }
    local mixed = gt.map(function(row) return { row[2], 7, x[1] } end, x)
    assert.same({ 2, 3 }, mixed.shape)
    assert_close({ 2, 7, 1, 4, 7, 1 }, values(g, mixed, { 1, 2, 3, 4 }))
    local square = gt.map(function(row)
      return gt.map(function(column) return gt.dot(row, column) end, x:transpose())
    end, x)
    assert.same({ 2, 2 }, square.shape)
    assert_close({ 7, 10, 15, 22 }, values(g, square, { 1, 2, 3, 4 }))
  end)

  it("gives each item nodes that can be edited alone", function()
    local g = graph()
    local y = gt.map(function(v) return v:exp() * 2 end, g:input(3))
    g:output(y):replace(y[1]:operands()[1], 5)
    g:replace(y[3], y[3] + 1)
    assert_close({ { 10, 2, 3 } }, g:predict { { 0, 0, 0 } })
    y[2]:operands()[2]:set(4) -- the items share it
    assert_close({ { 20, 4, 5 } }, g:predict { { 0, 0, 0 } })
  end)

  it("counts every path to the node of a derivative", function()
    local g = graph()
    local x = g:input(2)
    assert_close({ 6, 3 }, values(g, gt.map(function(v) return gt.grad(v * x[1], v) end, x), { 3, 4 }))
    assert_close({ 108, 0 }, values(g, gt.map(function(v) return gt.grad(v * v, x[1]) end, x * x), { 3, 4 }))
    assert_close({ 6, 8 }, values(g, gt.map(function(a, b) return gt.grad(a * b, a) end, x, x), { 3, 4 }))
  end)

  it("plans a layer as one product", function()
    local g = graph()
    g:output(gt.map(gt.DenseMat { units = 16 }, g:input { 5, 16 }))
    assert.equal(1, select(2, tostring(g:plan()):gsub("dense", "")))
  end)

  it("works in a custom loss, which keeps its parameters over an edit", function()
    local g = graph()
    local w = g:param(1)
    g:output(g:input(2) * w)
    local loss = gt.loss.custom(function(_, y) return gt.sum(gt.map(function(v) return v * g:param(3) end, y)) end)
    assert_close(9, g:backward({ { 1, 2 } }, { 0 }, loss))
    g:replace(w, w * 2)
    assert_close({ 18, 2 }, { g:backward({ { 1, 2 } }, { 0 }, loss), #g:params() })
  end)

  it("refuses lists that do not fit, and results that are not nodes", function()
    local g = graph()
    local x = g:input { 2, 3 }
    assert_raises("dimension of list 2 is 3, but that of list 1 is 2", function() gt.map(gt.dot, x, x:at(1)) end)
    assert_raises("the items of a flat list are nodes", function() gt.map(gt.Softmax(), x:at(1)) end)
    assert_raises("there is no graph to add to", function() gt.map(gt.sum, { { 1 } }) end)
    assert_raises("the function's result must be a list or a node, got nil", function() gt.map(function() end, x) end)
    assert_raises("belongs to another graph", function() gt.map(function() return graph():input(1) end, x) end)
  end)

  it("finds the graph in its function, if all items are numbers", function()
    local g, other = graph(), graph():input(1)
    local x, cell = g:input(1)[1], gt.DenseMat { units = 1, initializer = 2 }
    local model = { parts = { cell, cell { x } } }
    local function step(state) return model.parts[1](state + 1) end
    local horner = gt.scan(function(total, i) return total * x + i end, 0, 3)
    local doubled = gt.scan(function(state) return step(state) end, { 0 }, { 5, 5 })
    g:output(gt.cat { horner, doubled, gt.map(function(k) return x * k end, { 2, 3 }), gt.map(cell, { { 4 } }):at(1) })
    assert_close({ { 123, 6, 20, 30, 8 } }, g:predict { 10 })
    assert_raises("there is no graph to add to", function() gt.scan(function(s) return s + 1 end, 0, 3) end)
    local stranger = other[1]
    assert_raises("there is no graph to add to", function() gt.scan(function() return x + stranger end, 0, 3) end)
  end)

  it("lets only results and parameters out", function()
    local g = graph()
    local x, inside, item = g:input(2), nil, nil
    gt.map(function(v)
      inside, item = v:exp(), v
      return inside
    end, x)
    assert_raises("it escaped from the function of a gt.map or gt.scan", function() return (inside + 1) end)
    assert_raises("it escaped from", function() g:output { item } end)
  end)

  it("takes back all that a failed function did", function()
    local layer, kept = gt.DenseMat { units = 2, initializer = 1 }, nil
    local g = graph()
    local x = g:input { 2, 2 }
    g:output(x)
    assert.error_matches(function()
      gt.map(function(row)
        kept = g:param(1, "gain")
        gt.grad(gt.map(gt.sum, gt.map(layer, gt.list { row, row * g:random() }))[1], row)
        error "stop"
      end, x)
    end, "stop")
    assert.same({ 4, 0, 0 }, { g:size().nodes, #g:params(), #g:layers() })
    assert_close({ 6, 6, 14, 14 }, values(g, gt.map(layer, x) * g:param(2, "gain"), { 1, 2, 3, 4 }))
    assert_raises("it was made in a gt.map or gt.scan that failed", function() kept:value() end)
  end)

  it("refuses to edit or run the graph from inside", function()
    local layer = gt.SparseMat { units = 2, fan_in = 1 }
    local g = gt.sequential { input_dim = 2, device = "cpu", layer }
    local x, bias, before = g:inputs(), layer:node("bias", 1), g:size().nodes
    for _, call in ipairs {
      { g.input, g, 1 }, { g.output, g, x }, { g.prune, g, bias }, { g.prune, g, { fraction = 1 } }, { g.compact, g },
      { g.tie, g, bias, bias }, { g.replace, g, bias, 1 }, { g.connect, g, x[1], layer:unit(1) },
      { layer.grow, layer, 1 }, { g.predict, g, { 1, 2 } },
      { g.fit, g, { x = { { 1, 2 } }, y = { { 1, 2 } } }, { loss = "mse" } },
    } do
      assert_raises("may only add nodes", function() gt.map(function() call[1](table.unpack(call, 2)) end, x) end)
    end
    assert.equal(before, g:size().nodes)
  end)

  it("takes back a body that a coroutine left open inside it", function()
    local g = graph()
    local x = g:input(2)
    local resume = coroutine.wrap(function() gt.map(coroutine.yield, x) end)
    assert_raises("another coroutine", function() gt.map(resume, x) end)
    assert_raises("another coroutine", function() resume(1) end)
    assert.equal(2, g:size().nodes)
    assert_close({ 1, 2 }, values(g, x, { 1, 2 }))
  end)
end)

describe("gt.scan", function()
  it("carries a state and stacks the outputs", function()
    local g = graph()
    local last, outputs = gt.scan(function(state, item)
      return { state[2], state[1] + item }, state * 10
    end, { 0, 1 }, g:input(3))
    assert.same({ 3, 2 }, outputs.shape)
    assert_close({ 4, 6, 0, 10, 10, 20, 20, 40 }, values(g, gt.cat { last, outputs:reshape(6) }, { 2, 3, 4 }))
  end)

  it("counts from 1, and takes a lone node as the state", function()
    local g = graph()
    local product, outputs = gt.scan(function(state, i) return state * i end, g:input(1)[1], 5)
    assert.is_nil(outputs)
    assert_close({ 240 }, values(g, { product }, { 2 }))
  end)

  it("differentiates through earlier steps, unless the state is detached", function()
    local g = graph()
    local x, w = g:input(1)[1], g:param(3)
    local whole = gt.scan(function(state) return gt.grad(state * w * w, w) end, x, 2)
    local cut = gt.scan(function(state) return gt.grad(state:detach() * w * w, w) end, x, 2)
    assert_close({ 6 * 9 * 5, 4 * 9 * 5 }, values(g, { whole, cut }, { 5 }))
  end)

  it("refuses a state that changes its shape, and a count that cannot fit", function()
    local g = graph()
    local x = g:input { 2, 2 }
    assert_raises("the state changes its shape from 2 x 2 to 4", function()
      gt.scan(function(state) return state:exp():reshape(4) end, x, 3)
    end)
    assert_raises("the limit is", function() gt.scan(gt.list, x, 1e12) end)
    assert_raises("the count must be a whole number of at least 1, got 0", function() gt.scan(gt.list, x, 0) end)
    assert.equal(4, g:size().nodes)
  end)
end)

describe("a random model of nested repeats", function()
  -- Each maker draws its choices, and gives a function from a row of 3 nodes to another.
  local function make_step(g, using, depth)
    local outside, kind = random.pick(g:inputs()), math.random(depth > 0 and 8 or 5)
    if kind <= 2 then
      local layer = gt.SparseMat { units = 3, input_dim = 3, fan_in = 2, activation = "tanh" }:build()
      return function(row) return layer(row) end
    end
    if kind == 3 then return function(row) return row * g:random() + outside * g:normal():sin() end end
    if kind == 4 then return function(row) return gt.grad(gt.sum(row:sin() * outside):sin(), row) end end
    if kind == 5 then return function(row) return row + gt.grad(gt.dot(row, row):sin(), outside):tanh() end end
    local first, second = make_step(g, using, depth - 1), make_step(g, using, depth - 1)
    if kind == 6 then return function(row) return second(first(row)) end end
    return function(row)
      local rows = gt.list { row, second(row) }
      if kind == 7 then return using.map(gt.sum, using.map(first, rows):transpose()) / 2 end
      local last, outputs = using.scan(function(state, item) return first(state + item), state end, row:cos(), rows)
      return last - outputs:at(2)
    end
  end

  local function make(seed, using)
    gt.seed(seed)
    local g = graph()
    local x, layer = g:input { 3, 3 }, gt.DenseMat { units = 3, input_dim = 3 }:build()
    local step = make_step(g, using, 3)
    local y = using.map(function(row) return layer(step(row)) end, x):reshape(9)
    return g:output(gt.cat { y, gt.grad(gt.sum(y), x):at(2) })
  end

  local function observe(g)
    local x, gradients = { { 0.1, -0.2, 0.3, 0.4, -0.5, 0.6, 0.7, 0.8, -0.9 } }, {}
    gt.seed(1)
    local loss = g:backward(x, gt.zeros { 1, 12 }, "mse")
    for i, layer in ipairs(g:layers()) do gradients[i] = layer:grad "weights" end
    return { loss, g:predict(x), gradients }
  end

  local EDITS = {
    function() end,
    function(g) g:prune { fraction = 0.3 } end,
    function(g) g:compact() end,
    function(g)
      for _, layer in ipairs(g:layers()) do
        layer:grow(9)
        layer:set("weights", layer:get "weights" + 0.1)
      end
    end,
    function(g) g:connect(g:inputs()[1], g:layer(1):unit(2), 0.5) end,
    function(g) g:replace(g:inputs()[5], g:inputs()[5]:sin()) end,
  }

  for seed = 1, 40 * random.ROUNDS do
    it("equals its plain loops through edits and a file, for seed " .. seed, function()
      local looped, repeated = make(seed, loops), make(seed, gt)
      for _, edit in ipairs(EDITS) do
        for _, g in ipairs { looped, repeated } do edit(g:configure { engine = "reference" }) end
        assert_close(observe(looped), observe(repeated))
      end
      local path, fresh = support.temporary_file "model.gtrain", make(seed, gt)
      fresh:save(path)
      assert_close(observe(fresh:configure { engine = "reference" }), observe(gt.load(path, { device = "cpu" })),
        { rtol = 1e-3, atol = 1e-4 })
    end)
  end
end)
