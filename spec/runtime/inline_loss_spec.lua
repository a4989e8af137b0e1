-- A custom loss that is made inside a loop: when its function is spared a run, and which parameters it gets.
local gt = require "gtrain"
local loss_scope = require "gtrain.loss_scope"
local support = require "spec.support"

local SETTLED = 6 -- more calls than it takes to see that a function repeats itself

local function one_output()
  local g = gt.graph()
  return g:output(g:param(1))
end

local function count_runs(work)
  local run, runs = loss_scope.run, 0
  loss_scope.run = function(...)
    runs = runs + 1
    return run(...)
  end
  local _ <close> = setmetatable({}, { __close = function() loss_scope.run = run end })
  work()
  return runs
end

-- Each has `k` at 2, and gives a way to read it and a way to set it. `g` has one output, which is 1.
local READERS = {
  ["an upvalue"] = "local k = 2; return function() return k end, function(v) k = v end",
  ["a global"] = "k = 2; return function() return k end, function(v) k = v end",
  ["a global that was absent"] = "return function() return k or 2 end, function(v) k = v end",
  ["a global by a computed name"] = [[local _ENV = { k1 = 2 }
    return function() return _ENV["k" .. 1] end, function(v) k1 = v end]],
  ["a field of a field"] = "t = { a = { k = 2 } }; return function() return t.a.k end, function(v) t.a.k = v end",
  ["a table that is replaced"] = "t = { k = 2 }; return function() return t.k end, function(v) t = { k = v } end",
  ["a table and one of its fields"] = [[local t = { j = 0, k = 2 }
    return function() local u = t; return t.j + u.k end, function(v) t.k = v end]],
  ["either of two tables"] = [[local a, b = { k = 2 }, { k = 9 }
    return function() return (a or b).k end, function(v) a.k = v end]],
  ["an item"] = "local t = { 0, { 2 } }; return function() return t[2][1] end, function(v) t[2][1] = v end",
  ["a key"] = "local t = { [2] = 1 }; return function() return (next(t)) end, function(v) t = { [v] = 1 } end",
  ["a table that holds itself"] = [[local t = { k = 2 }; t[1] = t
    return function() return t[1][1].k end, function(v) t.k = v end]],
  ["a string"] = "local s = 'xx'; return function() return #s end, function(v) s = ('x'):rep(v) end",
  ["an inherited field"] = [[local base = { k = 2 }; local t = setmetatable({}, { __index = base })
    return function() return t.k end, function(v) base.k = v end]],
  ["what a metamethod reads"] = [[local t = setmetatable({ own = 2 }, { __index = function(t) return t.own end })
    return function() return t.k end, function(v) t.own = v end]],
  ["a method"] = [[local t = { k = 2, get = function(self) return self.k end }
    return function() return t:get() end, function(v) t.k = v end]],
  ["an upvalue of an inner function"] = [[local k = 2
    return function() return (function() return (function() return k end)() end)() end, function(v) k = v end]],
  ["a function that is replaced"] = [[function f() return 2 end
    return function() return f() end, function(v) f = load("return " .. v) end]],
  ["a tensor"] = "local t = gt.tensor { 2 }; return function() return t[1] end, function(v) t[1] = v end",
  ["a row of a tensor"] = [[local t = gt.tensor { { 2 } }; local row = t[1]
    return function() return row[1] end, function(v) t[1][1] = v end]],
  ["a node"] = "local n = g:const(2); return function() return n end, function(v) n = g:const(v) end",
  ["a custom layer"] = [[local k = 2; local layer = gt.layer { call = function(_, x) return x * k end }
    return function(p) return layer(p)[1] end, function(v) k = v end]],
  ["another custom loss"] = [[local k = 2; local inner = gt.loss.custom(function(_, p) return k * p[1] end)
    return function(p) return inner(p, p) end, function(v) k = v end]],
  ["a map"] = [[local k = 2
    return function(p) return gt.map(function(item) return k * item end, p)[1] end, function(v) k = v end]],
}

