-- Microseconds a step with `rewire` every 100 steps, beside the same model left static. The rounds go on to the end of
-- the run. rewiring.py times masked RigL in PyTorch.
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local workloads = require "workloads"

local USAGE = "usage: gtrain [--device NAME] scripts/bench/rewiring.lua [--cpu-time] [fashion] [sparse]"
local CASES = {
  fashion = { keep = 10, batches = 100, steps = { cpu = 1000, gpu = 4000 } },
  sparse = { batches = 50, steps = { cpu = 200, gpu = 1000 } },
}
local EVERY = 100

local clock, names = gt.clock, {}
for _, word in ipairs(arg) do
  if word == "--cpu-time" then clock = os.clock else names[#names + 1] = assert(CASES[word] and word, USAGE) end
end

-- The time to the second round is left out, since that plans and compiles.
local function measure(case, workload, data, method)
  local g <close> = workloads.prune(workloads.build(workload, {}), case)
  g:compact()
  local on_cpu, optimizer = gt.device() == "cpu", gt.optim.adam {}
  local steps = case.steps[on_cpu and "cpu" or "gpu"]
  local times, kernels = {}, nil
  g:fit(data, {
    loss = workload.loss, batch_size = workload.batch, optimizer = optimizer, progress = false, every = EVERY,
    epochs = (steps + 3 * EVERY) // case.batches, rewire = method and { method = method, every = EVERY, stop = 1 },
    on_step = function(step)
      times[step], kernels = clock(), step == 2 * EVERY and gt.device_info().kernels_built or kernels
      return step < steps + 2 * EVERY
    end,
  })
  local seconds = times[steps + 2 * EVERY] - times[2 * EVERY]
  return 1e6 * seconds / steps, (gt.device_info().kernels_built or 0) - (kernels or 0)
end

for _, name in ipairs(#names > 0 and names or { "fashion", "sparse" }) do
  local workload = workloads.define(name, { batches = CASES[name].batches })
  local data, static = workloads.data(workload, gt.device()), nil
  for _, method in ipairs { false, "set", "rigl" } do
    local step, kernels = measure(CASES[name], workload, data, method or nil)
    static = static or step
    print(("%-8s %-7s %10.1f us, %.2f times the static time; %d kernels compiled meanwhile")
      :format(name, method or "static", step, step / static, kernels))
  end
end
