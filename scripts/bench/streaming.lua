-- Times a training step with its data on the device and streamed from the host, and how long Ctrl-C takes to stop each.
-- usage: gtrain [--device NAME] scripts/bench/streaming.lua [WORKLOAD ...]
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local shell = require "shell"
local timing = require "timing"
local workloads = require "workloads"

local PRESSES = 5
local LEAST_STEPS = 32 -- an epoch, so that filling the pipeline is a small part of it
local LEAST_BYTES = 256 << 20 -- beyond the host's caches

-- A shell sends the signal some time into a fit, and says when. Both read the time of day from `date`.
local function seconds_to_stop(g, data, options, delay)
  local presser
  options.epochs = 1000000000
  function options.on_epoch()
    presser = presser or assert(io.popen(("sleep %.3f; date +%%s.%%N; kill -INT $PPID"):format(delay)))
  end
  local _, problem = pcall(g.fit, g, data, options)
  local stopped = assert(io.popen "date +%s.%N"):read "n"
  assert(problem == "interrupted!", problem)
  return stopped - presser:read "n"
end

local function measure(name)
  local workload = workloads.define(name)
  local row_bytes = 4 * (workload.widths[1] + 1)
  workload.batches = math.max(LEAST_STEPS, LEAST_BYTES // (row_bytes * workload.batch))
  local g <close> = workloads.build(workload, {})
  local data = workloads.data(workload, "cpu")
  local function options() return { loss = workload.loss, batch_size = workload.batch, progress = false } end
  local microseconds, slowest = timing.step(g, data, options()), 0
  for press = 1, PRESSES do slowest = math.max(slowest, seconds_to_stop(g, data, options(), 0.23 * press)) end
  local info = gt.device_info()
  print(("%-8s %-9s %9.1f us a step (%s); the slowest of %d Ctrl-Cs took %.3f s"):format(name,
    info.chunks_streamed > 1 and "streamed" or "whole", microseconds, info.last_schedule or "cpu", PRESSES, slowest))
end

-- The cap is read from the environment, so each measurement has a process of its own.
if arg[1] == "--here" then return measure(arg[2]) end
for _, name in ipairs(#arg > 0 and arg or { "tabular", "fashion", "field" }) do
  for _, cap in ipairs { "", "128M" } do
    local command = "GTRAIN_DATA_MEMORY=%s %s --device %s %s --here %s"
    command = command:format(cap, shell.gtrain(), gt.device(), shell.quote(arg[0]), shell.quote(name))
    local child = assert(io.popen(command))
    io.write(child:read "a"):flush()
    if not child:close() then os.exit(1) end
  end
end
