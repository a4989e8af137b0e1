-- Rounds of SET and RigL that patch the training program, against programs that are planned afresh.
local core = require "gtrain.core"
local gt = require "gtrain"
local support = require "spec.support"

local ROWS, BATCH, EPOCHS = 20, 8, 3

local OPTIMIZERS = {
  function() return gt.optim.adam { lr = 0.01, weight_decay = 0.1 } end,
  function() return gt.optim.adam { lr = 0.01, clip_norm = 0.1 } end,
  function() return gt.optim.sgd { lr = 0.05, momentum = 0.9, weight_decay = 0.1 } end,
  function(g) return gt.optim.adam { lr = 0.01, groups = { { params = { g:layer(1) }, lr = 0.03 } } } end,
}

local function pick(list) return list[math.random(#list)] end

-- A stack with what the lifter must not let into a layer's task: residual sums, sources of several depths, sources
-- that repeat, units that are empty or lead nowhere, and layers that stay as they are.
local function random_model(seed, options, has_dropout)
  math.randomseed(seed)
  gt.seed(seed)
  local g, layers = gt.graph(options), {}
  local inputs = g:input(math.random(4, 40))
  local x = inputs
  for i = 1, math.random(3) do
    local is_residual = math.random(4) == 1
    local layer = gt.SparseMat {
      units = is_residual and #x or math.random(6, 24), density = pick { 0.1, 0.2, 0.6 }, bias = math.random(4) > 1,
    }
    local sources = table.move(x, 1, #x, 1, {})
    for _ = 1, pick { 0, 0, 3 } do sources[#sources + 1] = pick(inputs) end
    local sums, y = layer(sources), {}
    for j, sum in ipairs(sums) do y[j] = ((is_residual and sum + x[j] or sum) + 0.1 * j):tanh() end
    x = has_dropout and math.random(3) == 1 and gt.Dropout { rate = 0.2 }(y) or y
    layers[i] = layer
  end
  local last = gt.DenseMat { units = 2 }
  g:output(last(x))
  g:prune { fraction = pick { 0, 0.6 }, layers = { last } }
  g:compact()
  return g, layers, { x = gt.randn { ROWS, #inputs }, y = gt.randn { ROWS, 2 } }
end

-- Gives the edges and the parameters, and how many programs it took.
local function train(seed, options, settings)
  local g <close>, layers, data = random_model(seed, options, settings.has_dropout)
  local rewire = { method = seed % 2 == 0 and "set" or "rigl", layers = layers, every = 2, stop = 1, fraction = 0.6 }
  g:fit(data, {
    loss = "mse", batch_size = BATCH, epochs = EPOCHS, progress = false, optimizer = pick(OPTIMIZERS)(g),
    rewire = rewire, on_step = settings.on_step,
  })
  local result = {}
  for i, layer in ipairs(g:layers()) do
    if layer:names()[1] then result[i] = { layer:edges():totable(), layer:get("weights"):totable() } end
  end
  local plans = core.count_plans(g)
  result.predictions = g:predict(data.x):totable()
  return result, plans
end

local function plan_afresh(_, g) g:compact() end

support.each_device(function(device)
  local seeds = device == "cpu" and 60 or 4

  it("a patched program gives the bits of one that is planned afresh", function()
    for seed = 1, seeds do
      local options = { device = device, precision = seed % 5 == 0 and "f64" or "f32" }
      local patched, plans = train(seed, options, { has_dropout = true, on_step = function() end })
      local fresh, more_plans = train(seed, options, { has_dropout = true, on_step = plan_afresh })
      assert.same({ seed, fresh, 1, EPOCHS * 3 }, { seed, patched, plans, more_plans })
    end
  end)

  it("a patched program moves the edges, and trains the weights, that the reference engine does", function()
    for seed = 1, seeds do
      local expected = train(seed, { engine = "reference", precision = "f64" }, {})
      local actual = train(seed, { device = device, precision = "f64" }, {})
      for i, layer in ipairs(expected) do
        assert.same({ seed, layer[1] }, { seed, actual[i][1] })
        support.assert_close(layer[2], actual[i][2], { atol = 1e-9 })
      end
      support.assert_close(expected.predictions, actual.predictions, { atol = 1e-9 })
    end
  end)

  it("sums whose rows grow long, forwards and back, match the reference engine and a new plan", function()
    local function train_skewed(options, on_step)
      gt.seed(5)
      local layers = { gt.SparseMat { units = 300, fan_in = 2 }, gt.SparseMat { units = 290, fan_in = 8 } }
      local g <close> = gt.sequential { input_dim = 40, precision = "f64", table.unpack(layers) }:configure(options)
      -- One large source and one large error draw RigL's edges.
      local bias, y = gt.ones(300), gt.randn { 8, 290 }:totable()
      bias[7] = 1000
      layers[1]:set("bias", bias)
      for _, row in ipairs(y) do row[9] = 1e5 end
      g:fit({ x = gt.randn { 8, 40 }, y = y }, {
        loss = "mse", batch_size = 2, progress = false, optimizer = gt.optim.sgd { lr = 1e-9 }, on_step = on_step,
        rewire = { method = "rigl", every = 1, stop = 1, fraction = 0.9, layers = { layers[2] } },
      })
      local mask = layers[2]:mask "weights"
      assert.is_true(mask:rows(7, 7):sum() > 256 and mask:columns(9, 9):sum() > 256)
      return { layers[1]:get("weights", { sparse = true }):totable(), layers[2]:get("weights"):totable() }
    end
    local patched = train_skewed { device = device }
    support.assert_close(train_skewed { engine = "reference" }, patched, { atol = 1e-12, rtol = 1e-9 })
    assert.same(train_skewed({ device = device }, plan_afresh), patched)
  end)

  -- Whole numbers make every gradient exact, and each equal to thousands of others.
  it("RigL breaks ties by the input and then the unit, in a layer of several tiles", function()
    gt.seed(3)
    local inputs, units = 150, 140
    local layer = gt.SparseMat { units = units, density = 0.1, bias = false }
    local g <close> = gt.sequential { input_dim = inputs, device = device, layer }
    local before = layer:edges():totable()
    layer:set("weights", gt.zeros(#before), { sparse = true })
    local x, y = gt.randint(0, 2, inputs):totable(), gt.randint(-1, 1, units):totable()
    g:fit({ x = { x, x }, y = { y, y } }, {
      loss = "mse", batch_size = 1, progress = false, optimizer = gt.optim.sgd { lr = 0 },
      rewire = { method = "rigl", every = 1, stop = 1, fraction = 1 },
    })
    -- The one round drops the first half of the zeros.
    local keys, is_kept, absent = {}, {}, {}
    for k = #before // 2 + 1, #before do
      keys[#keys + 1] = (before[k][1] - 1) * units + before[k][2] - 1
      is_kept[keys[#keys]] = true
    end
    for key = 0, inputs * units - 1 do absent[#absent + 1] = not is_kept[key] and key or nil end
    local function size(key) return math.abs(x[key // units + 1] * y[key % units + 1]) end
    table.sort(absent, function(a, b) return size(a) > size(b) or size(a) == size(b) and a < b end)
    table.sort(table.move(absent, 1, #before // 2, #keys + 1, keys))
    for k, key in ipairs(keys) do keys[k] = { key // units + 1, key % units + 1 } end
    assert.same(keys, layer:edges():totable())
  end)
end)

describe("a round", function()
  local function fit(g, data, options)
    options.batch_size, options.progress, options.loss = BATCH, false, options.loss or "mse"
    options.rewire = { method = "set", every = 1, stop = 1, layers = { 1 } }
    g:fit(data, options)
  end

  local function model()
    gt.seed(1)
    local layer = gt.SparseMat { units = 12, density = 0.4 }
    local g = gt.sequential { input_dim = 10, device = "cpu", layer }
    return g, layer, { x = gt.randn { ROWS, 10 }, y = gt.randn { ROWS, 12 } }
  end

  it("keeps the handles of the weights that stay, and ends those of the others", function()
    local g <close>, layer, data = model()
    local handles, values, lost = {}, layer:get "weights", 0
    for k, edge in ipairs(layer:edges():totable()) do handles[k] = { edge, layer:node("weights", edge[1], edge[2]) } end
    fit(g, data, { optimizer = gt.optim.sgd { lr = 0 } })
    for _, pair in ipairs(handles) do
      local edge, handle = table.unpack(pair)
      local stays = layer:get("weights"):get(edge[1], edge[2]) ~= 0
      local has_value, value = pcall(handle.value, handle)
      assert.same({ stays, stays and values:get(edge[1], edge[2]) }, { has_value, has_value and value })
      lost = lost + (stays and 0 or 1)
    end
    assert.is_true(lost > 0)
  end)

  it("clears the state that another optimizer has of the moved weights", function()
    local g <close>, layer, data = model()
    local momentum = gt.optim.sgd { lr = 0.1, momentum = 0.9 }
    g:step(data.x, data.y, { loss = "mse", optimizer = momentum })
    fit(g, data, { optimizer = gt.optim.sgd { lr = 0 } })
    local before = layer:get("weights", { sparse = true })
    g:step(gt.zeros { ROWS, 10 }, data.y, { loss = "mse", optimizer = momentum })
    assert.same(before:eq(0):totable(), layer:get("weights", { sparse = true }):eq(before):totable())
  end)

  it("keeps what other programs have trained meanwhile", function()
    local results = {}
    for i, engine in ipairs { "reference", "lifted" } do
      gt.seed(2)
      local g <close> = gt.graph { device = "cpu", engine = engine, precision = "f64" }
      local x, layer, head = g:input(10), gt.SparseMat { units = 12, density = 0.4 }, gt.DenseMat { units = 12 }
      g:output(layer(x))
      local view, optimizer = g:view { outputs = head(g:outputs()) }, gt.optim.adam { lr = 0.1 }
      local data = { x = gt.randn { ROWS, 10 }, y = gt.randn { ROWS, 12 } }
      local function train_head()
        for _ = 1, 2 do
          view:step(data.x, data.y, { loss = "mse", optimizer = optimizer })
          g:step(data.x, data.y, { loss = "mse", optimizer = optimizer })
        end
      end
      g:fit(data, {
        loss = "mse", batch_size = 2, progress = false, optimizer = optimizer, on_step = train_head,
        rewire = { method = "set", every = 3, stop = 1, layers = { layer } },
      })
      results[i] = { layer:get "weights", head:get "weights" }
    end
    support.assert_close(results[1], results[2], { atol = 1e-9 })
  end)

  it("shows in the next prediction", function()
    local g <close>, _, data = model()
    fit(g, data, { on_step = function()
      local copy <close> = g:clone()
      assert.same(copy:predict(data.x):totable(), g:predict(data.x):totable())
    end })
  end)

  it("adds no node and needs no plan under a custom loss", function()
    local g <close>, _, data = model()
    local sizes, loss = {}, gt.loss.custom(function(y, p) return gt.sum((p - y):abs()) end)
    fit(g, data, { loss = loss, epochs = 3, on_step = function(step) sizes[step] = g:size().nodes end })
    assert.same({ sizes[1], 1 }, { sizes[9], (core.count_plans(g)) })
  end)

  it("plans again, to the reference engine's result, where the loss reads the weights", function()
    local results = {}
    for i, engine in ipairs { "reference", "lifted" } do
      local g <close>, layer, data = model()
      g:configure { engine = engine, precision = "f64" }
      local loss = gt.loss.custom(function(y, p)
        local edge = layer:edges()[1]
        return gt.sum((p - y) ^ 2) + layer:node("weights", edge[1], edge[2]) ^ 2
      end)
      fit(g, data, { loss = loss })
      results[i] = layer:get "weights"
    end
    support.assert_close(results[1], results[2], { atol = 1e-9 })
  end)

  it("goes on with an exact program where an unread input is not finite", function()
    local results = {}
    for i, engine in ipairs { "reference", "lifted" } do
      local g <close>, layer, data = model()
      g:configure { engine = engine, precision = "f64" }
      for unit = 1, 12 do g:prune { layer:node("weights", 10, unit) } end
      data.x = gt.cat({ data.x:columns(1, 9), gt.zeros { ROWS, 1 } / 0 }, 2)
      g:fit(data, {
        loss = "mse", batch_size = BATCH, progress = false, rewire = { method = "rigl", every = 1, stop = 1 },
      })
      results[i] = layer:get "weights"
    end
    support.assert_close(results[1], results[2], { atol = 1e-9 })
  end)
end)
