-- What the fuzz targets share. A target is { seeds = function, run = function }: `seeds` gives a list of inputs made
-- with gtrain's own writers, and `run` takes an input. Any error that leaves `run` is a finding. It may
-- also have `mutate`, which gives a changed input, or nil to leave that to libFuzzer.
local gt = require "gtrain"

local harness = {}

local MOST_ELEMENTS_USED = 4096
local TEXT_CHUNK = 32 << 10 -- as in src/io/text.h

local folder

---Writes the target's seeds into FOLDER/corpus, and gives the functions that take an input and that change one.
function harness.start(name, own_folder)
  folder = own_folder
  gt.device "cpu"
  local target = require("spec.fuzz.targets." .. name)
  for i, seed in ipairs(target.seeds()) do harness.file("corpus/seed_" .. i, seed) end
  local function run(input)
    gt.seed(0)
    assert(xpcall(target.run, debug.traceback, input))
  end
  local function mutate(input, seed)
    math.randomseed(seed)
    return target.mutate and math.random(3) > 1 and target.mutate(input) or nil
  end
  return run, mutate
end

---The path of a scratch file, which holds `contents` or else does not exist.
function harness.file(name, contents)
  local path = folder .. "/" .. name
  os.remove(path) -- truncating would make some file systems wait for the disk
  if contents then
    local file <close> = assert(io.open(path, "wb"))
    assert(file:write(contents))
  end
  return path
end

function harness.contents(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

---The bytes that gt.write gives a file of this name.
function harness.written(name, value, options)
  local path = harness.file(name)
  gt.write(path, value, options)
  return harness.contents(path)
end

---The text, with as many copies of a line between its first line and the rest as put a reader's refill inside the rest.
function harness.across_chunks(text, line)
  local first, rest = text:match "^([^\n]*\n?)(.*)$"
  local room = TEXT_CHUNK - #first - #rest // 2
  return first .. line:rep(room // #line - 1) .. (" "):rep(room % #line) .. line .. rest
end

local function pass_refusal(succeeded, ...)
  if succeeded then return ... end
  local message = ...
  if not message:find "^[./]*spec/fuzz/harness.lua:%d+: " then error("not one of gtrain's refusals: " .. message, 0) end
  return nil
end

---The function's results, or nil if gtrain refuses. A slip inside gtrain's Lua, such as indexing nil, is a finding.
function harness.attempt(action, ...) return pass_refusal(pcall(action, ...)) end

---Touches every element, where the sanitizers can see it, and closes the tensor.
function harness.use_tensor(tensor)
  local count = 1.0
  for _, size in ipairs(tensor:shape()) do count = count * math.max(size, 1) end
  if count <= MOST_ELEMENTS_USED then tensor:totable() end
  tensor:close()
end

---Reads the input as a file of this name.
function harness.read(name, input)
  local value = harness.attempt(gt.read, harness.file(name, input))
  for _, tensor in pairs(type(value) == "table" and value or { value }) do harness.use_tensor(tensor) end
end

---A few tensors of different ranks and types.
function harness.tensors()
  return {
    gt.randn { 3, 4 }, gt.tensor({ 1, -2, 300 }, { dtype = "int32" }), gt.rand { 2, 1, 3 }, gt.zeros { 0, 5 },
    gt.tensor { 0 / 0, math.huge },
  }
end

return harness
