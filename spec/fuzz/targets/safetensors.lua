local harness = require "spec.fuzz.harness"
local mutations = require "spec.fuzz.mutations"

local function seeds()
  local tensors = harness.tensors()
  local pair = harness.written("seed.safetensors", { w = tensors[1], n = tensors[2] }, { metadata = { key = "é" } })
  return {
    pair,
    (pair:gsub('"F32"', '"F16"'):gsub("%[3,4%]", "[6,4]")),
    (pair:gsub('"F32"', '"I64"'):gsub("%[3,4%]", "[3,2]")),
    harness.written("seed.safetensors", { cube = tensors[3], none = tensors[4], odd = tensors[5] }),
    harness.written("seed.safetensors.gz", { w = tensors[1] }),
  }
end

local function split(input) return input:match "^........(.*} *)(.*)$" end

local function mutate(input)
  local header, data = split(input)
  header = header and mutations.json(header)
  return header and string.pack("<s8", header) .. data
end

-- A mutation that changes the header's length would rarely also change the number before it.
local function with_true_length(input)
  local header, data = split(input)
  return header and string.pack("<s8", header) .. data
end

local function run(input)
  harness.read("input.safetensors", input)
  local mended = with_true_length(input)
  if mended and mended ~= input then harness.read("input.safetensors", mended) end
end

return { seeds = seeds, run = run, mutate = mutate }
