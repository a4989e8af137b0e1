local gt = require "gtrain"
local lfs = require "lfs"
local probe = require "spec.faults.probe"
local support = require "spec.support"

-- For each sound call, beside every way in which a callback can misbehave.
local TRIES_ON_CPU, TRIES_ELSEWHERE = 50, 5

local function misuse(device, pattern)
  local folder = support.temporary_folder()
  local command = support.command { "--device", device, lfs.currentdir() .. "/spec/faults/misuse.lua", pattern,
    tostring(device == "cpu" and TRIES_ON_CPU or TRIES_ELSEWHERE) }
  local output, status = support.shell(("cd %s && %s >/dev/null"):format(support.quote(folder), command))
  assert.equal(0, status, output:sub(-4000) .. "\nduring " .. support.read_file(folder .. "/last_call"))
  local flaws = {}
  for flaw in output:gmatch "FLAW ([^\n]*)" do flaws[#flaws + 1] = flaw end
  assert.same({}, flaws)
  assert.matches("[1-9]%d* functions, [1-9]%d* calls, 0 flaws\n$", output)
end

describe("a spoiled argument gives a result or gtrain's own error", function()
  support.each_device(function(device)
    it("in gt's functions", function() misuse(device, "^gt%.") end)
    it("in methods and operators", function() misuse(device, "^%a+[: ]") end)
  end)
end)

describe("the shape of a list of nodes", function()
  it("must be a list of sizes on the way into a layer", function()
    local x = gt.graph():input(2)
    x.shape = 2
    support.assert_raises("the inputs' shape must be a list of sizes, got 2", function() gt.LayerNorm()(x) end)
    x.shape = { {} }
    support.assert_raises("each size must be a whole number", function() gt.LayerNorm()(x) end)
  end)

  it("must be one on the way out", function()
    local layer = gt.layer { call = function(_, x) return { x[1], shape = "wide" } end }
    support.assert_raises('the result\'s shape must be a list of sizes, got "wide"',
      function() layer(gt.graph():input(1)) end)
  end)
end)

describe("a finaliser", function()
  -- Each call allocates enough for several collections, and the first of them runs the finaliser.
  local function interrupted(object, action, finaliser)
    local ran_during = nil
    collectgarbage()
    setmetatable({}, { __gc = function()
      ran_during = debug.getinfo(2, "S").what
      finaliser(object)
    end })
    local result = action(object)
    assert.equal("C", ran_during)
    return result
  end

  -- Walking a long list makes all its handles in one call.
  local function with_handles(method)
    return function(g) return (select(2, pairs(method(g)))) end
  end

  it("that closes a tensor in the middle of a call leaves its memory to that call", function()
    local tensor = gt.ones { 200000, 2 }
    assert.same({ 1, 1 }, interrupted(tensor, tensor.totable, tensor.close)[200000])
    support.assert_raises("the tensor is closed", function() tensor:sum() end)
  end)

  it("that closes a graph in the middle of a call leaves its memory to that call", function()
    local g = gt.sequential { input_dim = 500, gt.DenseMat { units = 400 } }
    assert.equal(500 * 400 + 400, #interrupted(g, with_handles(g.params), g.close))
    support.assert_raises("the graph is closed", function() g:stats() end)
  end)

  it("may save a graph, but not change it under the call that it interrupted", function()
    local layer, path = gt.SparseMat { units = 1, fan_in = 2 }, support.temporary_file "model.gtrain"
    local g <close> = gt.sequential { input_dim = 200000, layer }
    local x, y, bias, before = g:node(1), g:outputs()[1], layer:node("bias", 1), g:size().nodes
    local changes, outcomes = {
      { g.input, g, 200000 }, { g.param, g, 1 }, { g.output, g, x }, { x.exp, x }, { gt.sum, { x, y } },
      { gt.grad, y, { x } }, { gt.DenseMat { units = 1 }, { x } }, { gt.loss.mse(), { x }, { y } },
      { g.prune, g, bias }, { g.prune, g, { fraction = 1 } }, { g.tie, g, bias, bias }, { g.freeze, g, bias },
      { g.connect, g, x, y }, { g.replace, g, bias, x }, { g.compact, g }, { layer.grow, layer, 1 },
    }, {}
    assert.equal(200000, #interrupted(g, with_handles(g.inputs), function()
      for i, change in ipairs(changes) do outcomes[i] = select(2, pcall(table.unpack(change))) end
      g:save(path)
    end))
    for i = 1, #changes do assert.matches("a finaliser (__gc) may not build or edit a graph", outcomes[i], 1, true) end
    assert.same({ before, before }, { g:size().nodes, gt.load(path):size().nodes })
  end)

  -- Profilers and coverage tools set hooks. Growing a list never collects, which leaves that to the hook.
  it("that runs within a debug hook frees tensors and graphs", function()
    assert.equal("true\t0", probe.run [[
      local function make() return { gt.zeros(1), gt.sequential { input_dim = 2, gt.DenseMat { units = 1 } } } end
      make()
      collectgarbage()
      collectgarbage()
      local before, list, in_hook = probe.live(), {}, nil
      local kept = { make(), setmetatable({}, { __gc = function() in_hook = debug.getinfo(1).namewhat == "hook" end }) }
      debug.sethook(function() end, "l")
      collectgarbage()
      kept = nil
      for i = 1, 1e6 do list[i] = i end
      debug.sethook()
      collectgarbage()
      collectgarbage()
      print(in_hook, probe.live() - before)]])
  end)

  it("may use what another made while Lua closes #unsanitized", function()
    local chunk = [[
      last = setmetatable({}, { __gc = function() print((late + 1):sum()) end })
      local gt = require "gtrain"
      first = setmetatable({}, { __gc = function() late = gt.ones(3) end })]]
    -- glibc then spoils what is freed.
    local command = probe.command("probe.in_threads(...)", chunk)
    assert.equal("6.0", probe.output("MALLOC_PERTURB_=1 GLIBC_TUNABLES=glibc.malloc.tcache_count=0 " .. command))
  end)
end)
