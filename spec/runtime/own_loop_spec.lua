-- The idioms of a loop of one's own neither plan again nor make the graph grow.
local core = require "gtrain.core"
local gt = require "gtrain"
local support = require "spec.support"

local assert_close = support.assert_close

local function assert_settles(g, step)
  for i = 1, 8 do step(i) end
  local plans, nodes = core.count_plans(g), g:size().nodes
  for i = 9, 20 do step(i) end
  assert.same({ plans, nodes }, { core.count_plans(g), g:size().nodes })
end

local function two_params(settings)
  local g = gt.graph(settings)
  local a, b = g:param(0), g:param(0)
  return g:output(a + 2 * b), a, b, gt.optim.sgd { lr = 1 }
end

local function times(factor) return gt.loss.custom(function(_, predicted) return factor * predicted[1] end) end

-- Two heads on one trunk, and one on the inputs.
local function pruned_heads(settings)
  gt.seed(1)
  local g, views, all = gt.graph(settings), {}, {}
  local x = g:input(24)
  local trunk = gt.DenseMat { units = 20, activation = "tanh" }(x)
  for i, sources in ipairs { trunk, trunk, x } do
    all[i] = gt.DenseMat { units = 12 }(sources)
    views[i] = g:view { outputs = all[i] }
  end
  g:output(gt.cat(all)):prune { fraction = 0.4 }
  return g, views
end

-- Separate nets, heads on a trunk, and their sum. The last net's weights lie apart, so it has a layout even unpruned.
local function many_nets(settings, is_pruned)
  gt.seed(1)
  local g, views = gt.graph(settings), {}
  local x = g:input(24)
  local function layer(sources) return gt.DenseMat { units = 20, activation = "tanh" }(sources) end
  local trunk = layer(x)
  local all = { layer(layer(x)), layer(x), layer(trunk), layer(trunk), {} }
  for j = 1, 20 do
    all[5][j] = 0
    for i = 1, 24 do all[5][j] = all[5][j] + g:param(i * j % 7 / 50) * x[i] + 0 * g:param(0):detach() end
  end
  all[6] = all[1] + all[3] + all[5]
  for i, outputs in ipairs(all) do views[i] = g:view { outputs = outputs } end
  g:output(gt.cat(all))
  if is_pruned then g:prune { fraction = 0.4 } end
  return g, views
end

local function large_trunk()
  gt.seed(1)
  local g, views, all = gt.graph { device = "cpu" }, {}, {}
  local trunk = g:input(24)
  for _, units in ipairs { 64, 64, 8 } do trunk = gt.DenseMat { units = units, activation = "tanh" }(trunk) end
  for i = 1, 4 do
    all[i] = gt.DenseMat { units = 20 }(trunk)
    views[i] = g:view { outputs = all[i] }
  end
  g:output(gt.cat(all)):prune { fraction = 0.3 }
  return g, views
end

