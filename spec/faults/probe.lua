-- Runs scripts in gtrain_probe, which the build puts beside gtrain. probe.c says what it adds.
local busted = require "busted"
local lfs = require "lfs"
local support = require "spec.support"

local probe = {}

local PROGRAM = support.program .. "_probe"

-- busted.pending only declares a test. The one that ends a test is in that test's environment.
local running_test
busted.subscribe({ "test", "start" }, function(test)
  running_test = test
  return nil, true
end)

---The shell command. Call it inside an `it`, which is skipped if there is no gtrain_probe.
---@param script string A path, or else Lua's text, which finds `gt` and `probe` loaded.
---@param ... string|integer
function probe.command(script, ...)
  if not lfs.attributes(PROGRAM) then running_test.env.pending("there is no " .. PROGRAM) end
  if not script:find "%.lua$" then
    script = support.temporary_file("script.lua", 'local gt, probe = require "gtrain", require "probe" ' .. script)
  end
  local words = { PROGRAM, script, ... }
  for i, word in ipairs(words) do words[i] = support.quote(tostring(word)) end
  return table.concat(words, " ")
end

---What the command printed, without the last newline. It must succeed.
function probe.output(command)
  local output, status = support.shell(command)
  if status ~= 0 then busted.fail(("exit status %d: %s"):format(status, output), 2) end
  return (output:gsub("\n$", ""))
end

function probe.run(script, ...) return probe.output(probe.command(script, ...)) end

return probe
