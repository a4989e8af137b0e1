-- Fails each allocation of one operation in turn, and prints how many there were and how many failures raised.
-- usage: gtrain_probe spec/faults/sweep.lua DEVICE FOLDER OPERATION runtime|lua
local gt = require "gtrain"
local operations = require "spec.faults.operations"
local probe = require "probe"

local device, folder, name, allocator = ...

-- gtrain and Lua both collect garbage and try again, so a lone failure takes another path than a lasting one.
-- Lua's own cleanup needs memory, so there the failure lasts only for that second try.
local FAILURES_IN_A_ROW = allocator == "lua" and { 2 } or { 1, 1 << 40 }

local operation
for _, candidate in ipairs(operations.all) do operation = candidate.name == name and candidate or operation end

local function spell(value)
  if type(value) == "userdata" then value = value:totable() end
  if type(value) ~= "table" then return ("%q"):format(value) end
  local parts = {}
  for key, item in pairs(value) do parts[#parts + 1] = key .. "=" .. spell(item) end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

local function start()
  gt.seed(1)
  local s = operations.start(folder)
  if operation.prepare then operation.prepare(s) end
  gt.seed(2)
  return s
end

-- Shows the parameters, and through a further step the moments too.
local function future(s) return spell { operations.step(s), operations.predict(s) } end

local function expect(expected, actual, problem)
  if actual ~= expected then error(("%s:\nexpected %s\ngot %s"):format(problem, expected, actual), 0) end
end

local function clean_run()
  local before = spell(operations.predict(start()))
  local s = start()
  local result = spell(operation.run(s))
  return { before = before, result = result, after = spell(operations.predict(s)), future = future(s) }
end

local function recover(s, message, clean)
  -- "stack overflow" is Lua's word for a stack that could not grow.
  if not message:find "memory" and not message:find "stack overflow" then error("a wrong cause: " .. message, 0) end
  local prediction = spell(operations.predict(s))
  -- Lua may also run out when all is done, over the result.
  local may_be_done = operation.keeps_epoch or allocator == "lua"
  if may_be_done and prediction == clean.after and prediction ~= clean.before then return end
  expect(clean.before, prediction, "the failure changed the model")
  gt.seed(2)
  expect(clean.result, spell(operation.run(s)), "the next try went wrong")
  expect(clean.future, future(s), "the model went on differently after the next try")
end

-- Gives whether the operation came to the failure, and whether it raised.
local function trial(first, last, clean)
  if allocator == "lua" then collectgarbage() end -- an emergency collection runs no finalisers
  local s = start()
  local _ <close> = s.g
  probe.fail(allocator, first, last)
  local succeeded, result = pcall(operation.run, s)
  local attempts = probe.stop_failing()
  if succeeded then
    expect(clean.result, spell(result), "the result changed")
    expect(clean.future, future(s), "the model went on differently")
  else
    recover(s, result, clean)
  end
  return attempts >= first, not succeeded
end

local function live()
  collectgarbage()
  collectgarbage() -- what the first one's finalisers let go
  return ("%d host blocks and %d buffers"):format(probe.live())
end

gt.device(device)
probe.watch(device)
if operation.once then operation.once(start()) end
local clean = clean_run()
local at_rest, allocations, raised = live(), 0, 0
for _, length in ipairs(FAILURES_IN_A_ROW) do
  for first = 1, math.maxinteger do
    local passed, reached, failed = pcall(trial, first, first + length - 1, clean)
    if not passed then error(("allocation %d, with %d failures in a row: %s"):format(first, length, reached), 0) end
    if not reached then break end
    allocations, raised = math.max(allocations, first), raised + (failed and 1 or 0)
  end
  expect(at_rest, live(), "something leaked")
end
print(("%d allocations, %d errors"):format(allocations, raised))
