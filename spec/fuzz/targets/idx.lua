local core = require "gtrain.core"
local harness = require "spec.fuzz.harness"

local FORMATS = { [0x08] = "B", [0x09] = "b", [0x0b] = "i2", [0x0c] = "i4", [0x0d] = "f", [0x0e] = "d" }

local function seeds()
  local all = {}
  for code, format in pairs(FORMATS) do
    local values = string.pack(">" .. format:rep(6), 0, 1, 2, 50, 100, 127)
    all[#all + 1] = string.pack(">xxBBI4", code, 1, 6) .. values
    all[#all + 1] = string.pack(">xxBBI4I4I4", code, 3, 1, 2, 3) .. values
  end
  return all
end

local function run(input)
  harness.read("input.idx", input)
  -- Fashion-MNIST's reader, which a script reaches only with four files.
  local images = harness.attempt(core.read_images, "images", harness.file("input.idx", input))
  if images then harness.use_tensor(images) end
end

return { seeds = seeds, run = run }
