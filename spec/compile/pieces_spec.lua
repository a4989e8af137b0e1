-- Graphs whose repeats are compiled as they are, against their plain loops on the reference engine.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local random = require "spec.support.random_graphs"
local random_repeats = require "spec.support.random_repeats"
local support = require "spec.support"

local function observe(g, data, loss)
  gt.seed(1)
  local outputs = g:predict(data.x)
  local history = g:fit(data, {
    loss = loss or "mse", epochs = 2, batch_size = 4, progress = false,
    optimizer = gt.optim.sgd { lr = 0.02, weight_decay = 0.5 }, -- which shows what counts as trained
  })
  return { outputs:totable(), { history[2].loss, g:evaluate(data, loss or "mse").loss }, g:get_params():totable() }
end

local function assert_alike(build, device, loss, targets)
  local looped <close> = build(random_repeats.loops)
  local repeated <close> = random_repeats.make_large(random_repeats.stored(build, gt))
  local data = { x = random.matrix(7, #looped:inputs()), y = targets or random.matrix(7, #looped:outputs()) }
  local precision, slack = device == "cpu" and "f64" or "f32", device == "cpu" and 1e-4 or 20
  local expected = observe(looped:configure { engine = "reference", precision = precision }, data, loss)
  for i, actual in ipairs(observe(repeated:configure { device = device, precision = precision }, data, loss)) do
    engines.assert_rounded(({ "outputs", "losses", "parameters" })[i], expected[i], actual, slack)
  end
end

local function count_steps(g, kind)
  local count = 0
  for _, step in ipairs(g:plan()) do count = count + (step.kind == kind and 1 or 0) end
  return count
end

support.each_device(function(device)
  describe("a large graph of repeats", function()
    for seed = 1, (device == "cpu" and 60 or 4) * random.ROUNDS do
      it("trains as its loops do, for seed " .. seed, function()
        assert_alike(function(using) return random_repeats.model(seed, using) end, device)
      end)
    end

    -- The steps that nothing reads count towards the size from which a sparse sum's steps share their tables.
    for name, change in pairs {
      ["the state"] = function(synapses, v) return synapses(v) end,
      ["its own values and an input"] = function(synapses, v, x) return synapses(v:tanh()) + x end,
      ["each weight twice"] = function(synapses, v) return synapses(v:tanh()) + synapses(v:sin()) end,
    } do
      it("trains a long recurrence whose sparse layer reads " .. name, function()
        local NEURONS, READ_STEPS, edges = 600, 3, {}
        for neuron = 1, NEURONS do
          if neuron % 2 == 0 then edges[#edges + 1] = { 1, neuron } end -- too many for one sum of its gradient
          for n = 1, 6 do edges[#edges + 1] = { (neuron * 17 + n * 41) % (NEURONS - 1) + 2, neuron } end
        end
        assert_alike(function(using)
          gt.seed(1)
          local g, synapses = gt.graph { device = "cpu" }, gt.SparseMat { units = NEURONS, edges = edges }
          local x, rates = g:input(NEURONS), gt.list {}
          for i = 1, NEURONS do rates[i] = g:param(0.1 + i / 1000) end
          local steps = using == gt and 1200 or g:range(READ_STEPS):reshape { READ_STEPS, 1 }
          local _, states = using.scan(function(v)
            local later = v + rates * (change(synapses, v, x) - v)
            return later, later
          end, gt.DenseMat { units = NEURONS }(x:slice(1, 3)), steps)
          g:freeze { synapses:node("weights", 1, 6) }
          return g:output(states:at(READ_STEPS))
        end, device)
      end)
    end

    it("keeps a NaN of an item that nothing reads out of the gradients", function()
      assert_alike(function(using)
        gt.seed(1)
        local g, layer = gt.graph { device = "cpu" }, gt.DenseMat { units = 8, activation = "gelu" }
        local x = g:input { 2, 8 }
        return g:output(using.map(function(row) return layer(row) end, gt.list { x:at(1), (x:at(2) - 2):log() }):at(1))
      end, device)
    end)

    it("keeps a NaN of a branch that a later node does not take out of the gradients", function()
      assert_alike(function(using)
        gt.seed(1)
        local g, layer = gt.graph { device = "cpu" }, gt.DenseMat { units = 8, activation = "gelu" }
        local x = g:input { 3, 8 }
        local y = using.map(function(row) return layer(row * row[1]:sqrt()) end, x)
        return g:output(random.list(3, function(i) return gt.select(gt.less(0, x:at(i)[1]), y:at(i)[2], 0) end))
      end, device)
    end)

    it("finds the logits of a softmax and of a sigmoid", function()
      for loss, last in pairs { cross_entropy = gt.Softmax, bce = function() return gt.Activation "sigmoid" end } do
        assert_alike(function(using)
          gt.seed(1)
          local g, layer, squash = gt.graph { device = "cpu" }, gt.DenseMat { units = 8, activation = "gelu" }, last()
          return g:output(using.map(function(row) return squash(layer(row) * 30) end, g:input { 2, 8 }))
        end, device, loss, gt.rand { 7, 16 })
      end
    end)
  end)
end)

describe("a resumed run of repeats", function()
  local function small() return random_repeats.stored(random_repeats.model, 104, gt) end
  local function expand(g) g:prune {} end

  local function run(build, change, path, last)
    local g <close> = build()
    pcall(g.fit, g, { x = gt.rand { 7, #g:inputs() }, y = gt.rand { 7, #g:outputs() } }, {
      loss = "mse", epochs = 4, batch_size = 4, progress = false, checkpoint = path, resume = path and true,
      on_epoch = function(record)
        if record.epoch == 1 then change(g) end
        assert(record.epoch ~= last)
      end,
    })
    return g:get_params():totable()
  end

  for name, case in pairs {
    ["unrolled a large graph"] = { function() return random_repeats.make_large(small()) end, expand },
    ["made a small graph large"] = { small, random_repeats.make_large },
    ["expanded its dots"] = { function() return random_repeats.model(111, random_repeats.loops) end, expand },
  } do
    it("has the same bits after on_epoch has " .. name, function()
      local path = support.temporary_file "run.gtrain"
      local stopped = run(case[1], case[2], path, 3)
      local whole = run(case[1], case[2])
      assert.not_same(whole, stopped)
      assert.same(whole, run(case[1], case[2], path))
    end)
  end
end)

describe("the plan of a large graph of repeats", function()
  it("has one product for a layer in nested maps, and one a step in a scan", function()
    local g, layer = gt.graph { device = "cpu" }, gt.DenseMat { units = 64, activation = "gelu" }
    local y = gt.map(function(rows) return gt.map(layer, rows) end, g:input { 20, 30, 64 })
    random_repeats.make_large(g:output(y))
    assert.equal(1, count_steps(g, "dense"))
    assert.equal(600, g:plan()[1].positions)
    g:output((gt.scan(function(state, item) return layer(state + item) end, y:at(1):at(1), y:at(2))))
    assert.equal(2 + 30, count_steps(g, "dense")) -- the first state is needed otherwise than the items
  end)

  it("has one map for a chain of operations on long lists, in any order of their items", function()
    local g = gt.graph { device = "cpu" }
    local x, row = g:input { 200, 200 }, gt.rand { 1, 40000 }
    local sums = gt.map(gt.sum, ((x * 2):sin():transpose() + x):exp())
    random_repeats.make_large(g:output(sums))
    assert.equal(1, count_steps(g, "map"))
    local square = row:reshape { 200, 200 }
    local sines = gt.tensor(random.list(40000, function(i) return math.sin(2 * row:get(1, i)) end)):reshape { 200, 200 }
    support.assert_close((sines:transpose() + square):exp():sum(2), g:predict(row)[1], { rtol = 1e-5 })
  end)

  it("unrolls a map over weights, which is one product too", function()
    local g = gt.graph { device = "cpu" }
    local x, weights = g:input(64), gt.list(random.list(512 * 64, function() return g:param(1) end), { 512, 64 })
    g:output(random_repeats.stored(gt.map, function(row) return gt.dot(row, x):tanh() end, weights))
    assert.equal(1, count_steps(random_repeats.make_large(g), "dense"))
  end)

  it("interprets a narrow scan in one task, however long its body, unless a map widens it", function()
    local g = gt.graph { device = "cpu" }
    local x, stiffness = g:input { 50, 2 }, g:param(1)
    local function swing(start)
      return (gt.scan(function(state)
        local angle, speed = state[1], state[2]
        for _ = 1, 12 do
          speed = speed - (stiffness * angle:sin() + speed) * 0.01
          angle = angle + speed * 0.01
        end
        return { angle, speed }
      end, start, 200))
    end
    assert.equal(1, #random_repeats.make_large(g:output(swing(x:at(1)))):plan())
    assert.is_true(count_steps(g:output(gt.map(swing, x)), "map") > 200)
  end)

  it("has one task for the squared distances in a map, until their exponent is set", function()
    local g = gt.graph { device = "cpu" }
    local centres, exponent = gt.list(random.list(256, function() return g:param(1) end), { 16, 16 }), g:const(2)
    local y = random_repeats.stored(gt.map, function(row)
      return random.list(16, function(j) return gt.sum((row - centres:at(j)) ^ exponent) end)
    end, g:input { 4, 16 })
    local x = gt.ones { 1, 64 } * 3
    assert.equal(1, #random_repeats.make_large(g:output(y)):plan())
    support.assert_close(gt.ones { 1, 64 } * 16 * 4, g:predict(x))
    exponent:set(3)
    support.assert_close(gt.ones { 1, 64 } * 16 * 8, g:predict(x))
  end)

  it("follows a constant that is set", function()
    local g = gt.graph { device = "cpu" }
    local y = random_repeats.stored(gt.map, function(row) return gt.sum((row * 2):sin() * 3) end, g:input { 2, 8 })
    local x = gt.ones { 1, 16 }
    support.assert_close({ { 24 * math.sin(2), 24 * math.sin(2) } }, random_repeats.make_large(g:output(y)):predict(x))
    y[2]:operands()[2]:operands()[2]:set(1)
    support.assert_close({ { 8 * math.sin(2), 8 * math.sin(2) } }, g:predict(x))
  end)
end)
