-- Times one training step of each workload, through the public fit. Prints `workload gtrain microseconds`.
-- usage: gtrain [--device NAME] scripts/bench/step.lua [--schedule=NAME] [WORKLOAD ...]
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local workloads = require "workloads"

local names, options = {}, {}
for _, word in ipairs(arg) do
  local schedule = word:match "^%-%-schedule=(.*)"
  if schedule then options.schedule = schedule else names[#names + 1] = word end
end

for _, name in ipairs(#names > 0 and names or workloads.NAMES) do
  print(("%s gtrain %.1f"):format(name, workloads.measure(workloads.define(name), options)))
  io.stdout:flush()
  collectgarbage()
end