-- Stays with a few views for a while, so that programs both come back and are dropped.
local function mix_calls(g, views, uses_host, count)
  local x, y, seen = gt.randn { 8, 24 }, gt.randn { 8, 20 }, {}
  local optimizers = { gt.optim.adam { lr = 0.01 }, gt.optim.sgd { lr = 0.01, momentum = 0.9 } }
  math.randomseed(2)
  for i = 1, count do
    local view, call = views[(i // 50 + math.random(3)) % #views + 1], math.random(30)
    local options = { loss = "mse", optimizer = optimizers[call % 5 == 0 and 2 or 1] }
    if call % 4 == 0 then options.loss = gt.loss.custom(function(t, p) return i / 400 * gt.mean((p - t) ^ 2) end) end
    seen[i] = call > 8 and view:step(x, y, options) or call > 4 and view:predict(x):sum()
      or call > 2 and view:backward(x, y, "mse") or call == 2 and pcall(view.step, view, x / 0, y, options)
    if call == 1 then g:layer(2):set("bias", g:layer(1):get "bias") end
    if uses_host then g:set_params(g:get_params()) end
    local moments = core.state(options.optimizer).moments
    if moments and (uses_host or i % 97 == 0) then core.moments(g, moments) end
  end
  return { seen, g:get_params():totable() }
end

local SCHEDULED = {
  delta = function(i) return gt.loss.huber { delta = i / 20 } end,
  label_smoothing = function(i) return gt.loss.cross_entropy { label_smoothing = i / 30 } end,
  class_weights = function(i) return gt.loss.cross_entropy { class_weights = { 1, i % 3, 1 / i } } end,
  pos_weight = function(i) return gt.loss.bce_with_logits { pos_weight = i % 2 == 0 and i or { i, 1, 1 / i } } end,
}

describe("a loop of steps", function()
  support.each_device(function(device)
    it("toggles freeze", function()
      local g <close>, a, b, optimizer = two_params { device = device }
      local loss = times(1)
      assert_settles(g, function(i)
        g:freeze(i % 4 == 0 and a or b)
        g:step(nil, nil, { loss = loss, optimizer = optimizer })
        g:unfreeze { a, b }
      end)
      assert.same({ -15, -10 }, g:get_params():totable())
    end)

    it("switches the outputs", function()
      local g <close>, a, b, optimizer = two_params { device = device }
      local loss = times(3)
      assert_settles(g, function(i)
        g:output(i % 4 == 0 and a or b):step(nil, nil, { loss = loss, optimizer = optimizer })
      end)
      assert.same({ -15, -45 }, g:get_params():totable())
    end)

    it("makes its loss anew, with a constant that changes", function()
      local g <close>, _, _, optimizer = two_params { device = device }
      assert_settles(g, function(i) g:step(nil, nil, { loss = times(i), optimizer = optimizer }) end)
      assert.same({ -210, -420 }, g:get_params():totable())
    end)

    for _, precision in ipairs { "f32", "f64" } do
      it("switches among the heads of a pruned model as it does through the host, in " .. precision, function()
        local results = {}
        for run, uses_host in ipairs { false, true } do
          local g <close>, views = pruned_heads { device = device, precision = precision }
          local x, y, optimizer = gt.randn { 8, 24 }, gt.randn { 8, 12 }, gt.optim.adam { lr = 0.01 }
          local seen, bytes = {}, nil
          for i = 1, 36 do
            local loss = i % 3 ~= 1 and "mse" or gt.loss.custom(function(t, p) return i * gt.sum((p - t) ^ 2) end)
            seen[#seen + 1] = views[i % 3 + 1]:step(x, y, { loss = loss, optimizer = optimizer })
            if uses_host then g:set_params(g:get_params()) end
            seen[#seen + 1] = views[(i + 2) % 3 + 1]:predict(x):totable()
            if uses_host or i % 9 == 0 then core.moments(g, core.state(optimizer).moments) end
            bytes = i == 27 and g:size().bytes or bytes
          end
          assert.equal(bytes, g:size().bytes)
          results[run] = { seen, g:get_params():totable() }
        end
        assert.same(results[2], results[1])
      end)
    end

    for _, is_pruned in ipairs { true, false } do
      it("runs any of many " .. (is_pruned and "pruned " or "") .. "nets as it does through the host", function()
        local results = {}
        for run, uses_host in ipairs { false, true } do
          local g <close>, views = many_nets({ device = device }, is_pruned)
          results[run] = mix_calls(g, views, uses_host, device == "cpu" and 400 or 60)
        end
        assert.same(results[2], results[1])
      end)
    end

    for name, make in pairs(SCHEDULED) do
      it("changes the loss's " .. name, function()
        local g <close> = gt.sequential { input_dim = 4, device = device, gt.DenseMat { units = 3 } }
        local x, y, optimizer = gt.randn { 5, 4 }, gt.rand { 5, 3 }, gt.optim.sgd { lr = 0.1 }
        g:prune { count = 2 }
        assert_settles(g, function(i)
          local expected = make(i)(y, g:predict(x))
          assert_close(expected, g:step(x, y, { loss = make(i), optimizer = optimizer }))
        end)
      end)
    end
  end)

  it("changes the numbers of each term's loss, with the bits of a program that is made for them", function()
    for _, engine in ipairs { "lifted", "scalar", "reference" } do
      local g <close> = gt.sequential { input_dim = 4, engine = engine, gt.DenseMat { units = 3 } }
      local x, y = gt.randn { 5, 4 }, gt.rand { 5, 3 }
      assert_settles(g, function(i)
        local fresh <close>, terms = g:clone(), {}
        for _, name in ipairs { "delta", "label_smoothing", "class_weights", "pos_weight", "delta" } do
          terms[#terms + 1] = { x = x, y = y, loss = SCHEDULED[name](i + #terms) }
        end
        for _, graph in ipairs { g, fresh } do
          graph:fit(terms, { optimizer = gt.optim.sgd { lr = 0.1 }, epochs = 1, shuffle = false, progress = false })
        end
        assert.same(fresh:get_params():totable(), g:get_params():totable())
      end)
    end
  end)

  it("hands a large trunk's moments from head to head", function()
    local results = {}
    for run, uses_host in ipairs { false, true } do
      local g <close>, views = large_trunk()
      results[run] = mix_calls(g, views, uses_host, 200)
    end
    assert.same(results[2], results[1])
  end)

  it("says where the options go if they come second, as they do for fit", function()
    local g <close>, _, _, optimizer = two_params()
    support.assert_raises("the options come third", function() g:step({}, { optimizer = optimizer }) end)
  end)

  it("goes back to a program from before a head was added", function()
    local g <close>, a, _, optimizer = two_params()
    g:step(nil, nil, { optimizer = optimizer })
    local first, late = g:outputs(), g:param(0)
    assert_settles(g, function(i) g:output(i % 2 == 0 and first or late):step(nil, nil, { optimizer = optimizer }) end)
    assert.same({ -11, -10 }, { a:value(), late:value() })
  end)

  it("makes a loss anew that calls a layer, draws numbers and differentiates", function()
    local g <close>, judge = gt.graph(), gt.DenseMat { units = 1, activation = "tanh" }
    local x, optimizer, inner = g:input(2), gt.optim.sgd {}, nil
    g:output(gt.DenseMat { units = 2 }(x))
    assert_settles(g, function()
      g:step({ 1, 2 }, nil, { optimizer = optimizer, loss = gt.loss.custom(function(_, predicted)
        inner = predicted[1] - predicted[1] + 7
        return gt.grad(judge(predicted)[1], x[1]) * g:random()
      end) })
    end)
    assert_close({ 7 }, g:view { outputs = inner }:predict { 1, 2 })
  end)

  it("makes a loss anew that makes a layer without parameters, or reads one of many outputs", function()
    local g <close>, optimizer = gt.sequential { input_dim = 1, gt.DenseMat { units = 14 } }, gt.optim.sgd { lr = 0 }
    local function step(build) return g:step({ 0 }, nil, { optimizer = optimizer, loss = gt.loss.custom(build) }) end
    assert_settles(g, function(i) assert_close(i / 14, step(function(_, p) return i * gt.Softmax {}(p)[1] end)) end)
    local path = support.temporary_folder() .. "/model.gtrain"
    g:save(path)
    assert.equal(#g:layers(), #gt.load(path):layers())
    assert_settles(g, function(i)
      for action = 1, 14 do assert.equal(i * i, step(function(_, p) return (p[action] - i) ^ 2 end)) end
    end)
  end)

  it("makes a loss anew that predicts, before or after it has added nodes", function()
    for _, adds_first in ipairs { false, true } do
      local g <close>, a, _, optimizer = two_params()
      local teacher = g:view { outputs = a }
      a:set(1)
      assert_settles(g, function(i)
        local expected = a:value() * g:predict():sum() / 8
        assert_close(expected, g:step(nil, nil, { optimizer = optimizer, loss = gt.loss.custom(function(_, p)
          local scaled = adds_first and p[1] / 8
          local target = i > 6 and g:view { outputs = a }:predict():sum() or teacher:predict():sum()
          return (scaled or p[1] / 8) * target
        end) }))
      end)
    end
  end)

  it("forgets a program that was planned among nodes that it takes back", function()
    local g <close>, a, _, optimizer = two_params()
    for i = 1, 12 do
      g:step(nil, nil, { optimizer = optimizer, loss = gt.loss.custom(function(_, p)
        local loss = 1 * p[1]
        if i > 4 then assert.equal(-5 * (i - 1), g:predict():sum()) end
        return loss
      end) })
    end
    assert.same({ 7, -12 }, { g:output(g:param(7)):predict():sum(), a:value() })
  end)

  it("keeps the nodes of a view that a loss makes", function()
    local g <close>, views = gt.graph(), {}
    g:output(g:input(1))
    for k = 1, 8 do
      g:backward({ 1 }, nil, gt.loss.custom(function(_, p)
        views[k] = g:view { outputs = k * p[1] }
        return p[1] ^ 2
      end))
    end
    for k, view in ipairs(views) do assert.equal(k, view:predict { 1 }:sum()) end
  end)

  it("trains the same parameters and layers in each loss of one function", function()
    local results = {}
    for run, is_inline in ipairs { false, true } do
      gt.seed(1)
      local g <close>, optimizer = gt.sequential { input_dim = 2, gt.DenseMat { units = 9 } }, gt.optim.adam {}
      local function build(y, p) return (gt.DenseMat { units = 1 }(p)[1] - y[1]) ^ 2 * g:param(0):exp() end
      local lasting = gt.loss.custom(build)
      assert_settles(g, function()
        g:step({ 1, 2 }, { 3 }, { optimizer = optimizer, loss = is_inline and gt.loss.custom(build) or lasting })
      end)
      results[run] = g:get_params()
    end
    assert_close(results[1], results[2])
  end)

  it("gives each new function the parameters and layers that have a name, also after loading", function()
    local function step(g, optimizer, i)
      g:step({ 1 }, nil, { optimizer = optimizer, loss = gt.loss.custom(function(_, p)
        if i % 2 == 0 then return i * g:param(0, "even") end
        return gt.DenseMat { units = 1, name = "odd" }(p)[1]
      end) })
      collectgarbage()
    end
    local g <close>, optimizer = gt.graph(), gt.optim.sgd { lr = 1 }
    g:output(g:input(1))
    assert_settles(g, function(i) step(g, optimizer, i) end)
    local path = support.temporary_folder() .. "/model.gtrain"
    g:save(path)
    local loaded <close>, other = gt.load(path), gt.optim.sgd { lr = 1 }
    for i = 1, 2 do step(loaded, other, i) end
    assert.same({ -112, -11, 3 }, { loaded:node("even"):value(), loaded:layer("odd"):get("bias")[1], #loaded:params() })
  end)

  it("never gives a later loss's constants to a node that the script has kept", function()
    local g <close>, terms, used = gt.graph(), {}, {}
    g:output(g:input(1))
    for k = 1, 40 do
      g:backward({ 1 }, nil, gt.loss.custom(function(_, predicted)
        terms[k] = k * predicted[1]
        return terms[k] ^ 2
      end))
      used[k] = k == 10 and g:view { outputs = terms[k] } or k == 20 and terms[k] + 0 or nil
    end
    assert.equal(10, used[10]:predict { 1 }:sum())
    assert_close({ 20, 40 }, g:view { outputs = { used[20], terms[40] } }:predict { 1 }:reshape(2))
    support.assert_raises("a later loss with other constants", function() return terms[39] + 1 end)
  end)

  it("keeps the constants of losses that last, in terms and in a fit, among others like them", function()
    local g <close>, a, _, optimizer = two_params()
    a:set(1)
    local lasting, terms = {}, {}
    for i = 1, 6 do lasting[i], terms[i] = times(i), { loss = times(10 * i) } end
    assert_settles(g, function()
      for i, loss in ipairs(lasting) do assert.equal(i, g:evaluate({}, loss).loss) end
    end)
    assert.equal(210, g:evaluate(terms).loss)
    g:fit({}, { loss = times(100), optimizer = optimizer, epochs = 3, progress = false,
      on_epoch = function(record) g:evaluate({}, times(-record.epoch)) end })
    assert.equal(1 - 300, a:value())
  end)

  it("keeps the constants of a loss from after the best epoch", function()
    local g <close>, a = two_params()
    a:set(1)
    local last
    g:fit({}, {
      loss = times(1), optimizer = gt.optim.sgd { lr = 0 }, epochs = 9, validation = {}, patience = 9, progress = false,
      on_epoch = function(record)
        last = times(record.epoch)
        g:evaluate({}, last)
        if record.epoch < 5 then a:set(1 - record.epoch) end
      end,
    })
    assert.equal(9 * -3, g:evaluate({}, last).loss)
  end)

  it("gives a loss that reads g:params() the present ones", function()
    local g <close>, a, b = two_params()
    g:set_params { 1, 10 }
    local loss, seen = gt.loss.custom(function() return gt.sum(g:params()) end), {}
    for i = 1, 4 do
      g[i % 2 == 1 and "freeze" or "unfreeze"](g, i < 3 and a or b)
      seen[i] = g:evaluate({}, loss).loss
    end
    assert.same({ 10, 11, 1, 11 }, seen)
  end)
end)
