-- CUDA gets programs of its own, with more zeros and fewer tables. The CPU can run those too, so they need no card.
local probe = require "spec.faults.probe"

describe("the programs for CUDA, run on the CPU,", function()
  for _, name in ipairs { "pruned", "random_graph", "random_edit", "grad", "network" } do
    it(("pass %s_spec"):format(name), function()
      local command = probe.command([[
        probe.plan_as_cuda()
        arg = { [0] = "busted", "--output=plainTerminal", "--filter=on cpu", ... }
        require "busted.runner" { standalone = false }]], ("spec/%s_spec.lua"):format(name))
      -- Their kernels differ little from those of the first run, which CI compiles.
      assert.matches("\n[1-9]%d* successes / 0 failures / 0 errors", probe.output("GTRAIN_KERNEL_DIR= " .. command))
    end)
  end

  -- Any table would cost a small model the fused kernel that has its sizes built in.
  for _, widths in ipairs { { 30, 64, 64, 1 }, { 2, 8, 1 }, { 20, 50, 30, 10 }, { 8, 16, 16, 16, 16, 2 } } do
    it(("train a pruned %s without further tables or tasks"):format(table.concat(widths, "-")), function()
      local report = probe.run("spec/faults/pruned_stacks.lua", 20, table.unpack(widths))
      assert.is_true((tonumber(report) or 0) >= 30, report)
    end)
  end
end)
