local gt = require "gtrain"
local support = require "spec.support"

local function run(script, ...) return support.run { "scripts/" .. script .. ".lua", ... } end

local function succeed(script, ...)
  local output, status = run(script, ...)
  assert(status == 0, output)
  return output
end

local function table_of(header, count, make_row)
  local path, rows = support.temporary_file "table.csv", {}
  for i = 1, count do rows[i] = make_row(i) end
  gt.write(path, rows, { header = header })
  return path
end

local function trained(path, target, ...)
  local model = support.temporary_file "model.gtrain"
  return model, succeed("tabular", path, target, model, ...)
end

describe("tabular.lua, as the median of five splits,", function()
  for _, case in ipairs {
    { "penguins.csv", "species", least = 0.95 },
    { "wdbc.csv", "2", "--drop", "1", least = 0.94 },
    { "housing.csv", "median_house_value", most = 62000 },
    { "winequality-red.csv", "quality", most = 0.70 },
  } do
    local path = support.shared_data(case[1])
    local behaviour = case.least and ("has an accuracy of at least %g on %s"):format(case.least, case[1])
      or ("has an RMSE under %g on %s"):format(case.most, case[1])
    if not path then
      pending(behaviour .. " (no shared data)")
    else
      it(behaviour, function()
        local _, output = trained(path, case[2], "--splits", "5", table.unpack(case, 3))
        local score = tonumber(output:match((case.least and "accuracy" or "rmse") .. " of 5 splits: (%S+)"))
        assert(case.least and score >= case.least or case.most and score < case.most, output)
      end)
    end
  end
end)

describe("a model from tabular.lua", function()
  local LONG, SHORT = 'long, "thin"', "=short"
  local model

  lazy_setup(function()
    model = trained(table_of({ "length", "shape", "colour" }, 120, function(i)
      return { i % 2 == 0 and 10 + i / 100 or i / 100, i % 2 == 0 and LONG or SHORT, i % 3 == 0 and "red" or "blue" }
    end), "shape")
  end)

  it("names classes for a file with its columns in another order, and without the target", function()
    local new = support.temporary_file("new.csv", "note;colour;length\nx;red;10,5\ny;blue;0,25\n")
    local rows, header = gt.data.rows(support.temporary_file("out.csv", succeed("predict", model, new)))
    assert.same({ "shape", "probability" }, header)
    assert.same({ LONG, SHORT }, { rows[1][1], rows[2][1] })
    assert.is_true(#rows == 2 and tonumber(rows[1][2]) > 0.9 and tonumber(rows[1][2]) <= 1)
  end)

  it("gives a line for every row, whatever it lacks", function()
    local new = support.temporary_file("new.csv", "length,colour\n,red\n11,green\n")
    local out = support.temporary_file "out.csv"
    assert.matches("unseen category 'green'", succeed("predict", model, new, out))
    assert.equal(2, #gt.data.rows(out))
  end)

  it("says which column a file lacks", function()
    local output, status = run("predict", model, support.temporary_file("new.csv", "length,weight\n1,2\n"))
    assert.matches("^predict.lua: .*lacks .*colour[^\n]*\n$", output)
    assert.equal(1, status)
  end)

  for _, unit in ipairs { 1e-9, 1e12 } do
    it(("estimates a target in units of %g"):format(unit), function()
      local path = table_of({ "a", "2030" }, 200, function(i) return { i / 10, (3 * i / 10 + 5) * unit } end)
      local line = trained(path, "2030", "--header", "true")
      local output = succeed("predict", line, support.temporary_file("new.csv", "a\n10\n"))
      support.assert_close(35 * unit, tonumber(output:match "^2030\n(%S+)\n$"), { rtol = 0.02, atol = 0 })
    end)
  end
end)

describe("predict.lua", function()
  it("does not write over its table under another of its names", function()
    local path = table_of({ "a", "y" }, 20, function(i) return { i, i } end)
    local before = support.read_file(path)
    assert.matches("would overwrite", (run("predict", trained(path, "y"), path, (path:gsub("/table", "/./table")))))
    assert.equal(before, support.read_file(path))
  end)
end)

describe("tabular.lua", function()
  it("points out a first column of numbered ids", function()
    local path = table_of({ "id", "a", "y" }, 100, function(i) return { 1000 + i, i % 7, i % 7 } end)
    assert.matches("looks like an id", (select(2, trained(path, "y"))))
    assert.not_matches("looks like an id", (select(2, trained(path, "y", "--drop", "id"))))
  end)

  it("does not save over a file that is not a model", function()
    local path = table_of({ "a", "y" }, 20, function(i) return { i, i } end)
    local before = support.read_file(path)
    assert.matches("is left alone", (run("tabular", path, "y", path)))
    assert.equal(before, support.read_file(path))
  end)

  it("refuses a table too short to split", function()
    assert.matches("has 3 rows", (run("tabular", table_of({ "a", "y" }, 3, function(i) return { i, i } end), "y")))
  end)

  it("shows its usage without a target", function()
    local output, status = run("tabular", "table.csv")
    assert.same({ "usage:", 2 }, { output:sub(1, 6), status })
  end)
end)
