-- Every form of launch, compiled by a real NVRTC, against the limits of cards that the mock driver plays. The cubins
-- tell it each kernel's static shared memory, threads and cluster. This takes minutes, so only .ci/run runs it.
-- usage: NVRTC_12=PREFIX NVRTC_13=PREFIX scripts/test spec/mock_cuda/real_nvrtc.lua
local machine = require "spec.mock_cuda.machine"

describe("with a real NVRTC", function()
  for card, variable in pairs { ["GTX 1080"] = "NVRTC_12", ["RTX 3060"] = "NVRTC_12", ["RTX 5090"] = "NVRTC_13" } do
    it("every form of launch keeps within the limits of the " .. card, function()
      local prefix = assert(os.getenv(variable), variable .. " must name a folder that has lib/libnvrtc.so")
      local output, status = machine.run({ cards = { card }, real_nvrtc = prefix, cublaslt = { lib = "12.9" } },
        { "spec/faults/cuda_forms.lua" })
      assert.equal(0, status, output:sub(-2000))
      assert.matches("launched gt_fused_kernel in clusters of " .. machine.CARDS[card][4], output)
    end)
  end
end)
