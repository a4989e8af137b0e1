local gt = require "gtrain"
local lfs = require "lfs"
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

describe("a finaliser that closes an object in the middle of a call", function()
  -- Each call allocates enough for several collections, and the first of them runs the finaliser.
  local function interrupted(object, action)
    local closed_during = nil
    collectgarbage()
    setmetatable({}, { __gc = function()
      closed_during = debug.getinfo(2, "S").what
      object:close()
    end })
    local result = action(object)
    assert.equal("C", closed_during)
    return result
  end

  it("leaves a tensor's memory to that call", function()
    local tensor = gt.ones { 200000, 2 }
    assert.same({ 1, 1 }, interrupted(tensor, tensor.totable)[200000])
    support.assert_raises("the tensor is closed", function() tensor:sum() end)
  end)

  it("leaves a graph's memory to that call", function()
    local g = gt.sequential { input_dim = 500, gt.DenseMat { units = 400 } }
    assert.equal(500 * 400 + 400, #interrupted(g, g.params))
    support.assert_raises("the graph is closed", function() g:stats() end)
  end)
end)
