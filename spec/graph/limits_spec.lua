local gt = require "gtrain"
local probe = require "spec.faults.probe"
local support = require "spec.support"

describe("a model past the node limit", function()
  local function refuses(nodes, input, layer)
    local g <close> = gt.graph()
    local x = g:input(input)
    support.assert_raises(("the graph would have %d nodes; the limit is 1000000000"):format(#x + nodes),
      function() layer(x) end)
    assert.same({ #x, 0 }, { g:size().nodes, #g:layers() })
    assert.is_true(g:size().bytes < 1e7)
  end

  it("is refused as a DenseMat", function() refuses(3 * (4 + 1) * 1000000000, 4, gt.DenseMat { units = 1e9 }) end)

  it("is refused as a SparseMat", function()
    refuses(3 * (2 + 1) * 1000000000, 4, gt.SparseMat { units = 1e9, fan_in = 2 })
  end)

  it("is refused as a convolution", function()
    refuses(100000000 * 6 * 6, { 1, 8, 8 }, gt.Conv2d { filters = 1e8, size = 3 })
    -- Down, the four windows cover 2, 3, 3 and 2 pixels; across, the two cover 2 each.
    refuses(2 * 100000000 * 10 * 4, { 1, 7, 6 },
      gt.Conv2d { filters = 1e8, size = { 3, 2 }, stride = { 2, 3 }, padding = { 1, 0 } })
  end)

  it("is refused as a pooling", function()
    refuses(201 * 201 * (200 * 200 - 1), { 1, 400, 400 }, gt.MaxPool2d { size = 200, stride = 1 })
  end)

  it("is refused as an unrolled Network", function()
    refuses(2 * 1000000000, 1, gt.Network { edges = { { 1, 2 } }, inputs = { 1 }, outputs = { 2 }, steps = 1e9 })
  end)

  it("is refused as a layer's parameter", function()
    refuses(10000000000, 1, gt.layer { call = function(self) self:param("w", { 1e5, 1e5 }) end })
  end)
end)

describe("a model with more ids than a graph can store", function()
  local g, layer, first_id

  lazy_setup(function()
    g, layer = gt.graph { device = "cpu" }, gt.DenseMat { units = 1024, bias = false, initializer = 2 ^ -10 }
    local last = gt.scan(function(state) return layer(state) end, layer(g:input(1024)), 1100)
    first_id = g:output(last):outputs()[1024]:id() - 1024 * 2047 + 1
  end)

  it("numbers them all", function()
    assert.equal(1024 + 1024 * 1024 + 1101 * 1024 * 2047, g:stats().nodes)
    assert.is_true(first_id > 2 ^ 31 and g:size().bytes < 5e7)
    local product = g:node(first_id + 1024 + 2)
    assert.same({ "multiply", first_id + 1024 + 2 }, { product:op(), product:id() })
    assert.equal(layer:node("weights", 3, 2), product:operands()[2])
  end)

  it("refuses at once what needs each of them, and stays as it was", function()
    local before = g:size()
    for _, action in ipairs {
      function() g:prune { fraction = 0.5 } end,
      function() g:matrices() end,
      function() return g:node(first_id) + 1 end,
    } do
      support.assert_raises(("each of the graph's %d nodes stored by itself"):format(before.nodes), action)
    end
    support.assert_raises("out of memory", function() g:trace(gt.ones { 1000, 1024 }) end)
    assert.same(before, g:size())
  end)
end)

describe("with 512 MiB of memory", function()
  -- Linux does not enforce `ulimit -m`, so every refusal here is gtrain's.
  local function outcome(code)
    local script = ('gt = require "gtrain" print(select(2, pcall(function() %s end)))'):format(code)
    return (support.shell("ulimit -m 524288 && " .. support.command { "--device", "cpu", "-e", script }))
  end

  local REFUSALS = {
    -- 9 bytes a node, and 5 more a parameter
    ["gt.sequential { input_dim = 9999, gt.DenseMat { units = 10000 } }"] =
      "a graph of 100009999 nodes needs 1400.1 MB",
    ["pairs(gt.graph():input(1e7))"] = "a list of 10000000 nodes needs 1500.0 MB",
    ["gt.sequential { input_dim = 1, gt.DenseMat { units = 5e6 } }"] = "a list of 5000000 nodes needs 750.0 MB",
    ["gt.zeros(2e8)"] = "an allocation needs 800.0 MB",
    ["gt.zeros { 1e7, 0 }:totable()"] = "the table needs 800.0 MB",
    ["local kept = gt.ones(5e7) gt.zeros(1e8)"] = "an allocation needs 400.0 MB",
    ["local kept = {} for i = 1, 200 do kept[i] = gt.ones(1e6) end"] =
      "the reserve for small tensors and graphs needs 33.6 MB",
  }
  for code, refusal in pairs(REFUSALS) do
    it("refuses " .. code, function()
      assert.matches("out of memory: " .. refusal .. "; the host has 537 MB", outcome(code), 1, true)
    end)
  end

  it("counts what has not been touched yet #unsanitized", function()
    assert.matches("needs 400.0 MB; the host has 537 MB, with 20%d MB in use",
      outcome "local kept = gt.zeros(5e7) gt.zeros(1e8)")
  end)

  it("takes what fits, also in the place of garbage", function()
    assert.equal("100000000\n", outcome "gt.zeros(1e8) return #gt.zeros(1e8)")
  end)
end)

describe("ten times the calls take ten times Lua's instructions", function()
  local function instructions(calls, next_layer)
    local g <close> = gt.graph()
    local count, outer = 0, gt.layer { call = function(_, x)
      for i = 1, calls do x = next_layer()(x, "w" .. i) end
      return x
    end }
    debug.sethook(function() count = count + 1 end, "", 100)
    outer(g:input(1))
    debug.sethook()
    return count
  end

  local function scale(self, x, name) return { x[1] * self:param(name, 1, 1)[1] } end

  local function growth(make)
    local function reused()
      local layer = make()
      return function() return layer end
    end
    return instructions(1000, make) / instructions(100, make),
      instructions(1000, reused()) / instructions(100, reused())
  end

  for name, make in pairs {
    DenseMat = function() return gt.DenseMat { units = 1 } end,
    ["a layer written in Lua"] = function() return gt.layer { call = scale } end,
  } do
    it("for " .. name .. ", new each time or reused", function()
      support.assert_close({ 10, 10 }, { growth(make) }, { rtol = 0.05 })
    end)
  end
end)

describe("the limit of a control group", function()
  local function limit(memberships, files, resource)
    local mount = support.temporary_folder()
    for path, contents in pairs(files) do
      support.shell("mkdir -p " .. support.quote((mount .. "/" .. path):match "^(.*)/"))
      support.write_file(mount .. "/" .. path, contents .. "\n")
    end
    local list = support.temporary_file("cgroup", memberships)
    return probe.run("print((probe.cgroup_limit(...)))", resource or "memory", list, mount)
  end

  it("is the least on the way to the root", function()
    assert.equal("2000", limit("0::/a/b/c\n", {
      ["a/b/c/memory.max"] = "max", ["a/b/memory.max"] = "3000", ["a/memory.max"] = "2000", ["z/memory.max"] = "1000",
    }))
  end)

  it("is found under version 1, in a container that sees its group as the root", function()
    assert.equal("4000", limit("5:cpu:/\n4:memory:/docker/1f\n0::/\n", { ["memory/memory.limit_in_bytes"] = "4000" }))
  end)

  it("on CPU time is the least in whole cores, rounded up, among nested groups", function()
    assert.equal("3", limit("0::/a/b/c\n", {
      ["a/b/c/cpu.max"] = "max 100000", ["a/b/cpu.max"] = "125000 50000", ["a/cpu.max"] = "800000 100000",
    }, "cores"))
  end)

  it("on CPU time is found under version 1, where -1 is none", function()
    local files = {}
    for group, quota in pairs { [""] = "-1", ["/a"] = "400000", ["/a/b"] = "-1", ["/z"] = "100000" } do
      files["cpu" .. group .. "/cpu.cfs_quota_us"], files["cpu" .. group .. "/cpu.cfs_period_us"] = quota, "100000"
    end
    assert.equal("4", limit("3:cpuset:/z\n2:cpuacct,cpu:/a/b\n0::/\n", files, "cores"))
    assert.equal("nil", limit("2:cpu,cpuacct:/\n", files, "cores"))
  end)

  it("may be absent", function() assert.equal("nil", limit("0::/\n", { ["memory.max"] = "max" })) end)
end)

describe("tensors of 64 MB that are made and dropped #unsanitized", function()
  support.each_device(function(device)
    it("never number more than four", function()
      -- OpenCL on a processor takes tens of milliseconds to clear each.
      local count = device:find "^opencl" and 40 or 2000
      local most = probe.run([[
        local device, count = ...
        local most = 0
        probe.watch(device)
        for _ = 1, tonumber(count) do
          gt.zeros(16e6, { device = device })
          most = math.max(most, (select(2, probe.live())))
        end
        print(most)]], device, count)
      assert.matches("^[1-4]$", most)
    end)
  end)
end)
