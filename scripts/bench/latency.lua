-- Times `predict` of one row of the tabular model, and a whole process that learns XOR on the CPU.
-- usage: gtrain --device cpu scripts/bench/latency.lua
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local shell = require "shell"
local workloads = require "workloads"

local RUNS, CALLS = 21, 2000

local XOR = [[
  local gt = require "gtrain"
  gt.seed(1)
  local net = gt.sequential {
    input_dim = 2, gt.DenseMat { units = 8, activation = "tanh" }, gt.DenseMat { units = 1, activation = "sigmoid" },
  }
  local data = { x = { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } }, y = { 0, 1, 1, 0 } }
  net:fit(data, { loss = "bce", epochs = 500, optimizer = gt.optim.adam { lr = 0.05 }, progress = false })
  assert(net:evaluate(data).accuracy == 1, "XOR was not learnt")
]]

local function median_seconds(action)
  local times = {}
  for run = 1, RUNS do
    local started = gt.clock()
    action()
    times[run] = gt.clock() - started
  end
  table.sort(times)
  return times[(RUNS + 1) // 2]
end

local g <close> = workloads.build(workloads.define "tabular", {})
local row = gt.randn(#g:inputs())
for _, form in ipairs { { "tensor", row }, { "table", row:totable() } } do
  local seconds = median_seconds(function()
    for _ = 1, CALLS do g:predict(form[2]) end
  end)
  print(("predict of one row, as a %s: %.2f us"):format(form[1], seconds / CALLS * 1e6))
end

local command = ("exec %s --device cpu -e %s"):format(shell.gtrain(), shell.quote(XOR))
local seconds = median_seconds(function() assert(os.execute(command)) end)
print(("XOR from a cold start: %.1f ms"):format(seconds * 1e3))