-- The same, for what cannot be told from Lua's values.
local HIDDEN_READERS = {
  ["a node's value"] = "local n = g:const(2); return function() return n:value() end, function(v) n:set(v) end",
  ["an optimizer"] = "local o = gt.optim.sgd { lr = 2 }; return function() return o.lr end, function(v) o.lr = v end",
  ["another graph"] = [[local other = gt.graph(); other:input(2)
    return function() return #other:inputs() end, function(v) other:input(v - #other:inputs()) end]],
  ["a coroutine"] = [[local k = 2; local get = coroutine.wrap(function() while true do coroutine.yield(k) end end)
    return function() return get() end, function(v) k = v end]],
  ["a layer's activation"] = [[local k = 2
    local layer = gt.DenseMat { units = 1, activation = function(x) return 0 * x + k end }
    return function(p) return layer(p)[1] end, function(v) k = v end]],
  ["a long table"] = [[local t = gt.zeros(5000):totable(); t[5000] = 2
    return function() return t[5000] end, function(v) t[5000] = v end]],
}

describe("a custom loss that is made inside a loop", function()
  for is_spared, readers in pairs { [true] = READERS, [false] = HIDDEN_READERS } do
    for name, source in pairs(readers) do
      it("follows " .. name, function()
        local g <close> = one_output()
        local globals = { g = g, gt = gt, coroutine = coroutine, load = load, next = next, setmetatable = setmetatable }
        local read, set = assert(load(source, "=reader", "t", globals))()
        local function loss() return g:evaluate({}, gt.loss.custom(function(_, p) return read(p) * p[1] end)).loss end
        for k = 2, 7 do
          if k > 2 then set(k) end
          for _ = 1, SETTLED do assert.equal(k, loss()) end
          assert.equal(is_spared and 0 or 1, count_runs(loss))
        end
      end)
    end
  end

  it("tells apart numbers that are equal, and functions on one line", function()
    local g <close> = one_output()
    local function loss(build) return g:evaluate({}, gt.loss.custom(build)).loss end
    for _, case in ipairs { { 0, 1 }, { 0.0, 3 }, { -0.0, 4 } } do
      local k = case[1]
      for _ = 1, SETTLED do
        assert.equal(case[2], loss(function(_, p) return #tostring(k) * p[1] end))
        assert.same({ 5, 6 }, { loss(function(_, p) return 5 * p[1] end), loss(function(_, p) return 6 * p[1] end) })
      end
    end
  end)

  it("returns to earlier values, after other losses have had its nodes", function()
    local g <close> = one_output()
    for round = 1, 3 do
      for k = 1, 6 do
        for _ = 1, round * 2 do
          assert.equal(k, g:evaluate({}, gt.loss.custom(function(_, p) return k * p[1] end)).loss)
        end
      end
    end
  end)

  it("is spared its runs again once a constant stops changing", function()
    local g <close> = one_output()
    local function evaluate(k)
      assert.equal(k, g:evaluate({}, gt.loss.custom(function(_, p) return k * p[1] end)).loss)
    end
    for step = 1, 1200 do evaluate(math.min(step, 100)) end
    assert.equal(0, count_runs(function() evaluate(100) end))
    evaluate(7)
  end)

  it("runs a function with an effect every time", function()
    local g <close>, count, log, drawn = one_output(), 0, {}, {}
    local effects = {
      function() count = count + 1 end, function() log[#log + 1] = true end, function() math.random() end,
    }
    math.randomseed(1)
    for i = 1, 11 do drawn[i] = math.random() end
    math.randomseed(1)
    for _, effect in ipairs(effects) do
      for _ = 1, 10 do g:evaluate({}, gt.loss.custom(function(_, p) return effect() or 2 * p[1] end)) end
    end
    assert.same({ 10, 10, drawn[11] }, { count, #log, math.random() })
  end)

  it("follows the graph's parameters, outputs and edits", function()
    local g <close> = one_output()
    local function assert_loss(expected)
      for _ = 1, SETTLED do
        assert.equal(expected, g:evaluate({}, gt.loss.custom(function(_, p) return gt.sum(g:params()) + p[1] end)).loss)
      end
    end
    assert_loss(2)
    local late = g:param(10)
    assert_loss(12)
    g:output(late)
    assert_loss(21)
    g:freeze(late)
    assert_loss(11)
    g:replace(late, 100)
    assert_loss(101)
  end)

  it("leaves a debugger's hook alone, and none of its own after an error", function()
    local g <close> = one_output()
    local function hook() end
    local function loss() return g:evaluate({}, gt.loss.custom(function(_, p) return 2 * p[1] end)).loss end
    debug.sethook(hook, "r")
    for _ = 1, SETTLED do loss() end
    local found = debug.gethook()
    debug.sethook()
    assert.equal(hook, found)
    local n = g:const(1)
    for i = 1, 3 do
      n:set(i)
      local ran = pcall(g.evaluate, g, {}, gt.loss.custom(function(_, p) return assert(n:value() < 3) and -p[1] end))
      assert.same({ i < 3 }, { ran, (debug.gethook()) })
    end
  end)

  describe("with parameters of its own", function()
    local function head(g)
      return gt.loss.custom(function(_, p) return (gt.DenseMat { units = 1 }(p)[1] - 3) ^ 2 * g:param(0):exp() end)
    end

    it("trains as one that was made before the loop", function()
      local results = {}
      for run, is_inline in ipairs { false, true } do
        gt.seed(1)
        local g <close>, optimizer = one_output(), gt.optim.adam {}
        local lasting = not is_inline and head(g)
        for i = 1, 30 do
          g:step(nil, nil, { optimizer = optimizer, loss = lasting or head(g) })
          if i % 7 == 0 then g:evaluate({}, lasting or head(g)) end
          if i == 20 then g:compact() end
        end
        results[run] = g:get_params():totable()
      end
      assert.same(results[1], results[2])
    end)

    it("leaves each its own if the script keeps it, or trains it for longer", function()
      local g <close>, optimizer, kept = one_output(), gt.optim.sgd {}, {}
      for task = 1, 3 do
        kept[task] = head(g)
        g:step(nil, nil, { optimizer = optimizer, loss = kept[task] })
      end
      assert.equal(1 + 3 * 3, #g:params())
      for _ = 1, 3 do
        local loss = head(g)
        for _ = 1, 2 do g:step(nil, nil, { optimizer = optimizer, loss = loss }) end
      end
      for _ = 1, 3 do g:fit({}, { optimizer = optimizer, loss = head(g), progress = false, epochs = 1 }) end
      assert.equal(1 + 9 * 3, #g:params())
    end)

    it("starts one again for another first value, without new nodes, and says so once", function()
      local g <close>, optimizer = one_output(), gt.optim.sgd {}
      local said = support.capture_stderr(function()
        for i = 1, 45 do
          local loss = gt.loss.custom(function() return g:param(i) end)
          assert.equal(i, g:step(nil, nil, { optimizer = optimizer, loss = loss }))
        end
      end)
      assert.equal(1, select(2, said:gsub("inline_loss_spec.lua:%d+: each custom loss", "")))
      assert.equal(2, #g:params())
    end)

    it("goes on with one whose first value stays, and starts it again when an earlier value comes back", function()
      local g <close>, optimizer = one_output(), gt.optim.sgd { lr = 0.25 }
      local function step(first)
        local loss = gt.loss.custom(function() return 1 * g:param(first) end)
        return g:step(nil, nil, { optimizer = optimizer, loss = loss })
      end
      for _, first in ipairs { 4, 8, 4, 8 } do
        for steps = 0, 7 do assert.equal(first - 0.25 * steps, step(first)) end
      end
    end)
  end)
end)
