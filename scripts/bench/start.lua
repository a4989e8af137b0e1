-- What a model costs before its first step. Run one model a process, so that the peak memory is its own.
-- usage: gtrain scripts/bench/start.lua lstm | gpt-small | gpt | resnet | burgers | wide | fly
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local models = require "models"

local own = {}

function own.wide()
  local g = gt.sequential {
    input_dim = 1024,
    gt.DenseMat { units = 4096, activation = "relu" },
    gt.DenseMat { units = 4096, activation = "relu" },
    gt.DenseMat { units = 1024 },
  }
  return g, nil, { loss = "mse", batch_size = 4096 }
end

local function peak_megabytes()
  local status <close> = assert(io.open "/proc/self/status")
  return tonumber(status:read "a":match "VmHWM:%s*(%d+)") / 1024
end

local name = arg[1]
local build = assert(own[name] or models.build[name], "expected the name of a model")
local started = os.clock()
local g, _, settings = build {}
local built = os.clock()
g:plan { training = true, loss = settings.loss, batch_size = settings.batch_size }
local size = g:size()
print(("%s: %.3g nodes in %.0f MB; builds in %.2f and plans in %.2f CPU seconds; peak %.0f MB"):format(name, size.nodes,
  size.bytes / 2 ^ 20, built - started, os.clock() - built, peak_megabytes()))
