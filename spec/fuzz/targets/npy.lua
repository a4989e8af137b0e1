local harness = require "spec.fuzz.harness"

local function seeds()
  local all = { harness.written("seed.npy.gz", harness.tensors()[1]) }
  for _, tensor in ipairs(harness.tensors()) do all[#all + 1] = harness.written("seed.npy", tensor) end
  local matrix = all[2]
  all[#all + 1] = matrix:gsub("False", "True ")
  for descr, shape in pairs { [">f8"] = "3, 2", ["<f2"] = "6, 4", ["<u8"] = "1, 6", ["|b1"] = "6, 8" } do
    all[#all + 1] = matrix:gsub("<f4", descr):gsub("3, 4", shape)
  end
  return all
end

return { seeds = seeds, run = function(input) harness.read("input.npy", input) end }
