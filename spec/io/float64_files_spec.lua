-- Saving and exporting a graph of doubles.
local consumers = require "spec.support.consumers"
local float64 = require "spec.support.float64"
local gt = require "gtrain"
local programs = require "spec.support.float64_programs"
local random = require "spec.support.random_graphs"
local support = require "spec.support"

local assert_tight, doubles, rounded, line = float64.assert_tight, float64.doubles, float64.rounded, float64.line
local sequence = float64.sequence
local PAIRS, every_op, values_of_ops, TASKS = programs.PAIRS, programs.every_op, programs.values_of_ops, programs.TASKS

describe("the file of a float64 graph", function()
  it("has format 2, and loads bit for bit unless told another precision", function()
    local g <close>, path = line "cpu", support.temporary_file "line.gtrain"
    g:save(path)
    assert.equal("2", select(2, gt.read(path))["gtrain.format"])
    assert.same({ "f64", 0.3 }, { gt.load(path):settings().precision, gt.load(path):node "w":value() })
    gt.load(path, { precision = "f32" }):save(path)
    assert.equal("1", select(2, gt.read(path))["gtrain.format"])
    assert.equal(rounded(0.3), gt.load(path, { precision = "f64" }):node "w":value())
  end)

  it("still opens", function()
    local g <close> = gt.load "spec/fixtures/format_2.gtrain" -- the line, last fitted with a delta of 0.1
    assert.same({ { 0.3 } }, g:predict { 1 }:totable())
    assert_tight(0.1 * (0.3 - 0.05), g:evaluate { x = { 1 }, y = { 0 } }.loss)
  end)
end)

describe("an export of a float64 graph", function()
  -- Every op against Lua, and every task against `predict`.
  local function cases()
    local all = { { graph = every_op { device = "cpu", precision = "f64" }, x = PAIRS, y = values_of_ops(PAIRS) } }
    for i, task in ipairs(TASKS) do
      gt.seed(1)
      local g = task[2]()(gt.graph { device = "cpu", precision = "f64" })
      g:set_params(g:get_params() * 1.1)
      local x = random.matrix(2, #g:inputs())
      all[i + 1] = { graph = g, x = x, y = g:predict(x) }
    end
    return all
  end

  consumers.with "onnxruntime"("to ONNX predicts in doubles", function()
    local all, paths, far = cases(), {}, gt.graph { precision = "f64" }
    local x = far:input(1)[1]
    far:output { x:erf(), x:atan(), far:const(0.1) }
    all[#all + 1] = { graph = far, x = { { 1e-200 }, { 4.5 }, { -5.99 }, { 7 }, { -1e200 }, { math.huge } }, y = {
      { 2e-200 / math.sqrt(math.pi), 1e-200, 0.1 }, { 0.9999999998033839, math.atan(4.5), 0.1 },
      { -1, math.atan(-5.99), 0.1 }, { 1, math.atan(7), 0.1 }, { -1, -math.pi / 2, 0.1 }, { 1, math.pi / 2, 0.1 },
    } }
    local slight = gt.graph { precision = "f64" }
    x = slight:input(1)[1]
    slight:output { x * slight:param(1 + 1e-9), (x + 1e-300):log() }
    all[#all + 1] = { graph = slight, x = { { 0 }, { 1 } }, y = { { 0, math.log(1e-300) }, { 1 + 1e-9, 0 } } }
    for i, case in ipairs(all) do
      paths[i] = support.temporary_file "model.onnx"
      case.graph:export(paths[i])
      gt.write(paths[i] .. ".x.npy", doubles(case.x))
    end
    consumers.python("onnx", paths)
    for i, case in ipairs(all) do assert_tight(case.y, gt.read(paths[i] .. ".y.npy", { dtype = "float64" })) end
  end)

  consumers.with "a C compiler"("to C predicts in doubles", function()
    local folder, main, expected = support.temporary_folder(), {}, {}
    for i, case in ipairs(cases()) do
      case.graph:export(("%s/m%d.c"):format(folder, i))
      local row = random.list(#case.x[1], function(k) return ("%a"):format(case.x[1][k]) end)
      table.insert(main, 1, ('#include "m%d.c"'):format(i))
      main[#main + 1] = ("static void run%d(void) { double x[] = {%s}, y[m%d_outputs]; m%d_predict(x, y);"
        .. ' for (int k = 0; k < m%d_outputs; k++) printf("%%a ", y[k]); }'):format(i, table.concat(row, ", "), i, i, i)
      expected[i] = doubles(case.y)[1]
    end
    local calls = table.concat(random.list(#expected, function(i) return ("run%d();"):format(i) end))
    local source = ("#include <stdio.h>\n%s\nint main(void) { %s }\n"):format(table.concat(main, "\n"), calls)
    local y = {}
    for word in consumers.run_c { support.write_file(folder .. "/main.c", source) }:gmatch "%S+" do
      y[#y + 1] = tonumber(word)
    end
    assert_tight(gt.cat(expected), y)
  end)

  it("to safetensors and to a drawing has its values", function()
    local g <close> = sequence(1, gt.DenseMat { units = 1, initializer = 0.1, name = "d" })
    local path = support.temporary_folder()
    g:output(g:outputs()[1] * g:param(0.3, "w") * g:param(1e100))
    g:export(path .. "/m.safetensors")
    local saved = gt.read(path .. "/m.safetensors", { dtype = "float64" })
    assert.same({ 0.1, 0.3, 1e100 }, { saved["d.weights"]:get(1, 1), saved.w[1], saved["unnamed.parameters"][1] })
    g:export(path .. "/m.dot", { x = { 1e100 } })
    assert.matches("3e+198", support.read_file(path .. "/m.dot"), 1, true)
  end)
end)
